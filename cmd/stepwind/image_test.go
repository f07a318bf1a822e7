package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
)

func TestAnImageIsRemovedByTheRelativePathThatAddedIt(t *testing.T) {
	c := newCLI(t)
	t.Chdir(t.TempDir())
	require.NoError(t, os.MkdirAll("root/bin", 0o755))
	require.NoError(t, os.WriteFile(filepath.Join("root", "bin", "sh"), nil, 0o755))
	c.ok("image", "add", "./root")
	require.Len(t, decode[[]object](t, c.ok("image", "list", "--json")), 1)
	status, err := c.Status(t.Context())
	require.NoError(t, err)
	require.Zero(t, status.PID, "listing needs no daemon")

	c.ok("image", "rm", "./root")
	require.Empty(t, decode[[]object](t, c.ok("image", "list", "--json")))
	_, err = c.RemoveImage(t.Context(), "team/gone:1.0")
	require.ErrorIs(t, err, api.ReasonNoImage)
}
