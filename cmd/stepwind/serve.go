package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/e2b"
	"github.com/stepwind/stepwind/recorder/server/tcp"
)

const (
	defaultServe      = "127.0.0.1:7337"
	defaultMaxRequest = 4 << 30
	readTokenVariable = "STEPWIND_READ_TOKEN"
)

// tokenSource says where a token is: in the file from a flag, else in a variable, else in a file in the store.
type tokenSource struct{ file, variable, inStore string }

func (t *tokenSource) addTo(flags *pflag.FlagSet, name, what string) {
	if t.inStore == "" {
		flags.StringVar(&t.file, name, "", "the `FILE` with "+what+" (default $"+t.variable+")")
		return
	}
	flags.StringVar(&t.file, name, "", "the `FILE` with "+what+", made if it is missing (default $"+t.variable+", else "+t.inStore+" in the store)")
}

func (t *tokenSource) String() string { return cmp.Or(t.file, "$"+t.variable) }

// given returns the token, if there is one, and makes none.
func (t *tokenSource) given() (string, error) {
	if t.file == "" {
		return strings.TrimSpace(os.Getenv(t.variable)), nil
	}
	token, err := os.ReadFile(t.file)
	return strings.TrimSpace(string(token)), err
}

func (a *app) token(from *tokenSource) (string, error) {
	if from.file == "" {
		if token := os.Getenv(from.variable); token != "" {
			return token, nil
		}
		if a.remote() {
			return "", usagef("there is no store here to keep this port's token in: give --token-file, or set $%s", from.variable)
		}
		dir, err := a.dir()
		if err != nil {
			return "", err
		}
		from.file = filepath.Join(dir, from.inStore)
	}
	return tcp.TokenIn(from.file)
}

// listenFlags describe a TCP port. Only the API has a read-only token.
type listenFlags struct {
	tcp.Options
	token, readToken tokenSource
	// metricsURL is announced with the port, if it is set.
	metricsURL string
}

func (f *listenFlags) addTo(flags *pflag.FlagSet) {
	f.token.addTo(flags, "token-file", "the token")
	flags.StringVar(&f.CertFile, "tls-cert", "", "serve HTTPS with the certificate in this PEM `FILE`")
	flags.StringVar(&f.KeyFile, "tls-key", "", "the PEM `FILE` with the certificate's key")
	flags.StringArrayVar(&f.HostNames, "host-name", nil, "also answer to this `NAME` in the Host header; repeatable")
}

// listen serves a handler until the context ends. The path is what to add to the URL that it announces.
func (a *app) listen(ctx context.Context, f listenFlags, path string, handler http.Handler) (err error) {
	if f.Token, err = a.token(&f.token); err != nil {
		return err
	}
	tokens := "the token is in " + f.token.String()
	if f.readToken.variable != "" {
		if f.ReadToken, err = a.token(&f.readToken); err != nil {
			return err
		}
		tokens += ", and the read-only one in " + f.readToken.String()
	}
	listener, err := tcp.Listen(f.Options)
	if err != nil {
		return err
	}
	if listener.Exposed {
		a.say("this address is not loopback and has no TLS, so the token and all data cross the network in clear; see --tls-cert")
	}
	where := struct {
		URL           string `json:"url"`
		TokenFile     string `json:"token_file,omitempty"`
		ReadTokenFile string `json:"read_token_file,omitempty"`
		MetricsURL    string `json:"metrics_url,omitempty"`
	}{listener.URL + path, f.token.file, f.readToken.file, f.metricsURL}
	if f.metricsURL != "" {
		tokens += "; metrics are at " + f.metricsURL
	}
	if err := a.report(where, "serving on %s; %s", where.URL, tokens); err != nil {
		return err
	}
	return listener.Serve(ctx, handler)
}

func (a *app) serveCommand() *cobra.Command {
	flags := listenFlags{
		Options:   tcp.Options{MaxRequest: defaultMaxRequest},
		token:     tokenSource{variable: client.TokenVariable, inStore: "api.token"},
		readToken: tokenSource{variable: readTokenVariable, inStore: "api-read.token"},
	}
	var sandbox sandboxFlags
	var withE2B bool
	var metricsAddress string
	var settings api.E2B
	command := &cobra.Command{
		Use:   "serve",
		Short: "Serve the HTTP API on a TCP port",
		Long: `Serve the recorder's HTTP API on a TCP port, until interrupted. Other hosts then use this
store with --server URL. Every request needs a token, as "Authorization: Bearer TOKEN".
The full one can do all that you can with the store, and the read-only one can only look.

With --e2b the port also serves E2B's API, whose key is the full token. The flags that
describe a sandbox are then for its default template.

Programs on this machine can use the daemon's private socket instead: see ` + "`stepwind daemon start`.",
		Example: `  stepwind serve
  STEPWIND_TOKEN_FILE=~/.local/share/stepwind/api-read.token stepwind --server http://127.0.0.1:7337 list
  curl -H "Authorization: Bearer $(cat ~/.local/share/stepwind/api.token)" http://127.0.0.1:7337/v1/sessions
  stepwind serve --listen 0.0.0.0:7337 --tls-cert cert.pem --tls-key key.pem`,
		Args: takes(),
		RunE: with(a.localClient, func(command *cobra.Command, _ []string, c *client.Client) error {
			if withE2B {
				token, err := a.token(&flags.token)
				if err != nil {
					return err
				}
				if flags.Companion, err = a.newE2B(command.Context(), c, &sandbox, token, settings); err != nil {
					return err
				}
			}
			if metricsAddress != "" {
				url, err := tcp.ServeMetrics(command.Context(), metricsAddress, c.MetricsProxy(), nil)
				if err != nil {
					return fmt.Errorf("--metrics-listen: %w", err)
				}
				flags.metricsURL = url + "/metrics"
			}
			return a.listen(command.Context(), flags, "", c.Proxy())
		}),
	}
	command.Flags().StringVar(&flags.Address, "listen", defaultServe, "the `[HOST:]PORT`; with no host it is loopback, and port 0 picks a free one")
	command.Flags().StringVar(&metricsAddress, "metrics-listen", "", "also serve Prometheus's /metrics and /healthz at this `[HOST:]PORT`, with no token")
	command.Flags().Var((*sizeFlag)(&flags.MaxRequest), "max-request", "refuse larger requests, uploads included")
	flags.addTo(command.Flags())
	flags.readToken.addTo(command.Flags(), "read-token-file", "the read-only token")
	command.Flags().BoolVar(&withE2B, "e2b", false, "also serve E2B's API")
	forE2B := pflag.NewFlagSet("", pflag.PanicOnError)
	forE2B.StringVar(&settings.Domain, "e2b-domain", e2b.DefaultDomain, "the `DOMAIN` whose names all lead here, for api.DOMAIN and sandboxes' ports")
	sandbox.addSomeTo(forE2B)
	command.Flags().AddFlagSet(forE2B)
	command.PreRunE = func(*cobra.Command, []string) (err error) {
		forE2B.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed && !withE2B {
				err = usagef("--%s needs --e2b", flag.Name)
			}
		})
		return err
	}
	return command
}
