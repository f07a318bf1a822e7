package workspace

import (
	"io/fs"
	"os"
	"syscall"
	"time"
)

func identity(info fs.FileInfo) (inode uint64, changed time.Time) {
	stat := info.Sys().(*syscall.Stat_t)
	return stat.Ino, time.Unix(stat.Ctimespec.Unix())
}

// openForWriting cannot be told on macOS.
func openForWriting(*os.File) bool { return false }
