// Package uploads keeps the archives that clients send ahead of the requests that use them.
package uploads

import (
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

const (
	// MaxSize bounds one upload, in bytes.
	MaxSize = 64 << 30
	// maxUnused is how long an upload is kept after the last request that used it.
	maxUnused = time.Hour
)

// Dir holds uploads until they are deleted, they expire or the recorder ends.
type Dir struct {
	Path string
	// Fetch, if it is set, writes out an upload that was sent elsewhere, or fails with fs.ErrNotExist.
	Fetch func(id string, to io.Writer) error
	open  sync.Map // of *File
}

// Add stores an archive.
func (d *Dir) Add(archive io.Reader) (api.Upload, error) {
	upload := api.Upload{ID: rand.Text()}
	path := filepath.Join(d.Path, upload.ID)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return api.Upload{}, err
	}
	checksum := crc32.NewIEEE()
	if upload.Size, err = io.Copy(io.MultiWriter(file, checksum), io.LimitReader(archive, MaxSize+1)); upload.Size > MaxSize {
		err = sessions.Errorf(sessions.ErrInvalid, "the upload is over the limit of %d GiB", MaxSize>>30)
	}
	upload.ID += fmt.Sprintf("-%x%x", upload.Size, checksum.Sum(nil))
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(path, filepath.Join(d.Path, upload.ID))
	}
	if err != nil {
		return api.Upload{}, errors.Join(err, os.Remove(path))
	}
	return upload, nil
}

// Spool copies a stream to a file that has no name, and so lasts only until it is closed. The file's position is its end.
func (d *Dir) Spool(r io.Reader) (*os.File, error) {
	file, err := os.CreateTemp(d.Path, "spool")
	if err != nil {
		return nil, err
	}
	var size int64
	if err = os.Remove(file.Name()); err == nil {
		size, err = io.Copy(file, io.LimitReader(r, MaxSize+1))
	}
	if size > MaxSize {
		err = sessions.Errorf(sessions.ErrInvalid, "the contents are over the limit of %d GiB", MaxSize>>30)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Checksum returns the part of an upload's ID that follows from its contents, and so outlasts it.
func Checksum(id string) string {
	_, checksum, _ := strings.Cut(id, "-")
	return checksum
}

// Delete frees an upload. Requests that are already reading it finish.
func (d *Dir) Delete(id string) error {
	file, err := d.Open(id)
	if err != nil {
		return err
	}
	return errors.Join(os.Remove(file.Name()), file.Close())
}

// File is an upload that a request is using. It does not expire until it is closed.
type File struct {
	*os.File
	size int64
	dir  *Dir
}

// Open finds an upload by its ID.
func (d *Dir) Open(id string) (*File, error) {
	path := filepath.Join(d.Path, id)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) && d.Fetch != nil && id == filepath.Base(id) {
		if err = d.fetch(id, path); err == nil {
			info, err = os.Stat(path)
		}
	}
	if id != filepath.Base(id) || errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() {
		return nil, api.ReasonNoUpload.Mark(sessions.Errorf(sessions.ErrNotFound, "there is no upload %q", id))
	} else if err != nil {
		return nil, err
	}
	file := &File{size: info.Size(), dir: d}
	if file.File, err = os.Open(path); err != nil {
		return nil, err
	}
	d.open.Store(file, true)
	return file, nil
}

func (d *Dir) fetch(id, path string) error {
	file, err := os.CreateTemp(d.Path, "fetch")
	if err != nil {
		return err
	}
	if err := errors.Join(d.Fetch(id, file), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), path)
}

// OpenIfAny returns nil for an empty ID.
func (d *Dir) OpenIfAny(id string) (*File, error) {
	if id == "" {
		return nil, nil
	}
	return d.Open(id)
}

// Reader returns a reader with a position of its own, since a held call may be tried on a fork before it runs.
func (f *File) Reader() io.ReadSeeker { return io.NewSectionReader(f, 0, f.size) }

// Close starts the upload's time to expiry again. It may be called on nil.
func (f *File) Close() error {
	if f == nil {
		return nil
	}
	f.touch()
	f.dir.open.Delete(f)
	return f.File.Close()
}

func (f *File) touch() { _ = os.Chtimes(f.Name(), time.Time{}, time.Now()) } // it may have been deleted

// Expire deletes the uploads that clients have left behind.
func (d *Dir) Expire() {
	for file := range d.open.Range {
		file.(*File).touch()
	}
	entries, _ := os.ReadDir(d.Path) // what cannot be read or removed is tried again next time
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > maxUnused {
			_ = os.Remove(filepath.Join(d.Path, entry.Name()))
		}
	}
}
