package supervisor

import (
	"bytes"
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/vmm/layer"
)

// maxMappedBytes bounds the paths of mappings that are remembered for another capture.
const maxMappedBytes = 8 << 20

// hintReader passes the sink's hints to the journal.
type hintReader struct {
	journal *layer.Journal
	fd      int

	mu      sync.Mutex
	partial []byte
	buffer  [16 << 10]byte
	// A file mapped just before a pause can be written just after it, and be
	// unmapped before the guest next looks. So those hints count twice.
	mapped, mappedBefore map[string]bool
	mappedBytes          int
}

func readHints(journal *layer.Journal) (*hintReader, error) {
	if err := unix.Mkfifo(hintPipe, 0o600); err != nil {
		return nil, err
	}
	fd, err := unix.Open(hintPipe, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	raw, err := os.NewFile(uintptr(fd), hintPipe).SyscallConn()
	if err != nil {
		return nil, err
	}
	h := &hintReader{journal: journal, fd: fd, mapped: map[string]bool{}}
	go func() {
		_ = raw.Read(func(uintptr) bool { // runs for the life of the process
			h.drain()
			return false
		})
	}()
	return h, nil
}

// flush gives the journal every hint so far. The sandbox must be paused.
func (h *hintReader) flush() {
	h.drain()
	h.mu.Lock()
	defer h.mu.Unlock()
	for path := range h.mappedBefore {
		h.journal.NoteWrite(path)
	}
	h.mappedBefore, h.mapped, h.mappedBytes = h.mapped, map[string]bool{}, 0
}

func (h *hintReader) drain() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for {
		n, err := unix.Read(h.fd, h.buffer[:])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if n <= 0 {
			return
		}
		rest := append(h.partial, h.buffer[:n]...)
		for {
			hint, after, whole := bytes.Cut(rest, []byte{0})
			if !whole {
				break
			}
			if rest = after; len(hint) > 0 {
				h.handle(hint[0], string(hint[1:]))
			}
		}
		h.partial = bytes.Clone(rest[:min(len(rest), 2*layer.MaxPathLength)])
	}
}

func (h *hintReader) handle(kind byte, path string) {
	if kind == hintRead {
		h.journal.NoteRead(path)
		return
	}
	h.journal.NoteWrite(path)
	if kind == hintMapped && h.mappedBytes < maxMappedBytes && !h.mapped[path] {
		h.mapped[path], h.mappedBytes = true, h.mappedBytes+len(path)
	}
}
