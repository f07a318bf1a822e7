package pack

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/stepwind/stepwind/sessions/object"
)

const (
	maxOpenPacks = 128
	// keepOpen bounds how long a reader can hold on to the space of a pack that has been deleted.
	keepOpen = 5 * time.Second
)

// Reader reads from the packs in one directory, keeping the recent ones open.
// It is safe for concurrent use.
type Reader struct {
	dir string

	mu   sync.RWMutex // held for reading while a file is in use
	open map[Name]*os.File
}

// NewReader returns a Reader of the packs in dir.
func NewReader(dir string) *Reader { return &Reader{dir: dir, open: map[Name]*os.File{}} }

// Read returns the bytes at a location, which may span several records.
func (r *Reader) Read(at Location) ([]byte, error) { return r.ReadInto(nil, at) }

// ReadInto is Read that uses buffer's space if there is enough.
func (r *Reader) ReadInto(buffer []byte, at Location) ([]byte, error) {
	r.mu.RLock()
	if file := r.open[at.Pack]; file != nil {
		defer r.mu.RUnlock()
		return readSpan(file, at, buffer)
	}
	r.mu.RUnlock()

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open[at.Pack] == nil {
		file, err := os.Open(at.Pack.Path(r.dir))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("pack %s is %w", at.Pack.Path(r.dir), object.ErrMissing)
		} else if err != nil {
			return nil, err
		}
		if len(r.open) == maxOpenPacks {
			r.closeAll()
		}
		if len(r.open) == 0 {
			time.AfterFunc(keepOpen, r.Close)
		}
		r.open[at.Pack] = file
	}
	return readSpan(r.open[at.Pack], at, buffer)
}

func readSpan(file *os.File, at Location, buffer []byte) ([]byte, error) {
	if at.Offset < 0 || at.Length < 0 || at.Length > 2*object.MaxSize {
		return nil, fmt.Errorf("the index of pack %s is %w", file.Name(), object.ErrDamaged)
	}
	data := slices.Grow(buffer[:0], int(at.Length))[:at.Length]
	_, err := file.ReadAt(data, at.Offset)
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("pack %s is %w: it has been cut short", file.Name(), object.ErrDamaged)
	}
	return data, err
}

// Close closes the open packs. The Reader opens them again if it is used.
func (r *Reader) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closeAll()
}

func (r *Reader) closeAll() {
	for _, file := range r.open {
		_ = file.Close() // only read from
	}
	clear(r.open)
}
