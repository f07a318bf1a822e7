package layer

import (
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// Limits on a path. Anything deeper or longer is left out of a capture, with a notice.
const (
	MaxDepth      = 512
	MaxPathLength = 16 << 10
)

// sentEntry is followed, if it has content, by offsets and their data, then endOfContent.
type sentEntry struct {
	_ struct{} `cbor:",toarray"`
	Entry
	HasContent bool
}

// Send writes a source's entries to a stream. A nil source has none.
func Send(s *wire.Stream, source Source) error {
	if source != nil {
		err := source(func(entry Entry, content Content) error { return SendEntry(s, entry, content) })
		if err != nil {
			return err
		}
	}
	return s.End()
}

// SendEntry writes one entry.
func SendEntry(s *wire.Stream, entry Entry, content Content) error {
	if err := s.Queue(sentEntry{Entry: entry, HasContent: content != nil}); err != nil || content == nil {
		return err
	}
	return sendContent(s, content)
}

const endOfContent = int64(-1)

func sendContent(s *wire.Stream, content Content) error {
	for {
		offset, data, err := content.Next()
		if errors.Is(err, io.EOF) {
			return s.Queue(endOfContent)
		}
		if err == nil {
			err = s.Queue(offset)
		}
		if err == nil {
			err = s.QueueBytes(data)
		}
		if err != nil {
			return err
		}
	}
}

// Receive reads what Send wrote, and refuses entries that are not well formed.
func Receive(s *wire.Stream, sink Sink) error {
	for {
		var sent sentEntry
		if err := s.Receive(&sent); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := sent.pass(s, sink); err != nil {
			return err
		}
	}
}

// ReceiveEntry is Receive for what SendEntry wrote.
func ReceiveEntry(s *wire.Stream, sink Sink) error {
	var sent sentEntry
	if err := s.Receive(&sent); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	return sent.pass(s, sink)
}

func (sent sentEntry) pass(s *wire.Stream, sink Sink) error {
	if err := sent.Check(); err != nil {
		return err
	}
	if !sent.HasContent {
		return sink(sent.Entry, nil)
	}
	if sent.Kind != File {
		return fmt.Errorf("malformed file entry for %.200q: only a file has contents", sent.Path)
	}
	content := &receivedContent{stream: s, size: sent.Size}
	if err := sink(sent.Entry, content); err != nil {
		return err
	}
	for !content.done { // whatever the sink left unread
		if _, _, err := content.Next(); err != nil && !content.done {
			return err
		}
	}
	return nil
}

// Check refuses an entry that is not well formed.
func (e Entry) Check() error {
	if !validPath(e.Path) || strings.Count(e.Path, "/") > MaxDepth ||
		e.From != "" && !validPath(e.From) || e.Kind > Device || e.Size < 0 || e.Mode > 0o7777 || len(e.Target) > MaxPathLength ||
		e.Base != "" && !validPath(e.Base) || e.Kept < 0 || e.Kept > e.Size {
		return fmt.Errorf("malformed file entry for %.200q", e.Path)
	}
	return nil
}

func validPath(p string) bool {
	return len(p) > 1 && len(p) <= MaxPathLength && p[0] == '/' && path.Clean(p) == p && !strings.Contains(p, "\x00")
}

type receivedContent struct {
	stream    *wire.Stream
	size, end int64
	done      bool
}

func (c *receivedContent) Next() (offset int64, data []byte, err error) {
	if c.done {
		return 0, nil, io.EOF
	}
	if err = c.stream.Receive(&offset); err == nil && offset == endOfContent {
		c.done = true
		return 0, nil, io.EOF
	}
	if err == nil {
		data, err = c.stream.ReceiveBytes()
	}
	if errors.Is(err, io.EOF) || err == nil && (len(data) == 0 || offset < c.end || offset > c.size-int64(len(data))) {
		err = errors.New("malformed file contents")
	}
	c.end = offset + int64(len(data))
	return offset, data, err
}
