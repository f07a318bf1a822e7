package layerserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/internal/wire"
	"github.com/stepwind/stepwind/vmm/layer"
)

// Server serves one machine.
type Server struct {
	requests *net.UnixConn
	calls    *wire.Session
	serving  sync.WaitGroup

	spec   vmm.Spec
	spool  *spool
	pieces pieceCache

	mu         sync.Mutex
	identities *identities
	// unlinked holds the latest data from control.OpUnlinked. It is nil if that has to be asked for again.
	unlinked *os.File
}

// New takes over the recorder's ends of the two sockets.
func New(requests *net.UnixConn, calls net.Conn) (*Server, error) {
	session, err := wire.NewSession(calls)
	return &Server{requests: requests, calls: session}, err
}

// Start loads what a snapshot has about files, or makes it up for a boot if parts is nil, and then answers
// requests. The source stands in for spec.Files. If the layer cannot be read, fail must end the machine.
func (s *Server) Start(ctx context.Context, spec vmm.Spec, source layer.Source, parts vmm.PartSource, fail func(error)) (err error) {
	if spec.Files == nil {
		if s.spool, err = newSpool(spec.Dir, source); err != nil {
			return err
		}
		spec.Files = s.spool
	}
	s.spec, s.pieces = spec, newPieceCache(spec)
	if parts == nil {
		s.identities, err = newIdentities(spec.Files)
	} else {
		err = s.restore(ctx, parts)
	}
	if err != nil {
		return err
	}
	s.serving.Go(func() {
		if err := s.serve(); err != nil {
			fail(err)
		}
	})
	return nil
}

// Close returns once nothing reads the layer any more.
func (s *Server) Close() {
	_, _ = s.requests.Close(), s.calls.Close() // they may be closed already
	s.serving.Wait()
	s.setUnlinked(nil)
	if s.spool != nil {
		_ = s.spool.file.Close() // it is being discarded
	}
}

// errHungUp stands for any failure of the socket, which means that the machine has ended.
var errHungUp = errors.New("hung up")

func (s *Server) serve() error {
	buffer := make([]byte, 2*layer.MaxPathLength)
	for {
		n, err := s.requests.Read(buffer)
		if err != nil {
			return nil //nolint:nilerr // the machine has ended, and says why itself
		}
		var request control.Request
		if err = wire.Unmarshal(buffer[:n], &request); err == nil {
			err = s.answer(request)
		}
		if errors.Is(err, errHungUp) {
			return nil
		} else if err != nil {
			return fmt.Errorf("fetch %.200q for the sandbox: %w", request.Path, err)
		}
	}
}

func (s *Server) answer(request control.Request) error {
	switch request.Kind {
	case control.AskUsage:
		s.mu.Lock()
		usage := s.identities.usage
		s.mu.Unlock()
		return s.reply(usage, nil)
	case control.AskList:
		return s.list(request.Path)
	case control.AskUnlinked:
		part, err := s.openUnlinked()
		if err != nil {
			return err
		}
		defer part.Close()
		return s.reply(control.Reply{}, part)
	}
	file, err := s.spec.Files.Open(request.Path)
	if err != nil {
		return err
	}
	switch {
	case request.Offset < 0 || request.Offset >= file.Size():
	case request.Kind == control.AskData:
		offset, _, err := file.DataFrom(request.Offset)
		if errors.Is(err, io.EOF) {
			offset = math.MaxInt64
		} else if err != nil {
			return err
		}
		return s.reply(control.Reply{Offset: offset}, nil)
	case request.Kind == control.AskPiece && request.Offset%control.PieceSize == 0:
		piece, err := s.pieces.open(file, request.Offset, min(control.PieceSize, file.Size()-request.Offset))
		if err != nil {
			return err
		}
		defer piece.Close()
		return s.reply(control.Reply{}, piece)
	}
	return errors.New("malformed request")
}

func (s *Server) list(dir string) error {
	entries, err := s.spec.Files.List(dir)
	if err != nil {
		return err
	}
	var reply control.Reply
	size := 0
	for _, entry := range entries {
		if err := entry.Check(); err != nil {
			return err
		}
		const fixedFields = 128
		length := len(entry.Path) + len(entry.Target) + fixedFields
		if size += length; size > control.MaxMessage-fixedFields {
			reply.More = true
			if err := s.reply(reply, nil); err != nil {
				return err
			}
			reply, size = control.Reply{}, length
		}
		reply.Files = append(reply.Files, s.describe(entry))
	}
	return s.reply(reply, nil)
}

// describe leaves out what a kind of file cannot have, as the tree may come from another store.
func (s *Server) describe(entry layer.Entry) control.File {
	if entry.From = ""; entry.Kind != layer.File {
		entry.Size, entry.Link = 0, 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return control.File{Entry: entry, Identity: s.identities.of(entry)}
}

func (s *Server) reply(reply control.Reply, file *os.File) error {
	message, err := wire.Marshal(reply)
	if err != nil {
		return err
	}
	var rights []byte
	if file != nil {
		rights = unix.UnixRights(int(file.Fd()))
	}
	if _, _, err := s.requests.WriteMsgUnix(message, rights, nil); err != nil {
		return errHungUp
	}
	return nil
}

// Capture sends the changed files of a paused sandbox to the sink.
func (s *Server) Capture(ctx context.Context, sink layer.Sink) (report layer.Report, err error) {
	err = s.calls.Call(ctx, control.OpChanges, s.spec.Patches, func(stream *wire.Stream) error {
		for {
			var change control.Change
			if err := stream.Receive(&change); errors.Is(err, io.EOF) {
				report, err = layer.ReceiveReport(stream)
				return err
			} else if err != nil {
				return err
			}
			err := layer.ReceiveEntry(stream, func(entry layer.Entry, content layer.Content) error {
				entry.Base, entry.Kept = change.Base, change.Kept
				if err := entry.Check(); err != nil {
					return err
				}
				s.mu.Lock()
				s.identities.update(entry, change.Identity)
				s.mu.Unlock()
				return sink(entry, content)
			})
			if err != nil {
				return err
			}
		}
	})
	return report, err
}
