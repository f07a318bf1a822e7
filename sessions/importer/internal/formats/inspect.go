package formats

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

func isInspect(record outline) bool { return has(record.value, "eval.task", "eval.model") }

// readInspect reads a log of Inspect's, with a run for each sample and epoch. A JSON log holds
// its samples, and those of an .eval file follow its header.
func readInspect(p *parser) {
	var eval value
	for record := range p.file.Records() {
		switch root := outlineOf(record); {
		case isInspect(root):
			eval = root.Get("eval")
			for sample := range root.arrays["samples"].Items() {
				inspectSample(p, eval, outlineOf(sample))
			}
			if status := word(root.value, "status"); status != "success" {
				p.file.Warn(0, "the evaluation did not finish, so samples may be missing")
			}
		case has(root.value, "id", "epoch"):
			inspectSample(p, eval, root)
		case !record.IsCut():
			p.unknown(record.Line)
		}
	}
}

func inspectSample(p *parser, eval value, sample outline) {
	c := newChat(p, p.newRun())
	run, id := c.run, word(sample.value, "id")
	run.ID, run.Instance = fmt.Sprint(word(eval, "eval_id", "run_id"), "/", id, "/", word(sample.value, "epoch")), id
	if !strings.Contains(id, "__") { // unlike SWE-bench's, most IDs mean something only within their task
		task := word(eval, "task")
		run.Instance = task[strings.LastIndexByte(task, '/')+1:] + "-" + id
	}
	run.Began(timestamp(sample.Get("started_at")))

	// The messages have no times, and lack the calls of sub-agents and those that were compacted away.
	type span struct{ from, to time.Time }
	times := map[string]span{}
	for _, event := range sample.arrays["events"].Values() {
		run.Began(timestamp(event.Get("timestamp")))
		if event.Get("event").Str == "tool" {
			times[word(event, "id")] = span{timestamp(event.Get("timestamp")), timestamp(event.Get("completed"))}
		}
	}
	c.outcome = c.inspectOutcome
	for line, message := range sample.arrays["messages"].Values() {
		c.at = cmp.Or(times[word(message, "tool_calls.0.id")].from, times[word(message, "tool_call_id")].to)
		c.message(line, message)
	}
	for call := range times {
		if run.Find(call) == 0 {
			p.file.Warn(0, "%s made calls that are not in its final messages, such as a sub-agent's; they are left out", run.Instance)
			break
		}
	}

	run.Model, run.Task = cmp.Or(word(eval, "model"), run.Model), cmp.Or(run.Task, word(sample.value, "input"))
	sample.Get("model_usage").ForEach(func(_, spent value) bool {
		cached := amount(spent.Get("input_tokens_cache_read")) + amount(spent.Get("input_tokens_cache_write"))
		run.Total = run.Total.Plus(usage(spent)).Plus(transcript.Usage{Input: int64(cached), Cost: amount(spent.Get("total_cost"))})
		return true
	})
	switch problem, limit := sample.Get("error.message").Str, word(sample.value, "limit.type"); {
	case strings.HasPrefix(problem, "Cancel") || limit == "operator":
		run.End(sessions.Interrupted, problem)
	case problem != "":
		run.End(sessions.Crashed, problem)
	case limit != "":
		run.End(sessions.HitLimit, limit+" limit")
	default:
		run.End(sessions.Submitted, "")
	}
	if scores := sample.Get("scores"); scores.Get("*").Exists() {
		if run.Verdict = inspectVerdict(scores.Get("*.value")); run.Verdict == nil {
			p.file.Warn(0, "some samples have no verdict, since their first scorer gives no grade from 0 to 1")
		}
	}
}

func (c *chat) inspectOutcome(step int, said string, message value) transcript.Result {
	_, kind := c.run.Tool(step)
	result := transcript.Result{Stdout: said, Stderr: message.Get("error.message").Str}
	switch word(message, "error.type") {
	case "":
	case "timeout":
		result.TimedOut = true
	case "cancelled":
		result.Interrupted = true
	case "parsing", "approval":
		result.Refused = true
	default:
		failure(&result, kind)
	}
	return result
}

// inspectVerdict reads a score as Inspect's own accuracy does. It takes the full one to pass.
func inspectVerdict(grade value) *sessions.Verdict {
	score, known := map[string]float64{"C": 1, "P": 0.5, "I": 0, "N": 0}[grade.Str]
	if !known {
		score, known = map[string]float64{"yes": 1, "true": 1, "no": 0, "false": 0}[strings.ToLower(grade.String())]
	}
	if !known {
		number, err := strconv.ParseFloat(grade.String(), 64)
		score, known = number, err == nil && number >= 0 && number <= 1
	}
	if !known {
		return nil
	}
	return &sessions.Verdict{Pass: score == 1, Score: &score}
}
