package importer

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
	"github.com/stepwind/stepwind/sessions/importer/replay"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
)

// A small edit to a large file costs the file's size. To keep an import's time
// linear, only so much work goes into whole files; later edits show as excerpts.
const (
	maxKnownFile = 4 << 20
	workPerRun   = 512 << 20
)

// knownFiles follows the text of files through a run's edits, as far as the transcript gives it.
type knownFiles struct {
	objects object.GetPutter
	editor  replay.Editor
	// byName holds the contents by base name, then by path.
	byName map[string]map[string]blob.Blob
	work   int
}

func newKnownFiles(objects object.GetPutter) *knownFiles {
	return &knownFiles{objects: objects, byName: map[string]map[string]blob.Blob{}}
}

// trace says what a step did to files.
func (k *knownFiles) trace(step transcript.Step, action replay.Action, dir string) (sessions.Trace, error) {
	trace := sessions.Trace{Source: "transcript"}
	// A script may fail after its patch was applied.
	exit, patched := step.Result.Exit, action.Code != "" && strings.Contains(step.Result.Stdout, "Success. Updated")
	if step.Result.Refused || step.Result.Failed || len(action.Edits) > 0 && exit != nil && *exit != 0 && !patched {
		return trace, nil
	}
	if action.Read != "" {
		trace.Read = []string{replay.Resolve(dir, action.Read)}
	}
	if step.Call.Kind == sessions.KindExec && len(action.Edits) == 0 {
		k.forgetNamedIn(step.Call.Command)
	}
	for _, touch := range step.Result.Touched {
		change := sessions.FileChange{Path: touch.Path, Excerpt: true}
		if touch.Op != sessions.Created {
			change.Before = regular(blob.Blob{})
		}
		if touch.Op != sessions.Deleted {
			change.After = regular(blob.Blob{})
		}
		trace.Files = append(trace.Files, change)
	}
	for edits := action.Edits; len(edits) > 0; {
		n := 1
		for n < len(edits) && edits[n].Path == edits[0].Path {
			n++
		}
		change, err := k.change(edits[:n], dir, step.Result.Existed)
		if err != nil {
			return trace, err
		}
		trace.Files, edits = append(trace.Files, change), edits[n:]
	}
	slices.SortStableFunc(trace.Files, func(a, b sessions.FileChange) int { return tree.Compare(a.Path, b.Path) })
	return trace, nil
}

// change works out what edits did to their one file.
func (k *knownFiles) change(edits []replay.Edit, dir string, existed bool) (change sessions.FileChange, err error) {
	last := edits[len(edits)-1]
	change.Path = replay.Resolve(dir, last.Path)
	before := edits[0].Before
	if before == nil {
		if before, err = k.read(change.Path); err != nil {
			return change, err
		}
	}
	after, whole := k.apply(edits, dir, before)
	if change.Excerpt = !whole || before == nil && existed; !whole {
		before, after = excerpts(edits)
	} else if change.Excerpt {
		before = new("")
	}
	delete(k.byName[path.Base(change.Path)], change.Path)
	if last.MoveTo != "" {
		change.From, change.Path = change.Path, replay.Resolve(dir, last.MoveTo)
	}
	if change.Before, err = k.store(before); err != nil {
		return change, err
	}
	if change.After, err = k.store(after); err == nil && whole && after != nil {
		k.remember(change.Path, change.After.Content)
	}
	return change, err
}

// apply returns the whole file after the edits, if it can be known.
func (k *knownFiles) apply(edits []replay.Edit, dir string, before *string) (after *string, whole bool) {
	last := edits[len(edits)-1]
	if last.After != nil {
		return last.After, true
	}
	size := 0
	if before != nil {
		size = len(*before)
	}
	work := 0
	for _, edit := range edits {
		out, in := edit.Excerpts()
		if edit.All && size+len(in)*(size/max(len(out), 1)) > workPerRun {
			return nil, false
		}
		work += size * (1 + len(edit.Chunks)/8)
		size += len(in)
	}
	if k.work+work > workPerRun && (len(edits) > 1 || last.Op != replay.Write) {
		return nil, false
	}
	k.work += work
	name := replay.Resolve(dir, last.Path)
	changes, err := k.editor.Apply(dir, edits, func(wanted string) (*string, error) {
		if wanted == name {
			return before, nil
		}
		return nil, nil
	})
	if err != nil {
		return nil, false
	}
	if after = changes[len(changes)-1].After; after != nil && last.Op != replay.Write {
		k.work += len(*after)
	}
	return after, true
}

func excerpts(edits []replay.Edit) (before, after *string) {
	var out, in strings.Builder
	for _, edit := range edits {
		taken, put := edit.Excerpts()
		out.WriteString(wholeLines(taken))
		in.WriteString(wholeLines(put))
	}
	if edits[len(edits)-1].Op == replay.Delete {
		return new(out.String()), nil
	}
	return new(out.String()), new(in.String())
}

func wholeLines(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

func regular(content blob.Blob) tree.File {
	return tree.File{Kind: tree.Regular, Mode: 0o644, Content: content}
}

func (k *knownFiles) store(text *string) (tree.File, error) {
	if text == nil {
		return tree.File{}, nil
	}
	content, err := blob.Store(k.objects, []byte(*text))
	return regular(content), err
}

func (k *knownFiles) read(name string) (*string, error) {
	content, known := k.byName[path.Base(name)][name]
	if !known || k.work > workPerRun {
		return nil, nil
	}
	k.work += int(content.Size)
	text, err := blob.Read(k.objects, content, maxKnownFile)
	return new(string(text)), err
}

func (k *knownFiles) remember(name string, content blob.Blob) {
	name = strings.Clone(name)
	base := path.Base(name)
	if k.byName[base] == nil {
		k.byName[base] = map[string]blob.Blob{}
	}
	if content.Size <= maxKnownFile {
		k.byName[base][name] = content
	}
}

var writesFiles = regexp.MustCompile(`[^2&]>|\b(?:sed -i|mv|cp|rm|tee|patch|git (?:checkout|restore|apply))\b`)

// forgetNamedIn drops the files that a shell command may have changed out of our sight.
func (k *knownFiles) forgetNamedIn(command string) {
	if len(k.byName) > 0 && writesFiles.MatchString(command) {
		for word := range strings.FieldsFuncSeq(command, func(r rune) bool { return strings.ContainsRune(" \t\n/'\";<>&|()", r) }) {
			delete(k.byName, word)
		}
	}
}
