package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/breakpoint"
	"github.com/stepwind/stepwind/recorder/internal/lifetime"
	"github.com/stepwind/stepwind/recorder/internal/session"
	"github.com/stepwind/stepwind/recorder/internal/upstream"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/conversation"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/guest/screen"
)

// programID is the agent's among the guest's programs.
const programID = "agent"

// defaultWindow is the terminal of an agent that starts with nobody attached.
var defaultWindow = guest.Window{Columns: 100, Rows: 30}

// options say how to wake an agent.
type options struct {
	api.RunAgent
	// last is the number of the agent's last step in the session.
	last int
	// attended is set if a client is about to attach, with this window. An agent that has been revived then waits for it.
	attended bool
	window   guest.Window
}

// memo is what a run keeps in the guest.
type memo struct {
	conversation.State
	// InputEnded is set once an agent on pipes can get no more from its user.
	InputEnded bool `json:"input_ended,omitempty"`
	// Ended is set once its exit is a step.
	Ended bool `json:"ended,omitempty"`
}

// run is an agent that is awake in one machine. It ends with the machine, and so does its copy of the key.
type run struct {
	sessions *session.Manager
	resident *session.Resident
	guest    *guest.Client
	agent    sessions.ResidentAgent
	life     context.Context
	end      context.CancelCauseFunc
	// woke is the position in the program's output at which the run began, and started is set if that started the program.
	woke    int64
	started bool

	// saving keeps an older memo from overwriting a newer one.
	saving sync.Mutex

	mu sync.Mutex
	// changed is closed and replaced at each update.
	changed chan struct{}
	memo    memo
	// endpoint is nil if the agent had ended before this run.
	endpoint *upstream.Endpoint
	// gated is set while model calls wait for the user, and asking counts those of them that are the agent's real work.
	gated  bool
	asking int
	// calls counts the model calls under way, and failure says why they are being refused or cut off, if the last was.
	// That is the first cause in a row, and outOfCalls is set if it is the cap.
	calls      int
	failure    string
	outOfCalls bool
	// turns counts the calls so far that were not on the side.
	turns int
	// lastCall is when a model call last ended, and lastOutput when the program last wrote.
	lastCall, lastOutput time.Time
	// screen is nil on pipes. It shows the program's output up to the position drawn.
	screen *screen.Screen
	drawn  int64
	// viewers counts the attached clients, and listeners has those that hear notices.
	viewers   int
	listeners []*api.Listener
	waiting   bool
	exitCode  *int
	// release is set while the machine is kept.
	release func()
	// decided has, by ID, the calls whose step someone at a breakpoint waits for.
	decided map[string]*breakpoint.HeldCall
}

// wake starts to serve the agent in a machine. The context bounds only the start.
func wake(ctx context.Context, owners *session.Manager, resident *session.Resident, o options, listener api.Listener) (*run, error) {
	r := &run{
		sessions: owners, resident: resident, guest: resident.Guest, agent: *resident.Session.Config.Agent,
		changed: make(chan struct{}), decided: map[string]*breakpoint.HeldCall{}, lastCall: time.Now(), lastOutput: time.Now(),
	}
	status, found, err := r.find(ctx)
	if err == nil && !r.memo.Ended { // one that has ended needs no model
		r.endpoint, err = upstream.New(r.agent, o.Access)
	}
	if err == nil && !found {
		status, err = r.start(ctx, o)
	}
	if err != nil {
		return nil, err
	}
	if later := r.memo.Revive(o.last); later > 0 {
		listener.Say(fmt.Sprintf("step %d shares its snapshot with the steps up to %d, so the agent goes on after those", o.last, o.last+later))
	}
	r.life, r.end = context.WithCancelCause(owners.Work.Context)
	r.woke, r.gated = status.Written, o.attended && found
	if status.Window != (guest.Window{}) {
		r.screen = screen.New(status.Window)
	}
	if o.attended {
		r.viewers++ // for view, so that no answer of ours races the client's terminal
	} else if err := r.goOn(o.RunAgent); err != nil {
		r.end(err)
	}
	r.update(func() {})
	owners.Work.Go(r.follow)
	owners.Work.Go(r.watch)
	owners.Work.Go(r.serve)
	return r, nil
}

// renew takes the access of a client that finds the agent awake, such as a key in place of one that was refused.
func (r *run) renew(agent sessions.ResidentAgent, access api.ModelAccess) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.memo.Ended {
		return nil
	}
	renewed, err := r.endpoint.With(agent, access)
	if err == nil {
		r.endpoint = renewed
	}
	return err
}

// find looks for the program, and loads its memo.
func (r *run) find(ctx context.Context) (status guest.ProgramStatus, found bool, err error) {
	programs, err := r.guest.Programs(ctx)
	i := slices.IndexFunc(programs, func(p guest.ProgramStatus) bool { return p.ID == programID })
	if err != nil || i < 0 {
		return status, false, err
	}
	data, err := r.guest.Memo(ctx)
	if err == nil && len(data) > 0 {
		err = json.Unmarshal(data, &r.memo)
	}
	if err != nil {
		return status, true, fmt.Errorf("read the state of the agent's conversation: %w", err)
	}
	return programs[i], true, nil
}

func (r *run) start(ctx context.Context, o options) (status guest.ProgramStatus, err error) {
	if o.last > 0 { // a new program would do the earlier steps again
		return status, sessions.Errorf(sessions.ErrConflict, "the agent is not in this machine, which was started from files alone: go back to a step whose snapshot has it")
	}
	program := guest.Program{ID: programID, Args: r.agent.Args, Env: r.agent.Env}
	if r.agent.Terminal {
		program.Window = cmp.Or(o.window, defaultWindow)
	}
	if err = r.guest.ListenForModel(ctx); err == nil {
		status, err = r.guest.StartProgram(ctx, program)
	}
	if errors.As(err, new(*guest.FileError)) {
		err = api.ReasonNoProgram.Mark(invalid("the agent cannot be started: %w", err))
	}
	status.Written, r.started, r.memo.Working = 0, true, true
	return status, err
}

// goOn lets the agent work with nobody attached.
func (r *run) goOn(request api.RunAgent) error {
	var last api.AgentInput
	r.update(func() {
		r.gated, r.waiting, r.memo.Model = false, false, cmp.Or(request.Model, r.memo.Model)
		r.memo.AddPrompt(request.Prompt)
		// Nobody will write to its pipe, so it gets any prompt that it waits for, and then the end.
		last.End = r.screen == nil && r.viewers == 0 && !r.memo.InputEnded
		if last.End && !r.memo.Working && r.memo.Prompt != "" {
			last.Keys, r.memo.Prompt = []byte(r.memo.Prompt+"\n"), ""
		}
	})
	return r.send(last)
}

// report says where the agent stands, or why its run is over.
func (r *run) report(err error) (api.AgentState, error) {
	name := r.resident.Session.Name
	if cause := context.Cause(r.life); err != nil && cause != nil {
		if r.sessions.Work.Context.Err() != nil {
			cause = lifetime.ErrClosing
		}
		err = fmt.Errorf("the agent of %s no longer runs: %w; `stepwind attach %[1]s` goes on from its last step", name, cause)
	}
	now, lookErr := r.sessions.Store.Session(r.resident.Session.ID)
	r.mu.Lock()
	defer r.mu.Unlock()
	return api.AgentState{Session: jsonview.NewSession(now), ExitCode: r.exitCode, Waiting: r.waiting || r.gated, ModelFailure: r.failure, OutOfCalls: r.outOfCalls}, cmp.Or(err, lookErr)
}

// update makes a change, tells those who wait, and keeps the machine for as long as anything needs it.
func (r *run) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	close(r.changed)
	r.changed = make(chan struct{})
	needed := r.life.Err() == nil && (r.viewers > 0 || !r.gated && !r.waiting && r.exitCode == nil)
	if needed && r.release == nil {
		r.release = r.resident.Keep()
	} else if !needed && r.release != nil {
		r.release()
		r.release = nil
	}
}

// await returns once a condition holds. It is tested with the lock held.
func (r *run) await(ctx context.Context, condition func() bool) error {
	for {
		r.mu.Lock()
		met, changed := condition(), r.changed
		r.mu.Unlock()
		if met {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-r.life.Done():
			return context.Cause(r.life)
		}
	}
}

// say passes a notice to those who listen. Progress is only for those who do not get the agent's own output.
func (r *run) say(notice string, progress bool) {
	r.mu.Lock()
	listeners := slices.Clone(r.listeners)
	r.mu.Unlock()
	for _, listener := range listeners {
		if !progress || listener.Output == nil {
			listener.Say(notice)
		}
	}
}

// listen passes notices to a listener until stop is called.
func (r *run) listen(listener api.Listener) (stop func()) {
	r.update(func() { r.listeners = append(r.listeners, &listener) })
	return func() {
		r.update(func() {
			r.listeners = slices.DeleteFunc(r.listeners, func(l *api.Listener) bool { return l == &listener })
		})
	}
}
