package formats

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

func isOpenHands(record outline) bool {
	_, evaluated := record.arrays["history"]
	return evaluated && has(record.value, "instance_id") || has(record.value, "source") && first(record.value, "action", "observation", "kind").Exists()
}

// openHands reads the events of one run, in the classic schema or the SDK's.
type openHands struct {
	*parser
	run *transcript.Run
	// responses holds the IDs of the model's responses whose usage is counted.
	responses map[string]bool
	total     transcript.Usage
	// running is the step of the command that has the terminal, and typed the step that sent it keys.
	running, typed int
	// moved is set once a command may have changed the directory.
	moved bool
	// lastID is the number of the latest classic event.
	lastID int64
	// acpDone holds the steps of the ACP calls that have ended.
	acpDone map[int]bool
}

func readOpenHands(p *parser) {
	start := func() *openHands {
		return &openHands{parser: p, run: p.newRun(), responses: map[string]bool{}, acpDone: map[int]bool{}}
	}
	var loose *openHands // the run of the events that no evaluation record holds
	for record := range p.file.Flattened() {
		root := outlineOf(record)
		if history, evaluated := root.arrays["history"]; evaluated {
			o := start()
			for line, event := range history.Values() {
				o.event(line, event)
			}
			o.evaluation(root.value)
			continue
		}
		event := record.Load()
		if loose == nil || loose.isFollowedBy(event) {
			loose = start()
		}
		if event.Exists() {
			loose.event(record.Line, event)
		}
	}
	for _, run := range p.runs {
		if edited := run.EditedDir(); run.Config.WorkDir == "" && (edited == "" || strings.HasPrefix(edited, "/workspace/")) {
			run.Config.WorkDir = "/workspace"
		}
	}
}

// isFollowedBy reports whether an event opens another run: classic numbers start again, and the SDK repeats its system prompt.
func (o *openHands) isFollowedBy(event value) bool {
	if id := event.Get("id"); id.Type == gjson.Number {
		restarted := id.Int() < o.lastID
		o.lastID = id.Int()
		return restarted
	}
	return event.Get("kind").Str == "SystemPromptEvent" && o.run.Len() > 0
}

func (o *openHands) evaluation(root value) {
	o.run.Instance, o.run.Model = word(root, "instance_id"), cmp.Or(word(root, "metadata.llm_config.model"), o.run.Model)
	o.run.Total = usage(root.Get("metrics.accumulated_token_usage")).Plus(cost(root.Get("metrics.accumulated_cost")))
	if resolved := first(root, "report.resolved", "test_result.report.resolved"); resolved.IsBool() {
		o.run.Verdict = &sessions.Verdict{Pass: resolved.Bool()}
	}
	if o.run.Task == "" {
		o.run.Task = word(root, "instruction")
	}
	end(o.run, root.Get("error").Str, "")
	o.run.Submit(first(root, "test_result.git_patch", "git_patch").Str)
}

func (o *openHands) event(line int, event value) {
	if event.IsArray() { // early evaluations pair each action with its observation
		for each := range items(event) {
			o.event(line, each)
		}
		return
	}
	if o.run.ID == "" && has(event, "id", "timestamp") {
		o.run.ID = word(event, "id") + "@" + word(event, "timestamp")
	}
	o.run.Began(timestamp(event.Get("timestamp")))
	switch {
	case has(event, "kind"):
		o.sdkEvent(line, event)
	case has(event, "action"):
		o.action(line, event)
	case has(event, "observation"):
		o.observation(line, event)
	default:
		o.unknown(line)
	}
}

func (o *openHands) action(line int, event value) {
	args, response := event.Get("args"), event.Get("tool_call_metadata.model_response")
	if id := word(response, "id"); !o.responses[id] {
		o.responses[id], o.run.Model = id != "", cmp.Or(word(response, "model"), o.run.Model)
		o.run.Spend(usage(response.Get("usage")))
	}
	o.run.Spend(o.total.Advance(cost(event.Get("llm_metrics.accumulated_cost"))))

	action, byAgent := word(event, "action"), event.Get("source").Str == "agent"
	switch action {
	case "message":
		if byAgent {
			o.run.Say(args.Get("content").Str)
		} else {
			o.run.Prompt(args.Get("content").Str)
		}
	case "system", "recall", "change_agent_state", "null", "condensation", "condensation_request":
	default:
		if byAgent {
			o.run.Say(args.Get("thought").Str)
			call := classicCall(word(event, "id"), action, event, args)
			call.Action.Timeout = duration(event.Get("timeout"), time.Second)
			o.add(call, event)
		} else {
			o.file.Warn(line, "skipped an action that is not the agent's")
		}
	}
}

func classicCall(id, action string, event, args value) transcript.Call {
	call := describe(id, action, args)
	switch action {
	case "run":
		call = describe(id, "execute_bash", args)
	case "run_ipython":
		call = describe(id, "execute_ipython_cell", args)
	case "read":
		call.Kind, call.Command, call.Action.Read = sessions.KindRead, "", word(args, "path")
	case "edit":
		metadata := event.Get("tool_call_metadata")
		for made := range items(metadata.Get("model_response.choices.0.message.tool_calls")) {
			if word(args, "command") == "" && word(made, "id") == word(metadata, "tool_call_id") {
				args = embedded(made.Get("function.arguments"))
			}
		}
		if call = describe(id, "str_replace_editor", args); call.Kind == sessions.KindTool {
			call.Kind, call.Action.Skip = sessions.KindEdit, "the transcript does not give the edit"
		}
	case "finish":
		call.Command = action
	}
	return call
}

func (o *openHands) add(call transcript.Call, event value) {
	call.Time = timestamp(event.Get("timestamp"))
	step := o.run.Add(call)
	o.moved = o.moved || call.Kind == sessions.KindExec && strings.Contains(call.Command, "cd ")
	if call.Action.Skip == skipKeys {
		o.typed = step
	}
	if call.Tool == "finish" { // it has no result to wait for
		o.run.Answer(step, transcript.Result{})
		o.run.End(sessions.Submitted, "")
	}
}

func (o *openHands) observation(line int, event value) {
	observation, extras := event.Get("observation").Str, event.Get("extras")
	if state := extras.Get("agent_state").Str; observation == "agent_state_changed" && state == "error" {
		end(o.run, cmp.Or(extras.Get("reason").Str, state), "")
	}
	step := o.run.Find(word(event, "cause"))
	if step == 0 || observation == "null" || observation == "agent_state_changed" {
		if observation == "run" || observation == "edit" || observation == "read" {
			o.find(o.run, word(event, "cause"), line)
		}
		return
	}
	_, kind := o.run.Tool(step)
	result := transcript.Result{Stdout: event.Get("content").Str, Exit: exitCode(first(extras, "metadata.exit_code", "exit_code"))}
	switch {
	case observation == "user_rejected" || observation == "error" && kind == sessions.KindExec:
		result.Refused = true
	case observation == "error" || kind != sessions.KindExec && strings.HasPrefix(cmp.Or(extras.Get("formatted_output_and_error").Str, result.Stdout), "ERROR:"):
		failure(&result, kind)
	}
	o.answer(step, result, event, extras.Get("metadata"))
}

func (o *openHands) sdkEvent(line int, event value) {
	switch kind := event.Get("kind").Str; kind {
	case "MessageEvent":
		if said := text(event.Get("llm_message.content")); event.Get("source").Str == "agent" {
			o.run.Say(said)
		} else if event.Get("source").Str == "user" {
			o.run.Prompt(said)
		}
	case "ActionEvent":
		o.run.Say(event.Get("reasoning_content").Str)
		o.run.Say(text(event.Get("thought")))
		o.add(describe(word(event, "tool_call_id", "id"), word(event, "tool_name"), first(event, "action", "tool_call.arguments")), event)
	case "ObservationEvent":
		step, seen := o.find(o.run, word(event, "tool_call_id", "action_id"), line), event.Get("observation")
		result := transcript.Result{Stdout: text(first(seen, "content", "output")), Exit: exitCode(seen.Get("exit_code"))}
		if _, kind := o.run.Tool(step); seen.Get("is_error").Bool() && result.Exit == nil {
			if failure(&result, kind); kind == sessions.KindExec {
				result.Refused, result.Failed = true, false
			}
		}
		o.answer(step, result, event, seen.Get("metadata"))
	case "AgentErrorEvent", "UserRejectObservation":
		o.run.Answer(o.run.Find(word(event, "tool_call_id")), transcript.Result{Refused: true, Stdout: first(event, "error", "rejection_reason").Str})
	case "ACPToolCallEvent":
		o.acpCall(event)
	case "ConversationErrorEvent":
		end(o.run, word(event, "code"), event.Get("detail").Str)
	case "InterruptEvent":
		o.run.End(sessions.Interrupted, "")
	case "ConversationStateUpdateEvent":
		if event.Get("key").Str == "execution_status" && event.Get("value").Str == "finished" {
			o.run.End(sessions.Submitted, "")
		}
		var total transcript.Usage
		first(event, "value.usage_to_metrics", "value.stats.usage_to_metrics").ForEach(func(_, metrics value) bool {
			total = total.Plus(usage(metrics.Get("accumulated_token_usage"))).Plus(cost(metrics.Get("accumulated_cost")))
			o.run.Model = cmp.Or(o.run.Model, word(metrics, "model_name"))
			return true
		})
		o.run.Spend(o.total.Advance(total))
	default:
		o.ignore(line, kind, "SystemPromptEvent", "Condensation", "CondensationRequest", "CondensationSummaryEvent", "PauseEvent", "TokenEvent", "LLMCompletionLogEvent",
			"HookExecutionEvent", "SecurityAnalysisEvent", "StreamingDeltaEvent")
	}
}

func (o *openHands) answer(step int, result transcript.Result, event, terminal value) {
	result.Time, result.Dir = timestamp(event.Get("timestamp")), word(terminal, "working_dir")
	if !o.moved {
		o.run.Config.WorkDir = cmp.Or(o.run.Config.WorkDir, result.Dir)
	}
	stillRunning := result.Exit != nil && *result.Exit == -1
	if stillRunning {
		result.Exit = nil
	}
	switch {
	case opensWith(terminal.Get("suffix").Str, "is NOT executed"):
		result.Refused, result.Stderr = true, strings.TrimSpace(terminal.Get("suffix").Str)
	case step == o.typed:
		o.run.Answer(o.running, transcript.Result{Stdout: result.Stdout, More: true, Exit: result.Exit, Time: result.Time})
		if result.Exit = nil; !stillRunning {
			o.running = 0
		}
	case stillRunning:
		o.running, result.Running = step, true
	}
	o.run.Answer(step, result)
}

const skipKeys = "it sends keys to a running program"

func openHandsShell(call *transcript.Call, args value) {
	if args.Get("is_input").Bool() {
		call.Action.Skip = skipKeys
		return
	}
	shell(call, args.Get("command").Str)
	if call.Action.Timeout = duration(args.Get("timeout"), time.Second); strings.TrimSpace(call.Command) == "" {
		call.Action.Skip = skipKeys
	}
}

var openHandsExit = regexp.MustCompile(`\[(?:The command completed|Command finished) with exit code (-?\d+)\.?\]\s*$`)

func openHandsShellOutcome(said string) transcript.Result {
	result := transcript.Result{Stdout: said}
	if match := openHandsExit.FindStringSubmatch(said[max(len(said)-maxSummary, 0):]); match != nil {
		if result.Running = match[1] == "-1"; !result.Running {
			result.Exit = parseExit(match[1])
		}
	}
	return result
}
