package formats

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"path"
	"regexp"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

func isGemini(record outline) bool { return has(record.value, "sessionId", "projectHash") }

// gemini reads Gemini CLI's chats: one document, or a log that writes a message again as it grows.
type gemini struct {
	*parser
	run         *transcript.Run
	projectHash string
	rootProven  bool
	seen        map[string]*geminiProgress
	answered    map[int]bool
}

// geminiProgress is how much of a message has been read.
type geminiProgress struct {
	thoughts int
	said     bool
	spent    transcript.Usage
	// before is where the conversation stood without it.
	before transcript.Mark
}

func readGemini(p *parser) {
	start := func() gemini {
		return gemini{parser: p, run: p.newRun(), seen: map[string]*geminiProgress{}, answered: map[int]bool{}}
	}
	g := start()
	for record := range p.file.Flattened() {
		switch root := outlineOf(record); {
		case isGemini(root):
			if g.run.ID != "" && g.run.ID != word(root.value, "sessionId") {
				g = start()
			}
			g.run.Began(timestamp(root.Get("startTime")))
			g.run.ID, g.projectHash = word(root.value, "sessionId"), word(root.value, "projectHash")
			for line, message := range root.arrays["messages"].Values() {
				g.message(line, message)
			}
		case record.IsCut():
		case has(root.value, "id"):
			g.message(record.Line, root.value)
		case has(root.value, "$set"):
			for message := range items(root.Get("$set.messages")) {
				g.message(record.Line, message)
			}
		case has(root.value, "$rewindTo"):
			if progress := g.seen[word(root.value, "$rewindTo")]; progress != nil {
				g.run.Rewind(progress.before)
			}
		default:
			p.unknown(record.Line)
		}
	}
}

func (g *gemini) message(line int, message value) {
	id, kind := word(message, "id"), message.Get("type").Str
	if kind != "user" && kind != "gemini" {
		g.ignore(line, kind, "info", "warning", "error")
	}
	if g.seen[id] == nil || id == "" {
		g.seen[id] = &geminiProgress{before: g.run.Mark()}
	}
	progress := g.seen[id]
	for i, thought := range message.Get("thoughts").Array() {
		if i >= progress.thoughts {
			g.run.Say(thought.Get("subject").Str + "\n" + thought.Get("description").Str)
			progress.thoughts++
		}
	}
	if said := text(message.Get("content")); said != "" && !progress.said {
		progress.said = true
		switch kind {
		case "user":
			g.run.Prompt(withoutContext(said, "session_context", "hook_context"))
		case "gemini":
			g.run.Say(said)
		}
	}
	g.run.Model = cmp.Or(word(message, "model"), g.run.Model)
	tokens := message.Get("tokens")
	g.run.Spend(progress.spent.Advance(transcript.Usage{
		Input: int64(amount(tokens.Get("input"))), Output: int64(amount(tokens.Get("output")) + amount(tokens.Get("thoughts"))),
	}))
	for call := range items(message.Get("toolCalls")) {
		g.call(message, call)
	}
}

func (g *gemini) call(message, raw value) {
	step := g.run.Find(word(raw, "id"))
	if step == 0 {
		call := describe(word(raw, "id"), word(raw, "name"), raw.Get("args"))
		call.Time = timestamp(message.Get("timestamp"))
		step = g.run.Add(call)
	}
	status := raw.Get("status").Str
	if g.answered[step] || status != "success" && status != "error" && status != "cancelled" {
		return
	}
	g.answered[step] = true

	response, display := first(raw, "result.0.functionResponse.response", "result.functionResponse.response"), raw.Get("resultDisplay")
	said := cmp.Or(first(response, "output", "error").String(), display.Str)
	_, kind := g.run.Tool(step)
	result := transcript.Result{Stdout: said}
	switch {
	case status == "cancelled" && kind == sessions.KindExec && opensWith(said, "before it could complete"):
		result.Interrupted = true
	case status == "cancelled" || status == "error" && kind == sessions.KindExec:
		result.Refused = true
	case status == "error":
		failure(&result, kind)
	case kind == sessions.KindExec:
		result = geminiShellOutcome(said)
	case changesFiles(kind):
		result.After, result.Existed = optionalText(display.Get("newContent")), opensWith(said, "Successfully overwrote")
		result.Before = optionalText(first(display, "originalContent"))
	}
	result.Time = timestamp(raw.Get("timestamp"))
	g.run.Answer(step, result)
	g.inferRoot(word(raw.Get("args"), "file_path", "absolute_path", "dir_path", "path"), said)
	if agent := word(raw, "agentId"); agent != "" {
		g.run.Links = append(g.run.Links, transcript.Link{Step: step, Files: []string{g.run.ID + "/" + agent + ".jsonl", g.run.ID + "/" + agent + ".json", "*" + agent + ".jsonl"}})
	}
}

// withoutContext takes out the elements that an agent adds to what the user said.
func withoutContext(said string, tags ...string) string {
	for _, tag := range tags {
		var kept strings.Builder
		for said != "" {
			before, rest, _ := strings.Cut(said, "<"+tag+">")
			_, after, closed := strings.Cut(rest, "</"+tag+">")
			if !closed {
				before, after = said, ""
			}
			kept.WriteString(before)
			said = after
		}
		said = kept.String()
	}
	return said
}

var absolutePath = regexp.MustCompile(`(?:^|\s)(/[^\s:"']*[^\s:"'.])`)

// inferRoot looks for the project's root, of which only a hash is stored. Short of
// a match for that, a relative path that a result repeats in full gives it away.
func (g *gemini) inferRoot(argument, said string) {
	if g.rootProven {
		return
	}
	full := argument
	if match := absolutePath.FindStringSubmatch(said[:min(len(said), maxWord)]); match != nil && !path.IsAbs(argument) {
		full = strings.Clone(match[1])
		if root, ok := strings.CutSuffix(full, strings.TrimSuffix(path.Clean("/"+argument), "/")); ok && argument != "" {
			g.run.Config.WorkDir = cmp.Or(g.run.Config.WorkDir, root)
		}
	}
	for dir := full; path.IsAbs(dir) && dir != "/"; dir = path.Dir(dir) {
		if sum := sha256.Sum256([]byte(dir)); hex.EncodeToString(sum[:]) == g.projectHash {
			g.run.Config.WorkDir, g.rootProven = dir, true
		}
	}
}

// geminiShellOutcome peels the labels off from the end, since the output may hold the like.
func geminiShellOutcome(said string) transcript.Result {
	if inner, ok := between(said, "<untrusted_context>", "</untrusted_context>"); ok {
		said = strings.Trim(inner, "\n")
	}
	if !hasAnyPrefix(said, "Command: ", "Output: ") {
		return transcript.Result{Stdout: said, TimedOut: opensWith(said, "exceeded the timeout"), Interrupted: opensWith(said, "cancelled by user"), Running: opensWith(said, "in background", "to background")}
	}
	_, body, _ := strings.Cut("\n"+said, "\nOutput: ")
	result := transcript.Result{Exit: new(0)}
	peel := func(label string) (setting string, ok bool) {
		at := strings.LastIndexByte(body, '\n')
		if setting, ok = strings.CutPrefix(body[at+1:], label); ok && at >= 0 {
			body = body[:at]
			return setting, true
		}
		return "", false
	}
	peel("Process Group PGID: ")
	peel("Background PIDs: ")
	if signal, ok := peel("Signal: "); ok && signal != "(none)" && signal != "0" {
		result.Exit, result.Interrupted = nil, true
	}
	if code, ok := peel("Exit Code: "); ok {
		result.Exit = parseExit(code)
	}
	if strings.HasPrefix(said, "Command: ") { // the only form in which this label is sure to be there
		if problem, _ := peel("Error: "); problem != "(none)" {
			result.Stderr = problem
		}
	}
	if body != "(empty)" {
		result.Stdout = body
	}
	return result
}
