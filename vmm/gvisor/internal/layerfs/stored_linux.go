package layerfs

import (
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/unet"

	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// maxKeptPieces bounds the descriptors that are kept to spare asking again.
const maxKeptPieces = 2048

// storedLayer asks the recorder about the layer that the machine started with.
// If the recorder cannot answer, it ends the machine and says why.
type storedLayer struct {
	mu     sync.Mutex
	socket *unet.Socket
	buffer []byte
	pieces map[pieceName]int
}

type pieceName struct {
	path   string
	offset uint64
}

// ask returns a reply, and the descriptor that came with it or -1. The caller holds mu.
func (s *storedLayer) ask(request control.Request) (whole control.Reply, fd int, err error) {
	message, err := wire.Marshal(request)
	if err == nil {
		_, err = s.socket.Write(message)
	}
	for fd, whole.More = -1, true; err == nil && whole.More; {
		var reply control.Reply
		var fds []int
		if fds, err = receive(s.socket, s.buffer, &reply, 1); len(fds) > 0 {
			fd = fds[0]
		}
		reply.Files = append(whole.Files, reply.Files...)
		whole = reply
	}
	if err != nil {
		return control.Reply{}, -1, linuxerr.EIO
	}
	return whole, fd, nil
}

func (s *storedLayer) call(request control.Request) (control.Reply, int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ask(request)
}

// piece returns a new descriptor of the piece of a file that starts at an offset.
func (s *storedLayer) piece(path string, offset uint64) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fd, kept := s.pieces[pieceName{path, offset}]
	if !kept {
		for name, old := range s.pieces { // whichever comes first
			if len(s.pieces) < maxKeptPieces {
				break
			}
			_ = unix.Close(old) // only read from
			delete(s.pieces, name)
		}
		var err error
		if _, fd, err = s.ask(control.Request{Kind: control.AskPiece, Path: path, Offset: int64(offset)}); err != nil {
			return -1, err
		}
		if fd < 0 { // the kernel drops one that there is no room for
			return -1, linuxerr.ENFILE
		}
		s.pieces[pieceName{path, offset}] = fd
	}
	return unix.Dup(fd)
}
