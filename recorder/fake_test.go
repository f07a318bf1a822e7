package recorder_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/vmmtest/fake"
)

// faked is a recorder on the in-memory backend, with one session, a.
//
// Each command adds its text to a list in memory and to one in a file, and prints both.
// One that starts with "slow" then waits for the test.
type faked struct {
	*recorder.Recorder
	t       *testing.T
	backend *fake.Backend
	// started hears of each slow command, and finish ends it.
	started chan *fake.Machine
	finish  chan struct{}
}

func openFake(t *testing.T, options recorder.Options) *faked {
	f := &faked{t: t, started: make(chan *fake.Machine, 1), finish: make(chan struct{})}
	f.backend = &fake.Backend{Run: func(ctx context.Context, m *fake.Machine, code string) string {
		m.Memory["list"] += code + " "
		m.Files["/list"] += code + " "
		if strings.HasPrefix(code, "slow") {
			f.started <- m
			select {
			case <-f.finish:
			case <-ctx.Done():
			}
		}
		return m.Memory["list"] + "| " + m.Files["/list"]
	}}
	options.Backends = []vmm.Backend{f.backend}
	var err error
	f.Recorder, err = recorder.Open(sessionstest.Open(t), options)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, f.Close())
		live, _ := f.backend.Live()
		require.Empty(t, live, "no machine outlives the recorder")
	})
	_, err = f.New(t.Context(), api.NewSession{Name: "a"}, api.Listener{})
	require.NoError(t, err)
	return f
}

// sent is a request that has taken its place in a session's queue.
type sent struct {
	cancel, hangUp func()
	done           chan struct{}
	step           sessions.Step
	err            error
}

// connection is a peer's. The recorder starts to watch it once the request is in the queue.
type connection struct {
	context.Context
	watched func()
}

func (c connection) Done() <-chan struct{} {
	c.watched()
	return c.Context.Done()
}

type request func(context.Context) (sessions.Step, error)

// send returns once the request is in the queue, or has ended.
func (f *faked) send(do request) *sent {
	s := &sent{done: make(chan struct{})}
	queued, markQueued := context.WithCancel(context.Background())
	open, hangUp := context.WithCancel(context.Background())
	ctx, cancel := context.WithCancel(api.WithPeer(context.Background(), api.Peer{Connection: connection{open, markQueued}}))
	s.cancel, s.hangUp = cancel, hangUp
	go func() {
		defer markQueued()
		defer close(s.done)
		s.step, s.err = do(ctx)
	}()
	<-queued.Done()
	return s
}

func (f *faked) await(s *sent) (sessions.Step, error) {
	f.t.Helper()
	select {
	case <-s.done:
	case <-time.After(2 * time.Minute):
		require.FailNow(f.t, "the request hangs")
	}
	return s.step, s.err
}

func (f *faked) succeed(s *sent) sessions.Step {
	f.t.Helper()
	step, err := f.await(s)
	require.NoError(f.t, err)
	return step
}

func (f *faked) exec(code string) request {
	return func(ctx context.Context) (sessions.Step, error) {
		return f.Exec(ctx, "a", api.NewExec("", code, 0), api.Listener{})
	}
}

func (f *faked) repeat(of sessions.Step, code string) request {
	return func(ctx context.Context) (sessions.Step, error) {
		return f.Repeat(ctx, "a", api.Repeat{Step: of.ID, Command: code, Run: &api.Exec{Code: code}}, api.Listener{})
	}
}

func (f *faked) restore(ref string, how api.Revive) request {
	return func(ctx context.Context) (none sessions.Step, err error) {
		_, err = f.Restore(ctx, ref, how, api.Listener{})
		return none, err
	}
}

func (f *faked) stop(ctx context.Context) (none sessions.Step, err error) {
	_, err = f.Stop(ctx, "a")
	return none, err
}

func (f *faked) remove(ctx context.Context) (none sessions.Step, err error) {
	_, err = f.Remove(ctx, "a")
	return none, err
}

// do makes a request that must succeed.
func (f *faked) do(r request) sessions.Step {
	f.t.Helper()
	return f.succeed(f.send(r))
}

// startSlow returns once a slow command is running.
func (f *faked) startSlow(code string) (*sent, *fake.Machine) {
	return f.send(f.exec(code)), <-f.started
}

func (f *faked) history(name string) (commands []string) {
	f.t.Helper()
	session, err := f.Store().Session(name)
	require.NoError(f.t, err)
	steps, err := f.Store().Steps(session.Head, 0, session.Steps)
	require.NoError(f.t, err)
	for _, step := range steps[1:] {
		commands = append(commands, step.Command)
	}
	return commands
}

func (f *faked) stdout(step sessions.Step) string {
	f.t.Helper()
	data, err := step.Output.Stdout.Read(f.Store())
	require.NoError(f.t, err)
	return string(data)
}
