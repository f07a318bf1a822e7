package formats

import (
	"cmp"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

// streamed reads a line of `codex exec --json`, where an item recurs as it progresses.
func (c *codex) streamed(line int, kind string, record value) {
	item, done := record.Get("item"), kind == "item.completed"
	switch tool := word(item, "type", "item_type"); tool {
	case "":
		c.streamedTurn(kind, record)
	case "agent_message", "assistant_message", "reasoning":
		if done {
			c.run.Say(item.Get("text").Str)
		}
	case "command_execution", "file_change", "mcp_tool_call", "collab_tool_call", "web_search":
		step := c.run.Find(word(item, "id"))
		if step == 0 {
			step = c.run.Add(streamedCall(tool, item))
		}
		if !done {
			return
		}
		result := transcript.Result{Stdout: cmp.Or(item.Get("aggregated_output").Str, text(item.Get("result.content")), item.Get("error.message").Str)}
		if status := item.Get("status").Str; status == "declined" {
			result.Refused = true
		} else if result.Exit = exitCode(item.Get("exit_code")); status == "failed" && result.Exit == nil {
			_, kind := c.run.Tool(step)
			failure(&result, kind)
		}
		c.run.Answer(step, result)
	default:
		c.ignore(line, tool, "todo_list", "error")
	}
}

func (c *codex) streamedTurn(kind string, record value) {
	switch kind {
	case "thread.started":
		if id := word(record, "thread_id"); c.run.ID != "" && c.run.ID != id {
			c.start()
		}
		c.run.ID = word(record, "thread_id")
		c.run.ForgetIDs() // a resumed thread numbers its items from 0 again
	case "turn.completed":
		c.run.Total, c.run.Ending = c.run.Total.Plus(usage(record.Get("usage"))), sessions.Ending{Kind: sessions.Submitted}
	case "turn.failed":
		c.run.End(sessions.Crashed, record.Get("error.message").Str)
	}
}

func streamedCall(tool string, item value) transcript.Call {
	name := cmp.Or(word(item, "tool"), tool)
	if tool == "mcp_tool_call" {
		name = qualified("mcp__"+word(item, "server"), name)
	}
	call := describe(word(item, "id"), name, item.Get("arguments"))
	switch tool {
	case "command_execution":
		shell(&call, item.Get("command").Str)
		argv := splitWords(call.Command)
		if script, ok := wrappedScript(argv); ok {
			call.Command = script
		}
		call.Arguments, call.Action.OwnShell = object("command", call.Command).Get("@ugly").Raw, true
	case "file_change":
		call.Kind, call.Command = sessions.KindEdit, "edit "+strings.Join(stringsOf(item.Get("changes.#.path")), " ")
		call.Arguments, call.Action.Skip = item.Get("{changes}|@ugly").Raw, "this stream names the files that changed, but not their text"
	case "web_search":
		call.Command = summary(tool, item)
	}
	return call
}
