package e2b

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/session"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

// A command runs as one of the guest's programs, outside its session's queue, and is recorded when it ends.
//
// The protocol does not say whether a client will wait for a command. So one counts as a background
// command once its client, having heard that it started, asks for something else. It then gets a step
// at once, its later output is the background output of later steps, and its end is one more step.

// programPrefix starts the IDs of commands, by which they are found in a restored machine.
const programPrefix = "e2b-"

const (
	sigkill = 9
	// unsentPieces is how many pieces of output may wait for a client before the command does.
	unsentPieces = 1024
)

// process is a command that has yet to have its end recorded. Its sandbox's lock guards the fields after pid.
type process struct {
	id     string
	config processConfig
	tag    string
	// draft has what is known when it starts.
	draft    step.Draft
	deadline time.Time
	noInput  bool
	pid      int

	// on is the machine that it is being followed in, if any. Exited is closed when it has ended there, or that has.
	on     *session.Resident
	exited chan struct{}
	// announced is set once its client has heard of it, and recorded once it has a step.
	announced, recorded bool
	timedOut            bool
	signalled           int
	overlapped          []string

	position   int64
	clipper    step.Clipper
	unrecorded []guest.Output
	listeners  []listener
}

// listener is a client's stream of a process.
type listener struct {
	events chan event
	gone   <-chan struct{}
}

// event is a piece of output, an exit code, or why there will be neither.
type event struct {
	output   guest.ProgramOutput
	exitCode *int
	err      error
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// isTimingOut allows for a client whose clock started sooner, and that has given up already.
func (p *process) isTimingOut() bool {
	return !p.deadline.IsZero() && time.Until(p.deadline) < time.Second
}

func (p *process) label() string {
	first, _, _ := strings.Cut(strings.TrimSpace(p.draft.Command), "\n")
	return fmt.Sprintf("`%.60s`", first)
}

func (p *process) takeOutput() (pieces []guest.Output) {
	p.clipper.Flush()
	pieces, p.unrecorded = p.unrecorded, nil
	return pieces
}

// adopt follows the commands in a machine, if that is a new one. It must be called in the session's turn.
func (sb *sandbox) adopt(ctx context.Context, r *session.Resident) error {
	sb.mu.Lock()
	known := sb.resident != nil && sb.resident.Guest == r.Guest
	sb.mu.Unlock()
	if known {
		return nil
	}
	programs, err := r.Guest.Programs(ctx)
	if err != nil {
		return err
	}
	sb.mu.Lock()
	defer sb.mu.Unlock()
	earlier := sb.processes
	sb.resident, sb.processes = r, nil
	for _, status := range programs {
		if !strings.HasPrefix(status.ID, programPrefix) || len(status.Args) == 0 {
			continue
		}
		p := &process{id: status.ID, pid: status.PID, config: processConfig{Cmd: status.Args[0], Args: status.Args[1:]}, position: status.Written, recorded: true}
		p.draft.Command = p.config.source()
		if i := slices.IndexFunc(earlier, func(old *process) bool { return old.id == p.id }); i >= 0 {
			old := earlier[i]
			p.config, p.tag, p.draft, p.position, p.unrecorded = old.config, old.tag, old.draft, min(old.position, p.position), old.takeOutput()
		}
		sb.followLocked(p, r)
	}
	return nil
}

// followLocked takes in a process's output until it ends, and keeps its machine from being stopped as idle.
func (sb *sandbox) followLocked(p *process, r *session.Resident) {
	for _, other := range sb.processes {
		if !other.hasExited() {
			p.overlap(other)
			other.overlap(p)
		}
	}
	p.on, p.exited, sb.processes = r, make(chan struct{}), append(sb.processes, p)
	p.clipper = step.Clipper{Limit: r.Session.Config.MaxOutput, Emit: func(piece guest.Output) { p.unrecorded = append(p.unrecorded, piece) }}
	if p.clipper.Limit == 0 {
		p.clipper.Limit = api.DefaultMaxOutput
	}
	release, from := r.Keep(), p.position
	sb.Work.Go(func() {
		defer release()
		if !p.deadline.IsZero() {
			defer time.AfterFunc(time.Until(p.deadline), func() { sb.timeOut(p, r) }).Stop()
		}
		code, err := r.Guest.FollowProgram(sb.Work.Context, p.id, from, func(piece guest.ProgramOutput) {
			sb.mu.Lock()
			p.position += piece.Length()
			p.clipper.Add(piece.Output)
			sb.mu.Unlock()
			sb.tell(p, event{output: piece})
		})
		close(p.exited)
		if err == nil {
			err = sb.recordEnd(p, r, code)
		}
		if err != nil {
			sb.recordLoss(p, r, err)
		}
		sb.tell(p, event{exitCode: &code, err: err})
	})
}

// maxNamed bounds the commands that a step names as having run beside it.
const maxNamed = 5

func (p *process) overlap(other *process) {
	if len(p.overlapped) <= maxNamed {
		p.overlapped = append(p.overlapped, other.label())
	}
}

func (sb *sandbox) timeOut(p *process, r *session.Resident) {
	sb.mu.Lock()
	p.timedOut = !p.hasExited()
	sb.mu.Unlock()
	_ = r.Guest.SignalProgram(sb.Work.Context, p.id, sigkill) // fails only if the machine has gone
}

func (sb *sandbox) tell(p *process, e event) {
	sb.mu.Lock()
	listeners := p.listeners
	sb.mu.Unlock()
	for _, l := range listeners {
		select {
		case l.events <- e:
		case <-l.gone:
		}
	}
}

// listenLocked returns the process's events from now on. The context's end stops them.
func (p *process) listenLocked(ctx context.Context) <-chan event {
	l := listener{make(chan event, unsentPieces), ctx.Done()}
	present := slices.DeleteFunc(slices.Clone(p.listeners), func(old listener) bool {
		select {
		case <-old.gone:
			return true
		default:
			return false
		}
	})
	p.listeners = append(present, l)
	return l.events
}

// stepLocked returns a step with the process's output so far. Finish says how it ended, or why it has not.
func (sb *sandbox) stepLocked(p *process, finish func(*step.Attempt)) step.Draft {
	draft, output, started, overlapped := p.draft, p.takeOutput(), p.draft.Started, p.overlapped
	if p.recorded {
		draft = step.Draft{Record: sessions.Record{Kind: sessions.KindTool, Command: "end of " + p.draft.Command}}
		started, overlapped = time.Now(), nil
	}
	p.recorded = true
	draft.Run = func(_ context.Context, a *step.Attempt) error {
		a.Started, a.Duration = started, time.Since(started)
		for _, piece := range output {
			a.Take(piece)
		}
		finish(a)
		sb.addBackground(a, p, overlapped)
		return nil
	}
	return draft
}

func (sb *sandbox) recordEnd(p *process, r *session.Resident, code int) error {
	ctx := context.Background()
	if err := r.Guest.ForgetProgram(ctx, p.id); err != nil {
		return err
	}
	_, err := r.Record(ctx, func(int) ([]step.Draft, error) {
		sb.mu.Lock()
		defer sb.mu.Unlock()
		sb.processes = slices.DeleteFunc(sb.processes, func(other *process) bool { return other == p })
		timedOut := p.timedOut
		return []step.Draft{sb.stepLocked(p, func(a *step.Attempt) {
			if a.ExitCode, a.TimedOut = &code, timedOut; timedOut {
				a.ExitCode, a.Limits = new(guest.ExitTimeout), []sessions.Limit{sessions.LimitTime}
			}
		})}, nil
	}, nil)
	return err
}

// recordLoss gives a step to a command that can no longer be followed, unless it has one.
func (sb *sandbox) recordLoss(p *process, r *session.Resident, cause error) {
	ctx := context.Background()
	err := sb.recordStart(ctx, p, r)
	if errors.Is(err, session.ErrMachineGone) {
		sb.mu.Lock()
		recorded := p.recorded
		var draft step.Draft
		if !recorded {
			draft = sb.stepLocked(p, func(a *step.Attempt) {
				a.Interrupted, a.Notices = true, append(a.Notices, fmt.Sprintf("the machine ended during this command, so the step has none of its changes: %v", cause))
			})
		}
		sb.mu.Unlock()
		if draft.SharesSnapshot, err = true, nil; !recorded {
			_, err = sb.Record(ctx, sb.name, api.Listener{}, draft)
		}
	}
	if err != nil && !errors.Is(err, sessions.ErrNotFound) {
		slog.Error("record a command that was cut off", "sandbox", sb.name, "error", err)
	}
}

func (sb *sandbox) recordStart(ctx context.Context, p *process, r *session.Resident) error {
	_, err := r.Record(ctx, func(int) ([]step.Draft, error) {
		sb.mu.Lock()
		defer sb.mu.Unlock()
		if p.recorded {
			return nil, nil
		}
		return []step.Draft{sb.stepLocked(p, func(a *step.Attempt) {
			a.Notices = append(a.Notices, fmt.Sprintf("the command goes on in the background, as process %d; later steps have the rest of its output", p.pid))
		})}, nil
	}, nil)
	return err
}

// recordRunning gives a step to each background command that has none, or with all to each running command.
func (sb *sandbox) recordRunning(ctx context.Context, all bool) error {
	sb.mu.Lock()
	due := slices.DeleteFunc(slices.Clone(sb.processes), func(p *process) bool { return p.recorded || p.hasExited() || !all && (!p.announced || p.isTimingOut()) })
	sb.mu.Unlock()
	for _, p := range due {
		if err := sb.recordStart(ctx, p, p.on); err != nil && !errors.Is(err, session.ErrMachineGone) {
			return err
		}
	}
	return nil
}

// recordAll leaves no command without a step, and no output outside one. For that it may add a step with this command.
func (sb *sandbox) recordAll(ctx context.Context, command string) error {
	err := sb.recordRunning(ctx, true)
	if err == nil && sb.hasUnrecordedOutput() {
		_, err = sb.mark(ctx, command)
	}
	return err
}

func (sb *sandbox) hasUnrecordedOutput() bool {
	sb.mu.Lock()
	defer sb.mu.Unlock()
	return slices.ContainsFunc(sb.processes, func(p *process) bool { return len(p.unrecorded) > 0 })
}

// addBackground gives a step what background commands have printed, and names the commands that ran beside it.
func (sb *sandbox) addBackground(a *step.Attempt, own *process, beside []string) {
	if a.Trying {
		return
	}
	var output []guest.Output
	sb.mu.Lock()
	for _, p := range sb.processes {
		if p != own && p.recorded {
			output = append(output, p.takeOutput()...)
		}
		if p != own && !slices.Contains(beside, p.label()) {
			beside = append(slices.Clip(beside), p.label())
		}
	}
	sb.mu.Unlock()
	for _, piece := range output {
		piece.Stream = guest.Background
		a.Take(piece)
	}
	if len(beside) > maxNamed {
		beside = append(beside[:maxNamed:maxNamed], "others")
	}
	if len(beside) > 0 && a.Machine != nil {
		a.Notices = append(a.Notices, "this step shares a trace with what ran at the same time: "+strings.Join(beside, ", "))
	}
}

// perform makes a client's call, after any background commands have had their steps.
func (sb *sandbox) perform(ctx context.Context, c step.Call) (sessions.Step, error) {
	err := sb.recordRunning(ctx, false)
	if err == nil {
		_, err = sb.machine(ctx)
	}
	if err != nil {
		return sessions.Step{}, err
	}
	made, err := sb.Perform(ctx, sb.name, sb.withBackground(c), api.Listener{})
	if err == nil && made.Call.Refused {
		err = failure{http.StatusForbidden, "the user rejected this call, so it was not run: " + made.Decision.Message}
	}
	return made, err
}

func (sb *sandbox) withBackground(c step.Call) step.Call {
	if run := c.Run; run != nil {
		c.Run = func(ctx context.Context, a *step.Attempt) error {
			defer sb.addBackground(a, nil, nil)
			return run(ctx, a)
		}
	}
	if edited := c.Edited; edited != nil {
		c.Edited = func(text string) step.Call { return sb.withBackground(edited(text)) }
	}
	return c
}

// mark records a step that only captures the machine.
func (sb *sandbox) mark(ctx context.Context, command string) (sessions.Step, error) {
	var c step.Call
	c.Kind, c.Command = sessions.KindTool, command
	c.Run = func(_ context.Context, a *step.Attempt) error { return a.EndFileStep(nil) }
	return sb.Record(ctx, sb.name, api.Listener{}, sb.withBackground(c).Draft)
}
