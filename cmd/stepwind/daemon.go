package main

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/daemon"
	"github.com/stepwind/stepwind/sessions/store"
)

// These are in the environment because the daemon is usually started by some other command.
const (
	idleVariable     = "STEPWIND_IDLE_TIMEOUT"
	capVariable      = "STEPWIND_MAX_MACHINES"
	preparedVariable = "STEPWIND_MAX_PREPARED"
)

func (a *app) daemonCommand() *cobra.Command {
	return parentOf("daemon", "See, start or stop the process that owns the live machines",
		&cobra.Command{
			Use: "start", Short: "Start the daemon if need be, and print the path of its socket", Args: takes(),
			Example: `  curl --unix-socket "$(stepwind daemon start)" http://stepwind/v1/sessions`,
			RunE: with(a.client, func(command *cobra.Command, _ []string, c *client.Client) error {
				started, err := c.Start(command.Context())
				if err != nil {
					return err
				}
				return a.print(started, func(p *page) { p.linef("%s", started.Socket) })
			}),
		},
		&cobra.Command{
			Use: "status", Short: "Say whether the daemon is running", Example: "  stepwind daemon status --json", Args: takes(),
			RunE: with(a.anyDaemon, func(command *cobra.Command, _ []string, c *client.Client) error {
				status, err := c.Status(command.Context())
				if err != nil {
					return err
				}
				return a.print(status, func(p *page) {
					if status.PID == 0 {
						p.linef("not running; it starts when a command needs it")
					} else {
						p.linef("running as process %d, with %s", status.PID, termtext.Count(len(status.Machines), "live machine"))
					}
				})
			}),
		},
		&cobra.Command{
			Use: "stop", Short: "Stop every machine, losing nothing, and the daemon", Example: "  stepwind daemon stop", Args: takes(),
			RunE: with(a.anyDaemon, func(command *cobra.Command, _ []string, c *client.Client) error {
				return c.Shutdown(command.Context())
			}),
		},
		&cobra.Command{
			Use: "run", Short: "Run the daemon in the foreground until it is idle", Example: "  " + idleVariable + "=1h stepwind daemon run", Args: takes(),
			RunE: with(a.store, func(command *cobra.Command, _ []string, s *store.Store) error {
				options, err := recorderOptions()
				if err != nil {
					return err
				}
				return daemon.Run(command.Context(), s, options)
			}),
		},
	)
}

func recorderOptions() (options recorder.Options, err error) {
	if value := os.Getenv(idleVariable); value != "" {
		if options.IdleTimeout, err = time.ParseDuration(value); err != nil || options.IdleTimeout <= 0 {
			return options, fmt.Errorf("%s must be a time such as 10m, not %q", idleVariable, value)
		}
	}
	if value := os.Getenv(capVariable); value != "" {
		if options.MaxMachines, err = strconv.Atoi(value); err != nil || options.MaxMachines < 1 {
			return options, fmt.Errorf("%s must be a number from 1 up, not %q", capVariable, value)
		}
	}
	if value := os.Getenv(preparedVariable); value != "" {
		count, err := strconv.Atoi(value)
		if err != nil || count < 0 {
			return options, fmt.Errorf("%s must be a number from 0 up, not %q", preparedVariable, value)
		}
		options.MaxPrepared = cmp.Or(count, -1)
	}
	return options, nil
}
