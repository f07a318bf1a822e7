package helper

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFaultyHelperGetsItsCure(t *testing.T) {
	dir := t.TempDir()
	t.Setenv(DirVariable, "")
	t.Setenv("PATH", dir)
	_, err := Find(Guest)
	require.ErrorContains(t, err, "nor on PATH: install Stepwind's package again, or run `make install`")

	require.NoError(t, os.WriteFile(filepath.Join(dir, Guest), []byte("#!/bin/sh\n"), 0o755))
	_, err = Find(Guest)
	require.ErrorContains(t, err, "is not a Linux program")

	require.NoError(t, os.Symlink("/usr/bin/env", filepath.Join(dir, GVisor)))
	if _, err = Find(GVisor); err == nil {
		t.Skip("this machine's env is static, so there is no dynamic binary to try")
	}
	require.ErrorContains(t, err, "linked dynamically")
	require.ErrorContains(t, err, "CGO_ENABLED=0")
}
