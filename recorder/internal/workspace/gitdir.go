package workspace

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A worktree's or a submodule's .git is a file that points into another repository, and a repository may
// borrow another's objects. The copy gets a whole repository instead, so nothing in it leads back to the host's.

// sharedWithWorktrees is what a linked worktree uses of its main repository.
var sharedWithWorktrees = []string{"config", "hooks", "info", "lfs", "logs/refs", "objects", "packed-refs", "refs", "shallow"}

// linksBack is what ties a worktree's or submodule's own directory to other places.
var linksBack = []string{"commondir", "gitdir", "locked", "modules", "worktrees"}

const alternatesFile = "objects/info/alternates"

// gitFiles maps paths in a git directory to the files that go there.
type gitFiles map[string]entry

// addGit adds a .git, whatever it is. No pattern applies inside, where one could only do damage.
func (c *Copy) addGit(dotGit entry) error {
	files := gitFiles{}
	gitDir := dotGit.source
	var err error
	if dotGit.info.IsDir() {
		err = files.add(".", gitDir)
	} else {
		gitDir = gitDirOf(dotGit.source)
		if gitDir == "" || strings.HasPrefix(gitDir, c.Source.Dir+"/") {
			c.entries = append(c.entries, dotGit)
			return nil
		}
		if !isGitDir(gitDir) {
			c.options.Notify("git will not work in the copy, as " + dotGit.source + " points to " + gitDir + ", which is no repository")
			c.entries = append(c.entries, dotGit)
			return nil
		}
		// A worktree's two tables of refs cannot be laid over each other.
		if _, err := os.Stat(filepath.Join(commonDirOf(gitDir), "reftable")); err == nil && commonDirOf(gitDir) != gitDir && dotGit.name == ".git" {
			c.remakeGit = true
			return nil
		}
		err = files.addLinked(gitDir)
	}
	if err == nil {
		err = files.addBorrowed(filepath.Join(commonDirOf(gitDir), "objects"), 0)
	}
	if err != nil {
		return c.unreadable(dotGit, err)
	}
	c.addGitFiles(dotGit, files)
	return nil
}

func (c *Copy) addGitFiles(dotGit entry, files gitFiles) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		e := files[name]
		e.name, e.ignoredWith = path.Join(dotGit.name, name), dotGit.ignoredWith
		c.entries = append(c.entries, e)
	}
}

// gitDirOf returns where a .git file or symlink leads, or "" if it is something else.
func gitDirOf(dotGit string) string {
	if info, err := os.Stat(dotGit); err == nil && info.IsDir() {
		return relativeTo(dotGit, ".")
	}
	text, _ := os.ReadFile(dotGit) // copying it will say what is wrong
	target, found := strings.CutPrefix(string(text), "gitdir: ")
	if !found {
		return ""
	}
	return relativeTo(filepath.Dir(dotGit), target)
}

func commonDirOf(gitDir string) string {
	text, err := os.ReadFile(filepath.Join(gitDir, "commondir"))
	if err != nil {
		return gitDir
	}
	return relativeTo(gitDir, string(text))
}

// relativeTo resolves a path that git has written in a file.
func relativeTo(dir, line string) string {
	name := strings.TrimRight(line, "\r\n")
	if !filepath.IsAbs(name) {
		name = filepath.Join(dir, name)
	}
	if physical, err := filepath.EvalSymlinks(name); err == nil {
		return physical
	}
	return name
}

func isGitDir(dir string) bool {
	_, noHead := os.Stat(filepath.Join(dir, "HEAD"))
	_, noObjects := os.Stat(filepath.Join(commonDirOf(dir), "objects"))
	return noHead == nil && noObjects == nil
}

// add puts a file or a directory of the host's at a path, over what is there.
func (g gitFiles) add(name, source string) error {
	source = relativeTo(source, ".")
	return filepath.WalkDir(source, func(file string, d fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = d.Info()
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		// What else there can be is the socket of git's file monitor.
		if err == nil && info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) == 0 {
			g[path.Join(name, strings.TrimPrefix(file, source))] = entry{source: file, info: info}
		}
		return err
	})
}

// addLinked makes an ordinary repository of a worktree's or a submodule's.
func (g gitFiles) addLinked(gitDir string) error {
	if common := commonDirOf(gitDir); common != gitDir {
		for _, name := range sharedWithWorktrees {
			if err := g.add(name, filepath.Join(common, name)); err != nil {
				return err
			}
		}
	}
	own, err := os.ReadDir(gitDir)
	if err != nil {
		return err
	}
	for _, child := range own {
		if slices.Contains(linksBack, child.Name()) {
			continue
		}
		if err := g.add(child.Name(), filepath.Join(gitDir, child.Name())); err != nil {
			return err
		}
	}
	// In git's settings the last value wins.
	for _, name := range []string{"config", "config.worktree"} {
		if config, found := g[name]; found {
			config.suffix = "\n[core]\n\tbare = false\n\tworktree = ..\n"
			g[name] = config
		}
	}
	return nil
}

// addBorrowed takes in the objects that a directory of objects borrows from others.
func (g gitFiles) addBorrowed(objects string, depth int) error {
	const maxDepth = 5 // git's own limit
	text, _ := os.ReadFile(filepath.Join(objects, "..", alternatesFile))
	for line := range strings.Lines(string(text)) {
		if strings.TrimSpace(line) == "" || line[0] == '#' || depth > maxDepth {
			continue
		}
		lender := relativeTo(objects, line)
		if filepath.Base(lender) != "objects" {
			continue
		}
		if err := errors.Join(g.add("objects", lender), g.addBorrowed(lender, depth+1)); err != nil {
			return err
		}
	}
	delete(g, alternatesFile)
	return nil
}
