package formats

import (
	"cmp"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
	"github.com/stepwind/stepwind/sessions/importer/replay"
)

// acpCall reads a call of another agent that OpenHands drives through the Agent Client
// Protocol. Its event is repeated as it progresses, and the first may lack the input.
func (o *openHands) acpCall(event value) {
	id, status := word(event, "tool_call_id"), event.Get("status").Str
	done := status == "completed" || status == "failed"
	step := o.run.Find(id)
	if step == 0 {
		call := describeACP(id, event)
		if call.Kind == sessions.KindTool && !done && len(call.Arguments) <= len("null") {
			return
		}
		o.add(call, event)
		step = o.run.Last()
	}
	if !done || o.acpDone[step] {
		return
	}
	o.acpDone[step] = true
	output := event.Get("raw_output")
	result := transcript.Result{Time: timestamp(event.Get("timestamp")), Exit: exitCode(first(output, "exit_code", "exitCode"))}
	result.Stdout = cmp.Or(text(output), first(output, "aggregated_output", "stdout", "output").Str, text(event.Get("content.#.content")))
	if _, kind := o.run.Tool(step); result.Exit == nil && (status == "failed" || event.Get("is_error").Bool()) {
		failure(&result, kind)
	}
	o.run.Answer(step, result)
}

func describeACP(id string, event value) transcript.Call {
	kind, input := word(event, "tool_kind"), event.Get("raw_input")
	call := describe(id, cmp.Or(kind, "tool"), input)
	if command := first(input, "command", "cmd"); kind == "execute" && command.IsArray() {
		shell(&call, scriptOf(stringsOf(command)))
	} else if kind == "execute" && command.Exists() {
		shell(&call, command.Str)
	}
	if call.Kind != sessions.KindTool {
		return call
	}
	for block := range items(event.Get("content")) {
		edit := replay.Edit{Op: replay.Write, Path: word(block, "path"), Old: first(block, "old_text", "oldText").Str, New: first(block, "new_text", "newText").Str}
		if edit.Old != "" {
			edit.Op = replay.Replace
		}
		if block.Get("type").Str == "diff" {
			edits(&call, edit)
		}
	}
	call.Command = ""
	if call.Kind == sessions.KindTool {
		call.Command = transcript.Clip(word(event, "title", "tool_kind"), maxSummary)
	}
	return call
}
