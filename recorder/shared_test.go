//go:build linux

package recorder_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/shared"
	"github.com/stepwind/stepwind/sessions/shared/sharedtest"
	"github.com/stepwind/stepwind/vmm/gvisor"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

func sharing(name string) api.NewSession {
	return api.NewSession{Name: name, Backend: gvisor.Name, Shared: []sessions.SharedPath{{Path: "mem", Space: "team"}}}
}

func useDatabase(t *testing.T, store, location string) *shared.DB {
	db, err := shared.Use(t.Context(), store, location)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func TestSixteenSessionsLoseNoEdit(t *testing.T) {
	const editors = 16
	edits := 10
	if vmmtest.FullSize() {
		edits = 50
	}
	sharedtest.OnEach(t, func(t *testing.T, location string) {
		// A team's database serves several stores.
		recorders := []*recorder.Recorder{recordertest.Open(t, recorder.Options{})}
		if location != shared.SQLite {
			recorders = append(recorders, recordertest.Open(t, recorder.Options{}))
			useDatabase(t, recorders[1].Store().Dir(), location)
		}
		db, ctx := useDatabase(t, recorders[0].Store().Dir(), location), t.Context()
		_, err := db.Update(ctx, "team", "test", func(tx *shared.Tx) error { return tx.Put(ctx, shared.File{Path: "/log", Content: []byte("END")}) })
		require.NoError(t, err)
		for i := range editors {
			r, name := recorders[i%len(recorders)], fmt.Sprint("s", i)
			_, err := r.New(ctx, sharing(name), quiet)
			require.NoError(t, err)
			_, err = r.Stop(ctx, name)
			require.NoError(t, err)
		}

		var editing errgroup.Group
		var conflicts atomic.Int64
		var want []string
		for i := range editors {
			r, name, random := recorders[i%len(recorders)], fmt.Sprint("s", i), rand.New(rand.NewPCG(1, uint64(i)))
			for n := range edits {
				want = append(want, fmt.Sprint(name, "-", n))
			}
			editing.Go(func() error {
				for n, stale, pause := 0, true, time.Duration(0); n < edits; {
					if stale {
						time.Sleep(time.Duration(random.Float64() * float64(pause)))
						if _, err := r.Read(ctx, name, api.Read{Path: "mem/log"}, quiet); err != nil {
							return err
						}
					}
					step, err := r.Edit(ctx, name, api.Edit{Path: "mem/log", Old: "END", New: fmt.Sprint(name, "-", n, "\nEND")}, quiet)
					if err != nil {
						return err
					}
					if stale = step.Failed(); !stale {
						n, pause = n+1, 0
						continue
					}
					if why, _ := step.Output.Stderr.Read(r.Store()); !strings.HasPrefix(string(why), "conflict: ") {
						return fmt.Errorf("an edit failed: %s", why)
					}
					conflicts.Add(1)
					pause = min(2*pause+50*time.Millisecond, time.Second)
				}
				return nil
			})
		}
		require.NoError(t, editing.Wait())
		log, err := db.Space("team").Read(ctx, "/log", shared.Latest)
		require.NoError(t, err)
		require.ElementsMatch(t, append(want, "END"), strings.Fields(string(log.Content)))
		require.EqualValues(t, 1+editors*edits, log.Version)
		require.Positive(t, conflicts.Load())
		require.Empty(t, recorders[0].Machines())
		t.Log(conflicts.Load(), "edits were retried")
	})
}

// done returns a step that was recorded, however it ended.
func done(t *testing.T) func(jsonview.Step, error) jsonview.Step {
	return func(step jsonview.Step, err error) jsonview.Step {
		t.Helper()
		require.NoError(t, err)
		return step
	}
}

func TestSharedStepsNeedNoMachineAndAreNeverRolledBack(t *testing.T) {
	d, ctx, done := recordertest.NewDaemon(t), t.Context(), done(t)
	session, err := d.New(ctx, sharing("a"), quiet)
	require.NoError(t, err)
	write := func(path, text string) jsonview.Step {
		return done(d.Write(ctx, "a", api.Write{Path: path, Content: text}, quiet))
	}
	d.Run("a", "sh", "kept=yes")
	_, err = d.Stop(ctx, "a")
	require.NoError(t, err)
	first := write("mem/d/f", "1\n2\n3\n")
	require.Equal(t, []jsonview.Shared{{Path: "/workspace/mem/d/f", Space: "team", Version: 1, Wrote: true}}, first.Trace.Shared)
	require.Equal(t, []any{2, "full", "/workspace/mem/d/f"}, []any{first.Step, first.Snapshot, first.Trace.FilesCreated[0].Path})
	write("/workspace/x/../mem/g", "same")
	require.Equal(t, "2\n", done(d.Read(ctx, "a", api.Read{Path: "mem/d/f", Line: 2, Lines: 1}, quiet)).Stdout)
	require.Equal(t, "d/\ng\t4 bytes\n", done(d.List(ctx, "a", api.List{Path: "mem/"}, quiet)).Stdout)
	require.Equal(t, "/workspace/mem/d is a directory\n", write("mem/d", "").Stderr)
	status, err := d.Status(ctx)
	require.NoError(t, err)
	require.Empty(t, status.Machines)
	point, err := d.Store.ResumePoint(session.ID)
	require.NoError(t, err)
	require.NotNil(t, point, "the resume point outlasts these steps")

	const look = `cat mem/d/f mem/g; echo "[$kept]"; for c in 'touch mem/new' 'rm mem/g' 'tee mem/g'; do $c 2>&1 </dev/null | grep -q Read-only || echo "$c"; done`
	step := d.Run("a", "sh", look+"; inode=$(stat -c %i mem/g)")
	require.Equal(t, "1\n2\n3\nsame[yes]\n", step.Stdout)
	require.Empty(t, append(step.Trace.FilesRead, step.Trace.FilesCreated...))
	write("mem/d/f", "new\n")
	step = d.Run("a", "sh", look+`; [ $inode = $(stat -c %i mem/g) ]`) // only what changed is sent again
	require.Equal(t, "new\nsame[yes]\n", step.Stdout)
	require.Empty(t, append(step.Trace.FilesModified, step.Trace.FilesCreated...))
	for _, meddling := range []string{"mount -o remount,bind,rw mem && echo mine > mem/d/f && mount -o remount,bind,ro mem", "umount mem && echo mine > mem/g"} {
		d.Run("a", "sh", meddling)
		require.Equal(t, "new\nsame[yes]\n", d.Run("a", "sh", look).Stdout)
	}

	then, err := d.Trial(ctx, first.ID, api.Trial{Exec: api.Exec{Code: "cat mem/d/f; ls mem"}}, quiet)
	require.NoError(t, err)
	require.Equal(t, "1\n2\n3\nd\n", then.Stdout, "a fork sees what its step saw")
	for _, how := range []api.Revive{{}, {FilesOnly: true}} {
		_, err = d.Restore(ctx, "a@2", how, quiet)
		require.NoError(t, err)
		stale := write("mem/d/f", "from the past")
		require.Contains(t, stale.Stderr, "conflict")
		require.Equal(t, map[bool]string{false: "full", true: "files"}[how.FilesOnly], stale.Snapshot)
		require.Equal(t, map[bool]string{false: "new\nsame[yes]\n", true: "new\nsame[]\n"}[how.FilesOnly], d.Run("a", "sh", look).Stdout)
	}
}

func TestSharedFilesKeepTheRulesOnSecrets(t *testing.T) {
	const value = "correct-horse-battery"
	d, ctx, done := recordertest.NewDaemon(t), t.Context(), done(t)
	request := sharing("a")
	request.Secrets = map[string]string{"KEY": value}
	_, err := d.New(ctx, request, quiet)
	require.NoError(t, err)
	require.Contains(t, done(d.Write(ctx, "a", api.Write{Path: "mem/f", Content: "it is " + value}, quiet)).Stderr, "one of this session's secrets")

	_, err = useDatabase(t, d.Store.Dir(), shared.SQLite).Update(ctx, "team", "careless", func(tx *shared.Tx) error {
		return tx.Put(ctx, shared.File{Path: "/f", Content: []byte(value)})
	})
	require.NoError(t, err)
	require.NotEmpty(t, done(d.List(ctx, "a", api.List{Path: "mem"}, quiet)).Findings, "the step has stored the file")
	read := done(d.Read(ctx, "a", api.Read{Path: "mem/f"}, quiet))
	stored, err := d.Store.Step(read.ID)
	require.NoError(t, err)
	output, err := stored.Output.Stdout.Read(d.Store)
	require.NoError(t, err)
	require.Contains(t, string(output), "KEY")
	require.NotContains(t, string(output), value)
}

func TestATriedWriteReachesNoSpace(t *testing.T) {
	d, ctx := recordertest.NewDaemon(t), t.Context()
	request := sharing("a")
	request.Paused = true
	_, err := d.New(ctx, request, quiet)
	require.NoError(t, err)
	held := make(chan bool, 2)
	var writing errgroup.Group
	writing.Go(func() error {
		_, err := d.Write(ctx, "a", api.Write{Path: "mem/f", Content: "x"}, api.Listener{Held: func(is bool) { held <- is }})
		return err
	})
	<-held
	require.Equal(t, "/workspace/mem/f", done(t)(d.Try(ctx, "a", api.Try{}, quiet)).Trace.FilesCreated[0].Path)
	_, err = d.Decide(ctx, "a", api.Decide{Reject: new("no")})
	require.NoError(t, err)
	require.NoError(t, writing.Wait())
	spaces, err := useDatabase(t, d.Store.Dir(), shared.SQLite).Spaces(ctx)
	require.NoError(t, err)
	require.Empty(t, spaces)
}
