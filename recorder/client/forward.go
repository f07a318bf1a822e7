package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/hashicorp/yamux"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/splice"
)

// Forward starts a fork of a step's machine, calls ready, and passes the
// listener's connections to a port in the fork until the context ends. Then
// it closes the listener, and the fork is thrown away.
func (c *Client) Forward(ctx context.Context, ref string, request api.Forward, listener net.Listener, ready func()) error {
	defer listener.Close()
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	response, err := c.starting.send(ctx, api.ForwardRoute.Operation(), ref, bytes.NewReader(body), http.Header{"Connection": {"Upgrade"}, "Upgrade": {api.ForwardProtocol}})
	if err != nil {
		return err
	}
	defer response.Close()
	conn, ok := response.(io.ReadWriteCloser)
	if !ok {
		return errors.New("the recorder did not switch protocols")
	}
	mux, err := yamux.Client(conn, splice.MuxConfig())
	if err != nil {
		return err
	}
	defer mux.Close()
	go func() {
		select {
		case <-ctx.Done():
		case <-mux.CloseChan():
		}
		_ = listener.Close()
	}()

	ready()
	for {
		local, err := listener.Accept()
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return nil
		case mux.IsClosed():
			return errors.New("the fork has ended, or its recorder was stopped")
		default:
			return err
		}
		go func() {
			defer local.Close()
			if stream, err := mux.OpenStream(); err == nil {
				splice.Join(ctx, splice.Of(local), splice.Of(stream))
			}
		}()
	}
}
