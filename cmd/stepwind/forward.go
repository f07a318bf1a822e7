package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
)

// forwarded is what `forward` prints once it is ready.
type forwarded struct {
	Session string `json:"session"`
	Step    int    `json:"step"`
	Port    int    `json:"port"`
	Address string `json:"address"`
	URL     string `json:"url"`
}

func (a *app) forwardCommand() *cobra.Command {
	var request api.Forward
	var listen string
	command := &cobra.Command{
		Use:   "forward REF PORT",
		Short: "Reach a server in the sandbox, as it was at a step",
		Long: `Start a fork of the step's machine, and pass a local port to a server in it until Ctrl-C.
The fork is then thrown away: nothing is recorded, and the session is not touched.

The local port is the same as the server's, or any free one if that is taken.`,
		Example: `  stepwind forward web@4 8000
  stepwind forward web@9 8000 --listen 8001   # beside it, five steps later
  stepwind forward web 3000 --network`,
		Args:              takes("REF", "PORT"),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			port, err := strconv.ParseUint(args[1], 10, 16)
			if request.Port = int(port); err != nil || port == 0 {
				return usagef("the port is a number from 1 to 65535, not %q", args[1])
			}
			return a.forward(command.Context(), c, args[0], request, listen)
		}),
	}
	command.Flags().StringVar(&listen, "listen", "", "the local `[ADDRESS:]PORT`; 0 for any free port (default 127.0.0.1 and the server's port)")
	command.Flags().BoolVar(&request.Network, "network", false, "let the fork reach the session's allowed hosts")
	return command
}

func (a *app) forward(ctx context.Context, c *client.Client, ref string, request api.Forward, listen string) error {
	_, at, err := a.resolve(ref)
	if err != nil {
		return err
	}
	listener, err := listenLocally(listen, request.Port)
	if err != nil {
		return fmt.Errorf("%w; choose another with --listen", err)
	}
	address := listener.Addr().String()
	view := forwarded{at.Session.Name, at.Step.Number, request.Port, address, "http://" + address + "/"}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var printing error
	err = c.Forward(ctx, at.String(), request, listener, func() {
		a.sayf("forwarding to port %d of a fork of %s; Ctrl-C ends it", request.Port, at)
		if printing = a.print(view, func(p *page) { p.linef("%s", view.URL) }); printing != nil {
			cancel()
		}
	})
	return errors.Join(err, printing)
}

func listenLocally(wanted string, port int) (net.Listener, error) {
	const loopback = "127.0.0.1:"
	if wanted == "" {
		if listener, err := net.Listen("tcp", loopback+strconv.Itoa(port)); err == nil {
			return listener, nil
		}
		wanted = "0"
	}
	if _, err := strconv.Atoi(wanted); err == nil {
		wanted = loopback + wanted
	}
	return net.Listen("tcp", wanted)
}
