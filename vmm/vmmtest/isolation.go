package vmmtest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/layer"
)

const canaryText = "only the host may read this"

// canary returns a host directory that holds one file, "canary", and must hold just that when the test ends.
func canary(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "canary"), []byte(canaryText), 0o644))
	t.Cleanup(func() {
		entries, _ := os.ReadDir(dir)
		text, _ := os.ReadFile(filepath.Join(dir, "canary"))
		require.Equal(t, []any{1, canaryText}, []any{len(entries), string(text)})
	})
	return dir
}

var isolationTrials = map[string]func(*testing.T, *Box){
	"the host's files, store and sockets are out of sight": func(t *testing.T, b *Box) {
		// Not in t.TempDir, whose path is too long for a socket.
		store, err := os.MkdirTemp("", "store")
		require.NoError(t, err)
		defer os.RemoveAll(store)
		socket, err := net.Listen("unix", filepath.Join(store, "daemon.sock"))
		require.NoError(t, err)
		defer socket.Close()

		paths := guest.Quote(canary(t)+"/canary", socket.Addr().String(), b.suite.Spec.CacheDir, "/etc/passwd")
		step := b.Exec(sh(fmt.Sprintf(`for root in "" /../.. /proc/1/root /proc/1/cwd/../..; do for path in %s; do
			if [ -e "$root$path" ]; then echo "$path"; fi; done; done | sort -u; grep daemon.sock /proc/net/unix`, paths)))
		require.Equal(t, "/etc/passwd\n", step.Stdout, "only the image's file is found")
	},

	"symlinks lead a capture and a boot nowhere": func(t *testing.T, b *Box) {
		dir := canary(t)
		b.Run("mkdir swapped; echo mine > swapped/canary; echo mine > swapped/new")
		step := b.Run(fmt.Sprintf("echo again > swapped/canary; rm -r swapped; ln -s %[1]s swapped; ln -s ../../../../../..%[1]s/canary file", guest.Quote(dir)))
		require.Equal(t, map[string]string{"/workspace/swapped/canary": "gone", "/workspace/swapped/new": "gone"}, contents(step))
		require.Equal(t, layer.Symlink, step.Changed["/workspace/file"].After.Kind)
		require.Empty(t, b.Reopen().Exec(sh("cat file swapped/canary; echo x > file; echo x > swapped/new")).Stdout)

		// A guest that lies can report a file below a symlink.
		forged := step.Point.files
		forged["/workspace/swapped/new"] = File{layer.Entry{Path: "/workspace/swapped/new", Kind: layer.File, Size: 1}, "x"}
		spec := b.suite.Spec
		spec.Dir = t.TempDir()
		_, err := b.suite.Backend.Boot(b.context(), spec, forged.source)
		require.ErrorContains(t, err, "does not follow its directory")
	},
}
