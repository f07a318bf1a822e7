//go:build linux

package bench

import (
	"database/sql"
	"io/fs"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm"
)

// recorded drives a session through a real daemon, as an agent would.
type recorded struct {
	*recordertest.Daemon
	b    *testing.B
	name string

	image   string
	request api.NewSession
}

func newRecorded(b *testing.B, backend vmm.Backend, w workload) recorded {
	return recorded{recordertest.NewDaemon(b), b, "bench", w.image, api.NewSession{Backend: backend.Info().Name, CPUs: w.cpus}}
}

func (r recorded) start(name, workspace string) string {
	r.request.Name = name
	_, err := r.NewFrom(r.b.Context(), client.Local{Image: r.image, Workspace: workspace}, r.request, api.Listener{})
	require.NoError(r.b, err)
	return name
}

func (r recorded) setUp(w workload) {
	r.start(r.name, w.project)
	for _, s := range w.setUp {
		r.run(s)
	}
}

func (r recorded) cli(args ...string) {
	output, err := exec.Command(r.Program, append(args, "--store", r.Store.Dir())...).CombinedOutput()
	require.NoError(r.b, err, "%s", output)
}

func (r recorded) run(s step) { r.Run(r.name, s.lang, s.code) }

func (r recorded) branch(ref string) string {
	branch, err := r.Branch(r.b.Context(), ref, api.Branch{}, api.Listener{})
	require.NoError(r.b, err)
	return branch.Name
}

func (r recorded) remove(name string) {
	_, err := r.Remove(r.b.Context(), name)
	require.NoError(r.b, err)
}

func (r recorded) head() sessions.Position {
	at, err := sessions.Resolve(r.Store, r.name)
	require.NoError(r.b, err)
	return at
}

// settle waits until the head's snapshot is stored.
func (r recorded) settle() {
	require.Eventually(r.b, func() bool { return r.head().Step.Snapshot == sessions.SnapshotFull }, 5*time.Minute, time.Millisecond)
}

// memoryInUse is the size of a step's snapshot, were it stored whole.
func (r recorded) memoryInUse(stepID string) (size int64) {
	snapshot, err := r.Store.Snapshot(stepID)
	require.NoError(r.b, err)
	for _, part := range snapshot.Parts {
		size += part.Size
	}
	return size
}

// untilOutput times the start of a session until its first command has printed.
func (r recorded) untilOutput(start func() (name string)) (took time.Duration) {
	began := time.Now()
	name := start()
	_, err := r.Exec(r.b.Context(), name, api.Exec{Code: "echo up"}, api.Listener{Output: func(sessions.Chunk) { took = time.Since(began) }})
	require.NoError(r.b, err)
	return took
}

func (r recorded) starts(count int) (s samples) {
	for range count {
		s = append(s, r.untilOutput(func() string { return r.start("fresh", "") }))
		r.remove("fresh")
	}
	return s
}

func (r recorded) restores(count int, ref string, prepare bool) (s samples) {
	r.settle()
	for range count {
		if prepare {
			prepared, err := r.Prepare(r.b.Context(), ref)
			require.NoError(r.b, err)
			require.True(r.b, prepared.Ready)
			time.Sleep(500 * time.Millisecond) // the user makes up their mind
		}
		var name string
		s = append(s, r.untilOutput(func() string { name = r.branch(ref); return name }))
		r.remove(name)
	}
	return s
}

// storedBytes adds up the packs and the database, its index included.
func (r recorded) storedBytes() (total int64) {
	r.settle()
	db, err := sql.Open("sqlite", filepath.Join(r.Store.Dir(), "stepwind.db"))
	require.NoError(r.b, err)
	defer db.Close()
	require.NoError(r.b, db.QueryRow(`SELECT page_count * page_size FROM pragma_page_count, pragma_page_size`).Scan(&total))
	require.NoError(r.b, filepath.Walk(filepath.Join(r.Store.Dir(), "packs"), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			total += info.Size()
		}
		return err
	}))
	return total
}
