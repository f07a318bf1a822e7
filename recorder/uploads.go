package recorder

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

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

// MaxUpload bounds one upload, in bytes.
const MaxUpload = 64 << 30

// uploads holds archives on disk until they are deleted or the recorder ends.
type uploads struct{ dir string }

// Upload takes a tar archive for later requests to refer to.
func (r *Recorder) Upload(archive io.Reader) (api.Upload, error) {
	upload := api.Upload{ID: rand.Text()}
	path := filepath.Join(r.uploads.dir, upload.ID)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return api.Upload{}, err
	}
	checksum := crc32.NewIEEE()
	if upload.Size, err = io.Copy(io.MultiWriter(file, checksum), io.LimitReader(archive, MaxUpload+1)); upload.Size > MaxUpload {
		err = sessions.Errorf(sessions.ErrInvalid, "the upload is over the limit of %d GiB", MaxUpload>>30)
	}
	upload.ID += fmt.Sprintf("-%x%x", upload.Size, checksum.Sum(nil))
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(path, filepath.Join(r.uploads.dir, upload.ID))
	}
	if err != nil {
		return api.Upload{}, errors.Join(err, os.Remove(path))
	}
	return upload, nil
}

// checksumOf returns the part of an upload's ID that follows from its contents, and so outlasts it.
func checksumOf(id string) string {
	_, checksum, _ := strings.Cut(id, "-")
	return checksum
}

// DeleteUpload frees an upload. Requests that are already reading it finish.
func (r *Recorder) DeleteUpload(id string) error {
	file, err := r.uploads.open(id)
	if err != nil {
		return err
	}
	return errors.Join(os.Remove(filepath.Join(r.uploads.dir, id)), file.Close())
}

func (u uploads) open(id string) (*os.File, error) {
	unknown := sessions.Errorf(sessions.ErrNotFound, "there is no upload %q", id)
	if id != filepath.Base(id) || id == "." || id == ".." || id == "/" {
		return nil, unknown
	}
	file, err := os.Open(filepath.Join(u.dir, id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, unknown
	}
	return file, err
}
