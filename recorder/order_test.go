package recorder_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

func TestEveryChangeWaitsItsTurn(t *testing.T) {
	f := openFake(t, recorder.Options{})
	first := f.do(f.exec("one"))
	slow, _ := f.startSlow("slow")
	queue := []*sent{slow, f.send(f.exec("two")), f.send(f.repeat(first, "three")), f.send(f.stop), f.send(f.exec("four")), f.send(f.restore("a@1", api.Revive{})), f.send(f.exec("five"))}
	f.finish <- struct{}{}
	for _, s := range queue {
		f.succeed(s)
	}
	require.Equal(t, []string{"one", "five"}, f.history("a"))
	require.Equal(t, []string{"one", "slow", "two", "three", "four"}, f.history("a.1"))
}

func TestAWaitingCallerThatDiesGivesUpItsPlace(t *testing.T) {
	f := openFake(t, recorder.Options{})
	slow, _ := f.startSlow("slow")
	for _, r := range []request{f.remove, f.stop, f.restore("a@0", api.Revive{}), f.exec("never")} {
		waiting := f.send(r)
		waiting.hangUp()
		_, err := f.await(waiting)
		require.ErrorContains(t, err, "withdrawn")
	}
	slow.hangUp()
	next := f.send(f.exec("next"))
	f.finish <- struct{}{}
	require.False(t, f.succeed(slow).Interrupted, "a step outlives its client")
	f.succeed(next)
	require.Equal(t, []string{"slow", "next"}, f.history("a"))
}

func TestNothingHangsBehindAnAbandonedStep(t *testing.T) {
	f := openFake(t, recorder.Options{})
	for i, r := range []request{f.stop, f.restore("a@0", api.Revive{}), f.stop, f.remove} {
		slow, _ := f.startSlow("slow")
		if i%2 == 0 { // the client may go before the request comes, or after
			slow.hangUp()
		}
		waiting := f.send(r)
		slow.hangUp()
		f.succeed(waiting)
		step := f.succeed(slow)
		require.True(t, step.Interrupted)
		require.Contains(t, strings.Join(step.Notices, "\n"), "its client had gone")
	}
}

func TestAnyClientCanInterruptAStep(t *testing.T) {
	f := openFake(t, recorder.Options{})
	slow, _ := f.startSlow("slow")
	next := f.send(f.exec("next"))
	said := make(chan string, 1)
	stop := f.send(func(ctx context.Context) (sessions.Step, error) {
		peer := api.PeerOf(ctx)
		peer.Notice = func(notice string) { said <- notice }
		return f.stop(api.WithPeer(ctx, peer))
	})
	require.Contains(t, <-said, "`stepwind interrupt a`", "a step that somebody awaits is not ended unasked")

	running, err := f.Interrupt(t.Context(), "a")
	require.NoError(t, err)
	require.True(t, running)
	require.Equal(t, "slow", f.history("a")[0], "it is recorded by then")
	require.Equal(t, []string{"the step was interrupted from another client"}, f.succeed(slow).Notices)
	require.False(t, f.succeed(next).Interrupted)
	f.succeed(stop)

	running, err = f.Interrupt(t.Context(), "a")
	require.NoError(t, err)
	require.False(t, running)
	_, err = f.Interrupt(t.Context(), "b")
	require.ErrorIs(t, err, api.ReasonNoSession)
}

func TestOnlyAnAgentsCallsWaitBehindAHeldOne(t *testing.T) {
	f := openFake(t, recorder.Options{})
	first := f.do(f.exec("one"))
	f.do(f.exec("undone"))
	_, err := f.Pause("a", api.Pause{})
	require.NoError(t, err)
	held, behind := f.send(f.exec("held")), f.send(f.exec("behind"))
	f.do(f.stop)
	f.do(f.restore("a@1", api.Revive{}))
	f.do(f.repeat(first, "repeated"))
	_, err = f.Decide(t.Context(), "a", api.Decide{Continue: true})
	require.NoError(t, err)
	f.succeed(held)
	f.succeed(behind)
	require.Equal(t, []string{"one", "repeated", "held", "behind"}, f.history("a"))

	_, err = f.Pause("a", api.Pause{})
	require.NoError(t, err)
	queue := []*sent{f.send(f.exec("held")), f.send(f.exec("behind"))}
	f.do(f.remove)
	for _, s := range queue {
		_, err := f.await(s)
		require.ErrorIs(t, err, api.ReasonNoSession)
	}
}

func TestAHeldCallDoesNotKeepItsMachineLive(t *testing.T) {
	f := openFake(t, recorder.Options{MaxMachines: 1})
	_, err := f.Pause("a", api.Pause{})
	require.NoError(t, err)
	held := f.send(f.exec("held"))
	_, err = f.New(t.Context(), api.NewSession{Name: "b"}, api.Listener{})
	require.NoError(t, err)
	held.cancel()
	_, err = f.await(held)
	require.ErrorIs(t, err, context.Canceled)
}

// TestRandomInterleavings queues random requests behind a running step, and checks them against a list of commands.
func TestRandomInterleavings(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			limit := 1 + int(seed%3)
			m := &model{faked: openFake(t, recorder.Options{MaxMachines: limit}), random: rand.New(rand.NewPCG(seed, 0))}
			m.first = m.do(m.exec("first"))
			m.commands = []string{"first"}
			for range 8 {
				m.round()
			}
			require.Equal(t, printed(append(m.commands, "last")), m.stdout(m.do(m.exec("last"))))
			_, peak := m.backend.Live()
			require.LessOrEqual(t, peak, limit)
			report, err := recorder.Check(t.Context(), m.Store(), nil)
			require.NoError(t, err)
			require.Empty(t, report.Damaged)
		})
	}
}

type model struct {
	*faked
	random *rand.Rand
	first  sessions.Step
	serial int
	// commands is what session a should hold, and kept what each restore should have set aside.
	commands []string
	kept     [][]string
}

func (m *model) name(prefix string) string {
	m.serial++
	return fmt.Sprint(prefix, m.serial)
}

// printed is what a command prints if memory and files are both right.
func printed(commands []string) string {
	list := strings.Join(commands, " ") + " "
	return list + "| " + list
}

func (m *model) round() {
	t, code := m.t, m.name("slow")
	safe := len(m.commands) // no restore in this round goes back further than an earlier one
	slow, machine := m.startSlow(code)
	m.commands = append(m.commands, code)

	var checks []func()
	var others sync.WaitGroup
	for range 2 + m.random.IntN(6) {
		switch kind := m.random.IntN(10); kind {
		case 0:
			others.Go(func() {
				_, err := m.GC(t.Context(), api.GC{}, api.Listener{})
				assert.NoError(t, err)
			})
		case 1:
			others.Go(func() {
				_, _ = m.Prepare(t.Context(), "a@1")
				outcome, err := m.Trial(t.Context(), "a@1", api.Trial{Exec: api.Exec{Code: "trial"}}, api.Listener{})
				assert.Equal(t, []any{printed([]string{"first", "trial"}), nil}, []any{outcome.Stdout, err})
			})
		case 2, 3:
			s := m.send([]request{m.remove, m.stop, m.exec("withdrawn"), m.restore("a@0", api.Revive{})}[m.random.IntN(4)])
			[]func(){s.cancel, s.hangUp}[m.random.IntN(2)]()
			_, err := m.await(s)
			require.Error(t, err)
		case 4:
			s := m.send(m.stop)
			checks = append(checks, func() { m.succeed(s) })
		case 5:
			safe = 1 + m.random.IntN(safe)
			s := m.send(m.restore(fmt.Sprint("a@", safe), api.Revive{}))
			if len(m.commands) > safe {
				m.kept = append(m.kept, m.commands)
			}
			m.commands = slices.Clone(m.commands[:safe])
			checks = append(checks, func() { m.succeed(s) })
		default:
			code := m.name("step")
			s := m.send([]request{m.exec(code), m.repeat(m.first, code)}[kind%2])
			m.commands = append(m.commands, code)
			want := printed(m.commands)
			checks = append(checks, func() { require.Equal(t, want, m.stdout(m.succeed(s))) })
		}
	}

	ending := m.random.IntN(3)
	switch ending {
	case 0:
		m.finish <- struct{}{}
	case 1:
		slow.cancel()
	case 2:
		_, err := m.Interrupt(t.Context(), "a")
		require.NoError(t, err)
	}
	require.Equal(t, ending > 0, m.succeed(slow).Interrupted)
	for _, check := range checks {
		check()
	}
	others.Wait()
	if m.random.IntN(3) == 0 { // a crash between steps loses nothing
		session, err := m.Store().Session("a")
		require.NoError(t, err)
		_, err = m.Settled(t.Context(), session.Head)
		require.NoError(t, errors.Join(err, machine.Close()))
	}
	require.Equal(t, m.commands, m.history("a"))
	for i, commands := range m.kept {
		require.Equal(t, commands, m.history(fmt.Sprint("a.", i+1)))
	}
}
