package main

import (
	"os"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/vmm/image"
)

// app holds what all commands share. The store and the client are opened on first use.
type app struct {
	stdin, stdout, stderr *os.File
	storeDir              string
	json                  bool
	masking               masking
	// given is what the flags say of a server, and running is the command's path.
	given   client.Server
	running string
	// daemonChecked is set once no older daemon is in the way.
	daemonChecked atomic.Bool

	// opening guards openStore, which the client may ask for from any goroutine.
	opening    sync.Mutex
	openStore  *store.Store
	openClient *client.Client
	openReader *client.Reader
}

func newApp() *app { return &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr} }

// with makes a command's RunE out of one that needs something opened first, such as a.client or a.store.
func with[T any](open func() (T, error), run func(*cobra.Command, []string, T) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		opened, err := open()
		if err != nil {
			return err
		}
		return run(command, args, opened)
	}
}

func (a *app) dir() (string, error) {
	if a.remote() {
		return "", a.needsStore()
	}
	if a.storeDir != "" {
		return a.storeDir, nil
	}
	return store.DefaultDir()
}

func (a *app) store() (*store.Store, error) {
	a.opening.Lock()
	defer a.opening.Unlock()
	if a.openStore != nil {
		return a.openStore, nil
	}
	dir, err := a.dir()
	if err == nil {
		err = a.retireOlderDaemon()
	}
	if err == nil {
		a.openStore, err = store.Open(dir)
	}
	return a.openStore, err
}

// reader is for looking, which needs no daemon.
func (a *app) reader() (sessions.Reader, error) {
	exact, err := a.recordings()
	if err != nil {
		return nil, err
	}
	return a.masking.over(exact), nil
}

// imageFiles returns the images to look into. It is nil with a server, whose reader has them.
func (a *app) imageFiles() *image.Cache {
	dir, err := a.dir()
	if err != nil {
		return nil
	}
	return recorder.Images(dir)
}

// client is for whatever runs a machine or changes a session.
func (a *app) client() (c *client.Client, err error) {
	switch {
	case a.openClient != nil:
	case a.remote():
		a.openClient, err = a.connect()
	default:
		a.openClient, err = a.localClient()
	}
	return a.openClient, err
}

// localClient refuses a server.
func (a *app) localClient() (*client.Client, error) {
	if a.remote() {
		return nil, a.needsStore()
	}
	if err := a.retireOlderDaemon(); err != nil {
		return nil, err
	}
	return a.anyDaemon()
}

// resolve finds the step that a ref names.
func (a *app) resolve(ref string) (sessions.Reader, sessions.Position, error) {
	reader, err := a.reader()
	if err != nil {
		return nil, sessions.Position{}, err
	}
	at, err := sessions.Resolve(reader, ref)
	return reader, at, err
}

func (a *app) close() error {
	a.opening.Lock()
	defer a.opening.Unlock()
	if a.openStore == nil {
		return nil
	}
	return a.openStore.Close()
}
