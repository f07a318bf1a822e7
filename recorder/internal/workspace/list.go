package workspace

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/sessions/gitignore"
)

// listed is an entry as the folder has it. Its info is nil if it could not be looked at.
type listed struct {
	entry
	children []listed
	// err is why it could not be read. Fatal is a failure that ends the copy even if git ignores the entry.
	err, fatal error
}

// lister reads directories side by side, since a large project's time goes on the system call for each file.
type lister struct {
	*Copy
	ctx   context.Context
	group errgroup.Group

	mu    sync.Mutex
	count int
}

// list finds all that is not excluded below a directory, but for what is in a .git or in the store.
func (c *Copy) list(ctx context.Context, dir entry, in rules) *listed {
	l, top := &lister{Copy: c, ctx: ctx}, &listed{entry: dir}
	l.group.SetLimit(2 * runtime.GOMAXPROCS(0))
	l.read(top, in)
	_ = l.group.Wait() // failures are in the entries
	c.entries = slices.Grow(c.entries, l.count+1)
	return top
}

func (l *lister) read(dir *listed, in rules) {
	if dir.fatal = l.ctx.Err(); dir.fatal != nil {
		return
	}
	var children []fs.DirEntry
	if children, dir.err = os.ReadDir(dir.source); dir.err != nil {
		return
	}
	if in, dir.fatal = l.enter(&dir.entry, children, in); dir.fatal != nil {
		return
	}
	excluded := l.excludes(in.listed)
	inCopy, onHost := strings.TrimPrefix(dir.name+"/", "./"), strings.TrimSuffix(dir.source, "/")+"/"
	dir.children = make([]listed, 0, len(children))
	for _, child := range children {
		e := listed{entry: entry{name: inCopy + child.Name(), source: onHost + child.Name(), ignoredWith: dir.ignoredWith}}
		isGit := child.Name() == ".git"
		if excluded.Match(e.name, child.IsDir() || isGit) {
			continue
		}
		if e.ignoredWith == "" && !isGit && in.ignored.Match(l.Source.Prefix+e.name, child.IsDir()) {
			e.ignoredWith = e.name
		}
		e.info, e.err = os.Lstat(e.source)
		dir.children = append(dir.children, e)
		if e.err == nil && e.info.IsDir() && !isGit && !os.SameFile(e.info, l.store) {
			l.readBeside(&dir.children[len(dir.children)-1], in)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count += len(dir.children)
	l.meter.say(func() string { return fmt.Sprintf("listing the workspace: %d files", l.count) })
}

// readBeside reads a directory in another goroutine, if one is free.
func (l *lister) readBeside(dir *listed, in rules) {
	if !l.group.TryGo(func() error { l.read(dir, in); return nil }) {
		l.read(dir, in)
	}
}

// rules are those in force in one directory.
type rules struct {
	// ignored takes paths from the top of the repository, and listed those from the workspace.
	ignored, listed gitignore.Rules
}

func (c *Copy) excludes(listed gitignore.Rules) gitignore.Rules {
	return listed.With("", []byte(strings.Join(c.options.Exclude, "\n")))
}

// enter adds a directory's own rules to those from above.
func (c *Copy) enter(dir *entry, children []fs.DirEntry, in rules) (rules, error) {
	relative := strings.TrimPrefix(dir.name+"/", "./")
	for _, child := range children {
		if child.Name() != IgnoreFile && child.Name() != ".gitignore" || child.IsDir() {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir.source, child.Name()))
		if child.Name() == IgnoreFile {
			if err != nil { // it may name what must stay out
				return in, err
			}
			in.listed = in.listed.With(strings.TrimSuffix(relative, "/"), text)
			continue
		}
		in.ignored = in.ignored.With(strings.TrimSuffix(c.Source.Prefix+relative, "/"), text)
		// Virtual environments and caches ignore themselves from inside.
		if dir.ignoredWith == "" && dir.name != "." && in.ignored.Match(c.Source.Prefix+relative+".gitignore", false) && ignoresAll(text) {
			dir.ignoredWith = dir.name
		}
	}
	return in, nil
}

func ignoresAll(text []byte) bool {
	var own gitignore.Rules
	return own.With("", text).Match("any name", true) && !strings.Contains(string(text), "!")
}
