package watch

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
)

const (
	maxEntries = 200_000
	maxFile    = 64 << 20
	// clockTick is the coarsest that file systems keep times. A file changed so lately could change again unseen.
	clockTick = 2 * time.Second
)

// stamp tells whether a file may have changed, without reading it.
type stamp struct {
	Inode               uint64
	Size                int64
	Modified, ChangedAt int64
	Settled             bool
}

// scan is the workspace as it is now.
type scan struct {
	tree   object.ID
	stamps map[string]stamp
	// moved maps a file's new path to its old one.
	moved map[string]string
	// leftOut lists paths by the reason that they could not be recorded.
	leftOut [len(reasons)][]string
	// unasked lists the repositories about which git would not answer.
	unasked []string
}

const (
	tooLarge = iota
	unreadable
	tooLate
)

var reasons = [...]string{
	tooLarge:   fmt.Sprintf("over the limit of %d MiB", maxFile>>20),
	unreadable: "not readable",
	tooLate:    "not read in time, and left for a later step",
}

func (s *scan) notices() (notices []string) {
	for _, root := range s.unasked {
		notices = append(notices, fmt.Sprintf("git could not say what it ignores in %s, so those files were recorded too", root))
	}
	for reason, paths := range s.leftOut {
		if len(paths) == 1 {
			notices = append(notices, fmt.Sprintf("%s was left out: %s", paths[0], reasons[reason]))
		} else if len(paths) > 1 {
			notices = append(notices, fmt.Sprintf("%s and %d more were left out: %s", paths[0], len(paths)-1, reasons[reason]))
		}
	}
	return notices
}

type scanner struct {
	scan
	*watcher
	objects object.GetPutter
	ignored map[string]bool
	storeID unix.Stat_t
	// unseen holds the earlier tree's files, until each is found again.
	unseen map[string]tree.File
	edits  []tree.Entry
}

// scan stores what has changed in the workspace since an earlier tree.
func (w *watcher) scan(objects object.GetPutter, earlier object.ID) (*scan, error) {
	s := &scanner{watcher: w, objects: objects, ignored: map[string]bool{}, unseen: map[string]tree.File{}}
	s.stamps, s.moved = make(map[string]stamp, len(w.state.Stamps)), map[string]string{}
	root := w.state.Project
	if err := unix.Stat(w.store.Dir(), &s.storeID); err != nil {
		return nil, err
	}
	for entry, err := range tree.Open(objects, earlier).Walk(root) {
		if err != nil {
			return nil, err
		}
		s.unseen[entry.Path] = entry.File
	}
	if earlier.IsZero() {
		s.edits = ancestors(root)
	}
	s.addIgnored(root)
	if err := s.visitDir(root); err != nil {
		return nil, err
	}
	s.noteDeletions()
	var err error
	s.tree, err = tree.Apply(objects, earlier, s.edits)
	return &s.scan, err
}

// ancestors returns the directories that lead to the workspace, as if any image had them.
func ancestors(dir string) (entries []tree.Entry) {
	for ; dir != "/"; dir = filepath.Dir(dir) {
		file := tree.File{Kind: tree.Dir, Mode: 0o755}
		if info, err := os.Stat(dir); err == nil && info.Mode()&fs.ModeSticky != 0 {
			file.Mode = 0o1777
		}
		entries = append(entries, tree.Entry{Path: dir, File: file, Original: &file})
	}
	return entries
}

// addIgnored notes the paths below root that git ignores. Outside a repository there are none.
func (s *scanner) addIgnored(root string) {
	if s.options.Ignored {
		return
	}
	for dir := root; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			break
		} else if dir == "/" {
			return
		}
	}
	// The agent can write the repository's configuration, and a file monitor named there would be run.
	listing, err := exec.CommandContext(s.ctx, "git", "-C", root, "-c", "core.fsmonitor=false",
		"ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory").Output()
	if err != nil {
		s.unasked = append(s.unasked, root)
	}
	for name := range strings.SplitSeq(string(listing), "\x00") {
		if name = filepath.Join(root, name); name != root {
			s.ignored[name] = true
		}
	}
}

func (s *scanner) visitDir(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.leftOut[unreadable] = append(s.leftOut[unreadable], dir)
		for name := range s.unseen {
			if strings.HasPrefix(name, dir+"/") {
				delete(s.unseen, name)
			}
		}
		return nil
	}
	// Git's listing stops at a submodule or any other inner repository.
	if dir != s.state.Project && slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == ".git" }) {
		s.addIgnored(dir)
	}
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		if s.ignored[dir] {
			s.ignored[name] = true
		}
		if slices.Contains(s.state.Worktrees, name) {
			delete(s.ignored, name)
		}
		// As in git, a path that is already recorded is not ignored.
		if entry.Name() == ".git" || s.ignored[name] && !s.unseen[name].Exists() && !s.state.leadsToWorktree(name) {
			continue
		}
		if err := s.visit(name); err != nil {
			return err
		}
	}
	return s.ctx.Err()
}

func (s *scanner) visit(name string) (err error) {
	var info unix.Stat_t
	if unix.Lstat(name, &info) != nil || info.Ino == s.storeID.Ino && info.Dev == s.storeID.Dev {
		return nil
	}
	if len(s.stamps) == maxEntries {
		return fmt.Errorf("%s has more than the limit of %d files: list the bulky directories in .gitignore", s.state.Project, maxEntries)
	}
	now := stamp{Inode: info.Ino, Size: info.Size, Modified: info.Mtim.Nano(), ChangedAt: info.Ctim.Nano()}
	now.Settled = time.Since(time.Unix(0, now.ChangedAt)) > clockTick
	before, file := s.unseen[name], tree.File{Mode: uint32(info.Mode & 0o7777), ModTime: now.Modified} //nolint:unconvert // Mode has 16 bits on macOS
	switch info.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		file.Kind = tree.Dir
	case unix.S_IFLNK:
		file.Kind, file.Mode = tree.Symlink, 0o777
		if file.Target, err = os.Readlink(name); err != nil {
			return nil // it has just gone
		}
	case unix.S_IFREG:
		if file.Kind = tree.Regular; now.Settled && now == s.state.Stamps[name] {
			file = before
		} else if file, err = s.read(name, file, &now); err != nil {
			return err
		}
	default:
		return nil
	}
	delete(s.unseen, name)
	if s.stamps[name] = now; !file.Same(before) {
		s.edits = append(s.edits, tree.Entry{Path: name, File: file})
	}
	if file.Kind == tree.Dir {
		return s.visitDir(name)
	}
	return nil
}

// read stores a file's contents. If it cannot, the file stays as it was last recorded.
func (s *scanner) read(name string, file tree.File, now *stamp) (tree.File, error) {
	leaveOut := func(reason int) tree.File {
		if earlier := s.state.Stamps[name]; reason == tooLate || earlier.ChangedAt != now.ChangedAt {
			s.leftOut[reason] = append(s.leftOut[reason], name)
		}
		now.Settled = now.Settled && reason != tooLate
		if before := s.unseen[name]; before.Kind == tree.Regular {
			return before
		}
		return tree.File{}
	}
	if now.Size > maxFile {
		return leaveOut(tooLarge), nil
	}
	if time.Now().After(s.readUntil) {
		return leaveOut(tooLate), nil
	}
	// It may have become a symlink or a FIFO since it was looked at.
	source, err := os.OpenFile(name, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return leaveOut(unreadable), nil
	}
	defer source.Close()
	data := make([]byte, now.Size)
	n, err := io.ReadFull(source, data)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return leaveOut(unreadable), nil
	}
	file.Content, err = blob.Store(s.objects, data[:n])
	return file, err
}

// noteDeletions removes what was not found again, and pairs it with any new name of the same file.
// File systems reuse inodes at once, so a file must also have kept its time.
func (s *scanner) noteDeletions() {
	identity := func(of stamp) stamp { return stamp{Inode: of.Inode, Modified: of.Modified, Size: of.Size} }
	gone := map[stamp]string{}
	for name := range s.unseen {
		if earlier, known := s.state.Stamps[name]; known {
			gone[identity(earlier)] = name
		}
	}
	for _, edit := range s.edits {
		if from, ok := gone[identity(s.stamps[edit.Path])]; ok {
			s.moved[edit.Path] = from
		}
	}
	for name := range s.unseen {
		s.edits = append(s.edits, tree.Entry{Path: name})
	}
}
