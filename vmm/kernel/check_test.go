package kernel_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm/kernel"
)

func TestCheckNamesAMissingDriver(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.CopyFS(root, fstest.MapFS{
		"boot/vmlinuz-6.1-test":                        {},
		"lib/modules/6.1-test/modules.builtin":         {Data: []byte("kernel/fs/ext4/ext4.ko\n")},
		"lib/modules/6.1-test/kernel/virtio-blk.ko.xz": {},
	}))
	path := filepath.Join(root, "boot/vmlinuz-6.1-test")
	require.NoError(t, kernel.Check(path, []string{"ext4", "virtio_blk"}))
	require.ErrorContains(t, kernel.Check(path, []string{"ext4", "virtio_mmio"}), "has no virtio_mmio")
}
