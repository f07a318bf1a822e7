package files

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/tree"
)

// Exported sums up an export.
type Exported struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// Skipped lists what has no contents to copy, such as sockets.
	Skipped []string `json:"skipped"`
}

type exportItem struct {
	Entry
	local string // relative to the destination
}

// Export copies a file, or the contents of a directory, into a directory on
// the host. Nothing is written outside that, whatever symlinks the guest made,
// and setuid bits are dropped. Unless overwrite is set, it writes nothing if a
// file is in the way. Each file appears whole or not at all.
func (v *View) Export(ctx context.Context, name, dir string, overwrite bool) (Exported, error) {
	done := Exported{Skipped: []string{}}
	top, err := v.Stat(name)
	if err != nil {
		return done, err
	}
	items := []exportItem{{top, top.Name()}}
	if top.Kind == tree.Dir {
		if items, err = v.collect(ctx, top.Path, top, nil); err != nil {
			return done, err
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return done, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return done, err
	}
	defer root.Close()
	for _, item := range items {
		if info, err := root.Lstat(item.local); err == nil && !overwrite && (item.Kind != tree.Dir || !info.IsDir()) {
			return done, sessions.Errorf(sessions.ErrConflict, "%s already exists: choose another directory, or pass --force to replace it", filepath.Join(dir, item.local))
		}
	}

	linked := map[tree.File]string{}
	for _, item := range items {
		if item.Kind > tree.Symlink {
			done.Skipped = append(done.Skipped, item.Path)
			continue
		}
		if err := errors.Join(ctx.Err(), v.exportItem(root, item, linked)); err != nil {
			return done, fmt.Errorf("export %s: %w", item.Path, err)
		}
		if item.Kind != tree.Dir {
			done.Files, done.Bytes = done.Files+1, done.Bytes+item.Size
		}
	}
	// Directories come last, as filling one changes its time and needs it writable.
	for _, item := range slices.Backward(items) {
		if item.Kind == tree.Dir {
			err = errors.Join(err, setAttributes(root, item.local, item.File))
		}
	}
	return done, err
}

// collect never resolves a path again: a guest can report files below what is a symlink, even one to its parent.
func (v *View) collect(ctx context.Context, top string, dir Entry, items []exportItem) ([]exportItem, error) {
	entries, err := v.list(dir)
	for i := 0; err == nil && i < len(entries); i++ {
		items = append(items, exportItem{entries[i], strings.TrimLeft(entries[i].Path[len(top):], "/")})
		if err = ctx.Err(); err == nil && entries[i].Kind == tree.Dir {
			items, err = v.collect(ctx, top, entries[i], items)
		}
	}
	return items, err
}

// exportItem writes under another name first, so that a failure leaves the file that was there, or none.
func (v *View) exportItem(root *os.Root, item exportItem, linked map[tree.File]string) error {
	info, err := root.Lstat(item.local)
	taken := err == nil
	if item.Kind == tree.Dir {
		if taken && info.IsDir() {
			return nil
		} else if taken {
			_ = root.Remove(item.local) // if it stays, Mkdir says so
		}
		return root.Mkdir(item.local, 0o700)
	}
	partial := filepath.Join(filepath.Dir(item.local), ".stepwind-"+rand.Text())
	err = v.create(root, partial, item, linked)
	if err == nil && taken && info.IsDir() {
		err = root.Remove(item.local)
	}
	if err == nil {
		err = root.Rename(partial, item.local)
	}
	if err != nil {
		_ = root.Remove(partial) // it may not have been made
	}
	return err
}

// create keeps hard links as links, or one file with many names could fill the host's disk.
func (v *View) create(root *os.Root, name string, item exportItem, linked map[tree.File]string) error {
	if item.Kind == tree.Symlink {
		return root.Symlink(item.Target, name)
	}
	if item.Link != 0 {
		if first, ok := linked[item.File]; ok && root.Link(first, name) == nil {
			return nil
		}
		linked[item.File] = item.local
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(v.copyContent(file, item.Entry), file.Close()); err != nil {
		return err
	}
	return setAttributes(root, name, item.File)
}

// copyContent keeps holes as holes, so that a huge sparse file cannot fill the host's disk.
func (v *View) copyContent(file *os.File, entry Entry) error {
	if entry.InImage {
		source, err := v.Read(entry)
		if err != nil {
			return err
		}
		defer source.Close()
		_, err = io.Copy(file, source)
		return err
	}
	reader := blob.NewReader(v.exact, entry.Content)
	for next := int64(0); ; {
		offset, data, err := reader.DataFrom(next)
		if errors.Is(err, io.EOF) {
			return file.Truncate(entry.Size)
		}
		if err == nil {
			_, err = file.WriteAt(data, offset)
		}
		if err != nil {
			return err
		}
		next = offset + int64(len(data))
	}
}

func setAttributes(root *os.Root, name string, file tree.File) error {
	modified := time.Unix(0, file.ModTime)
	return errors.Join(root.Chtimes(name, modified, modified), root.Chmod(name, fs.FileMode(file.Mode).Perm()))
}
