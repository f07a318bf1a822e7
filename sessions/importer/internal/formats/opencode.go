package formats

import (
	"cmp"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

func isOpenCode(record outline) bool {
	return strings.HasPrefix(record.Get("info.id").Str, "ses") && record.hasArray("messages") || has(record.value, "type", "sessionID", "part")
}

// readOpenCode reads what `opencode export` prints, and the stream of `opencode run --format json`.
func readOpenCode(p *parser) {
	streamed := map[string]*transcript.Run{}
	for record := range p.file.Flattened() {
		root := outlineOf(record)
		switch id := word(root.value, "sessionID"); {
		case root.hasArray("messages"):
			openCodeSession(p, root)
		case id != "":
			if streamed[id] == nil {
				streamed[id] = p.newRun()
				streamed[id].ID = id
			}
			openCodePart(p, record.Line, streamed[id], root.Get("part"))
			end(streamed[id], word(root.value, "error.name"), root.Get("error.data.message").Str)
		case !record.IsCut():
			p.unknown(record.Line)
		}
	}
}

func openCodeSession(p *parser, root outline) {
	run := p.newRun()
	run.ID, run.Config.WorkDir = word(root.value, "info.id"), word(root.value, "info.directory")
	run.Began(epochTime(root.Get("info.time.created"), time.Millisecond))
	// What /undo took back stays in the session until the next prompt.
	undoneFrom := word(root.value, "info.revert.messageID")
	var undone *transcript.Mark
	for line, message := range root.arrays["messages"].Values() {
		info := message.Get("info")
		if undoneFrom != "" && word(info, "id") == undoneFrom {
			undone = new(run.Mark())
		}
		if info.Get("role").Str == "user" {
			for part := range items(message.Get("parts")) {
				if part.Get("type").Str == "text" && !part.Get("synthetic").Bool() {
					run.Prompt(part.Get("text").Str)
				}
			}
			continue
		}
		run.Model = cmp.Or(word(info, "modelID"), run.Model)
		for part := range items(message.Get("parts")) {
			openCodePart(p, line, run, part)
		}
		end(run, word(info, "error.name"), info.Get("error.data.message").Str)
	}
	if undone != nil {
		run.Rewind(*undone)
	}
}

func openCodePart(p *parser, line int, run *transcript.Run, part value) {
	switch kind := part.Get("type").Str; kind {
	case "": // a streamed error has no part
	case "text", "reasoning":
		run.Say(part.Get("text").Str)
	case "step-finish":
		tokens := part.Get("tokens")
		run.SpendOnLast(transcript.Usage{
			Input:  int64(amount(tokens.Get("input")) + amount(tokens.Get("cache.read")) + amount(tokens.Get("cache.write"))),
			Output: int64(amount(tokens.Get("output")) + amount(tokens.Get("reasoning"))), Cost: amount(part.Get("cost")),
		})
		if part.Get("reason").Str == "stop" {
			run.End(sessions.Submitted, "")
		}
	case "tool":
		openCodeCall(run, part)
	default:
		p.ignore(line, kind, "step-start", "snapshot", "patch", "file", "agent", "subtask", "retry", "compaction")
	}
}

func openCodeCall(run *transcript.Run, part value) {
	state, facts := part.Get("state"), part.Get("state.metadata")
	call := describe(word(part, "callID"), word(part, "tool"), state.Get("input"))
	call.Time = epochTime(state.Get("time.start"), time.Millisecond)
	step := run.Add(call)
	result := transcript.Result{Stdout: first(state, "output", "error").Str, Time: epochTime(state.Get("time.end"), time.Millisecond)}
	switch status := state.Get("status").Str; {
	case status == "completed":
		result.Exit, result.Existed = exitCode(facts.Get("exit")), facts.Get("exists").Bool()
		result.Before, result.After = optionalText(first(facts, "filediff.before")), optionalText(facts.Get("filediff.after"))
		if note := result.Stdout[max(len(result.Stdout)-2*maxSummary, 0):]; call.Kind == sessions.KindExec && result.Exit == nil {
			result.TimedOut, result.Interrupted = strings.Contains(note, "exceeding timeout"), strings.Contains(note, "User aborted")
		}
	case status != "error":
		return
	case opensWith(result.Stdout, "rejected permission", "prevents you from using", "invalid arguments"):
		result.Refused = true
	case opensWith(result.Stdout, "Tool execution aborted"):
		result.Interrupted = true
	default:
		failure(&result, call.Kind)
	}
	run.Answer(step, result)
	if child := word(facts, "sessionId"); call.Tool == "task" && child != "" {
		run.Links = append(run.Links, transcript.Link{Step: step, Files: []string{"*" + child + ".json"}})
	}
}
