package transcript

import (
	"sync"

	"github.com/stepwind/stepwind/sessions/importer/internal/source"
	"github.com/stepwind/stepwind/sessions/internal/codec"
)

// Spool keeps values out of memory. Its first error sticks. It is safe for concurrent use.
type Spool struct {
	mu      sync.Mutex
	scratch *source.Scratch
	err     error
}

// Ref locates a value in a Spool.
type Ref struct{ offset, length int64 }

// NewSpool returns a Spool that overflows into dir. The caller must close it.
func NewSpool(dir string) *Spool { return &Spool{scratch: source.NewScratch(dir)} }

// Put adds a value.
func (s *Spool) Put(value any) Ref {
	data, err := codec.Encode(value)
	s.mu.Lock()
	offset := s.scratch.Size()
	if err == nil {
		_, err = s.scratch.Write(data)
	}
	s.mu.Unlock()
	s.fail(err)
	return Ref{offset, int64(len(data))}
}

// Get reads a value back.
func (s *Spool) Get(ref Ref, value any) {
	data := make([]byte, ref.length)
	s.mu.Lock()
	_, err := s.scratch.ReadAt(data, ref.offset)
	s.mu.Unlock()
	if err == nil {
		err = codec.Decode(data, value)
	}
	s.fail(err)
}

func (s *Spool) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
	}
}

// Err returns the first error.
func (s *Spool) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Close releases the Spool.
func (s *Spool) Close() { s.scratch.Close() }
