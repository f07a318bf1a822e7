package agent

import (
	"context"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm/guest"
)

func startScript(t *testing.T, c *guest.Client, id, script string, window guest.Window) guest.ProgramStatus {
	status, err := c.StartProgram(t.Context(), guest.Program{ID: id, Args: []string{"sh", "-c", script}, Env: []string{"WHO=" + id}, Window: window})
	require.NoError(t, err)
	return status
}

func readAll(t *testing.T, c *guest.Client, id string) (streams [2]string, exitCode int) {
	exitCode, err := c.FollowProgram(t.Context(), id, 0, func(piece guest.ProgramOutput) { streams[piece.Stream] += string(piece.Data) })
	require.NoError(t, err)
	return streams, exitCode
}

func awaitOutput(t *testing.T, c *guest.Client, id, want string) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	seen := ""
	_, _ = c.FollowProgram(ctx, id, 0, func(piece guest.ProgramOutput) {
		seen += string(piece.Data)
		if strings.Contains(seen, want) {
			cancel()
		}
	})
	require.Contains(t, seen, want)
}

func TestProgramsRunSideBySideAndStartOnce(t *testing.T) {
	c := connect(t, newTestAgent(t))
	const script = `cat; echo "$WHO" >&2; exit 3`
	first := startScript(t, c, "a", script, guest.Window{})
	startScript(t, c, "b", script, guest.Window{})
	require.Equal(t, first.PID, startScript(t, c, "a", script, guest.Window{}).PID)

	long := strings.Repeat("0123456789", 30_000)
	for id, input := range map[string]string{"a": long, "b": "short"} {
		require.NoError(t, c.SendInput(t.Context(), id, guest.Input{Data: []byte(input), End: true}))
		streams, exitCode := readAll(t, c, id)
		require.Equal(t, [2]string{input, id + "\n"}, streams)
		require.Equal(t, 3, exitCode)
	}
	programs, err := c.Programs(t.Context())
	require.NoError(t, err)
	require.Len(t, programs, 2)
	require.Equal(t, guest.ProgramStatus{ID: "a", Args: first.Args, PID: first.PID, Written: int64(len(long) + 2), ExitCode: new(3)}, programs[0])
}

func TestAProgramThatCannotStartSaysWhy(t *testing.T) {
	c := connect(t, newTestAgent(t))
	for want, program := range map[string]guest.Program{
		`no program "absent" on its PATH`: {Args: []string{"absent"}},
		"no such file":                    {Args: []string{"./absent"}},
		"no directory /absent":            {Args: []string{"sh"}, Dir: "/absent"},
		"no program was named":            {},
	} {
		_, err := c.StartProgram(t.Context(), program)
		require.ErrorContains(t, err, want)
	}
	require.ErrorContains(t, c.SendInput(t.Context(), "other", guest.Input{}), `no program "other"`)
}

func TestATerminalIsResizedAndALaterHostSeesItsOutput(t *testing.T) {
	a := newTestAgent(t)
	c := connect(t, a)
	startScript(t, c, "t", `stty size; read line; stty size; echo "$TERM $line"`, guest.Window{Columns: 80, Rows: 24})
	awaitOutput(t, c, "t", "24 80")

	later := connect(t, a)
	require.NoError(t, later.SendInput(t.Context(), "t", guest.Input{Window: guest.Window{Columns: 100, Rows: 30}}))
	require.NoError(t, later.SendInput(t.Context(), "t", guest.Input{Data: []byte("hi\r")}))
	streams, exitCode := readAll(t, later, "t")
	require.Equal(t, "24 80\r\nhi\r\n30 100\r\nxterm-256color hi\r\n", streams[guest.Stdout])
	require.Zero(t, exitCode)
}

func TestASignalEndsAProgram(t *testing.T) {
	c := connect(t, newTestAgent(t))
	startScript(t, c, "s", "exec sleep 60", guest.Window{})
	require.NoError(t, c.SignalProgram(t.Context(), "s", int(syscall.SIGTERM)))
	exitCode, err := c.WaitProgram(t.Context(), "s")
	require.NoError(t, err)
	require.Equal(t, 128+int(syscall.SIGTERM), exitCode)
}

func TestAProgramEndsThoughItsJobKeepsThePipe(t *testing.T) {
	c := connect(t, newTestAgent(t))
	status := startScript(t, c, "j", "sleep 60 & echo done", guest.Window{})
	streams, _ := readAll(t, c, "j")
	require.Equal(t, "done\n", streams[guest.Stdout])
	require.NoError(t, syscall.Kill(-status.PID, syscall.SIGKILL), "the job is still running")
}

func TestFollowingGoesOnOverALostConnection(t *testing.T) {
	c := connect(t, newTestAgent(t))
	startScript(t, c, "f", "seq 50000", guest.Window{})
	want, _ := readAll(t, c, "f")
	got, pieces := "", 0
	_, err := c.FollowProgram(t.Context(), "f", 0, func(piece guest.ProgramOutput) {
		got, pieces = got+string(piece.Data), pieces+1
		if pieces == 1 {
			c.Disconnect()
		}
	})
	require.NoError(t, err)
	require.Equal(t, want[guest.Stdout], got)
}

func TestABacklogWaitsForAFollowerAndTellsALateOneWhatIsLost(t *testing.T) {
	b := newBacklog(2*backlogPiece, guest.Window{Columns: 80, Rows: 24})
	const modes = "\x1b[?2004;25h\x1b[?25l"
	b.write(guest.Stdout, []byte(modes))
	var written bool
	var total int64
	_, err := b.follow(0, func(piece guest.ProgramOutput) error {
		require.Zero(t, piece.Cut)
		total += piece.Length()
		if !written {
			written = true
			go func() {
				for range 20 {
					b.write(guest.Stdout, make([]byte, backlogPiece))
				}
				b.finish(0)
			}()
		}
		return nil
	})
	require.NoError(t, err)
	require.EqualValues(t, len(modes)+20*backlogPiece, total)

	cut := b.pieceLocked(0)
	require.Equal(t, total-2*backlogPiece, cut.Cut)
	require.Equal(t, "\x1b[?25l\x1b[?2004h", string(cut.Data))
}

func TestACallThatIsSentAgainIsTakenOnce(t *testing.T) {
	var seen tokens
	var taken []string
	for _, token := range []string{"a", "b", "a"} {
		require.NoError(t, seen.once(token, func() error {
			taken = append(taken, token)
			return nil
		}))
	}
	require.Equal(t, []string{"a", "b"}, taken)
}
