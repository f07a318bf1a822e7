package files

import (
	"errors"
	"io"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm/image"
)

// maxWholeFile bounds what a Reader returns of a file.
const maxWholeFile = 64 << 20

// Reader returns a function that reads the first 64 MiB of a regular file at any step, exactly, and gives nil if there is none.
// Images is as for Open. The function is not safe for concurrent use.
func Reader(r sessions.Reader, images *image.Cache) func(at sessions.Position, name string) ([]byte, error) {
	views := map[string]*View{}
	return func(at sessions.Position, name string) (data []byte, err error) {
		if views[at.Step.ID] == nil {
			if views[at.Step.ID], err = Open(r, images, at); err != nil {
				return nil, err
			}
		}
		v := views[at.Step.ID]
		entry, err := v.Lstat(name)
		if errors.Is(err, sessions.ErrNotFound) || errors.Is(err, sessions.ErrInvalid) || err == nil && entry.Kind != tree.Regular {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		content, err := v.read(v.exact, entry)
		if err != nil {
			return nil, err
		}
		defer content.Close()
		return io.ReadAll(io.LimitReader(content, maxWholeFile))
	}
}
