package provenance

import (
	"context"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/stepwind/stepwind/sessions"
)

// lookingTools are the agents' tools that only plan or search. Any other may have done anything.
var lookingTools = []string{
	"TodoWrite", "write_todos", "update_plan", "task_tracker", "think", "finish",
	"Glob", "Grep", "LS", "WebFetch", "WebSearch", "glob", "list_directory", "search_file_content",
}

// FilesUnknown reports whether a step may have changed files that its trace
// does not list. A transcript shows what an edit tool did, but not what a command did.
func FilesUnknown(step sessions.Record) bool {
	if step.HasFiles || step.Call.Refused {
		return false
	}
	return step.Kind == sessions.KindExec || step.Kind == sessions.KindTool && !slices.Contains(lookingTools, step.Call.Tool)
}

// Mentions reports whether a step whose files are unknown names a path. The
// last element is enough, since the command may have run in any directory.
func Mentions(step sessions.Record, name string) bool {
	base := path.Base(name)
	inName := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_-.", r) }
	for from := 0; FilesUnknown(step); {
		i := strings.Index(step.Command[from:], base)
		if i < 0 {
			break
		}
		before, _ := utf8.DecodeLastRuneInString(step.Command[:from+i])
		from += i + len(base)
		after, _ := utf8.DecodeRuneInString(step.Command[from:])
		if !inName(before) && !inName(after) {
			return true
		}
	}
	return false
}

// Unknown is what a path's history cannot tell.
type Unknown struct {
	// Steps counts those whose files are unknown, and Mentions has the ones that name the path.
	Steps    int
	Mentions []sessions.Step
}

// FindUnknown looks at the steps up to at for those that may have changed a path unseen.
func FindUnknown(ctx context.Context, r sessions.Reader, at sessions.Position, name string) (Unknown, error) {
	var unknown Unknown
	if at.Step.HasFiles {
		return unknown, nil
	}
	for step, err := range sessions.Walk(ctx, r, at.Step.ID, 0, at.Step.Number) {
		if err != nil {
			return unknown, err
		}
		if FilesUnknown(step.Record) {
			unknown.Steps++
		}
		if Mentions(step.Record, Locate(at.Session, name)) {
			unknown.Mentions = append(unknown.Mentions, step)
		}
	}
	return unknown, nil
}
