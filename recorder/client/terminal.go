package client

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/stepwind/stepwind/recorder/api"
)

// Terminal runs an interactive shell in a session's machine, and records each
// command line as a step. The first input must be a size. Closing input hangs
// up, and the call then returns once any running command is recorded.
//
// The listener's output comes straight from the guest, and is not safe for a terminal.
func (c *Client) Terminal(ctx context.Context, session string, input <-chan api.TerminalInput, listener api.Listener) (api.TerminalEnded, error) {
	return converse(ctx, c, api.TerminalRoute, session, input, listener)
}

// converse makes a call that streams both ways.
func converse[Input, Result any](ctx context.Context, c *Client, route api.Route[Input, Result], target string, input <-chan Input, listener api.Listener) (ended Result, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	body, requests := io.Pipe()
	defer body.Close()
	go func() {
		defer requests.Close()
		for encoder := json.NewEncoder(requests); ; {
			select {
			case in, open := <-input:
				if !open || encoder.Encode(in) != nil {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	response, err := c.starting.send(ctx, route.Operation(), target, body, http.Header{"Content-Type": {api.StreamType}})
	if err != nil {
		return ended, err
	}
	defer response.Close()
	result, err := receive(response, listener)
	if err == nil {
		err = json.Unmarshal(result, &ended)
	}
	return ended, err
}
