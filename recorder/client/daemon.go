package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/stepwind/stepwind/recorder/internal/endpoint"
)

const (
	// startLimit allows for a daemon that must first wait for its predecessor to save its machines.
	startLimit = 2 * time.Minute
	startPoll  = 2 * time.Millisecond
	maxLogSize = 4 << 20
)

var errNoDaemon = errors.New("no recorder is running")

// daemon finds a store's daemon, or starts one.
type daemon struct {
	store, program string
	starting       sync.Mutex
}

func (d *daemon) dial(ctx context.Context) (net.Conn, error) {
	socket, err := endpoint.Socket(d.store)
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) {
		return nil, errNoDaemon
	} else if err == nil && !answers(ctx, conn) {
		_ = conn.Close() // it is of no more use
		return nil, cmp.Or(ctx.Err(), errNoDaemon)
	}
	return conn, err
}

// answers reports whether a daemon is alive on a new connection, for the socket of a dying one still
// takes them. Asking first, with a request that does nothing, means that no step is ever sent twice.
func answers(ctx context.Context, conn net.Conn) bool {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, "OPTIONS * HTTP/1.1\r\nHost: stepwind\r\n\r\n"); err != nil {
		return false
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	return err == nil && response.Body.Close() == nil && !response.Close // one that is shutting down says "Connection: close"
}

func (d *daemon) dialOrStart(ctx context.Context) (net.Conn, error) {
	d.starting.Lock()
	defer d.starting.Unlock()
	var exited <-chan error
	for deadline := time.Now().Add(startLimit); time.Now().Before(deadline); {
		conn, err := d.dial(ctx)
		if !errors.Is(err, errNoDaemon) {
			return conn, err
		}
		if exited == nil {
			if exited, err = d.start(); err != nil {
				return nil, fmt.Errorf("start the recorder: %w", err)
			}
		}
		select {
		case err := <-exited:
			if err != nil {
				return nil, fmt.Errorf("the recorder failed to start (%w): %s", err, d.lastWords())
			}
			exited = nil // it found another daemon, which may be gone again
		case <-time.After(startPoll):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, fmt.Errorf("the recorder did not start within %s; see %s", startLimit, endpoint.Log(d.store))
}

func (d *daemon) start() (<-chan error, error) {
	mode := os.O_APPEND
	if info, err := os.Stat(endpoint.Log(d.store)); err == nil && info.Size() > maxLogSize {
		mode |= os.O_TRUNC
	}
	log, err := os.OpenFile(endpoint.Log(d.store), os.O_WRONLY|os.O_CREATE|mode, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	command := exec.Command(cmp.Or(d.program, "stepwind"), "daemon", "run", "--store", d.store)
	command.Dir, command.Stdout, command.Stderr = "/", log, log
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of the terminal's Ctrl-C
	if err := command.Start(); err != nil {
		return nil, err
	}
	exited := make(chan error, 1)
	go func() { exited <- command.Wait() }()
	return exited, nil
}

func (d *daemon) lastWords() []byte {
	log, _ := os.ReadFile(endpoint.Log(d.store)) // at worst there is nothing to add
	log = bytes.TrimSpace(log)
	return log[bytes.LastIndexByte(log, '\n')+1:]
}

// waitForExit returns once no recorder holds the store.
func (d *daemon) waitForExit(ctx context.Context) error {
	lock := flock.New(filepath.Join(d.store, "recorder.lock"))
	_, err := lock.TryRLockContext(ctx, 10*startPoll)
	return errors.Join(err, lock.Close())
}
