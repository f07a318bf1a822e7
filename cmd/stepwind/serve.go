package main

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/server/tcp"
)

const (
	defaultServe      = "127.0.0.1:7337"
	defaultMaxRequest = 4 << 30
)

// listenFlags describe a TCP port.
type listenFlags struct {
	tcp.Options
	tokenFile string
	// Without --token-file, the token is in this variable, or else in this file in the store.
	tokenVariable, storeToken string
}

func (f *listenFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&f.tokenFile, "token-file", "", "the `FILE` with the token, made if it is missing (default $"+f.tokenVariable+", else "+f.storeToken+" in the store)")
	flags.StringVar(&f.CertFile, "tls-cert", "", "serve HTTPS with the certificate in this PEM `FILE`")
	flags.StringVar(&f.KeyFile, "tls-key", "", "the PEM `FILE` with the certificate's key")
	flags.StringArrayVar(&f.HostNames, "host-name", nil, "also answer to this `NAME` in the Host header; repeatable")
}

// listen serves a handler until the context ends. The path is what to add to the URL that it announces.
func (a *app) listen(ctx context.Context, f listenFlags, path string, handler http.Handler) error {
	dir, err := a.dir()
	if err != nil {
		return err
	}
	if f.Token = os.Getenv(f.tokenVariable); f.Token == "" || f.tokenFile != "" {
		f.tokenFile = cmp.Or(f.tokenFile, filepath.Join(dir, f.storeToken))
		if f.Token, err = tcp.TokenIn(f.tokenFile); err != nil {
			return err
		}
	}
	listener, err := tcp.Listen(f.Options)
	if err != nil {
		return err
	}
	if listener.Exposed {
		a.say("this address is not loopback and has no TLS, so the token and all data cross the network in clear; see --tls-cert")
	}
	where := struct {
		URL       string `json:"url"`
		TokenFile string `json:"token_file,omitempty"`
	}{listener.URL + path, f.tokenFile}
	if err := a.report(where, "serving on %s; the token is in %s", where.URL, cmp.Or(f.tokenFile, "$"+f.tokenVariable)); err != nil {
		return err
	}
	return listener.Serve(ctx, handler)
}

func (a *app) serveCommand() *cobra.Command {
	flags := listenFlags{Options: tcp.Options{MaxRequest: defaultMaxRequest}, tokenVariable: "STEPWIND_TOKEN", storeToken: "api.token"}
	command := &cobra.Command{
		Use:   "serve",
		Short: "Serve the HTTP API on a TCP port",
		Long: `Serve the recorder's HTTP API on a TCP port, until interrupted. Every request needs the token,
as "Authorization: Bearer TOKEN", and whoever has it can do all that you can with the store.

Programs on this machine can use the daemon's private socket instead: see ` + "`stepwind daemon start`.",
		Example: `  stepwind serve
  curl -H "Authorization: Bearer $(cat ~/.local/share/stepwind/api.token)" http://127.0.0.1:7337/v1/sessions
  stepwind serve --listen 0.0.0.0:7337 --tls-cert cert.pem --tls-key key.pem`,
		Args: takes(),
		RunE: with(a.client, func(command *cobra.Command, _ []string, c *client.Client) error {
			return a.listen(command.Context(), flags, "", c.Proxy())
		}),
	}
	command.Flags().StringVar(&flags.Address, "listen", defaultServe, "the `[HOST:]PORT`; with no host it is loopback, and port 0 picks a free one")
	command.Flags().Var((*sizeFlag)(&flags.MaxRequest), "max-request", "refuse larger requests, uploads included")
	flags.addTo(command.Flags())
	return command
}
