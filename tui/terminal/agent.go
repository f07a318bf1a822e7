package terminal

import (
	"bytes"
	"context"
	"io"
	"os"
	"syscall"

	"github.com/charmbracelet/x/term"
	"github.com/muesli/cancelreader"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
)

// DetachKeys names the keys that leave an agent running.
const DetachKeys = "Ctrl-] three times"

// Agent says which agent to attach to.
type Agent struct {
	Ref string
	// First opens the connection, with the user's access to the model.
	First api.AgentInput
}

// AttachAgent gives the terminal to an agent that has one, until it ends or the user detaches.
func AttachAgent(ctx context.Context, c *client.Client, agent Agent, in, out *os.File) (state api.AgentState, err error) {
	err = lend(ctx, in, out, func(ctx context.Context, typed <-chan api.TerminalInput, listener api.Listener) (err error) {
		input := make(chan api.AgentInput)
		go func() {
			defer close(input)
			next := agent.First
			for next.TerminalInput = range typed {
				if !send(ctx, input, next) {
					return
				}
				next = api.AgentInput{}
			}
		}()
		state, err = c.AttachAgent(ctx, agent.Ref, input, listener)
		return err
	})
	return state, err
}

// PipeAgent passes a file to an agent's standard input, until the agent ends. A nil file is
// an empty one. Cancelling the context interrupts the agent, as Ctrl-C would.
func PipeAgent(ctx context.Context, c *client.Client, agent Agent, in *os.File, listener api.Listener) (api.AgentState, error) {
	attached, detach := context.WithCancel(context.WithoutCancel(ctx))
	defer detach()
	data, left := make(chan []byte), make(chan struct{})
	var source io.Reader = in
	typing := in != nil && term.IsTerminal(in.Fd())
	if typing {
		keyboard, err := cancelreader.NewReader(in) // so that no later key is taken
		if err != nil {
			return api.AgentState{}, err
		}
		defer keyboard.Close()
		defer keyboard.Cancel()
		source = keyboard
	}
	go func() {
		defer close(data)
		for err := error(nil); err == nil; {
			buffer := make([]byte, 32<<10)
			var n int
			n, err = source.Read(buffer)
			if typing && bytes.Contains(buffer[:n], []byte(hangUpKeys)) {
				close(left)
				<-attached.Done()
			}
			if n > 0 && !send(attached, data, buffer[:n]) {
				return
			}
		}
	}()

	input := make(chan api.AgentInput)
	go func() {
		defer close(input)
		interrupted := ctx.Done()
		for next, data := agent.First, data; send(attached, input, next); {
			next = api.AgentInput{}
			select {
			case keys, open := <-data:
				next.Keys, next.End = keys, !open
				if !open {
					data = nil
				}
			case <-interrupted:
				next.Signal, interrupted = int(syscall.SIGINT), nil
			case <-left:
				return
			case <-attached.Done():
			}
		}
	}()
	return c.AttachAgent(attached, agent.Ref, input, listener)
}

func send[T any](ctx context.Context, to chan<- T, value T) bool {
	select {
	case to <- value:
		return true
	case <-ctx.Done():
		return false
	}
}
