package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/e2b"
	"github.com/stepwind/stepwind/recorder/fleet"
	"github.com/stepwind/stepwind/recorder/server/tcp"
)

const fleetHelp = `

Every pod of a fleet needs the same --fleet, --remote and $` + fleet.KeyVariable + `. It reaches
Kubernetes as its service account, or by $KUBECONFIG. The Helm chart sets all of this.`

func addFleetFlags(flags *pflag.FlagSet, settings *fleet.Settings, address *string) {
	flags.StringVar(&settings.Name, "fleet", "stepwind", "the fleet's `NAME`, which tells it from others in the namespace")
	flags.StringVar(&settings.Remote, "remote", "", "the `REMOTE` that holds the fleet's recordings")
	flags.StringVar(address, "listen", defaultServe, "the `[HOST:]PORT`; with no host it is loopback, and port 0 picks a free one")
	flags.StringVar(&settings.MetricsAddress, "metrics-listen", "", "also serve /metrics, /healthz and /readyz at this `[HOST:]PORT`, with no token")
	flags.StringVar(&settings.E2B.Domain, "e2b-domain", e2b.DefaultDomain, "the `DOMAIN` whose names all lead to the gateways, for E2B's API")
}

// checkFleet completes the settings that both kinds of pod have.
func (a *app) checkFleet(settings *fleet.Settings) (err error) {
	settings.Key, settings.E2B.Domain = strings.TrimSpace(os.Getenv(fleet.KeyVariable)), strings.ToLower(settings.E2B.Domain)
	if err := settings.Check(); err != nil {
		return usageError{err}
	}
	if settings.Store, err = a.dir(); err != nil {
		return err
	}
	return os.MkdirAll(settings.Store, 0o700)
}

func (a *app) gatewayCommand() *cobra.Command {
	settings := fleet.Settings{Gateway: &fleet.Gateway{QueueTime: fleet.DefaultQueueTime, CacheBytes: fleet.DefaultCache}}
	port := listenFlags{
		Options:   tcp.Options{MaxRequest: defaultMaxRequest},
		token:     tokenSource{variable: client.TokenVariable},
		readToken: tokenSource{variable: readTokenVariable},
	}
	command := &cobra.Command{
		Use:   "gateway",
		Short: "Serve a Kubernetes fleet of recorders at one address",
		Long: `Serve the HTTP API and E2B's, as ` + "`stepwind serve --e2b`" + ` does, for a whole fleet of recorders.
A new session goes where there is room, and each request to its session's owner.
A gateway keeps nothing that it cannot fetch again, so run as many as you like.` + fleetHelp,
		Example: "  stepwind gateway --remote s3://team/fleet --listen 0.0.0.0:7337 --host-name stepwind",
		Args:    takes(),
		RunE: func(*cobra.Command, []string) (err error) {
			if err := a.checkFleet(&settings); err != nil {
				return err
			}
			if port.Token, err = port.token.given(); err == nil {
				port.ReadToken, err = port.readToken.given()
			}
			if err != nil {
				return err
			} else if port.Token == "" {
				return usagef("all of a fleet's gateways need the same token: give --token-file, or set $%s", client.TokenVariable)
			}
			settings.Gateway.Port = port.Options
			return fleet.Exec(settings)
		},
	}
	flags := command.Flags()
	addFleetFlags(flags, &settings, &port.Address)
	port.addTo(flags)
	port.readToken.addTo(flags, "read-token-file", "the read-only token")
	flags.Var((*sizeFlag)(&port.MaxRequest), "max-request", "refuse larger requests, uploads included")
	flags.DurationVar(&settings.Gateway.QueueTime, "queue-time", fleet.DefaultQueueTime, "how long a new session waits when every recorder is full")
	flags.Var((*sizeFlag)(&settings.Gateway.CacheBytes), "cache", "how much of the recordings to keep here, for reading")
	return command
}

func (a *app) recorderCommand() *cobra.Command {
	own := &fleet.Recorder{}
	settings := fleet.Settings{Recorder: own}
	var sandbox sandboxFlags
	command := &cobra.Command{
		Use:   "recorder",
		Short: "Hold machines for a Kubernetes fleet",
		Long: `Hold machines for a fleet's gateways, and upload each step to its bucket. When it is told to
stop, a recorder first hands its sessions over, with their memory.

The flags that describe a sandbox are for E2B's default template.` + fleetHelp,
		Example: "  stepwind recorder --remote s3://team/fleet --listen 0.0.0.0:7337 --advertise 10.0.4.7:7337",
		Args:    takes(),
		RunE: func(command *cobra.Command, _ []string) error {
			options, err := recorderOptions()
			if err != nil {
				return err
			}
			own.IdleTimeout, own.MaxMachines, own.MaxPrepared = options.IdleTimeout, options.MaxMachines, options.MaxPrepared
			if own.SharedDatabase = strings.TrimSpace(os.Getenv("STEPWIND_SHARED_DATABASE")); own.Name == "" {
				name, _ := os.Hostname() // without one, the check asks for --name
				own.Name = strings.ToLower(name)
			}
			if err := a.checkFleet(&settings); err != nil {
				return err
			}
			c, err := a.anyDaemon()
			if err == nil {
				err = sandbox.parse()
			}
			if err == nil {
				settings.E2B.Sandbox, err = c.Complete(command.Context(), sandbox.local, sandbox.request, a.notices())
			}
			if err != nil {
				return err
			}
			return fleet.Exec(settings)
		},
	}
	flags := command.Flags()
	addFleetFlags(flags, &settings, &own.Address)
	flags.StringVar(&own.Name, "name", "", "this recorder's `NAME` (default the host's)")
	flags.StringVar(&own.Advertise, "advertise", "", "the `HOST:PORT` at which gateways reach it (default the one that it listens on)")
	flags.BoolVar(&own.Durable, "durable", false, "acknowledge a step only once it is in the bucket")
	flags.DurationVar(&own.LeaseTime, "lease-time", fleet.DefaultLeaseTime, "how long it may be silent before its sessions go on elsewhere")
	flags.DurationVar(&own.DrainTime, "drain-time", fleet.DefaultDrainTime, "how long running requests may go on once it is told to stop")
	sandbox.addSomeTo(flags)
	return command
}
