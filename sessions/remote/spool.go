package remote

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/stepwind/stepwind/sessions/internal/pack"
	"github.com/stepwind/stepwind/sessions/object"
)

// spool is a file of records that match their hashes. They wait there until all
// that they belong to has been verified, and outlast a pull that is cut short.
type spool struct {
	file *os.File
	lock *flock.Flock

	mu      sync.Mutex
	records map[object.ID]place
	size    int64
}

// openSpool waits for any other process that is fetching the same.
func openSpool(ctx context.Context, path string) (*spool, error) {
	s := &spool{lock: flock.New(path), records: map[object.ID]place{}}
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		_, err = s.lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	if err == nil {
		s.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, s.lock.Close())
	}
	s.scan(bufio.NewReaderSize(s.file, 1<<20))
	return s, nil
}

// scan notes the records that follow those it knows. It stops at a torn one, which the next add overwrites.
func (s *spool) scan(in *bufio.Reader) {
	var raw []byte
	for {
		head, _ := in.Peek(pack.HeadSize) // a short one does not measure
		length, err := pack.Measure(head)
		if err != nil {
			return
		}
		raw = slices.Grow(raw[:0], length)[:length]
		if _, err := io.ReadFull(in, raw); err != nil {
			return
		}
		record, _, err := pack.Parse(raw)
		if err != nil {
			return
		}
		s.records[record.ID] = place{offset: s.size, length: int64(length)}
		s.size += int64(length)
	}
}

func (s *spool) add(records []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.file.WriteAt(records, s.size)
	if err == nil {
		s.scan(bufio.NewReader(bytes.NewReader(records)))
	}
	return err
}

func (s *spool) find(id object.ID) place {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records[id]
}

func (s *spool) has(id object.ID) bool { return s.find(id).length > 0 }

func (s *spool) get(id object.ID) ([]byte, error) {
	at := s.find(id)
	raw := make([]byte, at.length)
	if _, err := s.file.ReadAt(raw, at.offset); err != nil {
		return nil, err
	}
	record, _, err := pack.Parse(raw)
	if err != nil {
		return nil, err
	}
	return record.Expand(nil, nil)
}

// finish keeps the spool only if another try could get further than the one that ended with err.
func (s *spool) finish(err error) {
	if err == nil || errors.Is(err, object.ErrDamaged) {
		_ = os.Remove(s.file.Name()) // at worst gc does
	}
	_, _ = s.file.Close(), s.lock.Close() // nothing in it has to last
}
