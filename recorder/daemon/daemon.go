// Package daemon runs a store's one recorder behind a Unix socket. Clients
// start it on demand, and it exits once it has nothing to do.
package daemon

import (
	"context"
	"errors"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/endpoint"
	"github.com/stepwind/stepwind/recorder/internal/lifetime"
	"github.com/stepwind/stepwind/recorder/server"
	"github.com/stepwind/stepwind/sessions/store"
)

const (
	// linger is how long the daemon stays with no machine and no request.
	linger = 30 * time.Second
	// scrapeLinger is how long it stays after a scrape, so that its counters last until the next one.
	scrapeLinger = 5 * time.Minute
	idleCheck    = time.Second
	lockRetry    = 20 * time.Millisecond
	// replyGrace lets the last replies reach their clients.
	replyGrace = 2 * time.Second
)

// Run serves the store until the context ends or the daemon is idle, and then
// stops every machine. It returns at once if a daemon is already serving.
func Run(ctx context.Context, s *store.Store, options recorder.Options) error {
	socket, err := endpoint.Socket(s.Dir())
	if err != nil {
		return err
	}
	r, err := openRecorder(ctx, s, options, socket)
	if r == nil {
		return err
	}
	defer log.SetOutput(log.Writer())
	log.SetOutput(r.Redacting(log.Writer()))
	_ = os.Remove(socket) // left by a daemon that died, since we hold the lock
	listener, err := net.Listen("unix", socket)
	if err == nil {
		err = os.Chmod(socket, 0o600)
	}
	if err != nil {
		return errors.Join(err, r.Close())
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	activity := &activity{handler: server.New(r, stop)}
	activity.touch()
	// Requests learn why their connections end, or a debugger would seem to have left, and its held calls would run.
	requests, endRequests := context.WithCancelCause(context.Background())
	httpServer := &http.Server{Handler: activity, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return requests }}
	go func() { _ = httpServer.Serve(listener) }() // ends when the listener is closed
	slog.Info("serving", "pid", os.Getpid())
	waitUntilIdle(ctx, r, activity, socket)
	endRequests(lifetime.ErrClosing)

	// The socket goes first, so that new clients start a successor, which waits for the lock.
	err = errors.Join(listener.Close(), r.Close())
	grace, cancel := context.WithTimeout(context.Background(), replyGrace)
	defer cancel()
	_ = httpServer.Shutdown(grace) // clients that have stopped reading are cut off
	return err
}

// openRecorder waits for a daemon that is on its way out. It returns nil if one is serving.
func openRecorder(ctx context.Context, s *store.Store, options recorder.Options, socket string) (*recorder.Recorder, error) {
	for {
		r, err := recorder.Open(s, options)
		if !errors.Is(err, recorder.ErrBusy) {
			return r, err
		}
		if conn, err := net.Dial("unix", socket); err == nil {
			return nil, conn.Close()
		}
		select {
		case <-time.After(lockRetry):
		case <-ctx.Done():
			return nil, err
		}
	}
}

func waitUntilIdle(ctx context.Context, r *recorder.Recorder, activity *activity, socket string) {
	ticker := time.NewTicker(idleCheck)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// With its socket or its store deleted, nobody could reach the daemon to stop it.
		for _, path := range []string{socket, r.Store().Dir()} {
			if _, err := os.Stat(path); err != nil {
				return
			}
		}
		if len(r.Machines()) > 0 || r.HasPrepared() {
			activity.touch()
		} else if activity.idle() {
			return
		}
	}
}

// activity tracks the requests that keep the daemon alive. Watching it does not.
type activity struct {
	handler       http.Handler
	active        atomic.Int64
	last, scraped atomic.Pointer[time.Time]
}

// maxDrained bounds what is read of a request that has been answered already.
const maxDrained = 1 << 20

func (a *activity) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if path := request.URL.Path; path == api.MetricsRoute.Path {
		a.scraped.Store(new(time.Now()))
	} else if path != api.EventsRoute.Path && path != api.StatusRoute.Path {
		a.active.Add(1)
		defer a.active.Add(-1)
		defer a.touch()
	}
	a.handler.ServeHTTP(w, request)
	// A client that was still writing when the connection closed would report that, and not the refusal that it was sent.
	if request.ContentLength > 0 && request.ContentLength <= maxDrained {
		_, _ = io.Copy(io.Discard, request.Body) // it may have hung up
	}
}

func (a *activity) touch() { a.last.Store(new(time.Now())) }

func (a *activity) idle() bool {
	scraped := a.scraped.Load()
	return a.active.Load() == 0 && time.Since(*a.last.Load()) > linger && (scraped == nil || time.Since(*scraped) > scrapeLinger)
}
