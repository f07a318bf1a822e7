package soak

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

var (
	kills = flag.Int("kills", 12, "how many processes to kill")
	seed  = flag.Uint64("seed", 1, "decides the operations, the victims and the delays, though not how the host schedules them")
)

const (
	maxSessions   = 5
	killsPerAudit = 25
	// hangLimit is how long any operation may take, whatever was killed.
	hangLimit = 3 * time.Minute
)

// soak runs operations against a model of what has been acknowledged. One that
// was not acknowledged may have happened or not, and may even still be going on.
type soak struct {
	harness
	random *rand.Rand
	bundle string
	serial int

	// outputs has what each acknowledged step printed, which is also its log.
	outputs map[string]string
	// promised has the IDs of the sessions that must exist, and doomed of those that rm was tried on.
	promised, doomed map[string]bool
	restored         map[string]bool

	// took is how long each kind of operation last ran for, when left alone.
	took  map[string]time.Duration
	tally map[string]int
	kills int
}

func TestSoak(t *testing.T) {
	s := &soak{
		harness: newHarness(t), random: rand.New(rand.NewPCG(*seed, 0)), bundle: filepath.Join(t.TempDir(), "shared"),
		outputs: map[string]string{}, promised: map[string]bool{}, doomed: map[string]bool{}, restored: map[string]bool{},
		took: map[string]time.Duration{}, tally: map[string]int{},
	}
	elsewhere := newHarness(t)
	elsewhere.Start("shared", appendToLog("shared1"), appendToLog("shared2"))
	elsewhere.ok("bundle", "shared", "--with-memory", "-o", s.bundle)
	require.NoError(t, elsewhere.Shutdown(t.Context()))

	for audited := 0; s.kills < *kills; {
		s.operate()
		if s.kills-audited >= killsPerAudit {
			s.audit()
			audited = s.kills
			t.Logf("%d kills", s.kills)
		}
	}
	steps := len(s.restored)
	clear(s.restored)
	s.audit()

	for _, session := range s.sessions() {
		s.ok("rm", session.ID)
	}
	s.ok("gc")
	packs, err := filepath.Glob(filepath.Join(s.Store.Dir(), "packs", "*", "*"))
	require.NoError(t, err)
	require.Empty(t, packs)
	for _, what := range slices.Sorted(maps.Keys(s.tally)) {
		t.Logf("%4d %s", s.tally[what], what)
	}
	t.Logf("%d kills in %d operations; %d snapshots restored along the way, and %d at the end", s.kills, s.serial, steps, len(s.restored))
}

func (s *soak) operate() {
	s.serial++
	if s.random.IntN(4) == 0 {
		s.spoilCache()
	}
	name := fmt.Sprint("s", s.serial)
	all := slices.DeleteFunc(s.sessions(), func(session sessions.Session) bool { return s.doomed[session.ID] })
	slices.SortFunc(all, func(a, b sessions.Session) int { return strings.Compare(a.Name, b.Name) })
	runnable := slices.DeleteFunc(slices.Clone(all), func(session sessions.Session) bool { return session.Config.Backend == "" })
	if len(runnable) == 0 {
		s.promise(s.run("new", name, "--backend", "gvisor"))
		return
	}
	session := runnable[s.random.IntN(len(runnable))]
	ref := session.Ref(s.random.IntN(session.Steps + 1))
	switch n := s.random.IntN(100); {
	case len(all) > maxSessions:
		s.remove(all[s.random.IntN(len(all))], all)
	case n < 50:
		s.step(session, name)
	case n < 60:
		s.run("restore", ref)
	case n < 64:
		s.promise(s.run("branch", ref, name))
	case n < 69:
		s.run("stop", session.Name)
	case n < 75:
		s.promise(s.run("import", s.bundle, "--trust", "--name", name))
	case n < 78:
		script := filepath.Join(filepath.Dir(s.bundle), name+".sh")
		require.NoError(s.t, os.WriteFile(script, []byte(strings.Repeat("echo "+name+"\n", 200)), 0o600))
		s.promise(s.run("import", script))
	case n < 81:
		s.run("snapshot", "delete", ref)
	case n < 83:
		s.promise(s.run("new", name, "--backend", "gvisor"))
	case n < 88:
		s.run("gc", "--older-than", "20s")
	default:
		s.run("gc")
	}
}

// spoilCache deletes the whole cache, or puts other files in it, under the machines that are running.
func (s *soak) spoilCache() {
	cache := filepath.Join(s.Store.Dir(), "cache")
	if s.tally["caches spoilt"]++; s.random.IntN(2) == 0 {
		_ = os.RemoveAll(cache) // a machine may be filling it again
		return
	}
	copies, _ := filepath.Glob(filepath.Join(cache, "*", "*"))
	for _, name := range copies {
		_ = os.Remove(name)
		_ = os.WriteFile(name, []byte("damaged"), 0o600)
	}
}

func (s *soak) step(session sessions.Session, token string) {
	var step jsonview.Step
	if json.Unmarshal(s.run("exec", session.Name, "--", appendToLog(token)), &step) != nil {
		return
	}
	stored, err := s.Store.Step(step.ID)
	require.NoError(s.t, err)
	parent, err := s.Store.Step(stored.Parent)
	require.NoError(s.t, err)
	require.Equal(s.t, s.logAt(parent)+token+"\n", step.Stdout, "a step goes on from the one before it")
	s.outputs[step.ID] = step.Stdout
}

func (s *soak) promise(reply []byte) {
	made := make([]jsonview.Session, 1)
	if json.Unmarshal(reply, &made[0]) == nil || json.Unmarshal(reply, &made) == nil {
		s.promised[made[0].ID] = true
		session, err := s.Store.Session(made[0].ID)
		require.NoError(s.t, err)
		require.Len(s.t, s.steps(session), made[0].Steps+1)
	}
}

func (s *soak) remove(session sessions.Session, all []sessions.Session) {
	s.doomed[session.ID] = true
	delete(s.promised, session.ID)
	held := map[string]bool{}
	for _, other := range all {
		for _, step := range s.steps(other) {
			held[step.ID] = held[step.ID] || other.ID != session.ID
		}
	}
	maps.DeleteFunc(s.outputs, func(id, _ string) bool {
		byOthers, known := held[id]
		return known && !byOthers
	})
	if s.run("rm", session.Name) != nil {
		_, err := s.Store.Session(session.ID)
		require.ErrorIs(s.t, err, sessions.ErrNotFound)
	}
}

// run performs an operation, usually kills something meanwhile, and returns the reply if it was acknowledged.
func (s *soak) run(args ...string) []byte {
	kind := args[0]
	victim := []string{"daemon", "daemon", "command line", "machine", ""}[s.random.IntN(5)]
	// The range goes past the reply, to when the snapshot is being stored.
	delay := time.Duration(s.random.Float64() * 1.5 * float64(s.took[kind]))
	if s.took[kind] == 0 {
		victim = ""
	} else if kind == "import" && victim == "machine" {
		victim = "command line"
	}
	command, stdout, stderr := s.command(args...)
	start := time.Now()
	require.NoError(s.t, command.Start())
	ended := make(chan error, 1)
	go func() { ended <- command.Wait() }()
	killed := false
	if victim != "" {
		time.Sleep(delay)
		if killed = s.kill(victim, command.Process); killed {
			s.kills++
			s.tally["kills of the "+victim]++
			s.tally["kills during "+kind]++
		}
	}
	var err error
	select {
	case err = <-ended:
	case <-time.After(hangLimit):
		require.FailNow(s.t, "an operation hung", "%v, after killing the %s: %v", args, victim, command.Process.Kill())
	}
	if err != nil {
		if !killed {
			s.tally["failures that followed an earlier kill"]++
			s.t.Logf("%.60s: %s", fmt.Sprint(args), stderr)
		}
		require.NotRegexp(s.t, "damaged|missing from the store", stderr.String(), "%v", args)
		return nil
	}
	if s.tally["operations acknowledged"]++; victim == "" {
		s.took[kind] = time.Since(start)
	}
	return stdout.Bytes()
}

// kill ends one of this test's own processes, and reports whether there was one.
func (s *soak) kill(victim string, commandLine *os.Process) bool {
	pick := s.random.Uint()
	if victim == "command line" {
		return commandLine.Kill() == nil
	}
	status, err := s.Status(s.t.Context())
	if err != nil || status.PID == 0 {
		return false
	}
	candidates := []int{status.PID}
	if victim == "machine" {
		candidates = descendants(status.PID)
	}
	return len(candidates) > 0 && syscall.Kill(candidates[pick%uint(len(candidates))], syscall.SIGKILL) == nil
}

func (s *soak) audit() {
	s.requireNoLeaks()
	for _, session := range s.sessions() {
		if s.doomed[session.ID] {
			s.ok("rm", session.ID)
		}
	}
	for id := range s.promised {
		_, err := s.Store.Session(id)
		require.NoError(s.t, err, "an acknowledged session is lost")
	}
	for id, output := range s.outputs {
		step, err := s.Store.Step(id)
		require.NoError(s.t, err, "an acknowledged step is lost")
		require.NotEqual(s.t, sessions.SnapshotPending, step.Snapshot)
		stored, err := step.Output.Stdout.Read(s.Store)
		require.NoError(s.t, err)
		require.Equal(s.t, []string{output, output}, []string{string(stored), s.logAt(step)})
	}
	s.requireSound()
	s.requireRestorable(s.restored)
}
