//go:build linux

package tui

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/recordertest"
)

func TestShellRecordsWhateverBecomesOfThePromptsVariables(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("the host has no bash, and sh has no such variables")
	}
	d := recordertest.NewDaemon(t)
	d.Start("a", `printf '%s\n' 'PS0= PS1="mine> "' 'PROMPT_COMMAND="PS1=\"set> \"; echo noise"' >/tmp/rc`)
	w := launch(t, d, usual, "shell", "a").sees("a:/workspace")
	count := 1
	for i, change := range []string{
		`PROMPT_COMMAND="true; $PROMPT_COMMAND"`,
		`PROMPT_COMMAND="true  >/dev/null;$PROMPT_COMMAND"`,
		`PS0=''`,
		`unset PROMPT_COMMAND`,
		`. /tmp/rc`,
		`PROMPT_COMMAND=:; set -u`,
		`trap - DEBUG; PROMPT_COMMAND="true; $PROMPT_COMMAND"`,
		`PROMPT_COMMAND=true`,
	} {
		// Each step must end without a key after it.
		for _, line := range []string{change + "; (exit 9)", fmt.Sprintf("echo word; (exit %d)", i+1)} {
			count++
			w.types(line+"\r").until("the step "+line, func() bool { return len(stepsOf(t, d, "a")) == count })
		}
		steps := stepsOf(t, d, "a")[count-2:]
		require.Equal(t, []any{new(9), "", new(i + 1), "word\n"}, []any{steps[0].ExitCode, steps[0].Stdout, steps[1].ExitCode, steps[1].Stdout}, change)
	}
	require.NoError(t, w.types("exit 0\r").exits())
}
