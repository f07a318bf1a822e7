package guest

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// The operations that manage a sandbox's files from outside. Unlike OpRead and
// OpWrite they have root's rights, and do not wait for a running command.
const (
	OpPathStat   = "path.stat"
	OpPathList   = "path.list"
	OpPathRead   = "path.read"
	OpPathWrite  = "path.write"
	OpPathMkdir  = "path.mkdir"
	OpPathMove   = "path.move"
	OpPathRemove = "path.remove"

	OpWatchStart  = "watch.start"
	OpWatchEvents = "watch.events"
	OpWatchEnd    = "watch.end"
)

const (
	// MaxEntries bounds a listing, and the events that a watcher keeps unread.
	MaxEntries = 50_000
	// ReadPiece is how much of a file one OpPathRead returns, in bytes.
	ReadPiece = 1 << 20
	// MaxWatchers bounds the watchers of one sandbox.
	MaxWatchers = 64
)

// PathRequest is the request of every path and watch operation.
type PathRequest struct {
	// User owns what is created, and a relative Path starts at that user's home. Empty means the session's.
	User, Path string `cbor:",omitempty"`
	// To is where OpPathMove puts it.
	To string `cbor:",omitempty"`
	// Depth is how many levels OpPathList descends.
	Depth int `cbor:",omitempty"`
	// Offset is a position in a file, or the number of a watcher's events that have been received.
	Offset int64 `cbor:",omitempty"`
	// Metadata replaces that of a file that is written.
	Metadata map[string]string `cbor:",omitempty"`

	// Watcher is an ID that the host chooses. Wait holds OpWatchEvents for a while if there are none.
	Watcher         string `cbor:",omitempty"`
	Recursive, Wait bool   `cbor:",omitempty"`
}

// PathReply has the fields that its operation fills in.
type PathReply struct {
	Entry   Entry
	Entries []Entry      `cbor:",omitempty"`
	Data    []byte       `cbor:",omitempty"`
	Events  []WatchEvent `cbor:",omitempty"`
	Failure *PathError   `cbor:",omitempty"`
}

// Entry describes a file.
type Entry struct {
	Path string
	// Mode is the file's own, and IsDir follows a symlink.
	Mode         fs.FileMode
	IsDir        bool
	Size         int64
	Owner, Group string
	// Modified is in nanoseconds since 1970.
	Modified int64
	// Target is the absolute path that a symlink leads to.
	Target   string            `cbor:",omitempty"`
	Metadata map[string]string `cbor:",omitempty"`
}

// WatchEvent is a change under a watched directory.
type WatchEvent struct {
	// Name is relative to that directory, and Type is create, write, remove, rename or chmod.
	Name, Type string
	// Entry is nil if the file has gone.
	Entry *Entry `cbor:",omitempty"`
}

// PathError is a refusal by a guest that is otherwise well.
type PathError struct {
	Cause   PathCause
	Message string
}

func (e *PathError) Error() string { return e.Message }

// PathCause sorts refusals.
type PathCause int

// The causes.
const (
	PathInvalid PathCause = iota
	PathMissing
	PathExists
	PathNoUser
	PathNoSpace
)

// Path carries out any path or watch operation but OpPathWrite. A refusal is a *PathError.
func (c *Client) Path(ctx context.Context, op string, request PathRequest) (reply PathReply, err error) {
	err = c.persist(ctx, op, func() any { return request }, func(s *wire.Stream) error { return s.Receive(&reply) })
	return reply, reply.failure(err)
}

// WritePath makes content the contents of a file, and creates it and its directories if need be.
func (c *Client) WritePath(ctx context.Context, request PathRequest, content io.ReadSeeker) (Entry, error) {
	var reply PathReply
	err := c.Call(ctx, OpPathWrite, request, func(s *wire.Stream) error {
		if _, err := content.Seek(0, io.SeekStart); err != nil {
			return err
		}
		if err := s.SendAll(content); err != nil {
			return err
		}
		return s.Receive(&reply)
	})
	return reply.Entry, reply.failure(err)
}

func (r PathReply) failure(err error) error {
	if refusal, ok := errors.AsType[wire.RemoteError](err); ok {
		return &PathError{Message: clip(string(refusal))}
	} else if err == nil && r.Failure != nil {
		return &PathError{r.Failure.Cause, clip(r.Failure.Message)}
	}
	return err
}

// OpUsage returns a Usage.
const OpUsage = "usage"

// Usage is what a sandbox consumes. Sizes are in bytes.
type Usage struct {
	// CPU is the time that its processes have had so far.
	CPU                           time.Duration
	MemoryUsed, MemoryCache, Disk int64
}

// Usage measures the sandbox.
func (c *Client) Usage(ctx context.Context) (usage Usage, err error) {
	err = c.persist(ctx, OpUsage, func() any { return nil }, func(s *wire.Stream) error { return s.Receive(&usage) })
	return usage, err
}
