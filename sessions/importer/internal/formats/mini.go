package formats

import (
	"cmp"
	"iter"
	"regexp"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/source"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

func isMiniDocument(record outline) bool {
	return strings.HasPrefix(record.Get("trajectory_format").Str, "mini-swe-agent") || has(record.value, "info") && record.hasArray("messages")
}

// isMiniList tells the earliest trajectories, which are bare lists, from other lists of messages.
func isMiniList(list source.Span) bool {
	for _, message := range list.Values() {
		if has(message, "extra.actions") || has(message, "extra.exit_status") {
			return true
		}
		if message.Get("tool_calls").IsArray() {
			return false
		}
		if said := text(message.Get("content")); strings.HasPrefix(strings.TrimSpace(said), "<returncode>") || submits(said) {
			return true
		}
	}
	return false
}

func submits(command string) bool {
	return containsAny(command, "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT", "MINI_SWE_AGENT_FINAL_OUTPUT")
}

var miniFence = regexp.MustCompile("(?s)```(?:bash|mswea_bash_command)\\s*\n(.*?)\n```")

// mini reads mini-swe-agent's trajectories, whose only tool is bash.
type mini struct {
	*parser
	run   *transcript.Run
	fence *regexp.Regexp
	// next is the first step that may still get a result.
	next int
	// complained is set if the next message is about a reply that ran nothing.
	complained bool
}

func readMini(p *parser) {
	for record := range p.file.Records() {
		root, messages := outlineOf(record), record
		if !record.IsArray() {
			messages = root.arrays["messages"]
		}
		if !messages.IsArray() {
			p.unknown(record.Line)
			continue
		}
		m := mini{parser: p, run: p.newRun(), fence: miniFence, next: 1}
		m.configure(root.value)
		m.messages(messages.Values())
		m.end(root.Get("info"))
	}
}

// end reads the status in the trajectory's info, or in its last message. After an error, the submission is its text.
func (m *mini) end(info value) {
	status, submission := word(info, "exit_status"), info.Get("submission").Str
	if status == "Submitted" {
		m.run.Submit(submission)
		submission = ""
	}
	end(m.run, status, cmp.Or(info.Get("exception_str").Str, submission))
}

func (m *mini) configure(root value) {
	config := root.Get("info.config")
	sandbox := config.Get("environment")
	m.run.Instance, m.run.Model = word(root, "instance_id"), word(config, "model.model_name")
	m.run.Config = sessions.Config{Image: word(sandbox, "image"), WorkDir: word(sandbox, "cwd"), Env: environment(sandbox.Get("env"))}
	m.run.Timeout, m.run.Total = duration(sandbox.Get("timeout"), time.Second), cost(root.Get("info.model_stats.instance_cost"))
	if fence, err := regexp.Compile("(?s)" + word(config, "agent.action_regex")); err == nil && fence.NumSubexp() == 1 {
		m.fence = fence
	}
}

func (m *mini) messages(messages iter.Seq2[int, value]) {
	for line, message := range messages {
		role, extra := message.Get("role").Str, message.Get("extra")
		said := text(first(message, "content", "output"))
		m.run.Began(timestamp(first(message, "extra.timestamp", "timestamp")))
		if role == "exit" {
			m.end(extra)
		}
		switch id := word(message, "tool_call_id", "call_id"); {
		case role == "system":
		case role == "assistant" || role == "" && message.Get("output").IsArray() && id == "":
			m.reply(message, said)
		case id != "":
			m.result(m.find(m.run, id, line), message, said)
		case m.complained || extra.Get("interrupt_type").Str == "FormatError":
			m.complained = false
		case role == "exit" && extra.Get("exit_status").Str != "Submitted":
		case m.next <= m.run.Len() && (role == "user" || role == "tool" || role == "exit"):
			m.result(m.next, message, said)
		case role == "user":
			m.run.Prompt(said)
		default:
			m.ignore(line, role, "exit", "tool")
		}
	}
}

func (m *mini) reply(message value, said string) {
	extra := message.Get("extra")
	m.next, m.run.Model = m.run.Len()+1, cmp.Or(m.run.Model, word(extra, "response.model"))
	m.run.Spend(usage(first(message, "extra.response.usage", "usage")).Plus(cost(extra.Get("cost"))))
	m.run.Say(first(message, "reasoning_content", "extra.response.choices.0.message.reasoning").Str)
	for item := range items(message.Get("output")) {
		m.run.Say(text(first(item, "summary", "content")))
	}

	actions := extra.Get("actions").Array()
	if fences := m.fence.FindAllStringSubmatch(said, 2); len(fences) == 1 {
		if said = strings.Replace(said, fences[0][0], "", 1); !has(extra, "actions") {
			actions = []value{object("command", strings.TrimSpace(fences[0][1]))}
		}
	}
	m.run.Say(said)
	m.complained = len(actions) == 0 && !has(extra, "actions")
	for _, action := range actions {
		call := describe(word(action, "tool_call_id"), "bash", object("command", first(action, "command", "@this").Str))
		call.Time = timestamp(first(message, "extra.timestamp", "timestamp", "extra.response.created"))
		m.run.Add(call)
	}
}

func (m *mini) result(step int, message value, said string) {
	result, extra := miniOutcome(said), message.Get("extra")
	if output := extra.Get("raw_output"); output.Exists() {
		result = miniResult(output.Str, extra)
	}
	result.Time = timestamp(first(message, "extra.timestamp", "timestamp"))
	m.run.Answer(step, result)
	m.next = max(m.next, step+1)
}

func miniResult(output string, facts value) transcript.Result {
	result := transcript.Result{Stdout: output, Exit: exitCode(facts.Get("returncode"))}
	if problem := facts.Get("exception_info").Str; result.Exit != nil && *result.Exit == -1 {
		result.Exit, result.Stderr, result.TimedOut = nil, problem, strings.Contains(problem, "timed out")
		result.Refused = !result.TimedOut
	}
	return result
}

const middleLeftOut = "the transcript leaves out the middle of the output"

// miniOutcome reads a result as the model saw it: in tags, or as JSON.
func miniOutcome(said string) transcript.Result {
	if framed := embeddedText(said); has(framed, "returncode") && (has(framed, "output") || has(framed, "output_head")) {
		result := miniResult(framed.Get("output").Str, framed)
		if head := framed.Get("output_head"); head.Exists() {
			result.Stdout, result.Notice = head.Str+"\n[…]\n"+framed.Get("output_tail").Str, middleLeftOut
		}
		return result
	}
	code, rest, tagged := strings.Cut(strings.TrimSpace(said), "</returncode>")
	code, opens := strings.CutPrefix(code, "<returncode>")
	if !tagged || !opens {
		timedOut := strings.HasPrefix(said, "The last command") && strings.Contains(said, "timed out")
		return transcript.Result{Stdout: said, TimedOut: timedOut, Refused: strings.HasPrefix(said, "Command not executed")}
	}
	result := transcript.Result{Exit: parseExit(code), Stdout: strings.TrimSpace(rest)}
	if body, ok := between(rest, "<output>\n", "</output>"); ok && strings.HasPrefix(result.Stdout, "<output>") {
		result.Stdout = body
	} else if head, ok := between(rest, "<output_head>\n", "\n</output_head>"); ok {
		tail, _ := between(rest, "<output_tail>\n", "\n</output_tail>")
		result.Stdout, result.Notice = head+"\n[…]\n"+tail, middleLeftOut
	}
	return result
}
