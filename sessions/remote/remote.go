// Package remote keeps sessions in an S3-compatible bucket or a directory, for
// any number of stores to push to and pull from. It is only the carrier:
// package transfer says what goes, and verifies what comes back.
//
// A push changes no file, and writes none before those that it refers to.
// Pushes therefore need no lock. docs/format.md has the layout.
package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/remote/internal/bucket"
)

// FormatVersion is the version of the remotes that a push makes.
const FormatVersion = 1

// prunedFormat is that of a remote that has been pruned or is a fleet's. It keeps out the builds that know of neither.
const prunedFormat = 2

const (
	markerKey    = "stepwind-remote"
	markerFormat = "stepwind remote %d\n"
	// parallel bounds the requests under way.
	parallel = 8
)

// Remote is an open remote. It is safe for concurrent use.
type Remote struct {
	files    bucket.Bucket
	listener Listener
	saying   sync.Mutex
}

// Listener hears how a transfer is going, one call at a time. Either field may be nil.
type Listener struct {
	// Notice takes word of retries and of anything left out.
	Notice func(string)
	// Progress takes a line several times a second. If it is nil, Notice gets one every few seconds.
	Progress func(string)
}

// Open opens s3://BUCKET/PREFIX, or the path of a directory. It sends nothing yet.
func Open(address string, listener Listener) (r *Remote, err error) {
	r = &Remote{listener: listener}
	r.files, err = bucket.Open(address, func(notice string) { r.sayf("%s", notice) })
	return r, err
}

// Address opens the same remote from any process. It holds no credentials.
func (r *Remote) Address() string { return r.files.Address() }

func (r *Remote) sayf(format string, args ...any) {
	r.saying.Lock()
	defer r.saying.Unlock()
	if r.listener.Notice != nil {
		r.listener.Notice(fmt.Sprintf(format, args...))
	}
}

// checkFormat refuses what is not a remote that this build can read.
func (r *Remote) checkFormat(ctx context.Context) error {
	marker, err := r.files.Read(ctx, markerKey, 0, 64)
	if errors.Is(err, fs.ErrNotExist) {
		if r.isStore() {
			return sessions.Errorf(sessions.ErrInvalid, "it is a store, not a remote: push from one store to a directory of its own, and pull from there into the other")
		}
		return sessions.Errorf(sessions.ErrNotFound, "nothing has been pushed there")
	} else if err != nil {
		return err
	}
	var version int
	if _, err := fmt.Sscanf(string(marker), markerFormat, &version); err != nil || version < 1 {
		return damagedf("%s is damaged: it does not name a format", markerKey)
	}
	if version > prunedFormat {
		return sessions.Errorf(sessions.ErrInvalid, "it has format %d, and this build reads up to %d: upgrade Stepwind", version, prunedFormat)
	}
	return nil
}

// isStore catches a store's directory given as a remote. A push would mix its packs with the store's, which would never show the sessions.
func (r *Remote) isStore() bool {
	_, err := os.Stat(filepath.Join(r.Address(), "stepwind.db"))
	return filepath.IsAbs(r.Address()) && err == nil
}

// meter reports the progress of one transfer. Its total may grow as more is found to be missing.
type meter struct {
	remote *Remote
	verb   string

	mu          sync.Mutex
	done, total int
	bytes       int64
	said        time.Time
}

func (r *Remote) newMeter(verb string) *meter { return &meter{remote: r, verb: verb, said: time.Now()} }

func (m *meter) expect(objects int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.total += objects
}

func (m *meter) moved(objects, bytes int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done, m.bytes = m.done+objects, m.bytes+int64(bytes)
	show, every := m.remote.listener.Progress, 100*time.Millisecond
	if show == nil {
		show, every = m.remote.listener.Notice, 3*time.Second
	}
	if show == nil || m.total == 0 || time.Since(m.said) < every {
		return
	}
	m.said = time.Now()
	m.remote.saying.Lock()
	defer m.remote.saying.Unlock()
	show(fmt.Sprintf("%s %s, %s of %s objects", m.verb, humanize.IBytes(uint64(m.bytes)), humanize.Comma(int64(m.done)), humanize.Comma(int64(m.total))))
}

func damagedf(format string, args ...any) error {
	return sessions.Errorf(object.ErrDamaged, format, args...)
}
