package demo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/conversation/scripted"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// A player takes a session through some moves, which are the first unless it has been given the hint.
type player func(ctx context.Context, session jsonview.Session, moves []move, hinted bool) error

// serveModel serves the scripted model on loopback, until stop is called.
func serveModel() (url string, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	server := &http.Server{Handler: &scripted.Model{Script: new(model).answer}}
	go func() { _ = server.Serve(listener) }() // it ends when it is closed
	return "http://" + listener.Addr().String(), func() { _ = server.Close() }, nil
}

// playInside runs the agent's program in the sandbox, as `stepwind agent` and `stepwind retry` do.
func (d director) playInside(ctx context.Context, session jsonview.Session, moves []move, hinted bool) error {
	request, told := api.RunAgent{}, session.Steps
	if hinted {
		request.Prompt = hint
	}
	// The recorder announces each step, and the log then has it.
	var failure error
	tell := func(string) {
		log, err := api.LogRoute.Call(ctx, d.client, session.ID, api.Range{}, api.Listener{})
		for failure = errors.Join(failure, err); told < len(log.Steps); told++ {
			if step := log.Steps[told]; step.Kind != string(sessions.KindMessage) {
				i := slices.IndexFunc(moves, func(m move) bool { return m.reasoning == step.Agent.Reasoning })
				failure = errors.Join(failure, d.tell(session.Name, step, moves[max(i, 0)]))
			}
		}
	}
	state, err := api.RunAgentRoute.Call(ctx, d.client, session.ID, request, api.Listener{Notice: tell})
	tell("")
	if err == nil && (state.ExitCode == nil || *state.ExitCode != 0) {
		err = offScript(session.Name, state.Session.Steps)
	}
	return errors.Join(err, failure)
}

// playOutside makes the same calls from here, for a sandbox that cannot run the agent or reach its model.
func (d director) playOutside(ctx context.Context, session jsonview.Session, moves []move, _ bool) error {
	for _, m := range moves {
		request := api.NewExec(m.lang, m.code, stepTimeout)
		request.Agent.Reasoning = m.reasoning
		step, err := d.client.Exec(ctx, session.ID, request, d.listener)
		if err = errors.Join(err, ctx.Err()); err == nil {
			err = d.tell(session.Name, step, m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d director) tell(session string, step jsonview.Step, m move) error {
	d.progress.Step(step, m.show)
	if step.Summary().Failed != m.fails {
		return offScript(session, step.Step)
	}
	return nil
}

func offScript(session string, step int) error {
	return fmt.Errorf("the demo did not go as scripted: `stepwind show %s@%d` says what happened", session, step)
}
