package vmmtest

import (
	"archive/tar"
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm/guest"
)

func sh(code string) guest.Command { return guest.Command{Lang: guest.Shell, Code: code} }

// briefly gives a command long enough to get going, and no longer.
func (b *Box) briefly(lang, code string) guest.Command {
	return guest.Command{Lang: lang, Code: code, Timeout: time.Duration(b.times(700, 3000)) * time.Millisecond}
}

func commands(state guest.State) (lines []string) {
	for _, process := range state.Processes {
		lines = append(lines, process.Command)
	}
	return lines
}

var shellTrials = map[string]func(*testing.T, *Box){
	"state persists": func(t *testing.T, b *Box) {
		b.Run(`mkdir sub; cd sub; plain=1; export exported=2; greet() { echo "hi $1"; }`)
		step := b.Reopen().Run(`pwd; echo $plain; sh -c 'echo $exported'; greet you; echo "args: $#"`)
		require.Equal(t, "/workspace/sub\n1\n2\nhi you\nargs: 0\n", step.Stdout)
		require.Equal(t, "/workspace/sub", step.Dir)
		require.Empty(t, step.Stderr)
	},

	"a background job does not block the step": func(t *testing.T, b *Box) {
		step := b.Run("sleep 600 &")
		require.Empty(t, step.Stdout+step.Stderr)
		require.Equal(t, []string{"sleep 600"}, commands(step.State))
		b = b.Reopen()
		require.Equal(t, []string{"sleep 600"}, commands(b.Run("kill -0 $!").State))
		require.Empty(t, b.Run("kill $!; wait; true").State.Processes)
	},

	"a stopped job outlives another's exit": func(t *testing.T, b *Box) {
		b.Run("sleep 600 & until grep -q sleep /proc/$!/cmdline; do :; done; kill -STOP $!; until grep -q stopped /proc/$!/status; do :; done")
		step := b.Run("sleep 0.1; grep -c stopped /proc/$!/status")
		require.Equal(t, "1\n", step.Stdout)
		require.Empty(t, step.Result.Notices)
	},

	"input is empty": func(t *testing.T, b *Box) {
		require.Equal(t, "1\n0\n", b.Run("read x; echo $?; cat; echo $?").Stdout)
	},

	"a timeout keeps output and state and ends children": func(t *testing.T, b *Box) {
		b.Run("kept=yes; sleep 600 &")
		for _, code := range []string{
			"echo hi; sleep 300 & wait",
			"echo hi; while :; do :; done",
			"echo hi; spin() { while :; do sleep 1; done; }; spin; echo unreached",
			`echo hi; sh -c 'trap "" INT; sleep 300'; echo unreached`,
			"echo hi; (setsid sleep 300 &); sleep 300 | cat",
		} {
			step := b.Record(b.briefly(guest.Shell, code))
			require.True(t, step.TimedOut, code)
			require.Equal(t, guest.ExitTimeout, step.ExitCode)
			require.Equal(t, "hi\n", step.Stdout, code)
			require.Empty(t, step.Result.Notices, code)
			require.Equal(t, []string{"sleep 600"}, commands(step.State), code)
			require.Equal(t, "yes\n", b.Exec(sh("echo $kept")).Stdout, code)
		}
	},

	"an interrupt ends the step": func(t *testing.T, b *Box) {
		command := guest.Command{ID: "interrupted", Lang: guest.Shell, Code: "kept=yes; echo started; sleep 300; echo unreached"}
		var output string
		result, err := b.Guest().Exec(b.context(), command, func(piece guest.Output) {
			if output += string(piece.Data); output == "started\n" {
				require.NoError(t, b.Guest().Interrupt(b.context(), command.ID))
			}
		})
		require.NoError(t, err)
		require.True(t, result.Interrupted)
		require.NotContains(t, output, "unreached")
		require.Equal(t, "yes\n", b.Run("echo $kept").Stdout)
	},

	"the shell's death is survived": func(t *testing.T, b *Box) {
		b.Run("cd /tmp; kept=yes")
		for code, exitCode := range map[string]int{
			"exit 3": 3, "exec true": 0, "set -e; false; echo unreached": 1, "kill -9 $$": 137, `echo "unclosed`: 2,
			"cat <<END >/dev/null\nno end": 0, "exec >/dev/null 2>&1 <&-": 0, "set -e": 0, "kill 1": 0, "no-such-program": 127,
		} {
			step := b.Exec(sh(code))
			require.Equal(t, exitCode, step.ExitCode, code)
			require.Empty(t, step.Stdout, code)
			require.Equal(t, "/tmp yes\n", b.Exec(sh("false; echo $PWD $kept")).Stdout, code)
		}
		require.NotEmpty(t, b.Exec(sh("exit")).Result.Notices, "a new shell is announced")
	},

	"an interrupt that comes after its command has ended does nothing": func(t *testing.T, b *Box) {
		b.need(t, "python3")
		pid := strings.TrimSpace(b.Run("kept=yes; echo $$").Stdout)
		b.succeed(guest.Python, "import os, signal, time; os.kill("+pid+", signal.SIGVTALRM); time.sleep(0.3)")
		step := b.Record(guest.Command{Lang: guest.Shell, Code: "echo $kept $$; ls -A", Timeout: time.Minute})
		require.Equal(t, "yes "+pid+"\n", step.Stdout)
		require.Empty(t, step.Result.Notices)
	},

	"strict mode ends with its step": func(t *testing.T, b *Box) {
		b.need(t, "bash")
		b.Run("set -euo pipefail")
		require.Equal(t, "[] 0\n", b.Run(`false | true; echo "[$unset] $?"`).Stdout)
		b.Run("set -o pipefail")
		require.Equal(t, "1\n", b.Run("false | true; echo $?").Stdout, "an option set by itself stays")
	},

	"a new shell has the old one's settings": func(t *testing.T, b *Box) {
		b.need(t, "bash")
		b.Run("umask 027; alias greet='echo hi'; shopt -s extglob\nkind() { case $1 in +([0-9])) echo number; esac; }")
		require.Equal(t, 1, b.Exec(sh("set -e; false")).ExitCode)
		require.Equal(t, "0027\nhi\nnumber\n", b.Run("umask; greet; kind 42").Stdout)
	},

	"orphans are reaped": func(t *testing.T, b *Box) {
		b.Run("(true &); (true &); sleep 0.3")
		require.NotContains(t, b.Run("cat /proc/[0-9]*/stat; true").Stdout, ") Z ")
	},

	"a command sent again runs once": func(t *testing.T, b *Box) {
		command := guest.Command{ID: "once", Lang: guest.Shell, Code: "echo ran >> count; for i in 1 2 3; do echo $i; sleep 0.1; done"}
		var output string
		_, err := b.Guest().Exec(b.context(), command, func(piece guest.Output) {
			output += string(piece.Data)
			b.Guest().Disconnect()
		})
		require.NoError(t, err)
		require.Equal(t, "1\n2\n3\n", output)
		b.Exec(command)
		require.Equal(t, "ran\n", b.Run("cat count").Stdout)
	},

	"files go in": func(t *testing.T, b *Box) {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		script := "#!/bin/sh\necho " + strings.Repeat("x", 100_000) + " | wc -c\n"
		require.NoError(t, w.WriteHeader(&tar.Header{Name: "bin/tool", Mode: 0o755, Size: int64(len(script))}))
		_, err := w.Write([]byte(script))
		require.NoError(t, err)
		require.NoError(t, w.WriteHeader(&tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "bin/tool"}))
		require.NoError(t, w.Close())

		path, err := b.Guest().Extract(b.context(), guest.Extraction{Path: "project"}, bytes.NewReader(archive.Bytes()))
		require.NoError(t, err)
		require.Equal(t, "/workspace/project", path)
		require.Equal(t, "100001", strings.TrimSpace(b.Run("project/link").Stdout))

		_, err = b.Guest().Extract(b.context(), guest.Extraction{Path: "project/link/below"}, bytes.NewReader(archive.Bytes()))
		require.ErrorAs(t, err, new(*guest.FileError))
	},
}
