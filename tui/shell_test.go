//go:build linux

package tui

import (
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

func stepsOf(t *testing.T, d *recordertest.Daemon, name string) []jsonview.Step {
	t.Helper()
	session, err := d.Store.Session(name)
	require.NoError(t, err)
	log, err := jsonview.NewLog(d.Store, session)
	require.NoError(t, err)
	return log.Steps
}

func TestShellRecordsEachLine(t *testing.T) {
	for name, setUp := range map[string]string{"bash": "true", "plain sh": "rm -f /usr/bin/bash /bin/bash; exit"} {
		t.Run(name, func(t *testing.T) {
			d := recordertest.NewDaemon(t)
			d.Start("a", setUp, "kept=1 dropped=1; cd /tmp")
			w := launch(t, d, usual, "shell", "a").sees("a:/tmp")
			// All of this is typed ahead, so some of it arrives during snapshots.
			w.types("echo $kept >file; cat file\r\rfor i in 1 2; do\recho n$i; done\r(exit 3)\rmade=$?; unset dropped; cd /data\r").sees("n2", "a:/data")
			w.types("sh -c 'echo sleep$((1+1)); exec sleep 600'\r").sees("sleep2").types("unread\rhalf-typed\x03")
			w.until("the interrupted step", func() bool { return len(stepsOf(t, d, "a")) == 7 }).types("exit\r")
			require.NoError(t, w.exits())
			w.sees("recorded 5 steps in a")

			steps := stepsOf(t, d, "a")[2:]
			require.Equal(t, "echo $kept >file; cat file", steps[0].Command)
			require.Equal(t, "1\n", steps[0].Stdout)
			require.Equal(t, "/tmp/file", steps[0].Trace.FilesCreated[0].Path)
			require.Equal(t, "for i in 1 2; do\necho n$i; done", steps[1].Command)
			require.Equal(t, new(3), steps[2].ExitCode)
			require.Equal(t, new(130), steps[4].ExitCode)
			require.Equal(t, "1 3 /data dumb\n", d.Run("a", "sh", "echo $kept $dropped $made $PWD $TERM").Stdout)
		})
	}
}

func TestShellRecordsLinesThatTheHistoryWouldSkip(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("the host has no bash, and sh has no history")
	}
	d := recordertest.NewDaemon(t)
	d.Start("a")
	require.NoError(t, launch(t, d, usual, "shell", "a").sees("a:/workspace").types("HISTCONTROL=ignoreboth\r touch hidden\rexit\r").exits())
	require.Equal(t, " touch hidden", stepsOf(t, d, "a")[1].Command)
}

func TestHangingUpLeavesAStuckRecorder(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("a")
	w := launch(t, d, usual, "shell", "a").sees("a:/workspace")
	status, err := d.Status(t.Context())
	require.NoError(t, err)
	require.NotZero(t, status.PID)
	require.NoError(t, syscall.Kill(status.PID, syscall.SIGSTOP))
	defer func() { require.NoError(t, syscall.Kill(status.PID, syscall.SIGCONT)) }()
	require.Error(t, w.types("\x1d\x1d\x1d").exits())
	w.sees("the recorder did not answer")
}

func TestShellAtAnEarlierStepBranches(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("a", "v=early", "v=late")
	w := launch(t, d, usual, "shell", "a@1").sees("branched a-at1 from a@1", "a-at1:/workspace")
	// The job prints far more than a terminal holds, and must not stall when there is none.
	w.types("(until [ -e go ]; do sleep 0.05; done; seq 40000; touch done) & echo is-$v\r").sees("is-early").types("true\r")
	w.until("both steps", func() bool { return len(stepsOf(t, d, "a-at1")) == 3 })

	require.Error(t, launch(t, d, usual, "shell", "a-at1").sees("has a shell open already").exits())
	d.Run("a-at1", "sh", "echo another client")
	w.types("echo still-$v\r").sees("still-early a-at1:/workspace#").types("\x04")
	require.NoError(t, w.exits())

	_, err := d.Branch(t.Context(), "a-at1@3", api.Branch{Name: "revived"}, api.Listener{})
	require.NoError(t, err)
	for _, name := range []string{"a-at1", "revived"} {
		d.Run(name, "sh", "touch go; until [ -e done ]; do sleep 0.05; done")
	}
	require.NoError(t, launch(t, d, usual, "shell", "revived").sees("revived:/workspace").types("echo again-$v\r").sees("again-early").types("exit\r").exits())
	require.Len(t, stepsOf(t, d, "a"), 2)
}

func TestShellResizesAndHangsUp(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("a")
	w := launch(t, d, usual, "shell", "a").sees("a:/workspace")
	w.types(`sh -c 'trap "stty size" WINCH; stty size; while :; do sleep 0.05; done'`+"\r").sees("36 120").resize(90, 20).sees("20 90")
	require.NoError(t, w.types("\x1d\x1d\x1d").exits())
	require.True(t, stepsOf(t, d, "a")[0].Interrupted)
	d.Run("a", "sh", `while grep -qs 'WINC[H]' /proc/[0-9]*/cmdline; do sleep 0.05; done`)

	w = launch(t, d, usual, "shell", "a").sees("a:/workspace")
	_, err := d.Stop(t.Context(), "a")
	require.NoError(t, err)
	require.Error(t, w.sees("the machine of a has ended").exits())
}

func TestShellRunsVim(t *testing.T) {
	if _, err := exec.LookPath("/usr/bin/vim"); err != nil {
		t.Skip("the host image has no vim")
	}
	d := recordertest.NewDaemon(t)
	d.Start("a")
	w := launch(t, d, usual, "shell", "a").sees("a:/workspace").types("vim --clean -c 'set ls=2 stl=%{&co}x%{&lines}' note\r").sees("~ ~ ~")
	w.types("ihello").sees("hello").resize(90, 20).sees("90x20").types("\x0f:wq\r")
	w.until("the step", func() bool { return len(stepsOf(t, d, "a")) == 1 })
	require.NoError(t, w.types("exit\r").exits())
	require.NotContains(t, stepsOf(t, d, "a")[0].Stdout, "hello")
	require.Equal(t, "hello\n", d.Run("a", "sh", "cat note").Stdout)
}
