//go:build linux

package recorder_test

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

var quiet api.Listener

func needPython(t *testing.T, d *recordertest.Daemon, session string) {
	outcome, err := d.Trial(t.Context(), session, api.Trial{Exec: api.Exec{Code: "command -v python3"}}, quiet)
	require.NoError(t, err)
	if outcome.Stdout == "" {
		t.Skip("the host image has no python3")
	}
}

func restore(t *testing.T, d *recordertest.Daemon, ref string) api.Restored {
	t.Helper()
	restored, err := d.Restore(t.Context(), ref, api.Revive{}, quiet)
	require.NoError(t, err)
	return restored
}

func branch(t *testing.T, d *recordertest.Daemon, ref, name string) {
	t.Helper()
	_, err := d.Branch(t.Context(), ref, api.Branch{Name: name}, quiet)
	require.NoError(t, err)
}

// fileAt reads a file from the store alone, with no image.
func fileAt(t *testing.T, r sessions.Reader, ref, path string) string {
	t.Helper()
	at, err := sessions.Resolve(r, ref)
	require.NoError(t, err)
	view, err := files.Open(r, nil, at)
	require.NoError(t, err)
	entry, err := view.Stat(path)
	require.NoError(t, err)
	content, err := view.Read(entry)
	require.NoError(t, err)
	data, err := io.ReadAll(content)
	require.NoError(t, err)
	return string(data)
}

func TestRestoreAfterTheDaemonIsKilled(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("data", `printf 'a\n1\n2\n' > /data/input.csv`)
	needPython(t, d, "data")
	drawn := d.Run("data", "python", "import csv, random; token = random.random(); token").Stdout
	read := d.Run("data", "python", "rows = list(csv.DictReader(open('/data/input.csv')))")
	d.Run("data", "python", "for row in rows: row['b'] = 'x'")
	written := d.Run("data", "python", "_ = open('/output/result.csv', 'w').write(str(rows))")
	require.Equal(t, []jsonview.File{{Path: "/data/input.csv"}}, read.Trace.FilesRead)
	require.Equal(t, []jsonview.File{{Path: "/output/result.csv", Size: new(int64(44)), PID: written.Trace.FilesCreated[0].PID, Program: "python3"}}, written.Trace.FilesCreated)
	needPython(t, d, "data") // a fork waits for the last snapshot
	d.Kill()

	require.Equal(t, api.Restored{Session: "data", Step: 3, KeptAs: new("data.1")}, restore(t, d, "data@3"))
	require.Equal(t, drawn, d.Run("data", "python", "token").Stdout)
	require.Equal(t, "[{'a': '1'}, {'a': '2'}]\n", d.Run("data", "python", "rows").Stdout)
	require.Empty(t, d.Run("data", "sh", "ls /output").Stdout)

	require.Contains(t, fileAt(t, d.Store, written.ID, "/output/result.csv"), "'b': 'x'")
	restore(t, d, "data.1@4")
	require.Equal(t, "'x'\n", d.Run("data.1", "python", "rows[0]['b']").Stdout)
}

func TestAServerAnswersInBranches(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("web")
	needPython(t, d, "web")
	const fetch = `python3 -c 'import urllib.request as u; print(u.urlopen("http://127.0.0.1:8000/page").read().decode(), end="")'`
	started := d.Run("web", "sh", "echo main > page; python3 -m http.server 8000 --bind 127.0.0.1 & until "+fetch+" 2>/dev/null; do sleep 0.05; done")
	require.Equal(t, []jsonview.Port{{Protocol: "tcp", Address: "127.0.0.1", Number: 8000}}, started.Trace.PortsOpened)
	require.Len(t, started.Trace.ProcessesStarted, 1)
	d.Run("web", "sh", "true")
	ended := d.Run("web", "sh", "kill $!; wait; true")
	require.Equal(t, started.Trace.ProcessesStarted, ended.Trace.ProcessesEnded)
	require.Equal(t, started.Trace.PortsOpened, ended.Trace.PortsClosed)

	var group sync.WaitGroup
	answers := make([]string, 3)
	for i := range answers {
		name := fmt.Sprint("fork", i)
		branch(t, d, "web@2", name)
		group.Go(func() {
			step, _ := d.Exec(t.Context(), name, api.Exec{Code: "echo " + name + " >> page; " + fetch}, quiet)
			answers[i] = step.Stdout
		})
	}
	group.Wait()
	require.Equal(t, []string{"main\nfork0\n", "main\nfork1\n", "main\nfork2\n"}, answers)
}

func TestWritesSurviveTenRestores(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("deep")
	for i := range 10 {
		d.Run("deep", "sh", fmt.Sprintf("n=$((n + 1)); echo $n > file%d", i))
		require.Nil(t, restore(t, d, "deep").KeptAs)
	}
	require.Equal(t, "1 2 3 4 5 6 7 8 9 10", strings.Join(strings.Fields(d.Run("deep", "sh", "cat file*").Stdout), " "))
}

func TestTheTraceHasContentsBeforeAndAfter(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("edit", "mkdir d; echo old | tee edited mode d/inner >/dev/null; echo a > moved; echo b > over; : > empty; : > touched")
	step := d.Run("edit", "sh", "sed -i s/old/newer/ edited; chmod 600 mode; mv moved over; mv empty blank; rm -r d; ln -s mode link; touch touched; echo '#' >> /etc/passwd")
	paths := func(files []jsonview.File) (names []string) {
		for _, file := range files {
			names = append(names, strings.TrimSpace(file.From+" "+file.Path+" "+file.Type+file.NewMode))
		}
		return names
	}
	require.Equal(t, []string{"/workspace/link symlink"}, paths(step.Trace.FilesCreated))
	require.Equal(t, []string{"/etc/passwd", "/workspace/edited", "/workspace/mode 0600"}, paths(step.Trace.FilesModified))
	require.Equal(t, []string{"/workspace/d dir", "/workspace/d/inner"}, paths(step.Trace.FilesDeleted))
	require.Equal(t, []string{"/workspace/empty /workspace/blank", "/workspace/moved /workspace/over"}, paths(step.Trace.FilesRenamed))

	require.Equal(t, "old\n", fileAt(t, d.Store, "edit@1", "edited"))
	require.Equal(t, "newer\n", fileAt(t, d.Store, "edit@2", "edited"))
	require.Equal(t, fileAt(t, d.Store, "edit@0", "/etc/passwd")+"#\n", fileAt(t, d.Store, "edit@2", "/etc/passwd"))
}

func TestFilesOnly(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("a", "kept=memory; echo file > f; sleep 600 &")
	restored, err := d.Restore(t.Context(), "a", api.Revive{FilesOnly: true}, quiet)
	require.NoError(t, err)
	require.True(t, restored.FilesOnly)
	d.Kill() // the choice outlasts the daemon

	step := d.Run("a", "sh", `echo "[$kept]"; cat f`)
	require.Equal(t, "[]\nfile\n", step.Stdout)
	require.Len(t, step.Trace.ProcessesEnded, 1)
	require.Contains(t, strings.Join(step.Notices, "\n"), "fresh machine")
}

func TestATrialLeavesNothing(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("a", "x=1", "x=2")
	outcome, err := d.Trial(t.Context(), "a@1", api.Trial{Exec: api.Exec{Code: "echo $x; : > f; exit 3"}}, quiet)
	require.NoError(t, err)
	require.Equal(t, []any{"1\n", 3}, []any{outcome.Stdout, *outcome.ExitCode})
	step := d.Run("a", "sh", "echo $x; ls")
	require.Equal(t, []any{"2\n", 3}, []any{step.Stdout, step.Step})
}
