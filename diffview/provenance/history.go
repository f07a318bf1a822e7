// Package provenance says which steps made a file what it is: those that
// touched its path, and the one that wrote each line. It reads only traces.
package provenance

import (
	"cmp"
	"context"
	"iter"
	"path"
	"slices"

	"github.com/stepwind/stepwind/sessions"
)

// Touch is what one step did to a path, or to what is below it.
type Touch struct {
	Step    sessions.Step
	Changes []sessions.FileChange
	Read    []string
	Shared  []sessions.SharedUse
}

// Trace returns the touch as the part of its step's trace that it is.
func (t Touch) Trace() sessions.Trace {
	return sessions.Trace{Files: t.Changes, Read: t.Read, Shared: t.Shared}
}

// Locate returns the clean path that a name stands for in a session's workspace.
func Locate(session sessions.Session, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(session.Config.WorkDir, name)
}

// inTraces returns the path under which traces, which may be masked, have a name.
func inTraces(ctx context.Context, r sessions.Reader, at sessions.Position, name string) (string, error) {
	masked, err := sessions.MaskedNamesAt(ctx, r, at)
	return masked.Mask(Locate(at.Session, name)), err
}

// History lists the steps up to at that changed a file or a directory, in
// order. It follows renames back to a file's earlier names and, if the file
// was last renamed away, on to its later ones. With reads, reading counts too.
func History(ctx context.Context, r sessions.Reader, at sessions.Position, name string, reads bool) ([]Touch, error) {
	name, err := inTraces(ctx, r, at, name)
	if err != nil {
		return nil, err
	}
	touches, err := follow(traces(ctx, r, at, at.Step.Number, 0, reads), name, names.earlier)
	if err != nil {
		return nil, err
	}
	slices.Reverse(touches)
	for i, touch := range slices.Backward(touches) {
		if len(touch.Changes) == 0 {
			continue
		}
		if slices.ContainsFunc(touch.Changes, func(c sessions.FileChange) bool { return c.Path == name }) ||
			!slices.ContainsFunc(touch.Changes, func(c sessions.FileChange) bool { return c.From == name }) {
			break
		}
		later, err := follow(traces(ctx, r, at, touch.Step.Number, at.Step.Number, reads), name, names.later)
		return append(touches[:i], later...), err
	}
	return touches, nil
}

// traces yields all that each step did, from one step to another.
func traces(ctx context.Context, r sessions.Reader, at sessions.Position, from, to int, reads bool) iter.Seq2[Touch, error] {
	return func(yield func(Touch, error) bool) {
		for step, err := range sessions.Walk(ctx, r, at.Step.ID, from, to) {
			if err == nil && step.Counts.Changed() == 0 && (!reads || step.Counts.Read == 0) {
				continue
			}
			trace, traceErr := step.LoadTrace(r)
			if !reads {
				trace.Read = nil
			}
			if !yield(Touch{step, trace.Files, trace.Read, trace.Shared}, cmp.Or(err, traceErr)) {
				return
			}
		}
	}
}

// follow keeps what concerns a path, under whichever names it has at each step.
func follow(all iter.Seq2[Touch, error], name string, cross func(names, []sessions.FileChange)) (touches []Touch, err error) {
	followed := names{name: true}
	for touch, err := range all {
		if err != nil {
			return nil, err
		}
		// The copies let go of the rest of a huge trace.
		touch.Changes = slices.Clone(slices.DeleteFunc(touch.Changes, func(c sessions.FileChange) bool { return !followed.cover(c.Path) && !followed.cover(c.From) }))
		touch.Read = slices.Clone(slices.DeleteFunc(touch.Read, func(read string) bool { return !followed.cover(read) }))
		touch.Shared = slices.DeleteFunc(touch.Shared, func(use sessions.SharedUse) bool { return !followed.cover(use.Path) })
		if len(touch.Changes)+len(touch.Read) > 0 {
			touches = append(touches, touch)
		}
		cross(followed, touch.Changes)
		followed[name] = true
	}
	return touches, nil
}

// names is a set of paths, each standing also for all that is below it.
type names map[string]bool

func (n names) cover(name string) bool {
	for ; name != "" && !n[name]; name = path.Dir(name) {
		if name == path.Dir(name) {
			return false
		}
	}
	return name != ""
}

// earlier turns the names that files have after a step into those they had before it.
func (n names) earlier(changes []sessions.FileChange) {
	var gone, come []string
	for _, c := range changes {
		if n.cover(c.Path) && c.From != "" {
			come = append(come, c.From)
		}
		if c.Op() == sessions.Created || c.From != "" && c.Replaced == nil {
			gone = append(gone, c.Path)
		}
	}
	n.replace(gone, come)
}

// later is the reverse of earlier.
func (n names) later(changes []sessions.FileChange) {
	var gone, come []string
	for _, c := range changes {
		if n.cover(c.From) {
			gone, come = append(gone, c.From), append(come, c.Path)
		} else if c.Op() == sessions.Deleted {
			gone = append(gone, c.Path)
		}
	}
	n.replace(gone, come)
}

func (n names) replace(gone, come []string) {
	for _, name := range gone {
		delete(n, name)
	}
	for _, name := range come {
		n[name] = true
	}
}
