package formats

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/source"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
	"github.com/stepwind/stepwind/sessions/importer/replay"
)

const aiderHeading = "# aider chat started at "

func isAider(file *source.File) bool {
	return strings.Contains("\n"+file.Head(64<<10), "\n"+aiderHeading)
}

// aider reads .aider.chat.history.md, which has a heading for each run. The user's lines begin
// with ####, Aider's own with >, and the rest are the model's. It holds no command's output.
type aider struct {
	run *transcript.Run
	// The parts of the exchange that is being read, in the order that they come.
	prompt, reply, notes []string
	// inBlock is set inside a SEARCH/REPLACE block, whose lines may begin with anything.
	inBlock bool
	// afterNote is set if the last line was of a note. Only a note's first line is marked.
	afterNote bool
	// spaced is set if the file still has the two spaces with which Aider ends a prompt's line or a whole note.
	spaced bool
	// commits marks the place before each commit's edits, to which /undo goes back.
	commits map[string]transcript.Mark
}

func readAider(p *parser) {
	start := func() *aider { return &aider{run: p.newRun(), commits: map[string]transcript.Mark{}} }
	a := start()
	for line := range p.file.Lines() {
		began, opens := strings.CutPrefix(line, aiderHeading)
		if !opens || a.inBlock {
			a.line(line)
			continue
		}
		a.flush()
		a = start()
		a.run.ID = transcript.Clip(strings.TrimSpace(began), maxSummary)
		if at, err := time.ParseInLocation(time.DateTime, a.run.ID, time.Local); err == nil && at.Year() >= 1970 {
			a.run.Began(at)
		}
	}
	a.flush()
}

var (
	aiderSearch  = regexp.MustCompile(`^<{5,9} SEARCH>?\s*$`)
	aiderDivider = regexp.MustCompile(`^={5,9}\s*$`)
	aiderReplace = regexp.MustCompile(`^>{5,9} REPLACE\s*$`)
	// aiderTag matches the fences that are used when a file has backticks in it.
	aiderTag = regexp.MustCompile(`^</?(?:source|code|pre|codeblock|sourcecode)>\w*\s*$`)
)

func (a *aider) line(line string) {
	// Aider ends its own lines with two spaces, which tells them from a reply that was cut off inside a block.
	ended, afterNote := strings.HasSuffix(line, "  "), a.afterNote
	marked := !a.inBlock || ended
	// The model's own headings and quotations lack them too.
	quotation := a.spaced && !ended && len(a.reply) > 0 && len(a.notes) == 0 && !hasAnyPrefix(line, "> Tokens: ", "> Applied edit to ")
	a.afterNote = false
	if said, ok := strings.CutPrefix(line+" ", "#### "); ok && marked && !quotation {
		if len(a.reply)+len(a.notes) > 0 {
			a.flush()
		}
		a.prompt, a.inBlock, a.spaced = append(a.prompt, strings.TrimRight(said, " ")), false, ended
	} else if note, ok := strings.CutPrefix(line+" ", "> "); ok && marked && !quotation || afterNote && strings.TrimSpace(line) != "" {
		a.notes, a.inBlock, a.afterNote = append(a.notes, strings.TrimSpace(note)), false, true
	} else if strings.TrimSpace(line) != "" || len(a.reply) > 0 && len(a.notes) == 0 {
		if len(a.notes) > 0 {
			a.flush()
		}
		a.reply = append(a.reply, line)
		a.inBlock = aiderSearch.MatchString(line) || a.inBlock && !aiderReplace.MatchString(line)
	} else if len(a.notes) == 0 && len(a.prompt) > 0 {
		a.flush() // a blank line ends what the user said
	}
}

var (
	aiderModel  = regexp.MustCompile(`^(?:Main model|Models?): (\S+) with`)
	aiderTokens = regexp.MustCompile(`^Tokens: ([\d.,]+k?) sent.*? ([\d.,]+k?) received`)
	aiderCost   = regexp.MustCompile(`Cost: \$([\d.]+) (?:message|request)`)
)

func (a *aider) flush() {
	prompt, reply, notes := strings.Join(a.prompt, "\n"), a.reply, a.notes
	a.prompt, a.reply, a.notes = nil, nil, nil
	switch command, rest, _ := strings.Cut(prompt, " "); {
	case command == "/run" || command == "/test" && rest != "":
		a.command(rest, ranByUser)
	case strings.HasPrefix(command, "!"):
		a.command(prompt[1:], ranByUser)
	case slices.Contains([]string{"/ask", "/code", "/architect"}, command):
		a.run.Prompt(rest)
	case !strings.HasPrefix(command, "/") && prompt != "<blank>":
		a.run.Prompt(prompt)
	}
	for _, note := range notes {
		if model := aiderModel.FindStringSubmatch(note); model != nil {
			a.run.Model = transcript.Clip(model[1], maxSummary)
		}
		if tokens := aiderTokens.FindStringSubmatch(note); tokens != nil {
			a.run.Spend(transcript.Usage{Input: int64(aiderNumber(tokens[1])), Output: int64(aiderNumber(tokens[2]))})
		}
		if spent := aiderCost.FindStringSubmatch(note); spent != nil {
			a.run.Spend(transcript.Usage{Cost: aiderNumber(spent[1])})
		}
	}
	before := a.run.Mark()
	a.edits(reply, notes)
	for _, note := range notes {
		verb, rest, _ := strings.Cut(note, " ")
		hash, _, _ := strings.Cut(rest, " ")
		switch mark, known := a.commits[hash]; {
		case verb == "Running" && len(reply) > 0:
			a.command(rest)
		case verb == "Commit":
			a.commits[hash] = before
		case verb == "Removed:" && known:
			a.run.Rewind(mark)
		case strings.HasSuffix(note, "reflections allowed, stopping."):
			a.run.End(sessions.HitLimit, note)
		}
	}
}

func aiderNumber(text string) float64 {
	number, _ := strconv.ParseFloat(strings.NewReplacer(",", "", "k", "e3").Replace(text), 64) // zero if it is none
	return min(number, 1e12)
}

func (a *aider) command(command string, notices ...string) {
	call := describe("", "bash", object("command", command))
	call.Notices = notices
	a.run.Answer(a.run.Add(call), transcript.Result{Notice: "Aider's history has no output or exit code"})
}

// edits makes a step of each edit in a reply. Aider's notes after it say which were applied.
func (a *aider) edits(reply, notes []string) {
	applied := map[string]bool{}
	for _, note := range notes {
		if name, ok := appliedTo(note); ok {
			applied[name] = true
		}
	}
	// When only some blocks fail, Aider quotes those and names no file as edited.
	quoted := strings.Join(strings.Fields(strings.Join(notes, " ")), " ")
	someApplied := strings.Contains(quoted, "were applied successfully")
	found, prose := aiderEdits(reply, applied)
	a.run.Say(prose)
	edited := map[string]bool{}
	for _, edit := range found {
		call := transcript.Call{Tool: "edit", Arguments: object("path", edit.Path, "search", edit.Old, "replace", edit.New).Get("@ugly").Raw}
		edits(&call, edit)
		done := applied[edit.Path]
		if someApplied && !done {
			done = !strings.Contains(quoted, strings.Join(strings.Fields("SEARCH "+edit.Old+" ====="), " "))
		}
		edited[edit.Path] = true
		a.run.Answer(a.run.Add(call), transcript.Result{Refused: !done})
	}
	for _, note := range notes {
		if name, ok := appliedTo(note); ok && !edited[name] {
			call := transcript.Call{Tool: "edit", Kind: sessions.KindEdit, Command: "edit " + name, Action: replay.Action{Skip: "the history does not show this edit in a form that Stepwind reads"}}
			a.run.Answer(a.run.Add(call), transcript.Result{})
		}
	}
}

func appliedTo(note string) (string, bool) {
	return strings.CutPrefix(strings.ReplaceAll(note, `\`, "/"), "Applied edit to ")
}

// aiderEdits takes the edits out of a reply, in the diff, udiff and whole formats.
func aiderEdits(lines []string, applied map[string]bool) (found []replay.Edit, prose string) {
	var rest []string
	var file, named string // of the last edit, and on the last line that could be a name
	until := func(from int, ends func(string) bool) (string, int) {
		var text strings.Builder
		for ; from < len(lines) && !ends(lines[from]); from++ {
			text.WriteString(lines[from] + "\n")
		}
		return text.String(), from
	}
	for i := 0; i < len(lines); i++ {
		line, next := lines[i], strings.Join(lines[i+1:min(i+3, len(lines))], "\n")
		fence := line[:len(line)-len(strings.TrimLeft(line, "`"))]
		closes := func(other string) bool { return strings.TrimSpace(other) == fence }
		switch edit := (replay.Edit{Op: replay.Replace, Path: cmp.Or(named, file)}); {
		case aiderSearch.MatchString(line):
			edit.Old, i = until(i+1, aiderDivider.MatchString)
			edit.New, i = until(i+1, aiderReplace.MatchString)
			found, file, named = append(found, edit), edit.Path, ""
		case strings.HasPrefix(line, "--- ") && strings.HasPrefix(next, "+++ "):
			name := strings.TrimSpace(lines[i+1][len("+++ "):])
			var hunks string
			hunks, i = until(i+2, func(other string) bool { return hasAnyPrefix(other, "```", "--- ") })
			i--
			if !applied[name] {
				name = strings.TrimPrefix(name, "b/")
			}
			found = append(found, replay.Edit{Op: replay.Patch, Path: name, Chunks: replay.ParseChunks(strings.ReplaceAll(hunks, "@@ ... @@", "@@"))})
		case len(fence) >= 3 && applied[named] && !containsAny(next, "<<<<< SEARCH", "\n+++ "):
			edit.Op = replay.Write
			edit.New, i = until(i+1, closes)
			found, named = append(found, edit), ""
		case len(fence) >= 3 || aiderTag.MatchString(line):
			if len(found) == 0 && !strings.Contains(next, "<<<<< SEARCH") {
				rest = append(rest, line)
			}
		default:
			rest, named = append(rest, line), strings.ReplaceAll(strings.Trim(line, " \t`*#:"), `\`, "/")
			if strings.ContainsAny(named, " \t") && !applied[named] {
				named = ""
			}
		}
	}
	return found, strings.Join(rest, "\n")
}
