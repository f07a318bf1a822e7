package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// Bounds on what the guest may say about itself.
const (
	MaxListed     = 4096 // processes, and likewise ports
	MaxTextLength = 4096 // a command line, a directory or a notice
	maxNotices    = 16
	maxCuts       = 16 // a guest makes at most one in each stream
	maxLabel      = 64 // an address, or the name of a protocol
)

// Ping waits until the guest answers.
func (c *Client) Ping(ctx context.Context) error { return c.Call(ctx, OpPing, nil, nil) }

// Setup prepares a fresh guest, and must come before its first command.
func (c *Client) Setup(ctx context.Context, setup Setup) error {
	return c.Call(ctx, OpSetup, setup, nil)
}

// Exec runs a command and passes on its output as it comes. Cancelling the
// context only stops the waiting; Interrupt stops the command.
func (c *Client) Exec(ctx context.Context, command Command, output func(Output)) (Result, error) {
	command.MaxOutput = cmp.Or(command.MaxOutput, DefaultMaxOutput)
	request := ExecRequest{Command: command}
	var result *Result
	cuts := 0
	err := c.call(ctx, OpExec, func() any { return request }, func(s *wire.Stream) error {
		for {
			var piece Output
			if err := s.Receive(&piece); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			}
			if request.Received += piece.Weight(); piece.Cut != 0 {
				cuts++
			}
			if piece.Stream > Background || piece.Cut < 0 || cuts > maxCuts || request.Received > 4*int64(command.MaxOutput)+1<<20 {
				return errors.New("the guest sent output that breaks the protocol")
			}
			output(piece)
		}
		if err := s.Receive(&result); err != nil {
			return err
		}
		return s.End() // lets the guest forget the output before the snapshot
	})
	if err != nil {
		return Result{}, err
	}
	if result == nil {
		return Result{}, errors.New("the guest sent no result")
	}
	result.Dir = clip(result.Dir)
	result.Results = result.Results[:min(len(result.Results), MaxResults)]
	result.Notices = result.Notices[:min(len(result.Notices), maxNotices)]
	for i, notice := range result.Notices {
		result.Notices[i] = clip(notice)
	}
	return *result, nil
}

// Interrupt ends a command as Ctrl-C would, even one that has yet to arrive.
func (c *Client) Interrupt(ctx context.Context, commandID string) error {
	return c.Call(ctx, OpInterrupt, commandID, nil)
}

// EndContext ends the interpreter of a Cell's context, if it has one. Its next code starts another.
func (c *Client) EndContext(ctx context.Context, lang, name string) error {
	return asFileError(c.Call(ctx, OpEndContext, Command{Lang: lang, Cell: &Cell{Context: name}}, nil))
}

// Extract unpacks a tar archive as the session's user, and returns the
// absolute path of its root. A refusal by the guest's file system is a *FileError.
func (c *Client) Extract(ctx context.Context, where Extraction, archive io.ReadSeeker) (path string, err error) {
	err = c.Call(ctx, OpExtract, where, func(s *wire.Stream) error {
		if _, err := archive.Seek(0, io.SeekStart); err != nil {
			return err
		}
		if err := s.SendAll(archive); err != nil {
			return err
		}
		return s.Receive(&path)
	})
	return clip(path), asFileError(err)
}

// FileError is a failure inside a guest that is otherwise well.
type FileError struct{ Message string }

func (e *FileError) Error() string { return e.Message }

// State lists what is going on in the guest.
func (c *Client) State(ctx context.Context) (state State, err error) {
	if err := c.Call(ctx, OpState, nil, func(s *wire.Stream) error { return s.Receive(&state) }); err != nil {
		return State{}, fmt.Errorf("ask the guest for its processes: %w", err)
	}
	return state.Bounded(), nil
}

// Bounded cuts what a guest has said of itself to the limits above.
func (state State) Bounded() State {
	state.Processes = state.Processes[:min(len(state.Processes), MaxListed)]
	for i, process := range state.Processes {
		state.Processes[i].Command = clip(process.Command)
	}
	state.Ports = state.Ports[:min(len(state.Ports), MaxListed)]
	for i, port := range state.Ports {
		state.Ports[i].Protocol, state.Ports[i].Address = label(port.Protocol), label(port.Address)
	}
	state.Breaches = state.Breaches[:min(len(state.Breaches), maxBreaches)]
	for i, breach := range state.Breaches {
		state.Breaches[i].Killed = clip(breach.Killed)
	}
	return state
}

func clip(text string) string { return text[:min(len(text), MaxTextLength)] }

// label keeps only what an address or the name of a protocol can hold.
func label(text string) string {
	return strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' {
			return -1
		}
		return r
	}, text[:min(len(text), maxLabel)])
}

// Quote joins a command and its arguments into shell source.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		plain := "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,+@%"
		if i > 0 {
			plain += "=" // in the first word it would make an assignment
		}
		if quoted[i] = word; word == "" || strings.Trim(word, plain) != "" {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
