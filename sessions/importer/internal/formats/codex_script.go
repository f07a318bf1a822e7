package formats

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
	"github.com/stepwind/stepwind/sessions/importer/replay"
)

// scripts reads Codex's code mode, where one call is JavaScript that calls the tools. Each command
// and patch becomes a step: from the script's text if it is a literal there, and otherwise from its event.
type scripts struct {
	byID    map[string]*codeScript
	running *codeScript
	// awaited holds the steps read from a text that no event has confirmed yet, by their command.
	awaited   map[string][]int
	confirmed map[int]bool
}

type codeScript struct {
	call  transcript.Call
	steps []int
	// opaque is set if it also calls tools that get no step, so that it needs one itself.
	opaque bool
}

const jsString = `"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|` + "`(?:[^`\\\\]|\\\\(?s:.))*`"

var (
	// jsToken passes over other strings and comments, so that nothing in them is taken for a call.
	jsToken = regexp.MustCompile(`tools\.exec_command\(\s*\{((?:` + jsString + "|[^{}\"'`])*)\\}|tools\\.(\\w+)|(" + jsString + `)|//.*`)
	jsField = regexp.MustCompile(`(?:^|,)\s*["']?(\w+)["']?\s*:\s*(` + jsString + `)\s*([^\s,]?)`)
)

// awaitedPatch stands in for a command in scripts.awaited.
const awaitedPatch = "\x00patch"

func (s *scripts) start(run *transcript.Run, call transcript.Call, source string) {
	if s.byID == nil {
		s.byID, s.awaited, s.confirmed = map[string]*codeScript{}, map[string][]int{}, map[int]bool{}
	}
	script := &codeScript{call: call}
	s.byID[call.ID], s.running = script, script
	patches := strings.Contains(source, "tools.apply_patch")
	for _, token := range jsToken.FindAllStringSubmatch(source, -1) {
		fields := map[string]string{}
		for _, field := range jsField.FindAllStringSubmatch(token[1], -1) {
			if field[3] == "" { // or it is only the start of an expression
				fields[field[1]] = jsText(field[2])
			}
		}
		if command := fields["cmd"]; command != "" {
			step := script.add(run, describe("", "exec_command", object("cmd", command, "workdir", fields["workdir"])))
			s.awaited[command] = append(s.awaited[command], step)
		} else if text := jsText(token[3]); patches && strings.HasPrefix(strings.TrimSpace(text), "*** Begin Patch") {
			step := script.add(run, describe("", "apply_patch", object("input", text)))
			s.awaited[awaitedPatch] = append(s.awaited[awaitedPatch], step)
		} else if tool := token[2]; tool != "" && tool != "apply_patch" && tool != "exec_command" {
			script.opaque = true
		}
	}
}

// jsText returns a string literal's value, or nothing if that depends on the script.
func jsText(literal string) string {
	if len(literal) < 2 || literal[0] == '`' && strings.Contains(strings.ReplaceAll(literal, `\$`, ""), "${") {
		return ""
	}
	asJSON := strings.NewReplacer(`\\`, `\\`, `\"`, `\"`, `"`, `\"`, `\'`, `'`, "\\`", "`", `\$`, "$", "\\\n", "", "\n", `\n`, "\t", `\t`, "\r", `\r`)
	if quoted := `"` + asJSON.Replace(literal[1:len(literal)-1]) + `"`; gjson.Valid(quoted) {
		return gjson.Parse(quoted).Str
	}
	return ""
}

func (script *codeScript) add(run *transcript.Run, call transcript.Call) int {
	call.ID, call.Time = fmt.Sprintf("%s#%d", script.call.ID, len(script.steps)+1), script.call.Time
	call.Action.Dir, call.Action.Skip = replay.Resolve(script.call.Action.Dir, call.Action.Dir), cmp.Or(script.call.Action.Skip, call.Action.Skip)
	script.steps = append(script.steps, run.Add(call))
	return run.Last()
}

// effect reads the event of a command or a patch that a script made.
func (s *scripts) effect(run *transcript.Run, item value) {
	var call transcript.Call
	var result transcript.Result
	key, status := awaitedPatch, item.Get("status").Str
	switch item.Get("type").Str {
	case "CommandExecution":
		dir := word(item, "cwd")
		if uri, err := url.Parse(dir); err == nil && uri.Scheme == "file" {
			dir = uri.Path
		}
		key = scriptOf(stringsOf(item.Get("command")))
		call = describe("", "exec_command", object("cmd", key, "workdir", dir))
		result = transcript.Result{Stdout: item.Get("aggregated_output").Str, Exit: exitCode(item.Get("exit_code")), Duration: rustDuration(item.Get("duration"))}
		if status == "declined" {
			result.Refused, result.Exit = true, nil
		}
	case "FileChange":
		call = transcript.Call{Tool: "apply_patch", Kind: sessions.KindEdit, Arguments: item.Get("{changes}|@ugly").Raw}
		item.Get("changes").ForEach(func(name, change value) bool {
			edits(&call, changeEdit(name.Str, change))
			return true
		})
		result = transcript.Result{Stdout: item.Get("stdout").Str, Refused: status == "declined" || status == "failed"}
	default:
		return
	}
	var step int
	if waiting := s.awaited[key]; len(waiting) > 0 {
		step, s.awaited[key] = waiting[0], waiting[1:]
	} else if s.running != nil {
		step = s.running.add(run, call)
	} else {
		return
	}
	s.confirmed[step] = true
	run.Answer(step, result)
}

func rustDuration(v value) time.Duration {
	return duration(v.Get("secs"), time.Second) + duration(v.Get("nanos"), time.Nanosecond)
}

func changeEdit(name string, change value) replay.Edit {
	if diff := change.Get("unified_diff"); diff.Exists() {
		return replay.Edit{Op: replay.Patch, Path: name, MoveTo: word(change, "move_path"), Chunks: replay.ParseChunks(diff.Str)}
	}
	if change.Get("type").Str == "delete" {
		return replay.Edit{Op: replay.Delete, Path: name}
	}
	return replay.Edit{Op: replay.Write, Path: name, New: change.Get("content").Str}
}

// output takes what a call printed, and reports whether that call was a script.
func (s *scripts) output(run *transcript.Run, id, said string, at time.Time) bool {
	script := s.byID[id]
	if script == nil {
		return false
	}
	running, failed := strings.HasPrefix(said, "Script running"), hasAnyPrefix(said, "Script failed", "Script terminated", "aborted")
	var unconfirmed []int
	for _, step := range script.steps {
		if !s.confirmed[step] {
			unconfirmed = append(unconfirmed, step)
		}
	}
	for i, step := range unconfirmed {
		result := transcript.Result{Time: at, Running: running}
		_, kind := run.Tool(step)
		if len(script.steps) > 1 || failed {
			result.Notice = "this is read from a script's text, and no event says that it ran"
		}
		if i == len(unconfirmed)-1 && !script.opaque {
			_, body, _ := strings.Cut(said, "Output:\n")
			result.Stdout = strings.TrimPrefix(body, "\n")
			if printed := embeddedText(body); has(printed, "exit_code", "output") {
				result.Stdout, result.Exit = printed.Get("output").Str, exitCode(printed.Get("exit_code"))
			}
		}
		result.Refused = changesFiles(kind) && opensWith(said, "apply_patch verification failed")
		run.Answer(step, result)
	}
	if script.opaque || failed || len(script.steps) == 0 {
		run.Answer(run.Add(script.call), transcript.Result{Stdout: said, Failed: failed, Time: at})
	}
	if !running {
		// A patch is applied at once, so one that has no event by now will get none.
		s.running, s.awaited[awaitedPatch] = nil, nil
	}
	script.call.Arguments = "" // the run has it now, if it needs it
	return true
}
