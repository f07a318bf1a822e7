package fleet_test

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/e2b"
	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/sessions/remote/remotetest"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

const (
	leaseTime = 6 * time.Second
	remoteURL = "s3://" + remotetest.Bucket + "/fleet"
)

// realFleet is the chart's two gateways and three recorders.
type realFleet struct {
	*cluster
	user
	balancer    *balancer
	deployments map[string]deployment
	pods        map[string]*podProcess
	entries     *entryLog
}

func TestKubernetes(t *testing.T) {
	vmmtest.Slow(t)
	f := &realFleet{cluster: startCluster(t), balancer: newBalancer(t), deployments: map[string]deployment{}, pods: map[string]*podProcess{}, entries: new(entryLog)}
	t.Setenv("AWS_ENDPOINT_URL", remotetest.Proxy(t, remotetest.Start(t), f.entries.watch))
	f.cluster.run("helm", "install", "eval", "../../deploy/chart", "--set",
		fmt.Sprintf("image.repository=unused,image.tag=1,secret=unused,remote=%s,recorder.leaseSeconds=%.0f,recorder.maxMachines=8", remoteURL, leaseTime.Seconds()))
	for _, role := range []string{"recorder", "gateway"} {
		f.deployments[role] = f.deployment("eval-" + role)
	}
	f.reconcile()
	f.user = connect(t, f.balancer.url)

	t.Run("a drained pod hands over processes", f.drainKeepsProcesses)
	t.Run("E2B's SDK works", func(t *testing.T) {
		tests := f.python(t, "-m", "pytest", "-q", "-p", "no:cacheprovider", "../e2b/tests/test_basics.py", "testdata/test_templates.py")
		out, err := tests.CombinedOutput()
		require.NoError(t, err, "%s", out)
	})
	t.Run("60 sandboxes and 20 faults", f.faultsUnderLoad)
}

func (f *realFleet) named(role string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.pods)), func(name string) bool { return !strings.HasPrefix(name, role) })
}

// reconcile does what the Deployments and the Service would.
func (f *realFleet) reconcile() {
	maps.DeleteFunc(f.pods, func(_ string, p *podProcess) bool { return p.hasEnded() })
	for role, replicas := range map[string]int{"recorder": 3, "gateway": 2} {
		for len(f.named(role)) < replicas {
			name, p := f.start(f.deployments[role])
			f.pods[name] = p
		}
	}
	f.serveFrom(f.named("gateway"))
}

func (f *realFleet) serveFrom(gateways []string) {
	var urls []string
	for _, name := range gateways {
		urls = append(urls, f.pods[name].address)
	}
	f.balancer.set(urls...)
}

func (f *realFleet) python(t *testing.T, args ...string) *exec.Cmd {
	cache, _ := os.UserCacheDir()
	sdk := filepath.Join(cmp.Or(os.Getenv("STEPWIND_TEST_E2B"), filepath.Join(cache, "stepwind-ci", "e2b")), "current")
	if _, err := os.Stat(sdk); err != nil {
		t.Skipf("E2B's SDK is not in %s; .ci/run installs it", sdk)
	}
	command := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("STEPWIND_TEST_PYTHON"), "python3"), append([]string{"-B"}, args...)...)
	command.Env = append(os.Environ(), "PYTHONPATH="+sdk, "E2B_API_KEY="+e2b.Key(testToken), "E2B_API_URL="+f.url, "E2B_SANDBOX_URL="+f.url, "E2B_DOMAIN="+e2b.DefaultDomain,
		"STEPWIND_PROGRAM="+filepath.Join(vmmtest.Programs(t), "stepwind"), "STEPWIND_SERVER="+f.url, "STEPWIND_TOKEN="+testToken)
	return command
}

func (f *realFleet) drainKeepsProcesses(t *testing.T) {
	u := connect(t, f.url)
	u.create("moved", "secret=42; (while :; do echo . >> ticks; sleep 0.1; done) & job=$!")
	owner := f.ownerOf("moved")
	require.Zero(t, f.pods[owner].end(syscall.SIGTERM), f.pods[owner].tail())
	step := u.run("moved", `echo "$secret"; kill $job`)
	require.Equal(t, []any{"42\n", new(0), 2}, []any{step.Stdout, step.ExitCode, step.Step})
	require.Empty(t, step.Notices)
	require.NotEqual(t, owner, f.ownerOf("moved"))
	f.reconcile()
}

// outcome is a line that load.py prints.
type outcome struct {
	Sandbox, Word, Error string
	Log                  []string
	Done                 bool
}

func (f *realFleet) faultsUnderLoad(t *testing.T) {
	const faults, perFault = 20, 3
	load, stderr := f.python(t, "testdata/load.py"), new(strings.Builder)
	load.Stderr = stderr
	permits, err := load.StdinPipe()
	require.NoError(t, err)
	printed, err := load.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, load.Start())
	outcomes, progress, finished := map[string][]outcome{}, make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(finished)
		for lines := bufio.NewScanner(printed); lines.Scan(); {
			var o outcome
			if json.Unmarshal(lines.Bytes(), &o) == nil {
				outcomes[o.Sandbox] = append(outcomes[o.Sandbox], o)
			}
			if o.Log != nil && len(progress) == 0 {
				progress <- struct{}{}
			}
		}
	}()

	kinds := slices.Concat(slices.Repeat([]string{"kill recorder", "freeze recorder", "drain recorder"}, 5), []string{"kill recorder", "drain recorder", "kill gateway", "freeze gateway", "drain gateway"})
	chance := rand.New(rand.NewPCG(1, 2))
	chance.Shuffle(faults, func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
	for i, kind := range kinds {
		for n := range perFault {
			_, _ = fmt.Fprintln(permits, i*perFault+n)
		}
		for range 5 + chance.IntN(10) {
			select {
			case <-progress:
			case <-time.After(long):
				t.Fatalf("the load has stalled\n%s", stderr)
			}
		}
		how, role, _ := strings.Cut(kind, " ")
		f.inflict(t, how, f.named(role)[chance.IntN(len(f.named(role)))])
		f.reconcile()
	}
	require.NoError(t, permits.Close())
	<-finished
	require.NoError(t, load.Wait(), stderr)
	delete(outcomes, "") // creations that were tried again
	require.Len(t, outcomes, faults*perFault)

	for _, name := range f.named("recorder") {
		f.pods[name].end(syscall.SIGTERM)
	}
	f.check(t, outcomes)
}

func (f *realFleet) inflict(t *testing.T, how, name string) {
	p := f.pods[name]
	t.Log(how, name)
	if how != "freeze" {
		f.serveFrom(slices.DeleteFunc(f.named("gateway"), func(other string) bool { return other == name }))
	}
	switch how {
	case "kill":
		p.end(syscall.SIGKILL)
	case "drain":
		if code := p.end(syscall.SIGTERM); !strings.Contains(p.tail(), "gone on without it") { // as it may have on a busy host
			require.Zero(t, code, p.tail())
		}
	case "freeze":
		_ = p.Process.Signal(syscall.SIGSTOP) // it may have ended by itself
		time.Sleep(leaseTime + 3*time.Second)
		if _ = p.Process.Signal(syscall.SIGCONT); strings.HasPrefix(name, "recorder") {
			require.Eventually(t, p.hasEnded, long, 50*time.Millisecond, "a recorder that was taken for lost goes on")
		}
	}
}

var (
	lossReport = regexp.MustCompile(`the recorder \S+ was lost, so \S+ goes on from step \d+`)
	wordIn     = regexp.MustCompile(`echo (\S+) >> log`)
)

// check reads every run with no recorder left, and compares it with what its client was told.
func (f *realFleet) check(t *testing.T, outcomes map[string][]outcome) {
	var acknowledged, lost, reports, cut, moves int
	for name, calls := range outcomes {
		log, err := api.LogRoute.Call(t.Context(), f.user, name, api.Range{}, api.Listener{})
		require.NoError(t, err)
		start, err := api.SummaryRoute.Call(t.Context(), f.user, name+"@0", api.None{}, api.Listener{})
		require.NoError(t, err)
		ids, recorded := []string{start.ID}, map[string][]string{}
		story := fmt.Sprintf("%+v\n%s", calls, f.entries.of(name))
		for _, step := range log.Steps {
			story += fmt.Sprintf("\n%d %s %q %q %q", step.Step, step.Snapshot, step.Command, step.Stdout, step.Notices)
			if ids = append(ids, step.ID); wordIn.MatchString(step.Command) && step.Kind == "exec" {
				recorded[wordIn.FindStringSubmatch(step.Command)[1]] = strings.Fields(step.Stdout)
			}
		}
		moves += f.entries.requireOneOwner(t, name, ids)
		require.True(t, calls[len(calls)-1].Done, "%+v", calls)

		// known is what the client may count on the sandbox's file to have, and untold what the recording lacks.
		var known, untold []string
		for _, call := range calls {
			switch {
			case lossReport.MatchString(call.Error):
				reports, untold = reports+1, nil
				known = slices.DeleteFunc(known, func(word string) bool { return recorded[word] == nil })
			case call.Error != "":
				cut++
			case call.Word != "":
				require.Subset(t, call.Log, known, "%s lost a file's lines, and its client was not told: %s", name, story)
				if acknowledged, known = acknowledged+1, append(known, call.Word); recorded[call.Word] == nil {
					lost, untold = lost+1, append(untold, call.Word)
				} else {
					require.Equal(t, call.Log, recorded[call.Word])
				}
			}
		}
		require.Empty(t, untold, "%s lost steps, and its client was not told: %s", name, story)
	}
	t.Logf("%d commands were acknowledged, of which %d were lost; %d reports of a loss, %d calls cut off, %d moves", acknowledged, lost, reports, cut, moves)
	require.Positive(t, reports)

	r, err := remote.Open(remoteURL, remote.Listener{})
	require.NoError(t, err)
	local := sessionstest.Open(t)
	_, err = r.Pull(t.Context(), local, slices.Collect(maps.Keys(outcomes)), remote.PullOptions{WithMemory: true})
	require.NoError(t, err)
	report, err := local.Check(t.Context(), store.CheckOptions{})
	require.NoError(t, err)
	require.True(t, report.OK(), "%+v", report)
}
