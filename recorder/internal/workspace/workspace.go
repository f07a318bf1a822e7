// Package workspace turns a project's folder into the archive that a session starts from. It runs in the client.
package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/gitignore"
)

// IgnoreFile names what to leave out of its folder, in the syntax of .gitignore.
const IgnoreFile = ".stepwindignore"

// Options say what to copy.
type Options struct {
	// Exclude has more patterns, which win over those of every IgnoreFile.
	Exclude []string
	// Disk is the sandbox's room for files, in bytes.
	Disk int64
	// Store is left out, if it is inside the folder.
	Store string
	// Keys are a model's, and are overwritten wherever a file holds one.
	Keys []string
	// Notify takes progress, and word of anything left out.
	Notify func(string)
}

// Copy is a list of files that is ready to be written. Close it afterwards.
type Copy struct {
	// Source says where they come from.
	Source sessions.Source

	options Options
	store   fs.FileInfo
	// entries has parents before their children.
	entries []entry
	// remakeGit is set if the copy needs a repository made for it, which is then in scratch.
	remakeGit bool
	scratch   string
	meter     meter
	// listed is when the listing began.
	listed time.Time
}

type entry struct {
	// name is relative to the workspace, and source is the file on the host.
	name, source string
	info         fs.FileInfo
	// suffix is added to a file's contents.
	suffix string
	// ignoredWith is the outermost file or folder, of this and its parents, that git ignores.
	ignoredWith string
	// unchanged is set if an earlier copy supplies it, and skipped if it could not be read after all.
	unchanged, skipped bool
	// busy is set if it was being written as it was read, so that its stamp does not vouch for its contents.
	busy bool
}

// Locate returns a folder's absolute path, with no symlink in it.
func Locate(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", fmt.Errorf("read the workspace: %w", err)
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", fmt.Errorf("the workspace %s is not a directory", dir)
	}
	return dir, nil
}

// Plan lists what to copy of a folder that Locate returned. It fails if that cannot fit.
func Plan(ctx context.Context, dir string, options Options) (*Copy, error) {
	c := &Copy{Source: sessions.Source{Dir: dir}, options: options, meter: newMeter(options.Notify), listed: time.Now()}
	c.Source.Prefix, c.Source.Ignore = gitignore.Outside(dir)
	c.store, _ = os.Stat(options.Store) // nil matches nothing
	if err := c.plan(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Copy) plan(ctx context.Context) error {
	info, err := os.Stat(c.Source.Dir)
	if err != nil {
		return err
	}
	var top rules
	top.ignored = top.ignored.With("", []byte(strings.Join(c.Source.Ignore, "\n")))
	c.remakeGit = c.Source.Prefix != ""
	if err := c.addDir(c.list(ctx, entry{name: ".", source: c.Source.Dir, info: info}, top)); err != nil {
		return err
	}
	if err := c.addSubfolderRepository(ctx); err != nil {
		return err
	}
	return c.fit(ctx)
}

// Close deletes what was made for the copy.
func (c *Copy) Close() error { return os.RemoveAll(c.scratch) }

// addDir adds what was listed, in order, and tells of what it leaves out.
func (c *Copy) addDir(dir *listed) error {
	if dir.fatal != nil {
		return dir.fatal
	} else if dir.err != nil {
		return c.unreadable(dir.entry, dir.err)
	}
	c.entries = append(c.entries, dir.entry)
	for i := range dir.children {
		if err := c.add(&dir.children[i]); err != nil {
			return err
		}
	}
	return nil
}

func (c *Copy) add(e *listed) error {
	switch {
	case e.info == nil && errors.Is(e.err, fs.ErrNotExist): // deleted just now
	case e.info == nil:
		return c.unreadable(e.entry, e.err)
	case os.SameFile(e.info, c.store):
		c.options.Notify("left out " + e.source + ", which is Stepwind's own store")
	case e.info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
		c.options.Notify("left out " + e.source + ", which is not a file, a directory or a symlink")
	case path.Base(e.name) == ".git":
		return c.addGit(e.entry)
	case e.info.IsDir():
		return c.addDir(e)
	default:
		c.entries = append(c.entries, e.entry)
	}
	return nil
}

// unreadable lets the copy go on without something that git ignores, such as a database's folder that a container made.
func (c *Copy) unreadable(e entry, err error) error {
	if !errors.Is(err, fs.ErrPermission) || e.name == "." {
		return err
	}
	if e.ignoredWith == "" {
		return fmt.Errorf("%w; `--exclude /%s` leaves it out", err, e.name)
	}
	c.options.Notify("left out " + e.name + ", which git ignores and you may not read")
	return nil
}
