package conversation

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/conversation/protocol"
	"github.com/stepwind/stepwind/sessions/importer"
)

const (
	// refusedTool is a name that no agent has, so that a call to it only fails.
	refusedTool = "rejected_by_user"
	// exitRejected is the exit code of every call that is rejected at a breakpoint.
	exitRejected = 126
)

// scriptCommand finds a command that is spelled out in one of Codex's scripts, through which its newer models call every tool.
var scriptCommand = regexp.MustCompile(`\btools\.exec_command\(\s*\{\s*"?cmd"?\s*:\s*("(?:[^"\\]|\\.)*")\s*[,}]`)

// Step is the conversation's side of a step: a call, or a message if it has none.
type Step struct {
	Call    protocol.Call `json:"call,omitzero"`
	Result  *string       `json:"result,omitempty"`
	IsError bool          `json:"is_error,omitempty"`
	// ExitCode is the program's, on its last step.
	ExitCode *int              `json:"exit_code,omitempty"`
	Agent    sessions.Agent    `json:"agent,omitzero"`
	Decision sessions.Decision `json:"decision,omitzero"`
	Started  time.Time         `json:"started,omitzero"`
	Ended    time.Time         `json:"ended,omitzero"`

	Thread   string `json:"thread,omitempty"`
	SubAgent string `json:"sub_agent,omitempty"`
	// Request identifies the request whose reply this came from.
	Request string `json:"request,omitempty"`
}

func (s Step) isMessage() bool { return s.Call == protocol.Call{} }
func (s Step) isReply() bool   { return s.isMessage() && s.Request != "" }

// Describe returns the step's record, as far as the conversation tells it.
func (s Step) Describe(workDir string) (d importer.Described) {
	if s.isMessage() {
		d = s.describeMessage()
	} else {
		call := importer.ToolCall{ID: s.Call.ID, Tool: s.Call.Tool, Arguments: s.Arguments(), Result: s.Result, IsError: s.IsError, Started: s.Started, Ended: s.Ended}
		d = call.Describe(workDir)
		d.Command = cmp.Or(s.scriptCommands(), d.Command)
	}
	d.Agent, d.Decision, d.Call.SubAgent = s.Agent, s.Decision, s.SubAgent
	if s.Decision.Action == sessions.Reject {
		d.Stdout, d.Stderr, d.ExitCode = "", RefusalText(s.Decision.Message)+"\n", new(exitRejected)
		d.Call.Refused, d.Call.Failed = true, false
	}
	return d
}

// scriptCommands returns the commands of a script that calls no other tool, one to a line.
func (s Step) scriptCommands() string {
	if s.Call.Tool != "exec" {
		return ""
	}
	script := gjson.Parse(s.Arguments()).Str
	var commands []string
	for _, match := range scriptCommand.FindAllStringSubmatch(script, -1) {
		if gjson.Valid(match[1]) {
			commands = append(commands, gjson.Parse(match[1]).Str)
		}
	}
	if len(commands) != strings.Count(script, "tools.") || len(script) > sessions.MaxCommand {
		return ""
	}
	return strings.Join(commands, "\n")
}

// Arguments returns the call's as valid JSON, whatever a guest has made of them.
func (s Step) Arguments() string {
	if s.isMessage() || json.Valid([]byte(s.Call.Arguments)) {
		return s.Call.Arguments
	}
	return protocol.Quote(s.Call.Arguments)
}

func (s Step) describeMessage() (d importer.Described) {
	d.Record = sessions.Record{Kind: sessions.KindMessage, Started: s.Started, ExitCode: s.ExitCode, Duration: max(s.Ended.Sub(s.Started), 0)}
	switch {
	case s.isReply():
		d.Command = "reply: " + oneLine(s.Agent.Reply)
	case s.ExitCode != nil:
		d.Command = "exit"
	case s.SubAgent != "":
		d.Command = "task: " + oneLine(s.Agent.Prompt)
	default:
		d.Command = "user: " + oneLine(s.Agent.Prompt)
	}
	if s.Result != nil {
		d.Stderr = *s.Result
	}
	return d
}

func oneLine(text string) string {
	const longest = 200
	line := []rune(strings.Join(strings.Fields(fmt.Sprintf("%.*s", 2*longest, text)), " "))
	if len(line) > longest {
		return string(line[:longest]) + "…"
	}
	return string(line)
}

// textFields has, for each kind of call, the names that agents give to the argument that a person may edit.
var textFields = map[sessions.Kind][]string{
	sessions.KindExec:  {"command", "cmd", "code", "command.2"},
	sessions.KindWrite: {"content", "file_text"},
	sessions.KindEdit:  {"new_string", "new_str", "newString"},
	sessions.KindRead:  {"file_path", "filePath", "path"},
	sessions.KindTool:  {"command", "cmd"},
}

// field names the argument that Text returns, unless that is all of them.
func (s Step) field(kind sessions.Kind) string {
	for _, name := range textFields[kind] {
		if gjson.Get(s.Call.Arguments, name).Type == gjson.String && (name != "command.2" || strings.HasSuffix(gjson.Get(s.Call.Arguments, "command.1").Str, "c")) {
			return name
		}
	}
	return ""
}

// Text returns what a person may edit of a call: its code, its new text or its path, or
// else all its arguments. Old is the text that an edit takes out.
func (s Step) Text() (text, old string) {
	arguments := gjson.Parse(s.Arguments())
	old = cmp.Or(arguments.Get("old_string").Str, arguments.Get("old_str").Str, arguments.Get("oldString").Str)
	if field := s.field(s.Describe("").Kind); field != "" {
		return arguments.Get(field).Str, old
	}
	return arguments.String(), old
}

// WithText returns the step with its Text replaced.
func (s Step) WithText(text string) (_ Step, err error) {
	switch field := s.field(s.Describe("").Kind); {
	case field != "":
		s.Call.Arguments, err = sjson.SetRaw(s.Call.Arguments, field, protocol.Quote(text))
	case gjson.Parse(s.Arguments()).Type == gjson.String:
		s.Call.Arguments = protocol.Quote(text)
	case json.Valid([]byte(text)) && gjson.Parse(text).IsObject():
		s.Call.Arguments = text
	default:
		err = sessions.Errorf(sessions.ErrInvalid, "the edit replaces all of this call's arguments, so it must be a JSON object")
	}
	return s, err
}

// Given returns the call that the agent is given. For a refused one that is a
// stand-in which does nothing, and which Edit later turns back into the refusal.
func (s Step) Given() protocol.Call {
	if s.Decision.Action != sessions.Reject {
		return s.Call
	}
	if d := s.Describe(""); s.field(d.Kind) != "" && (d.Lang == "sh" || d.Kind == sessions.KindTool) {
		// The agent then shows the reason, and one with a single tool never meets another name.
		if standIn, err := s.WithText("echo '" + strings.ReplaceAll(RefusalText(s.Decision.Message), "'", `'\''`) + "'; false"); err == nil {
			return standIn.Call
		}
	}
	standIn := s.Call
	standIn.Tool, standIn.Arguments = refusedTool, "{}"
	return standIn
}
