package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/service"
	"github.com/stepwind/stepwind/sessions/store"
)

// statusWait keeps a daemon that hangs from holding up commands that only look.
const statusWait = 3 * time.Second

// anyDaemon is a client that takes the daemon as it finds it, even if that is an older one.
func (a *app) anyDaemon() (*client.Client, error) {
	if a.remote() {
		return a.client()
	}
	dir, err := a.dir()
	if err != nil {
		return nil, err
	}
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return client.New(dir, client.Options{Program: program, Reads: service.ForStore(a.store)})
}

// retireOlderDaemon comes before any use of the store, which must not be upgraded under a daemon
// that would misread it. An idle one is stopped. One with live machines is left for the user to stop.
func (a *app) retireOlderDaemon() error {
	if a.daemonChecked.Load() {
		return nil
	}
	// If no daemon can be asked, whatever the command does next finds out why.
	if c, err := a.anyDaemon(); err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), statusWait)
		defer cancel()
		if status, _ := c.Status(ctx); status.PID != 0 && status.StoreFormat < store.FormatVersion {
			if len(status.Machines) > 0 {
				return fmt.Errorf("an older Stepwind's daemon has this store, with %s: run `stepwind daemon stop`, which saves every machine, and try again",
					termtext.Count(len(status.Machines), "live machine"))
			}
			if err := c.Shutdown(context.Background()); err != nil {
				return fmt.Errorf("stop an older Stepwind's daemon (process %d): %w", status.PID, err)
			}
		}
	}
	a.daemonChecked.Store(true)
	return nil
}
