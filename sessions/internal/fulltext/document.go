// Package fulltext gathers the searchable text of a step, reduces it to terms
// for an index, and finds phrases in it.
package fulltext

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
)

// The limits on what is searched of one step.
const (
	maxStream       = 4 << 20 // half from its start, and half from its end
	maxPaths        = 16 << 20
	maxFile         = 1 << 20
	maxChangedBytes = 8 << 20
	maxChangedFiles = 2000
)

// Document is the searchable text of a step.
type Document struct {
	passages []passage
	// Partial is set if a limit left some text out.
	Partial bool
}

type passage struct {
	field   sessions.Field
	path    string
	removed bool
	text    string
}

// Load gathers a step's text, or only that of some fields. Along with an
// error it returns whatever could be read.
func Load(objects object.Getter, step sessions.Record, only []sessions.Field) (*Document, error) {
	d := new(Document)
	wanted := func(field sessions.Field) bool { return len(only) == 0 || slices.Contains(only, field) }
	var err error
	d.add(passage{field: sessions.FieldCommand, text: step.Command})
	if wanted(sessions.FieldOutput) {
		for _, stream := range []sessions.Stream{step.Output.Stderr, step.Output.Stdout, step.Output.Background} {
			err = errors.Join(err, d.addStream(objects, stream.Data))
		}
	}
	d.add(passage{field: sessions.FieldPrompt, text: step.Agent.Prompt})
	d.add(passage{field: sessions.FieldReasoning, text: step.Agent.Reasoning})
	d.add(passage{field: sessions.FieldReasoning, text: step.Agent.Reply})
	if step.Counts.Changed() > 0 && (wanted(sessions.FieldPath) || wanted(sessions.FieldChange)) || step.HasFiles && wanted(sessions.FieldProcess) {
		trace, traceErr := step.LoadTrace(objects)
		d.addProcesses(trace, step.Command, wanted(sessions.FieldCommand))
		d.addPaths(trace.Files)
		if err = errors.Join(err, traceErr); wanted(sessions.FieldChange) {
			err = errors.Join(err, d.addChanges(objects, trace.Files))
		}
	}
	d.passages = slices.DeleteFunc(d.passages, func(p passage) bool { return !wanted(p.field) })
	return d, err
}

func (d *Document) add(p passage) {
	if p.text != "" {
		d.passages = append(d.passages, p)
	}
}

func (d *Document) addStream(objects object.Getter, data blob.Blob) error {
	starts, length := []int64{0}, data.Size
	if data.Size > maxStream {
		starts, length, d.Partial = []int64{0, data.Size - maxStream/2}, maxStream/2, true
	}
	for _, start := range starts {
		text, err := io.ReadAll(io.NewSectionReader(blob.Open(objects, data), start, length))
		if err != nil {
			return err
		}
		d.add(passage{field: sessions.FieldOutput, text: string(text)})
	}
	return nil
}

// addProcesses leaves out those that the command spells out, if that is searched too.
func (d *Document) addProcesses(trace sessions.Trace, command string, searched bool) {
	const longest = 64 << 10 // beyond it, comparing each process with the command would be slow
	lines, unquote := trace.CommandLines(), strings.NewReplacer(`'`, "", `"`, "")
	if searched && len(command) <= longest {
		command = unquote.Replace(command)
		lines = slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(command, unquote.Replace(line)) })
	}
	d.add(passage{field: sessions.FieldProcess, text: strings.Join(lines, "\n")})
}

func (d *Document) addPaths(changes []sessions.FileChange) {
	var paths strings.Builder
	for _, change := range changes {
		if paths.Len() > maxPaths {
			d.Partial = true
			break
		}
		if change.From != "" {
			paths.WriteString(change.From + " -> ")
		}
		paths.WriteString(change.Path + "\n")
	}
	d.add(passage{field: sessions.FieldPath, text: paths.String()})
}

func (d *Document) addChanges(objects object.Getter, changes []sessions.FileChange) error {
	// Edits go first, so that a tree of new dependencies does not crowd them out.
	var edits, others []*sessions.FileChange
	for i := range changes {
		switch change := &changes[i]; {
		case change.Before.Content == change.After.Content:
		case change.Before.Exists() && change.After.Exists():
			edits = append(edits, change)
		default:
			others = append(others, change)
		}
	}
	var read int64
	for n, change := range append(edits, others...) {
		if n == maxChangedFiles || read > maxChangedBytes {
			d.Partial = true
			break
		}
		before, beforeErr := blob.Read(objects, change.Before.Content, maxFile)
		after, afterErr := blob.Read(objects, change.After.Content, maxFile)
		if err := errors.Join(beforeErr, afterErr); err != nil {
			return err
		}
		if read += int64(len(before) + len(after)); bytes.IndexByte(before, 0) >= 0 || bytes.IndexByte(after, 0) >= 0 {
			continue
		}
		d.Partial = d.Partial || max(change.Before.Size(), change.After.Size()) > maxFile
		added, removed := changedLines(string(before), string(after))
		d.add(passage{field: sessions.FieldChange, path: change.Path, text: added})
		d.add(passage{field: sessions.FieldChange, path: change.Path, text: removed, removed: true})
	}
	return nil
}

// changedLines compares texts as bags of lines, which takes linear time and counts no moved line.
func changedLines(before, after string) (added, removed string) {
	if before == "" || after == "" {
		return after, before
	}
	surplus := func(text, other string) string {
		counts := map[string]int{}
		for line := range strings.Lines(other) {
			counts[line]++
		}
		var lines strings.Builder
		for line := range strings.Lines(text) {
			if counts[line]--; counts[line] < 0 {
				lines.WriteString(line)
			}
		}
		return lines.String()
	}
	return surplus(after, before), surplus(before, after)
}
