package formats

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

func isCopilot(record outline) bool {
	switch record.Get("type").Str {
	case "session.start", "user.message", "assistant.message", "tool.execution_start":
		return record.Get("data").IsObject()
	}
	return false
}

// copilot reads GitHub Copilot CLI's events.jsonl, which holds its sub-agents' events too.
type copilot struct {
	*parser
	main *transcript.Run
	// subAgents is keyed by each sub-agent's ID, and by that of the call that started it.
	subAgents map[string]*transcript.Run
	// briefs holds the prompt of each call that starts one.
	briefs map[string]string
}

func readCopilot(p *parser) {
	var c *copilot
	for line, event := range p.file.Values() {
		kind, id := event.Get("type").Str, word(event, "data.sessionId")
		if c == nil || kind == "session.start" && c.main.ID != "" && c.main.ID != id {
			c = &copilot{p, p.newRun(), map[string]*transcript.Run{}, map[string]string{}}
		}
		c.event(line, kind, event)
	}
}

func (c *copilot) event(line int, kind string, event value) {
	data, at := event.Get("data"), timestamp(event.Get("timestamp"))
	run := cmp.Or(c.subAgents[word(event, "agentId", "data.parentToolCallId")], c.main)
	run.Began(at)
	switch kind {
	case "session.start":
		run.ID, run.Model, run.Config.WorkDir = word(data, "sessionId"), word(data, "selectedModel"), word(data, "context.cwd")
	case "user.message":
		run.Prompt(data.Get("content").Str)
	case "assistant.message":
		run.Model = cmp.Or(word(data, "model"), run.Model)
		run.Say(data.Get("reasoningText").Str)
		run.Say(data.Get("content").Str)
		for request := range items(data.Get("toolRequests")) {
			copilotCall(run, request, at)
			if request.Get("name").Str == "task" {
				c.briefs[word(request, "toolCallId")] = word(request, "arguments.prompt")
			}
		}
		if !has(data, "toolRequests.0") {
			run.End(sessions.Submitted, "")
		}
	case "tool.execution_start":
		copilotCall(run, data, at)
	case "tool.execution_complete":
		step := c.find(run, word(data, "toolCallId"), line)
		_, kind := run.Tool(step)
		result := copilotOutcome(kind, data)
		result.Time = at
		run.Answer(step, result)
	case "subagent.started":
		call, child := word(data, "toolCallId"), c.newSubRun()
		child.ID, c.subAgents[call], c.subAgents[cmp.Or(word(event, "agentId"), call)] = c.main.ID+"/"+call, child, child
		child.Task = c.briefs[call]
		delete(c.subAgents, "")
		c.main.Links = append(c.main.Links, transcript.Link{Step: cmp.Or(c.main.Find(call), c.main.Last()), Run: child})
	case "abort":
		run.End(sessions.Interrupted, "")
	case "session.error":
		run.End(sessions.Crashed, data.Get("message").Str)
	case "session.shutdown":
		data.Get("modelMetrics").ForEach(func(_, model value) bool {
			run.Total = run.Total.Plus(transcript.Usage{Input: int64(amount(model.Get("usage.inputTokens"))), Output: int64(amount(model.Get("usage.outputTokens")))})
			return true
		})
		if data.Get("shutdownType").Str == "error" {
			run.End(sessions.Crashed, data.Get("errorReason").Str)
		}
	default:
		if !strings.Contains(kind, ".") { // over a hundred other types tell of the interface
			c.ignore(line, kind)
		}
	}
}

// copilotCall adds a call when the model asks for it, since one that is denied may never start.
func copilotCall(run *transcript.Run, request value, at time.Time) {
	if id := word(request, "toolCallId"); run.Find(id) == 0 {
		call := describe(id, word(request, "name", "toolName"), request.Get("arguments"))
		call.Time = at
		run.Add(call)
	}
}

var copilotStatus = regexp.MustCompile(`\n?<(?:exited|shellId: \S+ completed) with exit code (-?\d+)>\s*$`)

func copilotOutcome(kind sessions.Kind, data value) transcript.Result {
	said := first(data, "result.content", "error.message").Str
	result, ending := transcript.Result{Stdout: said, Exit: exitCode(data.Get("shellExecution.exitCode"))}, said[max(len(said)-2*maxSummary, 0):]
	switch status, code := copilotStatus.FindStringSubmatch(ending), data.Get("error.code").Str; {
	case kind == sessions.KindExec && status != nil:
		result.Stdout, result.Exit = strings.TrimSuffix(said, strings.TrimPrefix(status[0], "\n")), parseExit(status[1])
	case code == "rejected" || code == "denied":
		result.Refused = true
	case !data.Get("success").Bool() && result.Exit == nil:
		failure(&result, kind)
	case kind == sessions.KindExec && result.Exit == nil:
		result.Running = containsAny(ending, "is still running", "started in background", "started in detached")
	}
	return result
}
