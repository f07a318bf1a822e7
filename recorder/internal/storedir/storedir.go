// Package storedir knows where a store keeps its images, its kernels and what
// is cached from them. Clients use it too, so it imports no backend.
package storedir

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/image"
)

// Images returns the image cache of the store in dir.
func Images(dir string) *image.Cache { return image.NewCache(filepath.Join(dir, "images")) }

// Cache returns the directory of the disks and booted snapshots that backends make from images.
func Cache(dir string) string { return filepath.Join(dir, "cache") }

// Run returns a directory of what lasts only as long as one recorder.
func Run(dir, name string) string { return filepath.Join(dir, "run", name) }

// RemoveImage removes an image, with what is cached from it.
func RemoveImage(ctx context.Context, dir, id string) error {
	if err := Images(dir).Remove(ctx, id); err != nil {
		return err
	}
	return vmm.Uncache(Cache(dir), id)
}

// AddKernel makes a kernel on this machine known to the store, and returns its ID.
// The store links to the file, since its modules are found from where it lies.
func AddKernel(dir, path string) (id string, err error) {
	if path, err = filepath.Abs(path); err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", fmt.Errorf("find the kernel: %w", err)
	}
	id = fmt.Sprintf("%.12x", sha256.Sum256([]byte(path)))
	if err := os.MkdirAll(filepath.Join(dir, "kernels"), 0o700); err != nil {
		return "", err
	}
	if err := os.Symlink(path, filepath.Join(dir, "kernels", id)); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return id, nil
}

// Kernel returns the path of a kernel that AddKernel was given. An empty ID gives an empty path.
func Kernel(dir, id string) (string, error) {
	if id == "" {
		return "", nil
	}
	path, err := os.Readlink(filepath.Join(dir, "kernels", filepath.Base(id)))
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		return "", sessions.Errorf(sessions.ErrNotFound, "the kernel %q is not on this machine", id)
	}
	return path, nil
}
