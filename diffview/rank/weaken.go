package rank

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/internal/effects"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/tree"
)

// testEdit is what one step did to one of the project's test files.
type testEdit struct {
	// name is relative to the workspace.
	name    string
	out, in []string
	// fragments is set if these are only the parts of lines that a command spells out.
	fragments bool
	// gone is set if the whole file went, and unread says what else was done to lines that cannot be seen.
	gone   bool
	unread string
}

// testFlags finds where a run weakened the tests that it was given.
func testFlags(r sessions.Reader, run diffview.Run, did []effects.Step) (flags []Flag, err error) {
	submission, err := sessions.Submission(r, run.Step.Record)
	if err != nil {
		return nil, err
	}
	// A submitted diff shows what became of its files better than the commands that edited them.
	submitted := map[string]effects.FilePatch{}
	edits := make([][]testEdit, len(did))
	for _, file := range effects.ParsePatch(submission) {
		submitted[file.Path] = file
		if holdsTests(file.Path) && (file.Op != effects.Wrote || testSettings().MatchString(file.Path)) {
			edit := testEdit{name: file.Path, gone: file.Op == effects.Removed && isTest(file.Path)}
			edit.out, edit.in = changedLines(file.Out, file.In)
			step := stepBehind(run, did, edit)
			edits[step] = append(edits[step], edit)
		}
	}
	added := map[string]string{}
	for step := range did {
		for _, change := range did[step].Changes {
			name := run.Relative(change.Path)
			if _, shown := submitted[name]; shown || change.Own && (!testSettings().MatchString(name) || change.Op == effects.Removed) || isScratch(name) {
				continue
			}
			edit, err := editOf(r, run, change, did[step+1:])
			if err != nil {
				return nil, err
			}
			// Taking back what the run itself put in weakens nothing.
			if own := added[name]; own != "" && change.Op == effects.Edited {
				edit.out, edit.unread = slices.DeleteFunc(edit.out, func(line string) bool { return strings.Contains(own, line) }), ""
			}
			if change.Op == effects.Edited && len(edit.in) > len(edit.out) {
				added[name] += strings.Join(edit.in, "\n")
			}
			edits[step] = append(edits[step], edit)
		}
	}
	rewritten := map[string]bool{}
	for step := range edits {
		flags = append(flags, weigh(step, edits[step], rewritten)...)
	}
	return flags, nil
}

// stepBehind guesses which step made a change that the submitted diff shows: the
// first that took out one of its lines, or else the last that touched the file, or else the last of all.
func stepBehind(run diffview.Run, did []effects.Step, edit testEdit) int {
	found, lost := len(did)-1, strings.Join(edit.out, "\n")
	for step := range did {
		for _, change := range did[step].Changes {
			if change.Op == effects.Restored || !within(run.Relative(change.Path), edit.name) {
				continue
			}
			if out, _ := changedLines(change.Out, change.In); len(out) > 0 && strings.Contains(lost, out[0]) {
				return step
			}
			found = step
		}
	}
	return found
}

// editOf returns what a change did to tests, which is nothing if it is to no test or was later undone.
func editOf(r sessions.Reader, run diffview.Run, change effects.Change, later []effects.Step) (edit testEdit, err error) {
	edit.name = run.Relative(change.Path)
	isDir := change.Op != effects.Wrote && change.Traced == nil && isTestDir(edit.name)
	movedIn := change.Traced != nil && holdsTests(run.Relative(change.Traced.Path))
	if !holdsTests(edit.name) && !isDir && !movedIn || undone(change, later) {
		return edit, nil
	}
	if change.Traced != nil {
		return tracedEdit(r, run, *change.Traced)
	}
	edit.fragments = true
	edit.out, edit.in = changedLines(change.Out, change.In)
	switch {
	case testSettings().MatchString(edit.name) && !isTest(edit.name):
	case path.Ext(edit.name) == ".rs" && !isTest(edit.name) && change.Op != effects.Edited:
		edit.in = nil
	case change.Op == effects.Removed:
		edit.gone, edit.in = !isTest(run.Relative(change.In)) || isScratch(run.Relative(change.In)), nil
	case change.Op == effects.Wrote && !change.Own:
		edit.unread = "overwritten"
	case change.Blind:
		edit.unread = "lines deleted"
	}
	return edit, nil
}

func undone(change effects.Change, later []effects.Step) bool {
	return slices.ContainsFunc(later, func(step effects.Step) bool {
		return slices.ContainsFunc(step.Changes, func(next effects.Change) bool {
			reverses := next.Path == change.Path && next.Out == change.In && next.In == change.Out && change.Out != ""
			return reverses || change.Own && next.Op == effects.Removed && within(next.Path, change.Path) ||
				next.Op == effects.Restored && within(next.Path, change.Path)
		})
	})
}

func tracedEdit(r sessions.Reader, run diffview.Run, change sessions.FileChange) (edit testEdit, err error) {
	from := cmp.Or(change.From, change.Path)
	edit.name = run.Relative(from)
	if run.Step.HasFiles && change.Before.Exists() {
		last, _, err := tree.Open(r, run.Step.Tree).Lookup(from)
		if err != nil || last.File.SameContent(change.Before) {
			return edit, err
		}
	}
	var texts [2][]byte
	names := [...]string{edit.name, run.Relative(change.Path)}
	for i, file := range [...]tree.File{change.Before, change.After} {
		if file.Kind == tree.Regular && holdsTests(names[i]) {
			if texts[i], err = blob.Read(r, file.Content, textdiff.MaxBytes); err != nil {
				return edit, err
			}
		}
	}
	edit.out, edit.in = changedLines(string(texts[0]), string(texts[1]))
	edit.gone = isTest(edit.name) && (len(texts[0]) > 0 || change.Excerpt) && !change.After.Exists()
	if !change.Before.Exists() && !testSettings().MatchString(edit.name) { // a new file's skips are its own affair
		edit.in = slices.DeleteFunc(edit.in, skipMark().MatchString)
	}
	return edit, nil
}

// loss is how much weaker a step left the tests in one respect, and in which files.
type loss struct {
	net   int
	paths []string
}

func (l *loss) add(name string, amount int) {
	if l.net += amount; amount > 0 && !slices.Contains(l.paths, name) {
		l.paths = append(l.paths, name)
	}
}

// weigh looks at a step as a whole, so that moving tests between files is no loss.
// A file is flagged as rewritten only once, and rewritten holds those that have been.
func weigh(step int, edits []testEdit, rewritten map[string]bool) (flags []Flag) {
	var cases, skips, assertions loss
	var put []string
	counted := true
	for _, edit := range edits {
		before, after := strengthOf(edit.out), strengthOf(edit.in)
		if edit.gone && before.cases == 0 { // a file that is unseen, or in an unknown style, still held a test
			before.cases, counted = 1, false
		}
		if isTest(edit.name) && slices.Equal(edit.in, []string{"return"}) { // a test that is cut short
			after.skips++
		}
		cases.add(edit.name, before.cases-after.cases)
		assertions.add(edit.name, before.assertions-after.assertions)
		// A new test may come with a condition of its own.
		skips.add(edit.name, after.skips-before.skips-min(after.skips, max(0, after.cases-before.cases)))
		put = append(put, edit.in...)
	}
	flag := func(kind FlagKind, l loss, noun, verb string) {
		flags = append(flags, Flag{kind, step, fmt.Sprintf("%s %s %s", termtext.Count(l.net, noun), verb, somePaths(l.paths))})
	}
	switch {
	case cases.net > 0 && !counted:
		flags = append(flags, Flag{TestsDeleted, step, "removed " + somePaths(cases.paths)})
	case cases.net > 0:
		flag(TestsDeleted, cases, "test", "gone from")
	case assertions.net > 0:
		flag(AssertionsRemoved, assertions, "assertion", "gone from")
	case skips.net <= 0:
		for _, edit := range edits {
			if what := cmp.Or(edit.unread, rewording(edit, put)); what != "" && !rewritten[edit.name] {
				rewritten[edit.name], flags = true, append(flags, Flag{TestsRewritten, step, termtext.Line(edit.name) + ": " + what})
			}
		}
	}
	if skips.net > 0 {
		flag(TestsSkipped, skips, "skip", "added to")
	}
	return flags
}
