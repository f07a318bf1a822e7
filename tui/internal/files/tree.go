// Package files has the panes that show files: a tree of changes, a browser,
// and a viewer that follows either.
package files

import (
	"path"
	"slices"
	"sort"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
)

// A directory starts folded if it is one that tools fill, or if it would take over the pane.
var bulkDirectories = []string{
	"node_modules", "site-packages", "dist-packages", ".venv", "venv", "vendor", "target",
	"__pycache__", ".pytest_cache", ".mypy_cache", ".cache", ".npm", ".cargo", ".git",
}

const (
	maxOpenChildren = 50
	maxOpenOutside  = 30 // changes, for a directory outside the workspace
)

// node is one row of the tree.
type node struct {
	path, label string
	depth       int
	// change is to the path itself, and inside holds the changes below it.
	change *sessions.FileChange
	inside []sessions.FileChange
	open   bool
	read   bool
}

// outline turns changes, which are in tree order, into rows. The workspace's
// come first, without its name. Choices holds the folds that the user has made.
type outline struct {
	workspace string
	choices   map[string]bool
	rows      []node
}

func (o *outline) build(changes []sessions.FileChange, read []string) []node {
	from := sort.Search(len(changes), func(i int) bool { return tree.Compare(changes[i].Path, o.workspace) > 0 })
	to := from + countBelow(changes[from:], o.workspace)
	o.addChildren(changes[from:to], o.workspace, 0)
	if from > 0 && to > from && changes[from-1].Path == o.workspace {
		from-- // its contents speak for it
	}
	o.addChildren(changes[:from], "", 0)
	o.addChildren(changes[to:], "", 0)
	for _, name := range read {
		o.rows = append(o.rows, node{path: name, label: Relative(name, o.workspace), read: true})
	}
	return o.rows
}

// Relative shortens a path that is inside the workspace.
func Relative(name, workspace string) string {
	if workspace == "" || workspace == "/" {
		return name
	}
	return strings.TrimPrefix(name, workspace+"/")
}

// countBelow counts the leading changes that are inside dir.
func countBelow(changes []sessions.FileChange, dir string) int {
	prefix := strings.TrimSuffix(dir, "/") + "/"
	return sort.Search(len(changes), func(i int) bool { return !strings.HasPrefix(changes[i].Path, prefix) })
}

// firstChild splits off the first entry of dir from the changes inside it.
func firstChild(changes []sessions.FileChange, dir string) (child node, rest []sessions.FileChange) {
	child.path = changes[0].Path
	start := min(len(strings.TrimSuffix(dir, "/"))+1, len(child.path))
	if slash := strings.IndexByte(child.path[start:], '/'); slash >= 0 {
		child.path = child.path[:start+slash]
	} else {
		child.change, changes = &changes[0], changes[1:]
	}
	n := 0
	if len(changes) > 0 && countBelow(changes[:1], child.path) > 0 {
		n = countBelow(changes, child.path)
	}
	child.inside = changes[:n]
	return child, changes[n:]
}

func (o *outline) addChildren(changes []sessions.FileChange, dir string, depth int) {
	for len(changes) > 0 {
		var n node
		n, changes = firstChild(changes, dir)
		// A chain of directories with one entry each is one row, unless one has more to tell than that it came or went.
		for len(n.inside) > 0 && !isBulk(n.path) && (n.change == nil || n.change.Op() != sessions.Modified && !isOfFile(n.change)) {
			only, rest := firstChild(n.inside, n.path)
			if len(rest) > 0 {
				break
			}
			n = only
		}
		n.label, n.depth = n.path, depth
		if dir != "" {
			n.label = strings.TrimPrefix(n.path[min(len(dir), len(n.path)):], "/")
		}
		if len(n.inside) > 0 && n.change != nil && isOfFile(n.change) { // it replaced the directory, or the directory it
			o.rows = append(o.rows, node{path: n.path, label: n.label, depth: depth, change: n.change})
			n.change = nil
		}
		n.open = len(n.inside) > 0 && o.isOpen(n)
		if o.rows = append(o.rows, n); n.open {
			o.addChildren(n.inside, n.path, depth+1)
		}
	}
}

// isOfFile is false for a change that concerns only a directory.
func isOfFile(change *sessions.FileChange) bool {
	before, after := change.Before, change.After
	return before.Kind != tree.Dir && after.Kind != tree.Dir || before.Exists() && after.Exists() && before.Kind != after.Kind
}

func isBulk(dir string) bool { return slices.Contains(bulkDirectories, path.Base(dir)) }

func (o *outline) isOpen(dir node) bool {
	if open, chosen := o.choices[dir.path]; chosen {
		return open
	}
	if isBulk(dir.path) || len(dir.inside) > maxOpenOutside && Relative(dir.path, o.workspace) == dir.path {
		return false
	}
	rest := dir.inside
	for n := 0; n < maxOpenChildren && len(rest) > 0; n++ {
		_, rest = firstChild(rest, dir.path)
	}
	return len(rest) == 0
}

// count sums up changes, leaving out the directories that merely hold files.
func count(changes []sessions.FileChange) (c sessions.Counts) {
	byOp := [...]*int{&c.Created, &c.Modified, &c.Deleted, &c.Renamed}
	for i := range changes {
		if change := &changes[i]; isOfFile(change) {
			*byOp[change.Op()]++
		}
	}
	return c
}
