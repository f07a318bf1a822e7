package formats

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
	"github.com/stepwind/stepwind/sessions/importer/replay"
)

func isCodex(record outline) bool {
	switch record.Get("type").Str {
	case "session_meta", "response_item", "turn_context":
		return has(record.value, "payload")
	case "thread.started", "item.completed":
		return true
	case "":
		return has(record.value, "record_type") || has(record.value, "id", "timestamp", "instructions") || has(record.value, "session.id") && record.hasArray("items")
	}
	return strings.HasSuffix(record.Get("type").Str, "_call") && has(record.value, "call_id")
}

// codex reads the rollouts of every version of Codex, and the stream of `codex exec --json`.
type codex struct {
	*parser
	run       *transcript.Run
	dir       string
	total     transcript.Usage
	processes processes
	// inherited is set while a fork is still copying its parent's history, which ends at ownStart if that is known.
	inherited bool
	ownStart  int64
	parentID  string
	// turns marks where each of the user's turns began.
	turns   []transcript.Mark
	scripts scripts
}

func readCodex(p *parser) {
	c := codex{parser: p}
	c.start()
	for record := range p.file.Flattened() {
		if record.Line == 1 && c.run.ID == "" {
			if root := outlineOf(record); root.hasArray("items") { // the first CLI wrote one object
				c.meta(root.Get("session"))
				for line, item := range root.arrays["items"].Values() {
					c.item(line, item, time.Time{})
				}
				continue
			}
		}
		if loaded := record.Load(); loaded.Exists() {
			c.record(record.Line, loaded)
		}
	}
}

func (c *codex) start() {
	*c = codex{parser: c.parser, run: c.newRun(), processes: processes{}}
}

func (c *codex) record(line int, record value) {
	payload, at := record.Get("payload"), timestamp(record.Get("timestamp"))
	if c.ownStart > 0 {
		c.inherited = record.Get("ordinal").Int() < c.ownStart
	}
	switch kind := record.Get("type").Str; {
	case kind == "session_meta":
		c.meta(payload)
	case kind == "turn_context":
		c.setDir(word(payload, "cwd"))
		c.run.Model = cmp.Or(word(payload, "model"), c.run.Model)
	case kind == "response_item":
		c.item(line, payload, at)
	case kind == "event_msg":
		c.event(payload)
	case hasAnyPrefix(kind, "thread.", "turn.", "item."):
		c.streamed(line, kind, record)
	case kind != "":
		c.item(line, record, at)
	case has(record, "id", "timestamp"):
		c.meta(record)
	case !has(record, "record_type"):
		c.unknown(line)
	}
}

func (c *codex) meta(meta value) {
	// A fork repeats its ancestors' after its own. Any other is the next transcript's.
	if id := word(meta, "id"); c.run.ID != "" && id != c.run.ID && id != c.parentID && !c.inherited {
		c.start()
	}
	if c.run.ID == "" {
		c.parentID = word(meta, "forked_from_id")
		c.run.Began(timestamp(meta.Get("timestamp")))
		c.run.ID, c.run.Model = word(meta, "id"), word(meta, "model")
		c.inherited, c.ownStart = c.parentID != "", meta.Get("subagent_history_start_ordinal").Int()
		c.setDir(word(meta, "cwd"))
	}
}

func (c *codex) setDir(dir string) {
	c.dir = cmp.Or(dir, c.dir)
	c.run.Config.WorkDir = cmp.Or(c.run.Config.WorkDir, dir)
}

func (c *codex) item(line int, item value, at time.Time) {
	switch kind := word(item, "type"); {
	case kind == "message":
		c.message(item)
	case kind == "error":
		c.run.End(sessions.Crashed, item.Get("message").Str)
	case kind == "reasoning":
		c.inherited = c.inherited && c.ownStart > 0
		c.run.Say(cmp.Or(text(item.Get("summary")), text(item.Get("content"))))
	case strings.HasSuffix(kind, "_call"):
		c.inherited = c.inherited && c.ownStart > 0
		c.call(kind, item, at)
	case strings.HasSuffix(kind, "_output"):
		if id, output := word(item, "call_id"), item.Get("output"); !c.scripts.output(c.run, id, text(output), at) {
			c.output(c.find(c.run, id, line), output, at)
		}
	default:
		c.ignore(line, kind, "compacted", "compaction", "ghost_snapshot", "world_state", "token_usage_record", "retained_context",
			"security_risk_score", "realtime_item", "inter_agent_communication", "inter_agent_communication_metadata")
	}
}

func (c *codex) message(message value) {
	role, parts := message.Get("role").Str, slices.Collect(items(message.Get("content")))
	// Newer versions say whose each part is.
	kinds := message.Get("internal_chat_message_metadata_passthrough.content_item_kinds").Array()
	opensTurn := true
	for i, part := range parts {
		said := strings.TrimSpace(text(part))
		injected := isCodexContext(said)
		if len(kinds) == len(parts) {
			injected = !strings.HasPrefix(kinds[i].Str, "user.") && (injected || kinds[i].Str != "unknown")
		}
		switch {
		case role == "assistant":
			c.run.Say(said)
		case role != "user":
		case strings.HasPrefix(said, "<environment_context>"):
			if dir, ok := between(said, "<cwd>", "</cwd>"); ok {
				c.setDir(transcript.Clip(dir, maxWord))
			}
		case !injected:
			if c.inherited && c.run.Len() == 0 {
				c.run.Restart()
			}
			if opensTurn {
				c.turns, opensTurn = append(c.turns, c.run.Mark()), false
			}
			c.run.Prompt(said)
		}
	}
}

func isCodexContext(said string) bool {
	return hasAnyPrefix(said, "<environment_context>", "<user_instructions>", "# AGENTS.md", "<turn_aborted>", "<subagent_notification>", "<skill>",
		"<recommended_plugins>", "<user_shell_command>", "<hook_prompt", "<goal_context>", "<codex_internal_context", "<external_", "<agent_message_board_notification>",
		"Warning: The maximum number of unified exec processes", "Warning: apply_patch was requested via ", "Warning: Your account was flagged")
}

func (c *codex) call(kind string, item value, at time.Time) {
	id := word(item, "call_id")
	if c.run.Find(id) > 0 || c.scripts.byID[id] != nil {
		return
	}
	args := embedded(first(item, "arguments", "input", "action"))
	call := describe(id, qualified(word(item, "namespace"), cmp.Or(word(item, "name"), strings.TrimSuffix(kind, "_call"))), args)
	call.Time, call.Action.Dir = at, replay.Resolve(c.dir, call.Action.Dir)
	if c.inherited {
		call.Action.Skip = "it was copied from the session that this one was forked from"
	}
	if call.Tool == "exec" && args.Type == gjson.String {
		c.scripts.start(c.run, call, args.Str)
		return
	}
	step := c.run.Add(call)
	c.processes.called(step, call.Tool, args)
	if id == "" { // the provider ran it, and no output follows
		c.run.Answer(step, transcript.Result{Failed: item.Get("status").Str == "failed"})
	}
}

// qualified names an MCP server's tool as other agents do, so that it is not taken for a built-in one.
func qualified(namespace, tool string) string {
	if strings.HasPrefix(namespace, "mcp__") {
		return strings.TrimSuffix(namespace, "__") + "__" + tool
	}
	return tool
}

func (c *codex) output(step int, output value, at time.Time) {
	if output.IsObject() {
		output = first(output, "content", "output")
	}
	said := text(output)
	tool, kind := c.run.Tool(step)
	result, process := codexOutcome(kind, said)
	result.Time = at
	c.processes.answer(c.run, step, result, process)
	if agent := word(embedded(output), "agent_id"); tool == "spawn_agent" && agent != "" {
		c.run.Links = append(c.run.Links, transcript.Link{Step: step, Files: []string{"*" + agent + ".jsonl", "*" + agent + ".jsonl.zst"}})
	}
	if tool == "wait" && !strings.HasPrefix(said, "Script running") {
		c.scripts.running = nil
	}
}

func (c *codex) event(event value) {
	switch event.Get("type").Str {
	case "token_count":
		if spent := c.total.Advance(usage(event.Get("info.total_token_usage"))); !c.inherited {
			c.run.SpendOnLast(spent)
		}
	case "exec_command_end":
		c.run.Answer(c.run.Find(word(event, "call_id")), transcript.Result{Aside: true, Exit: exitCode(event.Get("exit_code")), Duration: rustDuration(event.Get("duration"))})
	case "item_completed":
		if item := event.Get("item"); c.run.Find(word(item, "id")) == 0 { // else it only repeats an ordinary call
			c.scripts.effect(c.run, item)
		}
	case "thread_rolled_back":
		if kept := max(len(c.turns)-int(amount(event.Get("num_turns"))), 0); kept < len(c.turns) {
			c.run.Rewind(c.turns[kept])
			c.turns = c.turns[:kept]
		}
	case "task_complete", "turn_complete":
		if problem := event.Get("error.message"); problem.Exists() {
			c.run.End(sessions.Crashed, problem.Str)
		}
		c.run.End(sessions.Submitted, "")
	case "turn_aborted":
		c.run.End(sessions.Interrupted, "")
	case "error":
		c.run.End(sessions.Crashed, event.Get("message").Str)
	}
}
