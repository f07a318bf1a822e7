package diffview

import (
	"context"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
)

// State is how the files of two runs differ at one point.
type State struct {
	// Known is false if a run has no files to compare, as transcripts do not.
	Known bool
	// Changes are in tree order. A directory is listed only if nothing below it differs.
	Changes []Change
	LeftOut LeftOut
}

// Change is a path that holds something else in A than in B.
type Change struct {
	Path string
	A, B tree.File
	// Deleted is set if the run that lacks the file started out with it.
	Deleted bool
	// Within is the outermost directory above the path that the other run lacks too, if any.
	Within string
}

// Label says what kind of change it is, such as "only in A" or "deleted in B".
func (c Change) Label() string {
	switch {
	case c.Deleted && c.A.Exists():
		return "deleted in B"
	case c.Deleted:
		return "deleted in A"
	case !c.B.Exists():
		return "only in A"
	case !c.A.Exists():
		return "only in B"
	case !c.A.SameContent(c.B):
		return "changed"
	case c.A.Mode != c.B.Mode:
		return "mode changed"
	}
	return "owner changed"
}

// holds reports whether c is a directory that only one run has, and next lies in it.
func (c Change) holds(next Change) bool {
	return (!c.A.Exists() || !c.B.Exists()) && strings.HasPrefix(next.Path, c.Path+"/")
}

// compareEnds fills in Start and Files.
func (c *Comparison) compareEnds(ctx context.Context) (err error) {
	start := c.firstOwn() - 1
	for side, run := range c.runs() {
		for number, effects := range c.effects[side] {
			if authors(&run.Steps[number]) {
				for _, effect := range effects {
					c.authored[effect.Path] = true
				}
			}
		}
	}
	// What a run is given to start with is authored too.
	given, err := c.treeChanges(ctx, [2]int{start, start})
	if err != nil {
		return err
	}
	for _, change := range given {
		c.authored[change.Path] = true
	}
	if c.Start, err = c.narrow(ctx, given, [2]int{start, start}); err != nil {
		return err
	}
	c.Files, err = c.stateAt(ctx, [2]int{c.A.Step.Number, c.B.Step.Number})
	return err
}

// StateAfter compares all of the files as they stood after a row.
func (c *Comparison) StateAfter(ctx context.Context, row int) (State, error) {
	return c.stateAt(ctx, c.Rows[row].reached)
}

func (c *Comparison) stateAt(ctx context.Context, at [2]int) (State, error) {
	changes, err := c.treeChanges(ctx, at)
	if err != nil {
		return State{}, err
	}
	return c.narrow(ctx, changes, at)
}

func (c *Comparison) hasFiles(at [2]int) bool {
	return c.A.Steps[at[0]].HasFiles && c.B.Steps[at[1]].HasFiles
}

func diffTrees(ctx context.Context, a, b *tree.Tree) (changes []Change, err error) {
	for change, err := range tree.Diff(a, b) {
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return nil, err
		}
		changes = append(changes, Change{Path: change.Path, A: change.Before, B: change.After})
	}
	return changes, nil
}

// maskNames gives changes the names that traces show for them.
func maskNames(changes []Change, names sessions.MaskedNames) []Change {
	for i := range changes {
		change := &changes[i]
		change.Path, change.A.Target, change.B.Target = names.Mask(change.Path), names.Mask(change.A.Target), names.Mask(change.B.Target)
	}
	return changes
}

// StepFiles compares only the paths that the steps of a row changed, as they
// stood after it. For two transcripts it compares what their calls show.
func (c *Comparison) StepFiles(ctx context.Context, row int) (State, error) {
	r := &c.Rows[row]
	at := r.reached
	if c.A.Steps[at[0]].HasFiles != c.B.Steps[at[1]].HasFiles {
		return State{}, nil
	}
	touched := map[string]*[2]*tree.File{}
	for side, step := range [...]*sessions.Step{r.A, r.B} {
		if step == nil {
			continue
		}
		for _, effect := range c.effects[side][step.Number] {
			if touched[effect.Path] == nil {
				touched[effect.Path] = new([2]*tree.File)
			}
			touched[effect.Path][side] = &effect.File
		}
	}
	var changes []Change
	trees := c.filesAt(at)
	for path, files := range touched {
		for side := range files {
			if files[side] != nil {
				continue
			}
			file, err := fileAt(trees[side], trees[1-side], c.names.Exact(path))
			if err != nil {
				return State{}, err
			}
			file.Target = c.names.Mask(file.Target)
			files[side] = &file
		}
		if !files[0].Same(*files[1]) {
			changes = append(changes, Change{Path: path, A: *files[0], B: *files[1]})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return tree.Compare(a.Path, b.Path) })
	state, err := c.narrow(ctx, changes, at)
	state.Known = true
	return state, err
}

// WorkspaceChanges lists how the workspace differs between two positions. It
// leaves out what the options say to, but never a file for holding only noise.
func WorkspaceChanges(ctx context.Context, r sessions.Reader, a, b sessions.Position, options Options) (State, error) {
	workspace := b.Session.Config.WorkDir
	for _, at := range [...]sessions.Position{b, a} {
		if !at.Step.HasFiles {
			return State{}, sessions.Errorf(sessions.ErrInvalid, "%s has no files recorded: record them with `stepwind rerun %s --name NAME`", at, at.Session.Name)
		}
		if other := at.Session.Config.WorkDir; other != workspace {
			return State{}, sessions.Errorf(sessions.ErrInvalid, "%s works in %q and %s in %q, so they have no workspace in common: use `stepwind diff`", a, other, b, workspace)
		}
	}
	filter, err := newFilter(options, b.Session.Config)
	if err != nil {
		return State{}, err
	}
	names, err := sessions.MaskedNamesAt(ctx, r, a, b)
	if err != nil {
		return State{}, err
	}
	changes, err := diffTrees(ctx, tree.Open(r, a.Step.Tree), tree.Open(r, b.Step.Tree))
	prefix := strings.TrimSuffix(names.Mask(workspace), "/") + "/"
	return filter.apply(slices.DeleteFunc(maskNames(changes, names), func(c Change) bool { return !strings.HasPrefix(c.Path, prefix) })), err
}
