// Package rerun executes a session's steps again in a recorded sandbox. That
// gives an imported transcript real traces and snapshots, answers "what if"
// on a branch, and exposes flaky steps.
package rerun

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/image"
)

// DefaultTimeout bounds a command for which neither the options nor the transcript name a limit.
const DefaultTimeout = 2 * time.Minute

// NoTimeout, as Options.Timeout, lets commands take any time.
const NoTimeout time.Duration = -1

// MaxTimes bounds Options.Times.
const MaxTimes = 100

// Options say how to run a session again. Step numbers are the source's.
type Options struct {
	// Name names the new session. If it is empty, the next free SOURCE.N is taken.
	Name string

	// Local and Sandbox override what the source says of its sandbox.
	Local   client.Local
	Sandbox api.NewSession
	Timeout time.Duration
	// FilesOnly and Trust say how a branch starts, as those of api.Revive do.
	FilesOnly, Trust bool

	// From is the first step to run, on a branch that has those before it. If
	// it is zero, that is the first step that is edited or skipped, or else step 1.
	From int
	// Edits gives steps other commands, and Skips leaves steps out.
	Edits map[int]string
	Skips []int
	// Times is how often to run it all. Later runs are named NAME.2, NAME.3 and so on.
	Times int

	// Listener hears notices and output. OnStart and OnStep, which may be nil, hear of each run and step.
	Listener api.Listener
	OnStart  func(Setup)
	OnStep   func(Step)
}

// IsWhatIf reports whether the options ask for something other than a plain repetition.
func (o Options) IsWhatIf() bool { return o.From > 0 || len(o.Edits)+len(o.Skips) > 0 }

// Runner reruns the sessions of one store.
type Runner struct {
	Reader sessions.Reader
	Client *client.Client
	// Images lets an edit read a file that only the image has. It is nil for a server.
	Images *image.Cache
}

// Run runs a session again. Steps that fail or depart are not errors. If the
// context is cancelled, or the recorder fails, the report has what was done until then.
func (r Runner) Run(ctx context.Context, source string, options Options) (Report, error) {
	r.Reader = sessions.Masked(r.Reader, sessions.Exact) // to run what was run, and not its mask
	p, err := r.plan(source, options)
	if err != nil {
		return Report{}, err
	}
	report := Report{Source: p.source.Name, Flaky: []Flake{}}
	name := options.Name
	for n := 1; n <= max(options.Times, 1); n++ {
		if n > 1 {
			name = laterName(report.Runs[0].Session.Name, n)
		}
		run, err := r.once(ctx, p, name)
		if run.Session.ID != "" {
			report.Runs = append(report.Runs, run)
		}
		if err == nil && options.Times > 1 { // one machine at a time, so that the runs are alike
			_, err = r.Client.Stop(ctx, run.Session.ID)
		}
		if err != nil {
			return report, err
		}
	}
	report.Flaky, err = r.flakes(ctx, report.Runs)
	return report, err
}

func laterName(first string, n int) string { return fmt.Sprintf("%s.%d", first, n) }

func (r Runner) once(ctx context.Context, p *plan, name string) (run Run, err error) {
	session, err := r.start(ctx, p, name)
	if err != nil {
		return run, err
	}
	run = Run{Setup: p.setup(session), Steps: []Step{}}
	if p.OnStart != nil {
		p.OnStart(run.Setup)
	}
	player := &player{Runner: r, plan: p, session: session, needsProfile: p.needsProfile(session)}
	for _, item := range p.items {
		var step Step
		if err = ctx.Err(); err == nil {
			step, err = player.play(ctx, item)
		}
		if err != nil {
			err = fmt.Errorf("%s stopped at %s: %w", session.Name, item.Position, err)
			break
		}
		if run.Steps = append(run.Steps, step); p.OnStep != nil {
			p.OnStep(step)
		}
	}
	return run, errors.Join(err, run.finish(r.Reader, session.ID))
}
