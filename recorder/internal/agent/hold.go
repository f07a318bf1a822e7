package agent

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/breakpoint"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/conversation"
	"github.com/stepwind/stepwind/sessions/conversation/protocol"
	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/vmm/guest"
)

// forkPatience is how long a fork has to offer the request that its snapshot should hold.
const forkPatience = 20 * time.Second

// decide puts each call of a reply through the breakpoints, and makes the user's changes in steps.
func (x *exchange) decide(steps []conversation.Step, reply *protocol.Reply, events []protocol.Event) error {
	for i, proposed := range steps {
		d := proposed.Describe(x.resident.Session.Config.WorkDir)
		text, old := proposed.Text()
		call := breakpoint.Call{
			Held: api.Held{Kind: string(d.Kind), Lang: d.Lang, Command: d.Command, Text: text, Editable: true, Old: old, Agent: jsonview.Agent(d.Agent)},
			Check: func(text string) error {
				_, err := proposed.WithText(text)
				return err
			},
		}
		if d.Kind == sessions.KindTool { // its summary may leave out what a condition looks for
			call.Command += "\n" + text
		}
		earlier := slices.Clone(steps)
		call.Try = func(ctx context.Context, text string, listener api.Listener) (jsonview.Step, error) {
			return x.try(ctx, slices.Clone(earlier), i, text, reply, events, listener)
		}
		now, err := x.sessions.Store.Session(x.resident.Session.ID)
		if err != nil {
			return err
		}
		held, err := x.sessions.Breakpoints.Hold([]sessions.Session{now}, call)
		if err != nil {
			return err
		} else if held == nil {
			continue
		}
		x.releaseDecided() // their steps may have to wait for this decision
		decision, edited, err := held.Wait(x.ctx)
		if err == nil && edited != text {
			steps[i], err = proposed.WithText(edited)
		}
		if err != nil {
			held.Finish(sessions.Step{}, err)
			return err
		}
		steps[i].Decision = decision
		x.update(func() { x.decided[proposed.Call.ID] = held })
	}
	return nil
}

// edited returns the events of a reply, with its calls as the agent is to get them.
func edited(reply *protocol.Reply, events []protocol.Event, steps []conversation.Step) []protocol.Event {
	for i, call := range reply.Calls()[:len(steps)] {
		if given := steps[i].Given(); given != call {
			events = reply.Edit(events, given)
		}
	}
	return events
}

// tellDecided gives a step to whoever decided on its call.
func (r *run) tellDecided(made sessions.Step) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if held := r.decided[made.Call.ID]; held != nil {
		delete(r.decided, made.Call.ID)
		held.Finish(made, nil)
	}
}

// releaseDecided answers those who wait for a step, when none can be expected soon.
func (r *run) releaseDecided() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, held := range r.decided {
		delete(r.decided, id)
		held.Finish(sessions.Step{}, nil)
	}
}

// try gives the reply to the agent in a fork, with the calls after the chosen one refused, and
// returns the step that comes of that. The agent's next request is never sent, so no model call is spent.
func (x *exchange) try(ctx context.Context, steps []conversation.Step, chosen int, text string, reply *protocol.Reply, events []protocol.Event, listener api.Listener) (view jsonview.Step, err error) {
	if own, _ := steps[chosen].Text(); text != own {
		if steps[chosen], err = steps[chosen].WithText(text); err != nil {
			return view, err
		}
	}
	for i := chosen + 1; i < len(steps); i++ {
		steps[i].Decision = sessions.Decision{Action: sessions.Reject, Message: "only an earlier call is being tried"}
	}
	answer := edited(reply, events, steps)
	return x.resident.Preview(ctx, step.Draft{Run: step.Observed(func(ctx context.Context, a *step.Attempt) (importer.Described, string, error) {
		made, err := x.replay(ctx, a.Machine.Guest(), answer, steps[chosen])
		return x.describe(made), x.redacted(made).Arguments(), err
	})}, listener)
}

// replay answers this exchange's request in a fork, and returns a step once the agent has reported its result.
func (x *exchange) replay(ctx context.Context, fork *guest.Client, answer []protocol.Event, made conversation.Step) (conversation.Step, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	unasked := time.AfterFunc(forkPatience, func() {
		stop(errors.New("the session's last snapshot does not hold the request that this call answers, so it cannot be tried"))
	})
	defer unasked.Stop()
	results := make(chan protocol.Result, guest.MaxModelConns)
	go func() {
		stop(serveHTTP(ctx, fork, func(w http.ResponseWriter, request *http.Request) {
			_, body, parsed, ok := readCall(w, request)
			if ok && bytes.Equal(body, x.asked) && unasked.Stop() {
				maps.Copy(w.Header(), x.header)
				for _, event := range answer {
					_, _ = w.Write(event.Raw) // without the reply, no result comes
				}
				return
			}
			for i := 0; parsed != nil && i < len(parsed.Tail()); i++ {
				if at := slices.IndexFunc(parsed.Tail()[i].Results, func(r protocol.Result) bool { return r.CallID == made.Call.ID }); at >= 0 {
					results <- parsed.Tail()[i].Results[at]
					break
				}
			}
			<-ctx.Done()
		}))
	}()
	exited := make(chan struct{})
	go func() {
		if _, err := fork.WaitProgram(ctx, programID); err == nil {
			close(exited)
		}
	}()
	made.Started = time.Now()
	select {
	case result := <-results:
		made.Result, made.IsError, made.Ended = &result.Text, result.IsError, time.Now()
	case <-exited:
	case <-ctx.Done():
	}
	return made, context.Cause(ctx)
}
