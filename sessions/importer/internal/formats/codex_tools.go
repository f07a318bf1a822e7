package formats

import (
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
	"github.com/stepwind/stepwind/sessions/importer/replay"
)

func codexShell(call *transcript.Call, args value) {
	call.Action = replay.Action{OwnShell: true, Dir: word(args, "workdir", "working_directory"), Timeout: duration(first(args, "timeout_ms", "timeout"), time.Millisecond)}
	command := first(args, "command", "cmd")
	argv := stringsOf(command)
	switch {
	case !args.IsObject():
		shell(call, args.Str)
		call.Action.Skip = "its arguments are malformed"
	case !command.IsArray():
		shell(call, command.Str)
	case len(argv) > 0 && (argv[0] == "apply_patch" || argv[0] == "applypatch"):
		call.Kind = sessions.KindEdit
		patch(call, argv[len(argv)-1])
		return
	default:
		shell(call, scriptOf(argv))
	}
	scriptedPatches(call)
}

// codexOutcome reads any of the frames that Codex puts around output. If the command is still running, it names the process.
func codexOutcome(kind sessions.Kind, said string) (result transcript.Result, process string) {
	result.Stdout = said
	if framed := embeddedText(said); has(framed, "output", "metadata") {
		result = transcript.Result{
			Stdout: framed.Get("output").Str, Exit: exitCode(framed.Get("metadata.exit_code")),
			Duration: duration(framed.Get("metadata.duration_seconds"), time.Second),
		}
	} else if header, body, ok := strings.Cut(said, "\nOutput:"); ok && hasAnyPrefix(header, "Exit code:", "Wall time", "Chunk ID:", "Command:", "Process ") {
		result.Stdout = strings.TrimPrefix(body, "\n")
		for line := range strings.SplitSeq(header, "\n") {
			last := line[strings.LastIndexByte(line, ' ')+1:]
			if hasAnyPrefix(line, "Exit code: ", "Process exited with code ") {
				result.Exit = parseExit(last)
			} else if strings.HasPrefix(line, "Process running with session ID ") {
				result.Running, process = true, transcript.Clip(last, maxWord)
			} else if seconds, ok := between(line, "Wall time: ", " seconds"); ok {
				result.Duration = duration(value{Type: gjson.String, Str: seconds}, time.Second)
			}
		}
	} else if kind == sessions.KindExec {
		// In ATIF this may be another agent's plain output, so only Codex's own words count.
		firstLine, _, _ := strings.Cut(said, "\n")
		result.Interrupted = strings.HasSuffix(firstLine, "aborted") || opensWith(firstLine, "aborted by user")
		result.Failed = hasAnyPrefix(said, "failed in sandbox", "execution error")
		result.Refused = opensWith(firstLine, "rejected by user", "Rejected(", "` rejected", "approval policy") ||
			hasAnyPrefix(said, "failed to parse function arguments", "exec_command failed", "exec command rejected", "apply_patch verification failed", "unsupported call")
	}
	result.TimedOut = result.Exit != nil && *result.Exit == 124 && strings.HasPrefix(result.Stdout, "command timed out")
	if changesFiles(kind) && !opensWith(said, "Success. Updated") && (result.Exit == nil || *result.Exit != 0) {
		result.Refused, result.Exit = true, nil
	}
	return result, process
}

// processes folds what write_stdin collects into the command that it belongs to.
// It maps a process to the step that started it, and a step that polls to the same.
type processes map[any]int

func (p processes) called(step int, tool string, args value) {
	if started := p[word(args, "session_id")]; tool == "write_stdin" && started > 0 {
		p[step] = started
	}
}

func (p processes) answer(run *transcript.Run, step int, result transcript.Result, process string) {
	if started := p[step]; started > 0 {
		run.Answer(started, transcript.Result{Stdout: result.Stdout, More: true, Exit: result.Exit, Time: result.Time})
		result.Exit, result.Running = nil, false
	} else if process != "" {
		p[process], result.Duration = step, 0
	}
	run.Answer(step, result)
}
