package provenance

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/tree"
)

// Blamed is a file with the step behind each of its lines.
type Blamed struct {
	Path  string
	Lines []Line
	// Notice is set if the file may since have changed unseen.
	Notice string
}

// Line is one line of a file, without its ending.
type Line struct {
	Text string
	// Step is nil if the line came with the image or from another session, or if a transcript does not show who wrote it.
	Step *sessions.Step
	// Path is the name that the file had when Step wrote the line.
	Path string
	// PID and Program are those of the last process to write the file in that step, if it is known.
	PID     int
	Program string
}

// Blame finds the step that wrote each line of a file, as the file was at a step.
func Blame(ctx context.Context, r sessions.Reader, at sessions.Position, name string) (Blamed, error) {
	name, err := inTraces(ctx, r, at, name)
	if err != nil {
		return Blamed{}, err
	}
	b := blamer{ctx: ctx, reader: r, Blamed: Blamed{Path: name}}
	started, err := b.startShared(at)
	if err != nil {
		return Blamed{}, err
	}
	for touch, err := range traces(ctx, r, at, at.Step.Number, 0, false) {
		if err != nil {
			return Blamed{}, err
		}
		i := slices.IndexFunc(touch.Changes, func(c sessions.FileChange) bool { return c.Path == name })
		if i < 0 {
			if i = slices.IndexFunc(touch.Changes, func(c sessions.FileChange) bool { return c.From == name }); i >= 0 && !started {
				return Blamed{}, sessions.Errorf(sessions.ErrNotFound, "step %d renamed %s to %s: blame that instead", touch.Step.Number, name, touch.Changes[i].Path)
			}
			continue
		}
		change := touch.Changes[i]
		if !started {
			if started, err = true, b.start(at, touch.Step, change); err != nil {
				return Blamed{}, err
			}
		}
		if change.Excerpt {
			break
		}
		// Between two edits that a transcript shows, a command may have changed the file.
		if err := b.goBack(change.After, Line{}); err != nil {
			return Blamed{}, err
		}
		if err := b.goBack(change.Before, Line{Step: &touch.Step, Path: name, PID: change.PID, Program: change.Program}); err != nil {
			return Blamed{}, err
		}
		if len(b.open) == 0 {
			break
		}
		if change.From != "" {
			name = change.From
		}
	}
	if !started && !at.Step.HasFiles {
		return Blamed{}, sessions.Errorf(sessions.ErrNotFound, "the transcript shows no edit of %s up to %s, though a command may have changed it: `stepwind rerun %s --name NAME` finds out", name, at, at.Session.Name)
	} else if !started {
		return Blamed{}, sessions.Errorf(sessions.ErrNotFound, "no step up to %s wrote %s: if there is such a file, it is as the image had it", at, name)
	}
	if b.space != "" && slices.ContainsFunc(b.Lines, func(line Line) bool { return line.Step == nil }) {
		b.Notice = fmt.Sprintf("lines with no step came from outside this session: `stepwind shared log %s` lists who wrote when", b.space)
	}
	return b.Blamed, nil
}

// blamer goes back through the versions of a file.
type blamer struct {
	Blamed
	ctx    context.Context
	reader sessions.Reader
	// space holds the file, if it is shared.
	space string

	// version is the one reached so far. For each of its lines that is
	// in the last version too, open maps its number to its index there.
	version tree.File
	text    []string
	open    map[int]int
}

// start takes up the last version, or says why it has no lines.
func (b *blamer) start(at sessions.Position, step sessions.Step, last sessions.FileChange) (err error) {
	file, rerun := last.After, fmt.Sprintf("`stepwind rerun %s --name NAME` gets the real files", at.Session.Name)
	switch {
	case !file.Exists():
		return sessions.Errorf(sessions.ErrNotFound, "step %d deleted %s: blame it at %s", step.Number, b.Path, at.Session.Ref(step.Number-1))
	case file.Kind == tree.Symlink:
		return sessions.Errorf(sessions.ErrInvalid, "%s is a symlink to %s: blame that instead", b.Path, file.Target)
	case file.Kind != tree.Regular:
		return sessions.Errorf(sessions.ErrInvalid, "%s is a %s, and has no lines: `stepwind history` lists the steps that changed it", b.Path, file.Kind)
	case last.Excerpt:
		return sessions.Errorf(sessions.ErrInvalid, "the transcript shows only parts of %s: %s", b.Path, rerun)
	case !at.Step.HasFiles:
		b.Notice = fmt.Sprintf("this is the file as the transcript last shows it, at step %d; %s", step.Number, rerun)
	}
	var isText bool
	if b.text, isText, err = b.read(file); err == nil && !isText {
		return sessions.Errorf(sessions.ErrInvalid, "%s is binary, or over the limit of %s or %d lines: step %d last changed it, and `stepwind history` lists the others",
			b.Path, termtext.Bytes(textdiff.MaxBytes), textdiff.MaxLines, step.Number)
	}
	b.version, b.open = file, make(map[int]int, len(b.text))
	for i, line := range b.text {
		b.Lines, b.open[i+1] = append(b.Lines, Line{Text: strings.TrimSuffix(line, "\r")}), i
	}
	return err
}

// startShared takes up a shared file as the step saw it, since others may have written it last.
func (b *blamer) startShared(at sessions.Position) (started bool, err error) {
	for _, view := range at.Step.Shared {
		if name, inside := sessions.Below(view.Path, b.Path); inside {
			entry, found, err := tree.Open(b.reader, view.Files).Lookup(name)
			if err == nil && !found {
				err = sessions.Errorf(sessions.ErrNotFound, "there is no file %s at %s", b.Path, at)
			}
			if err != nil {
				return false, err
			}
			b.space = view.Space
			return true, b.start(at, at.Step, sessions.FileChange{After: entry.File})
		}
	}
	return false, nil
}

// read drops the newlines, so that adding one after the last line does not count as writing it.
func (b *blamer) read(file tree.File) (lines []string, isText bool, err error) {
	if file.Size() > textdiff.MaxBytes {
		return nil, false, nil
	}
	data, err := blob.Read(b.reader, file.Content, textdiff.MaxBytes)
	for line := range strings.Lines(string(data)) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	if err != nil || textdiff.IsBinary(data) || len(lines) > textdiff.MaxLines {
		return nil, false, err
	}
	return lines, true, nil
}

// goBack moves to an earlier version, and lays the lines that it lacks to an author, which has no Text.
func (b *blamer) goBack(earlier tree.File, author Line) error {
	if earlier.SameContent(b.version) {
		return nil
	}
	text, _, err := b.read(earlier)
	if err != nil {
		return err
	}
	diff, err := textdiff.CompareLines(b.ctx, text, b.text, nil)
	if err != nil {
		return err
	}
	open := make(map[int]int, len(b.open))
	for _, line := range diff.Lines {
		if index, isOpen := b.open[line.B]; isOpen && line.Op == textdiff.Equal {
			open[line.A] = index
		} else if isOpen {
			author.Text = b.Lines[index].Text
			b.Lines[index] = author
		}
	}
	b.version, b.text, b.open = earlier, text, open
	return nil
}
