package fleet_test

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/fleet"
	"github.com/stepwind/stepwind/recorder/fleet/member"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/bundle"
	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/transfer"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/layer"
	"github.com/stepwind/stepwind/vmm/vmmtest/fake"
)

func withRoomForOne(r *fleet.Recorder, _ *[]vmm.Backend) { r.MaxMachines = 1 }

func TestOneAddressSpansTheFleet(t *testing.T) {
	f, ctx := newFleet(t), t.Context()
	f.recorder("one", withRoomForOne)
	f.recorder("two", withRoomForOne)
	a, b := f.gateway(0), f.gateway(long)
	events := b.Events(ctx)
	<-events
	left := a.create("left", "write f needle", "read f")
	for event := range events {
		if event.Type == api.StepEnded && event.SessionID == left.ID {
			break
		}
	}
	b.create("right", "write f straw", "read f")
	require.NotEqual(t, f.leases.ownerOf("left"), f.leases.ownerOf("right"))
	require.Equal(t, []string{"right", "left"}, a.names())
	require.Equal(t, "needle", b.run(left.ID, "read f").Stdout)
	require.Equal(t, []string{"write f needle", "read f", "read f"}, a.commands("left"))
	status, err := a.Status(ctx)
	require.NoError(t, err)
	require.Len(t, status.Machines, 2)

	report, err := api.ReportRoute.Call(ctx, a, "left@1", api.Diff{To: "right@1"}, api.Listener{})
	require.NoError(t, err)
	require.Regexp(t, "(?s)needle.*straw", report.Text)
	found, err := b.NewReader().Search(ctx, sessions.Query{Phrases: []string{"write f"}})
	require.NoError(t, err)
	require.Len(t, found.Hits, 2)

	_, err = a.New(ctx, api.NewSession{Name: "left"}, api.Listener{})
	require.ErrorIs(t, err, api.ReasonNameTaken)
	_, err = a.try("lift", "read f")
	require.ErrorIs(t, err, api.ReasonNoSession)
	require.ErrorContains(t, err, "left")
	_, err = api.GCRoute.Call(ctx, a, "", api.GC{}, api.Listener{})
	require.ErrorContains(t, err, "stepwind prune")
	_, err = a.DeleteSnapshot(ctx, "left@1", api.Listener{})
	require.ErrorContains(t, err, "stepwind prune")

	t.Run("a full fleet queues, and then says so", func(t *testing.T) {
		_, err := a.New(ctx, api.NewSession{Name: "third"}, api.Listener{})
		require.ErrorIs(t, err, api.ReasonFleetFull)
		queued := make(chan error)
		go func() {
			_, err := b.New(ctx, api.NewSession{Name: "third"}, api.Listener{})
			queued <- err
		}()
		require.Eventually(t, func() bool {
			metrics, _ := fetch(f.pods["gateway-3"].metrics + "/metrics")
			return strings.Contains(metrics, "stepwind_fleet_queued_sessions 1\n") && strings.Contains(metrics, "stepwind_fleet_capacity 2\n")
		}, long, 10*time.Millisecond)
		_, err = a.Remove(ctx, "right")
		require.NoError(t, errors.Join(err, <-queued))
		require.Equal(t, []string{"third", "left"}, a.names())
		_, err = api.SessionRoute.Call(ctx, a, "right", api.None{}, api.Listener{})
		require.ErrorIs(t, err, api.ReasonNoSession)
	})

	t.Run("runs are readable with no recorder", func(t *testing.T) {
		require.NoError(t, errors.Join(f.pods["one"].stop(), f.pods["two"].stop()))
		fresh := f.gateway(0)
		require.ElementsMatch(t, []string{"left", "third"}, fresh.names())
		at, err := sessions.Resolve(fresh.NewReader(), left.Head)
		require.NoError(t, err)
		require.Equal(t, []any{"left@0", sessions.SnapshotFull}, []any{at.String(), at.Step.Snapshot})
		require.Len(t, fresh.commands("left"), 3)

		r, err := remote.Open(f.bucket, remote.Listener{})
		require.NoError(t, err)
		pulled, err := r.Pull(ctx, sessionstest.Open(t), []string{"left"}, remote.PullOptions{WithMemory: true})
		require.NoError(t, err)
		require.Equal(t, 3, pulled.Sessions[0].Steps)
	})
}

func TestADrainLosesNothing(t *testing.T) {
	f, ctx := newFleet(t), t.Context()
	first := f.recorder("first", nil)
	u := f.gateway(long)
	session, err := u.New(ctx, api.NewSession{Name: "fix", Secrets: map[string]string{"WORD": "open-sesame-42"}, AllowHosts: []string{"example.test"}, SetupFiles: map[string]string{"/a": "b"}}, api.Listener{})
	require.NoError(t, err)
	once := api.NewExec("sh", "set x 42", 0)
	once.IdempotencyKey = "once"
	made, err := u.Exec(ctx, "fix", once, api.Listener{})
	require.NoError(t, err)
	_, tagErr := u.Tag(ctx, "fix", "set")
	_, err = api.BreakRoute.Call(ctx, u, "fix", sessions.Condition{On: sessions.OnCommand, Pattern: "^never"}, api.Listener{})
	require.NoError(t, errors.Join(tagErr, err))
	f.recorder("second", nil)

	var running sync.WaitGroup
	running.Go(func() { require.False(t, u.run("fix", "wait").Interrupted) })
	<-f.started
	running.Go(func() { require.NoError(t, first.stop()) })
	require.Eventually(t, func() bool {
		body, _ := fetch(first.metrics + "/readyz")
		return strings.Contains(body, "shutting down")
	}, long, 5*time.Millisecond)
	close(f.proceed)
	running.Wait()

	points, err := u.Breakpoints(ctx)
	require.NoError(t, err)
	require.Equal(t, "^never", points[0].Conditions[0].Pattern)
	step := u.run("fix", "get x")
	require.Equal(t, []any{"42", 3, "second"}, []any{step.Stdout, step.Step, f.leases.ownerOf("fix")})
	require.Empty(t, step.Notices)
	again, err := u.Exec(ctx, "fix", once, api.Listener{})
	require.NoError(t, err)
	require.Equal(t, made.ID, again.ID)
	require.Equal(t, "set y [secret:WORD]", u.run("fix", "set y open-sesame-42").Command)
	moved, err := u.Session(ctx, "fix")
	require.NoError(t, err)
	require.Equal(t, []any{session.ID, []string{"example.test"}}, []any{moved.ID, moved.AllowHosts})

	restored, err := u.Restore(ctx, "fix@set", api.Revive{}, api.Listener{})
	require.NoError(t, err)
	require.Equal(t, []any{false, "fix.1"}, []any{restored.FilesOnly, *restored.KeptAs})
	require.Equal(t, "42", u.run("fix", "get x").Stdout)
	require.Len(t, f.gateway(0).commands("fix.1"), 4)
}

func TestADrainEndsAStepThatOutlastsIt(t *testing.T) {
	f := newFleet(t)
	first := f.recorder("first", func(r *fleet.Recorder, _ *[]vmm.Backend) { r.DrainTime = 0 })
	u := f.gateway(long)
	u.create("fix", "set x 1")
	var running sync.WaitGroup
	running.Go(func() { require.True(t, u.run("fix", "wait").Interrupted) })
	<-f.started
	require.NoError(t, first.stop())
	running.Wait()
	f.recorder("second", nil)
	require.Equal(t, "1", u.run("fix", "get x").Stdout)
	require.Equal(t, []string{"set x 1", "wait", "get x"}, u.commands("fix"))
}

func TestARecorderThatWasCutOffCannotAddToItsSession(t *testing.T) {
	f := newFleet(t)
	first := f.recorder("first", func(r *fleet.Recorder, _ *[]vmm.Backend) { r.LeaseTime = 3 * time.Second })
	u := f.gateway(long)
	u.create("fix", "write f kept")
	require.Len(t, u.commands("fix"), 1) // which has it uploaded
	f.recorder("second", nil)

	failed := make(chan error)
	go func() {
		_, err := u.try("fix", "wait")
		failed <- err
	}()
	<-f.started
	f.leases.setCutOff(true, "first")
	require.ErrorIs(t, <-failed, api.ReasonDisconnected)
	step := u.run("fix", "read f")
	require.Equal(t, []any{"kept", 2, "second"}, []any{step.Stdout, step.Step, f.leases.ownerOf("fix")})
	require.Contains(t, strings.Join(step.Notices, "\n"), "the recorder first was lost, so fix goes on from step 1, the last that was uploaded: any later steps are lost")
	require.Empty(t, u.run("fix", "read f").Notices)

	close(f.proceed) // its own step 2 now ends
	f.leases.setCutOff(false, "first")
	require.Eventually(t, func() bool {
		_, running := fetch(first.metrics + "/healthz")
		return !running
	}, long, 10*time.Millisecond)
	require.ErrorContains(t, first.stop(), "the fleet has gone on without it")
	require.Equal(t, []string{"write f kept", "read f", "read f"}, f.gateway(0).commands("fix"))
}

func TestSessionsGoOnWhileKubernetesIsAway(t *testing.T) {
	f := newFleet(t)
	only := f.recorder("only", func(r *fleet.Recorder, _ *[]vmm.Backend) { r.LeaseTime = 2 * time.Second })
	u := f.gateway(long)
	u.create("fix", "set x 1")
	f.leases.setCutOff(true, "only", "gateway-1")
	ready := func() bool {
		_, ok := fetch(only.metrics + "/readyz")
		return ok
	}
	require.Eventually(t, func() bool { return !ready() }, long, 10*time.Millisecond)
	require.Equal(t, "1", u.run("fix", "get x").Stdout)
	require.Equal(t, 2, stepsInBucket(t, f, "fix"), "with no lease to go by, a step waits for the bucket")
	f.leases.setCutOff(false, "only")
	require.Eventually(t, ready, long, 10*time.Millisecond)
	f.leases.setCutOff(false, "gateway-1")
	require.Empty(t, u.run("fix", "get x").Notices)
}

func stepsInBucket(t *testing.T, f *testFleet, name string) int {
	bucket, err := remote.OpenFleet(t.Context(), f.bucket, testKey, remote.Listener{})
	require.NoError(t, err)
	live, err := bucket.Find(t.Context(), name)
	require.NoError(t, err)
	return live.Session.Steps
}

func TestADurableStepIsInTheBucketWhenItIsAcknowledged(t *testing.T) {
	f := newFleet(t)
	f.recorder("only", func(r *fleet.Recorder, _ *[]vmm.Backend) { r.Durable = true })
	u := f.gateway(long)
	u.create("fix")
	for n := 1; n <= 3; n++ {
		u.run("fix", "read f")
		require.Equal(t, n, stepsInBucket(t, f, "fix"))
	}
	// A file in the folder's place fails every write, for root too.
	packs := filepath.Join(f.bucket, "packs")
	require.NoError(t, errors.Join(os.Rename(packs, packs+".away"), os.WriteFile(packs, nil, 0o600)))
	_, err := u.try("fix", "write f late")
	require.ErrorContains(t, err, "has not managed to upload")
	require.NoError(t, errors.Join(os.Remove(packs), os.Rename(packs+".away", packs)))
	require.Eventually(t, func() bool { return stepsInBucket(t, f, "fix") == 4 }, long, 10*time.Millisecond)
}

// otherProcessor refuses all memory.
type otherProcessor struct{ *fake.Backend }

func (otherProcessor) Restore(context.Context, vmm.Spec, layer.Source, vmm.PartSource) (vmm.Machine, error) {
	return nil, errors.New("this processor lacks avx512")
}

func TestMemoryThatDoesNotFitLeavesTheFiles(t *testing.T) {
	f := newFleet(t)
	first := f.recorder("first", nil)
	u := f.gateway(long)
	u.create("fix", "set x 1", "write f kept")
	require.NoError(t, first.stop())
	f.recorder("second", func(_ *fleet.Recorder, backends *[]vmm.Backend) {
		(*backends)[0] = otherProcessor{&fake.Backend{Run: f.run}}
	})
	step := u.run("fix", "get x")
	require.Empty(t, step.Stdout)
	require.Contains(t, strings.Join(step.Notices, "\n"), "cannot load the memory of fix (this processor lacks avx512)")
	require.Equal(t, "kept", u.run("fix", "read f").Stdout)

	var said []string
	restored, err := u.Restore(t.Context(), "fix@2", api.Revive{}, api.Listener{Notice: func(notice string) { said = append(said, notice) }})
	require.NoError(t, err)
	require.True(t, restored.FilesOnly)
	require.Contains(t, strings.Join(said, "\n"), "only its files are restored")
}

func TestBranchesCrossRecordersAndOutliveTheirParents(t *testing.T) {
	f, ctx := newFleet(t), t.Context()
	f.recorder("one", withRoomForOne)
	f.recorder("two", withRoomForOne)
	u := f.gateway(long)
	u.create("base", "set x early", "set x late")
	branch, err := u.Branch(ctx, "base", api.Branch{}, api.Listener{})
	require.NoError(t, err)
	require.Equal(t, "base.1", branch.Name)
	require.NotEqual(t, f.leases.ownerOf("base"), f.leases.ownerOf("base.1"))
	require.Equal(t, "late", u.run("base.1", "get x").Stdout)

	_, err = u.Remove(ctx, "base")
	require.NoError(t, errors.Join(err, f.pods["one"].stop(), f.pods["two"].stop()))
	require.NoError(t, filepath.WalkDir(f.bucket, func(path string, _ os.DirEntry, err error) error {
		return errors.Join(err, os.Chtimes(path, time.Time{}, time.Now().Add(-2*time.Hour)))
	}))
	r, err := remote.Open(f.bucket, remote.Listener{})
	require.NoError(t, err)
	_, err = r.Prune(ctx, remote.PruneOptions{})
	require.NoError(t, err)

	f.recorder("three", nil)
	outcome, err := u.Trial(ctx, "base.1@1", api.Trial{Exec: api.NewExec("sh", "get x", 0)}, api.Listener{})
	require.NoError(t, err)
	require.Equal(t, "early", outcome.Stdout)
	require.Empty(t, f.leases.ownerOf("base.1"), "a fork needs no owner")
	u.create("base", "set x new")
	require.Equal(t, []string{"set x new"}, u.commands("base"))
}

func TestNamesStayApartWhenAllAskAtOnce(t *testing.T) {
	f := newFleet(t)
	f.recorder("one", nil)
	f.recorder("two", nil)
	users := []user{f.gateway(long), f.gateway(long)}
	var asking sync.WaitGroup
	errs := make([]error, 16)
	for i := range errs {
		asking.Go(func() {
			_, errs[i] = users[i%2].New(t.Context(), []api.NewSession{{Name: "same"}, {NamePrefix: "run"}}[i/2%2], api.Listener{})
		})
	}
	asking.Wait()
	refused := 0
	for _, err := range errs {
		if err != nil {
			require.ErrorIs(t, err, api.ReasonNameTaken)
			refused++
		}
	}
	require.Equal(t, 7, refused)
	require.Len(t, users[0].names(), 9)
}

func TestUploadsAndReadersMayChangeGateways(t *testing.T) {
	f, ctx := newFleet(t), t.Context()
	f.recorder("only", nil)
	a, b := f.gateway(long), f.gateway(long)
	local := sessionstest.Open(t)
	printed := strings.Repeat("0123456789", 10)
	sessionstest.Create(t, local, "old", sessionstest.Step{Command: "make", Stdout: printed})
	export, err := transfer.Prepare(ctx, local, []string{"old"}, transfer.ExportOptions{})
	require.NoError(t, err)
	defer export.Release()
	reader, writer := io.Pipe()
	go func() {
		_, err := bundle.Write(ctx, writer, local, export)
		writer.CloseWithError(err)
	}()
	upload, err := a.Upload(ctx, reader)
	require.NoError(t, err)
	_, err = api.ImportRoute.Call(ctx, b, "", api.Import{Upload: upload.ID}, api.Listener{})
	require.NoError(t, err)
	a.DeleteUpload(upload)
	_, err = api.ImportRoute.Call(ctx, b, "", api.Import{Upload: upload.ID}, api.Listener{})
	require.ErrorIs(t, err, api.ReasonNoUpload)

	// The output is asked of a gateway that has not fetched its session.
	balancer := newBalancer(t)
	moving := connect(t, balancer.url).NewReader()
	balancer.set(a.url)
	at, err := sessions.Resolve(moving, "old")
	require.NoError(t, err)
	balancer.set(b.url)
	output, err := at.Step.Output.Stdout.Read(moving)
	require.NoError(t, err)
	require.Equal(t, printed, string(output))
}

func TestAPodRefusesWhatIsNotItsFleets(t *testing.T) {
	f := newFleet(t)
	f.recorder("first", nil)
	own := sessionstest.Open(t)
	sessionstest.Create(t, own, "mine")
	for want, settings := range map[string]fleet.Settings{
		"a fleet with another key": {Key: "another-key-for-tests", Store: t.TempDir()},
		"has sessions of its own":  {Key: testKey, Store: own.Dir()},
	} {
		settings.Name, settings.Remote, settings.Recorder = "test", f.bucket, &fleet.Recorder{Name: "second", Address: "0", LeaseTime: time.Minute}
		require.ErrorContains(t, member.Run(t.Context(), settings, nil), want)
	}
}

func TestOnlyTheFleetsProgramLinksKubernetes(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "../../cmd/stepwind", "../../cmd/stepwind-guest").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "recorder/fleet\n")
	require.NotContains(t, string(out), "k8s.io")
}

type forbiddenBackend struct{ fake.Backend }

func (*forbiddenBackend) Probe(context.Context) error { return errors.New("mounts are forbidden") }

func TestARecorderThatCanStartNoMachineDoesNotJoin(t *testing.T) {
	f := newFleet(t)
	t.Setenv("KUBECONFIG", f.leases.kubeconfig(t, "broken"))
	ctx, cancel := context.WithTimeout(t.Context(), long)
	defer cancel()
	settings := fleet.Settings{Name: "test", Remote: f.bucket, Key: testKey, Store: t.TempDir(), Recorder: &fleet.Recorder{Name: "broken", Address: "0", LeaseTime: time.Minute}}
	require.ErrorContains(t, member.Run(ctx, settings, []vmm.Backend{&forbiddenBackend{}}), "mounts are forbidden")
}
