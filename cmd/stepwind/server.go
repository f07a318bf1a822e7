package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/stepwind/stepwind/recorder/client"
)

func (a *app) addServerFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.given.URL, "server", "", "use the `URL` of a stepwind serve, and no store here (default $"+client.ServerVariable+")")
	flags.StringVar(&a.given.TokenFile, "server-token-file", "", "the `FILE` with that server's token (default $"+client.TokenFileVariable+", else the token is $"+client.TokenVariable+")")
	flags.StringVar(&a.given.CAFile, "server-ca", "", "trust that server by the certificates in this PEM `FILE` (default $"+client.CAVariable+")")
}

// remote reports whether commands go to a server. Naming a store overrides the environment.
func (a *app) remote() bool { return a.server().URL != "" }

func (a *app) server() client.Server {
	server := client.Server{
		URL: a.given.URL, Token: os.Getenv(client.TokenVariable),
		TokenFile: cmp.Or(a.given.TokenFile, os.Getenv(client.TokenFileVariable)), CAFile: cmp.Or(a.given.CAFile, os.Getenv(client.CAVariable)),
	}
	if a.storeDir == "" {
		server.URL = cmp.Or(server.URL, os.Getenv(client.ServerVariable))
	}
	return server
}

func (a *app) connect() (*client.Client, error) {
	if a.storeDir != "" {
		return nil, usagef("give --server or --store, not both")
	}
	c, err := client.Connect(a.server())
	if err == nil && c.Exposed() {
		a.sayf("warning: %s is not loopback and has no TLS, so the token and all data cross the network in clear", a.server().URL)
	}
	return c, err
}

// needsStore is how any command refuses a server, merely by asking for the store.
func (a *app) needsStore() error {
	return fmt.Errorf("`%s` works on the store's own directory, so it cannot go through a server: run it on the server's host, or name a store here with --store DIR", a.running)
}
