package bucket

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/stepwind/stepwind/sessions/object"
)

// directory is a bucket at a path. Others may write there, so no link is followed out of it.
type directory string

func (d directory) Address() string { return string(d) }

// open does not wait for a writer if it finds a FIFO.
func (d directory) open(key string) (*os.File, error) {
	root, err := os.OpenRoot(string(d))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.OpenFile(key, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func (d directory) Read(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	file, err := d.open(key)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", file.Name())
	}
	data := make([]byte, max(0, min(length, info.Size()-offset)))
	n, err := file.ReadAt(data, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data[:n], ctx.Err()
}

func (d directory) Write(ctx context.Context, key string, data []byte) error {
	return d.place(ctx, key, data, (*os.Root).Rename)
}

func (d directory) Create(ctx context.Context, key string, data []byte) error {
	return d.place(ctx, key, data, func(root *os.Root, from, to string) error {
		if err := root.Link(from, to); err == nil || errors.Is(err, fs.ErrExist) {
			return err
		}
		return root.Rename(from, to) // this file system has no hard links
	})
}

func (d directory) Load(ctx context.Context, key string, limit int64) ([]byte, string, error) {
	data, err := d.Read(ctx, key, 0, limit)
	return data, object.Sum(data).String(), err
}

func (d directory) Replace(ctx context.Context, key, version string, data []byte) (string, error) {
	return object.Sum(data).String(), d.place(ctx, key, data, func(root *os.Root, from, to string) error {
		lock, err := root.Open("tmp")
		if err != nil {
			return err
		}
		defer lock.Close()
		if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
			return err
		}
		_, current, err := d.Load(ctx, key, math.MaxInt32)
		if errors.Is(err, fs.ErrNotExist) {
			current, err = "", nil
		}
		if err != nil || current != version {
			return cmp.Or(err, fs.ErrExist)
		}
		return root.Rename(from, to)
	})
}

func (d directory) Delete(ctx context.Context, key string) error {
	root, err := os.OpenRoot(string(d))
	if err = cmp.Or(err, ctx.Err()); err == nil {
		err = root.Remove(key)
	}
	if root != nil {
		_ = root.Close() // nothing was written to it
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// place writes a temporary file and gives it its name. A new bucket is its owner's alone, while
// all inside follows the umask, so the mode of that one directory says who shares it.
func (d directory) place(ctx context.Context, key string, data []byte, name func(root *os.Root, from, to string) error) error {
	if err := errors.Join(ctx.Err(), os.MkdirAll(string(d), 0o700)); err != nil {
		return err
	}
	root, err := os.OpenRoot(string(d))
	if err != nil {
		return err
	}
	defer root.Close()
	for _, dir := range []string{"tmp", path.Dir(key)} {
		if err := root.MkdirAll(dir, 0o777); err != nil {
			return err
		}
	}
	temporary := "tmp/" + rand.Text()
	file, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer func() { _ = root.Remove(temporary) }() // a rename has left nothing to remove
	if _, err = file.Write(data); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = name(root, temporary, key)
	}
	for dir := key; err == nil && dir != "."; {
		dir = path.Dir(dir)
		if file, err = root.Open(dir); err == nil {
			err = errors.Join(file.Sync(), file.Close())
		}
	}
	return err
}

func (d directory) List(ctx context.Context, prefix, after string) iter.Seq2[File, error] {
	return func(yield func(File, error) bool) {
		dir, _ := path.Split(prefix)
		entries, err := d.entries(path.Clean(dir))
		if err = errors.Join(err, ctx.Err()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			yield(File{}, err)
			return
		}
		for _, entry := range entries {
			key := dir + entry.Name()
			if !strings.HasPrefix(key, prefix) || key <= after || !entry.Type().IsRegular() {
				continue
			}
			if info, err := entry.Info(); err == nil && !yield(File{Key: key, Size: info.Size(), Modified: info.ModTime()}, nil) {
				return
			}
		}
	}
}

func (d directory) entries(dir string) ([]fs.DirEntry, error) {
	file, err := d.open(dir)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	entries, err := file.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}
