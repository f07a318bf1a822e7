package layerserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// The parts of a snapshot that describe files.
const (
	identitiesPart = "inodes.img"
	unlinkedPart   = "unlinked.img"
)

// maxIdentities bounds the memory that a snapshot from elsewhere can ask for. It is 32 million files.
const maxIdentities = 1 << 30

// Save returns those parts, for a sandbox that has been paused since its capture.
func (s *Server) Save(ctx context.Context) (*vmm.Snapshot, error) {
	if err := s.fetchUnlinked(ctx); err != nil {
		s.setUnlinked(nil)
		return nil, fmt.Errorf("save the files that are deleted but still open: %w", err)
	}
	unlinked, err := s.openUnlinked()
	if err != nil {
		return nil, err
	}
	size, err := unlinked.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, errors.Join(err, unlinked.Close())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	records := s.identities.snapshot()
	return &vmm.Snapshot{
		Parts:   []vmm.Part{wholePart(identitiesPart, bytes.NewReader(records), int64(len(records))), wholePart(unlinkedPart, unlinked, size)},
		Release: func() { _ = unlinked.Close() }, // only read from
	}, nil
}

func wholePart(name string, data io.ReaderAt, size int64) vmm.Part {
	return vmm.Part{Name: name, Size: size, Data: data, Extents: []vmm.Extent{{Length: size}}}
}

func (s *Server) fetchUnlinked(ctx context.Context) error {
	s.mu.Lock()
	force := s.unlinked == nil
	s.mu.Unlock()
	return s.calls.Call(ctx, control.OpUnlinked, force, func(stream *wire.Stream) error {
		var changed bool
		if err := stream.Receive(&changed); err != nil || !changed {
			return err
		}
		file, err := namelessFile(s.spec.Dir)
		if err != nil {
			return err
		}
		s.setUnlinked(file)
		// The image's files take none of the disk's limit, and can be deleted while open too.
		limit := s.spec.Disk + 16<<30
		if _, err = io.CopyN(file, stream.Reader(), limit); err == nil {
			return fmt.Errorf("they hold over %d bytes", limit)
		} else if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
}

func (s *Server) setUnlinked(file *os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unlinked != nil {
		_ = s.unlinked.Close() // it is being discarded
	}
	s.unlinked = file
}

func (s *Server) openUnlinked() (*os.File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unlinked == nil {
		return nil, errors.New("there are no deleted files to ask for")
	}
	return reopenToRead(s.unlinked)
}

func (s *Server) restore(ctx context.Context, parts vmm.PartSource) error {
	size, _, err := parts.Stat(identitiesPart)
	if err != nil {
		return err
	}
	if size < 0 || size > maxIdentities {
		return fmt.Errorf("the snapshot's list of inodes has %d bytes", size)
	}
	records := make(memoryFile, size)
	if err := parts.Copy(ctx, identitiesPart, records); err != nil {
		return err
	}
	if s.identities, err = loadIdentities(records); err != nil {
		return err
	}

	if size, _, err = parts.Stat(unlinkedPart); err != nil {
		return err
	}
	if s.unlinked, err = namelessFile(s.spec.Dir); err != nil {
		return err
	}
	if err := s.unlinked.Truncate(size); err != nil {
		return err
	}
	return parts.Copy(ctx, unlinkedPart, s.unlinked)
}

type memoryFile []byte

func (m memoryFile) WriteAt(data []byte, offset int64) (int, error) {
	if offset < 0 || offset > int64(len(m)-len(data)) {
		return 0, io.ErrShortWrite
	}
	return copy(m[offset:], data), nil
}

// namelessFile is gone once it is closed, however this process ends.
func namelessFile(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// reopenToRead returns a descriptor that a sandbox can be given.
func reopenToRead(file *os.File) (*os.File, error) {
	return os.Open(fmt.Sprintf("/proc/self/fd/%d", file.Fd()))
}
