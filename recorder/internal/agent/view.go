package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/guest/screen"
)

const question = "The agent is about to call its model. Press Enter to go on, or type a message first."

var errLeft = errors.New("the user left")

// wait returns once the agent has ended or waits for its user. The listener gets
// the new output of an agent on pipes, and otherwise a notice for each step.
func (r *run) wait(ctx context.Context, listener api.Listener) error {
	if r.screen != nil {
		listener.Output = nil
	}
	defer r.listen(listener)()
	var shown *showing
	if r.screen == nil {
		shown = r.show(ctx, r.woke, listener)
		defer shown.stop()
	}
	ended := false
	err := r.await(ctx, func() bool {
		ended = r.exitCode != nil
		return ended || r.waiting
	})
	if ended && shown != nil {
		<-shown.done
	}
	return err
}

// showing is output on its way to one client.
type showing struct {
	cancel context.CancelFunc
	// done is closed once the program has ended and all its output has gone, or on a failure.
	done chan struct{}
}

func (r *run) show(ctx context.Context, from int64, listener api.Listener) *showing {
	ctx, cancel := context.WithCancel(ctx)
	s := &showing{cancel, make(chan struct{})}
	go func() {
		defer close(s.done)
		_, _ = r.guest.FollowProgram(ctx, programID, from, func(piece guest.ProgramOutput) { // the run reports a failure
			if piece.Cut > 0 && r.screen == nil {
				listener.Say(fmt.Sprintf("%d bytes of the agent's output are no longer kept", piece.Cut))
			}
			listener.Print(sessions.Chunk{Stream: sessions.StreamName(piece.Stream), Data: piece.Data})
		})
	}()
	return s
}

func (s *showing) stop() {
	s.cancel()
	<-s.done
}

// viewer is an attached client.
type viewer struct {
	*run
	listener api.Listener
	window   guest.Window
	// shown is nil while the client is asked whether to go on.
	shown    *showing
	question *screen.Question
}

// view connects a client to the agent, until that ends or the client leaves by closing its input.
// Woke says that the agent was woken for this client.
func (r *run) view(ctx context.Context, woke bool, first api.AgentInput, input <-chan api.AgentInput, listener api.Listener) error {
	if !woke {
		r.update(func() { r.viewers++ })
	}
	defer r.update(func() { r.viewers-- })
	v := &viewer{run: r, listener: listener, window: guest.Window{Columns: first.Columns, Rows: first.Rows}.Bounded()}
	if r.screen == nil { // on a terminal, a notice would spoil the agent's picture
		defer r.listen(listener)()
	}
	var err error
	if r.screen == nil || woke && r.started {
		v.shown = r.show(ctx, 0, listener)
	} else if err = v.redraw(ctx, true); err != nil {
		return err
	}
	defer func() { v.shown.stop() }()
	first.Columns, first.Rows = 0, 0
	if err = v.attend(ctx, first, input); errors.Is(err, errLeft) || ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = nil
	}
	return err
}

func (v *viewer) attend(ctx context.Context, first api.AgentInput, input <-chan api.AgentInput) error {
	pending := []api.AgentInput{first}
	for {
		v.mu.Lock()
		changed, ended, ask := v.changed, v.exitCode != nil, v.gated && v.asking > 0
		// What comes down a pipe may be the answer to a question that the agent has yet to raise.
		early := v.gated && !ask && v.memo.Working && v.screen == nil
		v.mu.Unlock()
		if ended {
			<-v.shown.done
			return nil
		}
		if err := v.setAsking(ctx, ask); err != nil {
			return err
		}
		if len(pending) > 0 && !early {
			if err := v.take(pending[0]); err != nil {
				return err
			}
			pending = pending[1:]
			continue
		}
		select {
		case in, open := <-input:
			if !open {
				return errLeft
			}
			pending = append(pending, in)
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-v.life.Done():
			return context.Cause(v.life)
		}
	}
}

// redraw gives the client the agent's picture at its own size, and then the output that follows.
func (v *viewer) redraw(ctx context.Context, history bool) error {
	var picture []byte
	var from int64
	err := v.await(ctx, func() bool {
		if v.drawn < v.woke {
			return false
		}
		v.screen.Resize(v.window)
		picture, from = v.screen.Draw(history), v.drawn
		return true
	})
	if err == nil {
		err = v.guest.SendInput(v.life, programID, guest.Input{Window: v.window})
	}
	if err != nil {
		return err
	}
	v.listener.Print(sessions.Chunk{Data: picture})
	v.shown = v.show(ctx, from, v.listener)
	return nil
}

// setAsking puts the question to the user, or takes it away. On a terminal the agent's picture stands still meanwhile.
func (v *viewer) setAsking(ctx context.Context, ask bool) error {
	if ask == (v.question != nil) {
		return nil
	}
	v.question = nil
	if ask {
		v.question = screen.Ask("stepwind: " + question)
	}
	if v.screen == nil {
		if ask {
			v.listener.Say(question)
		}
		return nil
	}
	v.shown.stop()
	if err := v.redraw(ctx, false); err != nil || !ask {
		return err
	}
	v.shown.stop()
	v.drawQuestion()
	return nil
}

func (v *viewer) drawQuestion() {
	if v.screen == nil {
		return
	}
	window := v.window
	if window == (guest.Window{}) {
		window = defaultWindow
	}
	v.listener.Print(sessions.Chunk{Data: v.question.Draw(window)})
}

// take passes input to the agent, or to the question.
func (v *viewer) take(in api.AgentInput) error {
	if window := (guest.Window{Columns: in.Columns, Rows: in.Rows}).Bounded(); window != (guest.Window{}) {
		v.window = window
	}
	if v.question == nil {
		if bytes.ContainsAny(in.Keys, "\r\n") { // the user has sent the agent something
			v.update(func() { v.gated, v.waiting, v.lastOutput = false, false, time.Now() })
		}
		return v.send(in)
	}
	v.question.Type(in.Keys)
	switch {
	case v.question.Answered || in.End && v.question.Text() != "":
		v.update(func() {
			v.memo.AddPrompt(v.question.Text())
			v.gated = false
		})
		return v.send(api.AgentInput{End: in.End})
	case v.question.Abandoned || in.End || in.Signal != 0:
		return errLeft
	}
	v.drawQuestion()
	return nil
}

func (r *run) send(in api.AgentInput) error {
	input := guest.Input{Data: in.Keys, Window: guest.Window{Columns: in.Columns, Rows: in.Rows}, End: in.End && r.screen == nil}
	if input.End {
		r.update(func() { r.memo.InputEnded, r.waiting = true, false })
	}
	if err := r.guest.SendInput(r.life, programID, input); err != nil || in.Signal == 0 {
		return err
	}
	return r.guest.SignalProgram(r.life, programID, in.Signal)
}
