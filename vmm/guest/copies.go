package guest

import (
	"context"
	"errors"

	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// OpCopies brings the guest's read-only copies up to date, and takes away those that it does not name.
const OpCopies = "copies"

// Copy is a directory that the host fills and commands can only read. It is
// in the guest's memory, and so in no capture.
type Copy struct {
	Dir string
	// Stamp changes whenever the files do. Only then is Files called.
	Stamp string
	Files func() ([]CopiedFile, error) `cbor:"-"`
}

// CopiedFile is a regular file in a Copy.
type CopiedFile struct {
	// Path is relative.
	Path string
	FileStamp
	// Content is called only if the guest has not got this version.
	Content func() ([]byte, error) `cbor:"-"`
}

// FileStamp tells a file's versions apart.
type FileStamp struct {
	Hash    [32]byte
	Mode    uint32
	ModTime int64
}

// SetCopies sends what the guest lacks. The guest says what that is, so it
// works after any restore. A refusal by its file system is a *FileError.
func (c *Client) SetCopies(ctx context.Context, copies []Copy) error {
	return asFileError(c.Call(ctx, OpCopies, copies, func(s *wire.Stream) error {
		for _, wanted := range copies {
			if err := wanted.send(s); err != nil {
				return err
			}
		}
		return nil
	}))
}

func (c Copy) send(s *wire.Stream) error {
	var current bool
	if err := s.Receive(&current); err != nil || current {
		return err
	}
	files, err := c.Files()
	if err == nil {
		err = s.Send(files)
	}
	var lacks []bool
	if err == nil {
		err = s.Receive(&lacks)
	}
	if err == nil && len(lacks) != len(files) {
		err = errors.New("the guest asked for files that it was not offered")
	}
	for i := 0; err == nil && i < len(files); i++ {
		if lacks[i] {
			var data []byte
			if data, err = files[i].Content(); err == nil {
				err = s.QueueBytes(data)
			}
		}
	}
	if err != nil {
		return err
	}
	return s.End()
}
