// Package formats recognises each agent's transcripts and reads them into runs.
package formats

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stepwind/stepwind/sessions/importer/internal/source"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

// The names of the formats.
const (
	ClaudeCode   = "claude-code"
	Codex        = "codex"
	Gemini       = "gemini-cli"
	SWEAgent     = "swe-agent"
	MiniSWEAgent = "mini-swe-agent"
	OpenHands    = "openhands"
	ATIF         = "atif"
	BunkerVM     = "bunkervm"
	OpenCode     = "opencode"
	Copilot      = "copilot-cli"
	Pi           = "pi"
	Aider        = "aider"
	Inspect      = "inspect"
	Messages     = "messages"
	OTel         = "otel"
	Script       = "script"
)

const (
	// detectRecords is how far Detect looks, since files open with bookkeeping.
	detectRecords = 5000
	// maxRuns bounds the runs in one file, sub-agents included.
	maxRuns = 100_000
)

// ErrUnknown is wrapped when a file is not a transcript at all.
var ErrUnknown = errors.New("not a transcript that Stepwind knows")

// ErrEmpty is wrapped too if the file holds no text.
var ErrEmpty = errors.New("it is empty")

type value = gjson.Result

// outline is a record, with the arrays that can make it huge only located.
type outline struct {
	value
	arrays map[string]source.Span
}

func outlineOf(record source.Span) outline {
	root, arrays := record.Outline("trajectory", "history", "attempts", "messages", "steps", "subagent_trajectories", "checkpoints", "items", "samples", "events", "attachments", "resourceSpans")
	return outline{root, arrays}
}

func (o outline) hasArray(name string) bool { return o.arrays[name].IsArray() }

// firstOf returns the first element of one of the arrays.
func (o outline) firstOf(name string) value {
	for _, item := range o.arrays[name].Values() {
		return item
	}
	return value{}
}

type format struct {
	name    string
	matches func(record outline) bool
	read    func(*parser)
}

// formats is in the order of the tests.
var formats = []format{
	{ATIF, isATIF, readATIF},
	{Inspect, isInspect, readInspect},
	{OpenCode, isOpenCode, readOpenCode},
	{MiniSWEAgent, isMiniDocument, readMini},
	{Gemini, isGemini, readGemini},
	{BunkerVM, isBunkerVM, readBunkerVM},
	{OpenHands, isOpenHands, readOpenHands},
	{SWEAgent, isSWEAgent, readSWEAgent},
	{Codex, isCodex, readCodex},
	{ClaudeCode, isClaude, readClaude},
	{Copilot, isCopilot, readCopilot},
	{Pi, isPi, readPi},
	{OTel, isOTel, readOTel},
	{Messages, isMessages, readMessages},
	{Aider, notJSON, readAider},
	{Script, notJSON, readScript},
}

func notJSON(outline) bool { return false }

// Interactive reports whether a format's files come from people's own use of an agent, which
// leaves many conversations in which nothing was done. In a batch of tasks such a run is a result.
func Interactive(format string) bool {
	return slices.Contains([]string{ClaudeCode, Codex, Gemini, OpenCode, Copilot, Pi, Aider}, format)
}

// Names lists the formats.
func Names() []string {
	var names []string
	for _, format := range formats {
		names = append(names, format.name)
	}
	slices.Sort(names)
	return names
}

// Detect names a file's format by its contents. Only scripts and Markdown are also known by their file names.
func Detect(file *source.File, name string) (string, error) {
	file = file.Preview()
	head := strings.TrimSpace(file.Head(4096))
	if head == "" && file.Size() <= 4096 {
		return "", fmt.Errorf("%w: %w", ErrUnknown, ErrEmpty)
	}
	if declaresScript(head, name) {
		return Script, nil
	}
	opensAsJSON := hasAnyPrefix(head, "{", "[")
	if !opensAsJSON && isAider(file) {
		return Aider, nil
	}
	if strings.EqualFold(path.Ext(name), ".md") { // any JSON in it is an example
		return "", fmt.Errorf("%w: it is Markdown, but not a history of Aider's", ErrUnknown)
	}
	seen := 0
	for record := range file.Records() {
		// Any program's log may quote a message.
		if format := detectRecord(record); format != "" && (format != Messages || opensAsJSON || strings.Contains(strings.ToLower(path.Base(name)), ".json")) {
			return format, nil
		}
		if seen++; seen == detectRecords {
			break
		}
	}
	looksLikeJSON := strings.HasPrefix(head, "{") || strings.HasPrefix(head, "[") && seen > 0
	switch warnings := file.Warnings(); {
	case file.Err() != nil:
		return "", file.Err()
	case !looksLikeJSON && looksLikeCommands(file):
		return Script, nil
	case !looksLikeJSON:
		return "", fmt.Errorf("%w: it is neither JSON nor plainly a list of commands (if it is one, pass --format script)", ErrUnknown)
	case len(warnings) > 0:
		return "", fmt.Errorf("%w (%s)", ErrUnknown, strings.Replace(warnings[0], "skipped: ", "", 1))
	}
	return "", fmt.Errorf("%w: it is JSON, but in none of the formats %s", ErrUnknown, strings.Join(Names(), ", "))
}

func detectRecord(record source.Span) string {
	if !record.IsArray() {
		root := outlineOf(record)
		for _, format := range formats {
			if format.matches(root) {
				return format.name
			}
		}
		return ""
	}
	seen := 0
	for item := range record.Items() {
		switch root := outlineOf(item); {
		case isOpenHands(root):
			return OpenHands
		case isGemini(root):
			return Gemini
		case isClaude(root):
			return ClaudeCode
		case isCodex(root):
			return Codex
		case isCopilot(root):
			return Copilot
		case isPi(root):
			return Pi
		case isOpenCode(root):
			return OpenCode
		case isMessage(root.value) && isMiniList(record):
			return MiniSWEAgent
		case isMessages(root) && !isMiniDocument(root):
			return Messages
		}
		if seen++; seen == detectRecords {
			break
		}
	}
	return ""
}

// Read reads a file in the format named. Its runs' text goes to spool, and warnings to the
// file. What the transcript keeps in other files is looked for under dir, unless that is empty.
func Read(name string, file *source.File, spool *transcript.Spool, dir string) ([]*transcript.Run, error) {
	at := slices.IndexFunc(formats, func(f format) bool { return f.name == name })
	if at < 0 {
		return nil, fmt.Errorf("there is no format %q: the formats are %s", name, strings.Join(Names(), ", "))
	}
	p := &parser{format: name, file: file, spool: spool, dir: dir, strange: map[string]bool{}}
	formats[at].read(p)
	var err error
	for _, run := range p.all {
		run.Finish()
		err = cmp.Or(err, run.Err())
	}
	if err := errors.Join(err, file.Err(), spool.Err()); err != nil {
		return nil, err
	}
	return p.runs, nil
}

// ReadMixed is Read for a detected format. Records that it passes over may be
// another agent's transcript in the same file, and each is then read in its own format.
func ReadMixed(name string, file *source.File, spool *transcript.Spool, dir string) ([]*transcript.Run, error) {
	runs, err := Read(name, file, spool, dir)
	if err != nil || len(file.Warnings()) == 0 || name == Aider {
		return runs, err
	}
	names, starts := []string{name}, []source.Span{{}}
	for record := range file.Preview().Records() {
		// A lone message could be a stray line of any format.
		if found := detectRecord(record); found != "" && found != names[len(names)-1] && !isMessage(outlineOf(record).value) {
			names, starts = append(names, found), append(starts, record)
		}
		if len(names) > maxRuns {
			return nil, errTooManyRuns
		}
	}
	if len(names) == 1 {
		return runs, nil
	}
	runs, starts = nil, append(starts, source.Span{})
	var warnings []string
	for i, name := range names {
		section := file.Section(starts[i], starts[i+1])
		more, err := Read(name, section, spool, dir)
		if err != nil {
			return nil, err
		}
		runs, warnings = append(runs, more...), append(warnings, section.Warnings()...)
	}
	file.SetWarnings(warnings)
	return runs, nil
}
