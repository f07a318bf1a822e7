package recorder

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/secret"
)

// Trial runs a command in a fork of a step's machine, which is then thrown
// away. Nothing is recorded, and the session's own machine is not touched.
func (r *Recorder) Trial(ctx context.Context, ref string, request api.Trial, listener api.Listener) (outcome api.Outcome, err error) {
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return outcome, err
	}
	defer done()
	draft, err := draftExec(request.Exec)
	if err != nil {
		return outcome, err
	}
	at, err := sessions.Resolve(r.store, ref)
	if err != nil {
		return outcome, err
	}
	b, err := r.fork(ctx, at, request.Revive, request.Network, listener)
	if err != nil {
		return outcome, err
	}
	defer func() { err = errors.Join(err, b.close()) }()
	for _, put := range request.Puts {
		if err := r.unpack(b, at.Session.Config.WorkDir, put); err != nil {
			return outcome, fmt.Errorf("put %s in the fork: %w", put.Path, err)
		}
	}

	a := &attempt{Record: draft, config: at.Session.Config, sandbox: b, listener: listener}
	a.Number, a.Started, a.Notices = at.Step.Number+1, time.Now(), b.notices
	if err := runCode(request.Timeout())(ctx, a); err != nil {
		a.Interrupted, a.Duration = true, time.Since(a.Started)
		a.Notices = append(a.Notices, fmt.Sprint("the machine failed: ", err))
	}
	return a.outcome()
}

func (a *attempt) outcome() (api.Outcome, error) {
	a.redact()
	objects := object.Map{}
	output, err := a.output.Store(objects)
	if err != nil {
		return api.Outcome{}, err
	}
	stdout, stdoutErr := output.Stdout.Read(objects)
	stderr, stderrErr := output.Stderr.Read(objects)
	return api.Outcome{
		ExitCode: a.ExitCode, TimedOut: a.TimedOut, Interrupted: a.Interrupted,
		Stdout: secret.Mask(string(stdout)), Stderr: secret.Mask(string(stderr)),
		Truncated: output.Truncated(), DurationMS: a.Duration.Milliseconds(), Notices: jsonview.List(a.Notices),
	}, errors.Join(stdoutErr, stderrErr)
}
