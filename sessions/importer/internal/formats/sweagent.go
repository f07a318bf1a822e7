package formats

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/source"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
	"github.com/stepwind/stepwind/sessions/importer/replay"
)

func isSWEAgent(record outline) bool {
	return has(record.firstOf("history"), "role") || record.hasArray("trajectory") || record.hasArray("attempts")
}

// sweAgent reads a .traj file, and follows the state of the agent's windowed editor.
type sweAgent struct {
	run           *transcript.Run
	dir, openFile string
	// window holds the lines last shown of the open file, from line top on.
	window []string
	top    int
	// cursors is the range that a bare edit replaces.
	cursors [2]int
}

func readSWEAgent(p *parser) {
	p.documents(isSWEAgent, func(root outline) {
		if root.hasArray("trajectory") || !root.hasArray("attempts") {
			readSWERun(p, root)
			return
		}
		for attempt := range root.arrays["attempts"].Items() { // none has been chosen yet
			readSWERun(p, outlineOf(attempt))
		}
	})
}

func readSWERun(p *parser, root outline) {
	s := sweAgent{run: p.newRun()}
	config, stats := embedded(root.Get("replay_config")), root.Get("info.model_stats")
	s.run.Instance, s.run.Model = word(config, "problem_statement.id"), word(config, "agent.model.name")
	s.run.Config = sessions.Config{Image: word(config, "env.deployment.image"), Env: environment(config.Get("agent.tools.env_variables"))}
	s.run.Timeout = duration(config.Get("agent.tools.execution_timeout"), time.Second)
	s.run.Total = transcript.Usage{Input: int64(amount(stats.Get("tokens_sent"))), Output: int64(amount(stats.Get("tokens_received"))), Cost: amount(stats.Get("instance_cost"))}

	s.run.Prompt(config.Get("problem_statement.text").Str)
	for _, entry := range root.arrays["history"].Values() {
		if s.run.Task != "" {
			break
		}
		if entry.Get("role").Str == "user" && !entry.Get("is_demo").Bool() {
			s.run.Prompt(text(entry.Get("content")))
		}
	}
	if !root.hasArray("trajectory") {
		s.history(root.arrays["history"])
	}
	for _, step := range root.arrays["trajectory"].Values() {
		// Early versions note the state before the action, as a string. Later ones note it after.
		state := step.Get("state")
		if !state.IsObject() || s.dir == "" {
			s.setState(word(embedded(state), "working_dir"), word(embedded(state), "open_file"))
		}
		s.run.Say(step.Get("thought").Str)
		s.action(step.Get("action").Str, &transcript.Result{
			Stdout: step.Get("observation").Str, Duration: duration(step.Get("execution_time"), time.Second), Dir: word(state, "working_dir"),
		})
		s.setState(word(state, "working_dir"), word(state, "open_file"))
	}
	end(s.run, word(root.value, "info.exit_status"), "")
	s.run.Submit(root.Get("info.submission").Str)
}

var swePrompt = regexp.MustCompile(`\n?\(Open file: (.*)\)\n\(Current directory: (.*)\)\nbash-\$\s*$`)

// history reads a file that has only the chat, where each action's output is the next message.
func (s *sweAgent) history(entries source.Span) {
	var action string
	for _, entry := range entries.Values() {
		if entry.Get("is_demo").Bool() {
			continue
		}
		if entry.Get("role").Str == "assistant" {
			s.action(action, nil)
			s.run.Say(entry.Get("thought").Str)
			action = entry.Get("action").Str
			continue
		}
		said := text(entry.Get("content"))
		state := swePrompt.FindStringSubmatch(said[max(len(said)-2*maxWord, 0):])
		if state == nil {
			state = make([]string, 3)
		}
		s.action(action, &transcript.Result{Stdout: strings.TrimSuffix(said, state[0])})
		s.setState(strings.Clone(state[2]), strings.Clone(state[1]))
		action = ""
	}
	s.action(action, nil)
}

func (s *sweAgent) setState(dir, openFile string) {
	if s.dir = cmp.Or(dir, s.dir); openFile != "" && openFile != "n/a" {
		s.openFile = openFile
	}
	s.run.Config.WorkDir = cmp.Or(s.run.Config.WorkDir, dir)
}

func (s *sweAgent) action(action string, result *transcript.Result) {
	if action = strings.TrimSpace(action); action == "" {
		return
	}
	var said string
	if result != nil {
		result.Stdout = strings.ReplaceAll(result.Stdout, "\r\n", "\n") // the terminal's doing
		said = result.Stdout
	}
	call := s.describe(action, said)
	step := s.run.Add(call)
	if result == nil {
		return
	}
	if call.Kind == sessions.KindExec {
		result.Refused = strings.HasPrefix(said, "Operation '") && opensWith(said, "is not supported") || opensWith(said, "contained syntax errors and was NOT executed")
		result.TimedOut = opensWith(said, "EXECUTION TIMED OUT", "was cancelled because it took more than")
	} else if changesFiles(call.Kind) && said != "" {
		result.Refused = opensWith(said, "introduced new syntax error", "was not applied") ||
			!hasAnyPrefix(said, "[File:", "Text replaced", "Replaced ", "File updated", "File created successfully", "Last edit to") && !opensWith(said, "has been edited")
	}
	s.run.Answer(step, *result)
	if !result.Refused {
		s.noteWindow(said)
	}
}

var windowLine = regexp.MustCompile(`^(\d+):(.*)`)

func (s *sweAgent) noteWindow(said string) {
	_, shown, ok := strings.Cut(said, "[File: ")
	if !ok {
		return
	}
	s.window = nil
	for line := range strings.Lines(shown) {
		if match := windowLine.FindStringSubmatch(line); match != nil {
			if s.window = append(s.window, match[2]+"\n"); len(s.window) == 1 {
				s.top, _ = strconv.Atoi(match[1])
			}
		}
	}
}

func (s *sweAgent) describe(action, said string) transcript.Call {
	words := splitWords(action)
	argument := func(n int) string {
		if n < len(words) {
			return words[n]
		}
		return ""
	}
	call := transcript.Call{Tool: argument(0), Kind: sessions.KindTool, Arguments: object("command", action).Get("@ugly").Raw, Action: replay.Action{Dir: s.dir}}
	switch call.Tool {
	case "open":
		call.Kind, call.Action.Read = sessions.KindRead, argument(1)
		s.openFile = replay.Resolve(s.dir, argument(1))
	case "create":
		s.openFile = replay.Resolve(s.dir, argument(1))
		edits(&call, replay.Edit{Op: replay.Write, Path: s.openFile, New: "\n"})
	case "edit":
		edits(&call, s.edit(action, words))
	case "insert":
		line, err := strconv.Atoi(argument(2))
		if err != nil {
			line = -1
		}
		edits(&call, replay.Edit{Op: replay.Insert, Path: s.openFile, From: line, New: strings.TrimSuffix(argument(1), "\n")})
	case "str_replace_editor":
		pairs := []string{"command", argument(1), "path", argument(2)}
		for i := 3; i < len(words); i += 2 {
			pairs = append(pairs, strings.TrimPrefix(words[i], "--"), argument(i+1))
		}
		editor(&call, object(pairs...), true)
	case "set_cursors":
		s.cursors[0], _ = strconv.Atoi(argument(1))
		s.cursors[1], _ = strconv.Atoi(argument(2))
	case "goto", "scroll_up", "scroll_down", "find_file", "search_dir", "search_file", "filemap", "submit", "skip":
	default:
		if !strings.HasPrefix(call.Tool, "exit_") {
			call.Tool, call.Action.Dir = "bash", ""
			shell(&call, action)
		}
	}
	if len(call.Action.Edits) > 0 && call.Tool == "create" && opensWith(said, "(0 lines total)") {
		call.Action.Edits[0].New = ""
	}
	if call.Kind == sessions.KindTool {
		call.Command = transcript.Clip(action, maxSummary)
	}
	return call
}

var lineEdit = regexp.MustCompile(`(?s)^edit(?:[ \t]+(\d+):(\d+))?[^\n]*\n(.*?\n)??end_of_edit$`)

func (s *sweAgent) edit(action string, words []string) replay.Edit {
	edit := replay.Edit{Op: replay.Lines, Path: s.openFile, From: s.cursors[0], To: s.cursors[1]}
	match := lineEdit.FindStringSubmatch(action)
	if match == nil {
		words = append(words, "", "")
		edit.Op, edit.Old, edit.New, edit.All = replay.Replace, words[1], words[2], len(words) > 5
		if edit.From, edit.To = 0, 0; !edit.All && len(s.window) > 0 {
			edit.From, edit.To = s.top, s.top+len(s.window)-1
		}
		return edit
	}
	if edit.New = match[3]; match[1] != "" {
		edit.From, _ = strconv.Atoi(match[1])
		edit.To, _ = strconv.Atoi(match[2])
	}
	if from, to := edit.From-s.top, min(edit.To-s.top+1, len(s.window)); from >= 0 && from < to {
		edit.Old = strings.Join(s.window[from:to], "")
	}
	return edit
}
