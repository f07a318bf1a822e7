package formats

import (
	"regexp"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

func isPi(record outline) bool {
	return record.Get("type").Str == "session" && has(record.value, "id", "cwd")
}

// pi reads the sessions of the pi coding agent, whose entries name their parents and so make a tree.
type pi struct {
	*chat
	// after has the place that each entry leaves the conversation in, and last is the latest entry.
	after map[string]transcript.Mark
	last  string
}

func readPi(p *parser) {
	var session *pi
	for line, entry := range p.file.Values() {
		kind := entry.Get("type").Str
		if session == nil || kind == "session" {
			session = &pi{chat: newChat(p, p.newRun()), after: map[string]transcript.Mark{"": {}}}
			session.outcome = session.piOutcome
		}
		session.entry(line, kind, entry)
	}
}

func (s *pi) entry(line int, kind string, entry value) {
	s.at = timestamp(entry.Get("timestamp"))
	if kind == "session" {
		s.run.ID, s.run.Config.WorkDir = word(entry, "id"), word(entry, "cwd")
		s.run.Began(s.at)
		return
	}
	parent := word(entry, "parentId")
	if mark, known := s.after[parent]; known && parent != s.last && has(entry, "parentId") {
		s.run.Rewind(mark)
	}
	switch kind {
	case "message", "message_end": // the second is in the stream of --mode json
		s.piMessage(line, entry.Get("message"))
	default:
		if !hasAnyPrefix(kind, "agent_", "turn_", "message_", "tool_execution_", "auto_", "compaction_", "queue_") {
			s.ignore(line, kind, "model_change", "thinking_level_change", "compaction", "branch_summary", "custom", "custom_message", "label", "session_info")
		}
	}
	if id := word(entry, "id"); id != "" {
		s.after[id], s.last = s.run.Mark(), id
	}
}

func (s *pi) piMessage(line int, message value) {
	switch message.Get("role").Str {
	case "custom", "hookMessage", "branchSummary", "compactionSummary":
	case "bashExecution":
		call := describe("", "bash", message.Get("{command}"))
		call.Time, call.Notices = s.at, []string{ranByUser}
		s.run.Answer(s.run.Add(call), transcript.Result{Stdout: message.Get("output").Str, Exit: exitCode(message.Get("exitCode")), Interrupted: message.Get("cancelled").Bool()})
	default:
		spent := message.Get("usage")
		s.run.Spend(transcript.Usage{
			Input:  int64(amount(spent.Get("input")) + amount(spent.Get("cacheRead")) + amount(spent.Get("cacheWrite"))),
			Output: int64(amount(spent.Get("output"))), Cost: amount(spent.Get("cost.total")),
		})
		s.message(line, message)
		s.run.End(piEndings[message.Get("stopReason").Str], message.Get("errorMessage").Str)
	}
}

const ranByUser = "the user ran this, not the agent"

var (
	piEndings = map[string]sessions.EndingKind{"stop": sessions.Submitted, "length": sessions.HitLimit, "error": sessions.Crashed, "aborted": sessions.Interrupted}
	piStatus  = regexp.MustCompile(`(?:^|\n\n)Command (?:exited with code (-?\d+)|(timed out) after \S+ seconds|(aborted))$`)
)

func (s *pi) piOutcome(step int, said string, message value) transcript.Result {
	_, kind := s.run.Tool(step)
	result, failed := transcript.Result{Stdout: said}, message.Get("isError").Bool()
	switch status := piStatus.FindStringSubmatch(said[max(len(said)-maxSummary, 0):]); {
	case kind == sessions.KindExec && !failed:
		result.Exit = new(0)
	case kind == sessions.KindExec && status != nil:
		result = transcript.Result{Stdout: strings.TrimSuffix(said, status[0]), Exit: parseExit(status[1]), TimedOut: status[2] != "", Interrupted: status[3] != ""}
	case failed:
		failure(&result, kind)
	}
	if kind == sessions.KindExec && result.Stdout == "(no output)" {
		result.Stdout = ""
	}
	return result
}
