package microvm

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/internal/cached"
)

// keptBooted is how many booted snapshots are cached. Each takes about 100 MB.
const keptBooted = 6

const bootedSuffix = ".booted"

// Booted is the directory of a cached snapshot, taken once the kernel had
// started and mounted the drives, and before any session's files. Each part is a flat, sparse file.
type Booted string

// bootedPath names a booted snapshot after everything that went into it.
func bootedPath(spec vmm.Spec, m manifest) (Booted, error) {
	tools := map[string][3]any{}
	for role, path := range spec.Tools {
		info, err := os.Stat(path)
		if err != nil {
			return "", err
		}
		tools[role] = [3]any{path, info.Size(), info.ModTime().UnixNano()}
	}
	var host unix.Utsname
	if err := unix.Uname(&host); err != nil {
		return "", err
	}
	return Booted(vmm.BootedPrefix(spec.CacheDir, spec.Image.ID) + cached.Key(m, tools, host, kernelArgs) + bootedSuffix), nil
}

// Open opens a part, which must not be written.
func (b Booted) Open(name string) (*os.File, error) { return os.Open(filepath.Join(string(b), name)) }

// Stat implements vmm.PartSource.
func (b Booted) Stat(name string) (int64, string, error) {
	path := filepath.Join(string(b), name)
	info, err := os.Stat(path)
	if err != nil {
		return 0, "", err
	}
	return info.Size(), path, nil
}

// Copy implements vmm.PartSource.
func (b Booted) Copy(_ context.Context, name string, dst io.WriterAt) error {
	f, err := b.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	extents, err := DataExtents(f, size)
	if err != nil {
		return err
	}
	return CopyExtents(dst, f, extents)
}

func writeBooted(dir string, parts []vmm.Part) error {
	for _, part := range parts {
		f, err := os.OpenFile(filepath.Join(dir, part.Name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(f.Truncate(part.Size), CopyExtents(f, part.Data, part.Extents), f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}
