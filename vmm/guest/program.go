package guest

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"

	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// A program is a long-lived process that the host names by an ID. Any number
// run beside the ordinary commands, and they come back with a snapshot. Every
// operation on one bears repeating, as a snapshot may cut the connection.
const (
	OpProgramStart  = "program.start"
	OpProgramList   = "program.list"
	OpProgramFollow = "program.follow"
	OpProgramInput  = "program.input"
	OpProgramSignal = "program.signal"
	OpProgramForget = "program.forget"
)

const (
	// MaxPrograms bounds the programs that run at once. As many ended ones are remembered.
	MaxPrograms = 256
	// ProgramBacklog is how much of a program's latest output the guest keeps, in bytes.
	ProgramBacklog = 1 << 20
	// MaxWindow bounds a terminal's columns, and its rows.
	MaxWindow = 1000
)

// Window is the size of a terminal. The zero Window means that there is none.
type Window struct {
	Columns, Rows uint16 `cbor:",omitempty"`
}

// Bounded returns the nearest size that a terminal may have.
func (w Window) Bounded() Window {
	if w.Columns == 0 || w.Rows == 0 {
		return Window{}
	}
	return Window{min(w.Columns, MaxWindow), min(w.Rows, MaxWindow)}
}

// Program says what to start.
type Program struct {
	// ID makes a program start once, however often it is sent.
	ID string
	// Args starts with a path, or with a name to look for on the program's PATH.
	Args []string
	// Env adds KEY=VALUE pairs to the session's. Dir may start with ~. It defaults to the workspace, and User to the session's.
	Env       []string `cbor:",omitempty"`
	Dir, User string   `cbor:",omitempty"`
	// Window gives the program a terminal. Without one it has three pipes.
	Window Window
	// NoInput closes its input at once.
	NoInput bool `cbor:",omitempty"`
	// Followed makes it wait a few seconds for a follower to come, or to come back, rather than lose output.
	Followed bool `cbor:",omitempty"`
}

// ProgramStatus describes a program that has been started.
type ProgramStatus struct {
	ID   string
	Args []string
	PID  int
	// Window is its terminal's present size.
	Window Window
	// Written is the position at which its output ends so far.
	Written int64
	// ExitCode is nil while it runs, and 128 plus the signal if one killed it.
	ExitCode *int `cbor:",omitempty"`
}

// ProgramOutput is a piece of a program's output. A terminal's is all Stdout.
type ProgramOutput struct {
	Output
	// Window is the size of the terminal that it was written to.
	Window Window
}

// FollowRequest asks for a program's output from a position on, and then for its exit code.
type FollowRequest struct {
	ID   string
	From int64
}

// Input is something for a program: data, then a new size, then the end of its input. Each is optional.
type Input struct {
	Data   []byte `cbor:",omitempty"`
	Window Window
	// End closes a pipe. It does nothing to a terminal.
	End bool `cbor:",omitempty"`
}

// InputRequest is an Input with a Token, by which it is taken once.
type InputRequest struct {
	ID, Token string
	Input
}

// SignalRequest sends a signal, by Linux's number, to a program's process group.
type SignalRequest struct {
	ID, Token string
	Signal    int
}

// StartProgram starts a program. A failure to find or run it is a *FileError.
func (c *Client) StartProgram(ctx context.Context, program Program) (status ProgramStatus, err error) {
	err = c.persist(ctx, OpProgramStart, func() any { return program }, func(s *wire.Stream) error { return s.Receive(&status) })
	status.Window = status.Window.Bounded()
	return status, asFileError(err)
}

// Programs lists the running programs and the latest that have ended, oldest first.
func (c *Client) Programs(ctx context.Context) (programs []ProgramStatus, err error) {
	err = c.persist(ctx, OpProgramList, func() any { return nil }, func(s *wire.Stream) error { return s.Receive(&programs) })
	programs = programs[:min(len(programs), 2*MaxPrograms)]
	for i := range programs {
		programs[i].Window = programs[i].Window.Bounded()
	}
	return programs, err
}

// FollowProgram passes on a program's output from a position, until it ends.
// A slow follower slows the program. Output from before the backlog is reported
// as a Cut, whose Data on a terminal sets the modes that the lost output had set.
func (c *Client) FollowProgram(ctx context.Context, id string, from int64, output func(ProgramOutput)) (exitCode int, err error) {
	err = c.persist(ctx, OpProgramFollow, func() any { return FollowRequest{id, from} }, func(s *wire.Stream) error {
		for {
			var piece ProgramOutput
			if err := s.Receive(&piece); errors.Is(err, io.EOF) {
				return s.Receive(&exitCode)
			} else if err != nil {
				return err
			}
			if piece.Stream > Stderr || piece.Cut < 0 || piece.Length() == 0 || len(piece.Data) > wire.ChunkSize {
				return errors.New("the guest sent output that breaks the protocol")
			}
			from += piece.Length()
			piece.Window = piece.Window.Bounded()
			output(piece)
		}
	})
	return exitCode, err
}

// Length is by how much the piece moves a position in the program's output.
func (o ProgramOutput) Length() int64 {
	if o.Cut > 0 {
		return o.Cut
	}
	return int64(len(o.Data))
}

// WaitProgram returns a program's exit code once it has ended.
func (c *Client) WaitProgram(ctx context.Context, id string) (exitCode int, err error) {
	const pastAllOutput = 1 << 62
	return c.FollowProgram(ctx, id, pastAllOutput, func(ProgramOutput) {})
}

// SendInput waits only if the program has left a great deal unread. Input for one that has ended is dropped.
func (c *Client) SendInput(ctx context.Context, id string, input Input) error {
	send := func(input Input) error {
		request := InputRequest{id, rand.Text(), input}
		return c.persist(ctx, OpProgramInput, func() any { return request }, nil)
	}
	pieces := slices.Collect(slices.Chunk(input.Data, wire.ChunkSize))
	for ; len(pieces) > 1; pieces = pieces[1:] {
		if err := send(Input{Data: pieces[0]}); err != nil {
			return err
		}
		input.Data = pieces[1]
	}
	return send(input)
}

// SignalProgram sends a signal, by Linux's number, to a program and the rest of its process group.
func (c *Client) SignalProgram(ctx context.Context, id string, signal int) error {
	request := SignalRequest{id, rand.Text(), signal}
	return c.persist(ctx, OpProgramSignal, func() any { return request }, nil)
}

// ForgetProgram frees the output of a program that has ended, which would otherwise be in later snapshots.
func (c *Client) ForgetProgram(ctx context.Context, id string) error {
	return c.persist(ctx, OpProgramForget, func() any { return id }, nil)
}
