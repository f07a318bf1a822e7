package agent

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// metadataPrefix starts the names of the extended attributes in which E2B keeps a file's metadata.
const metadataPrefix = "user.e2b."

// pathCall is a request whose paths have been made absolute.
type pathCall struct {
	guest.PathRequest
	guest.PathReply
	owner  identity
	stream *wire.Stream
	// names remembers the users and groups that have been looked up.
	names map[string]string
}

func (a *Agent) registerPaths() {
	for op, do := range map[string]func(*pathCall) error{
		guest.OpPathStat: (*pathCall).stat, guest.OpPathList: (*pathCall).list, guest.OpPathRead: (*pathCall).read,
		guest.OpPathWrite: (*pathCall).write, guest.OpPathMkdir: (*pathCall).mkdir, guest.OpPathMove: (*pathCall).move,
		guest.OpPathRemove: (*pathCall).remove,
		guest.OpWatchStart: a.watchers.start, guest.OpWatchEvents: a.watchers.events, guest.OpWatchEnd: a.watchers.end,
	} {
		a.handlers[op] = wire.Handle(func(request guest.PathRequest, s *wire.Stream) (err error) {
			c := &pathCall{PathRequest: request, stream: s}
			if c.owner, err = a.identityFor(guest.Program{User: request.User}); err != nil {
				c.Failure = &guest.PathError{Cause: guest.PathNoUser, Message: err.Error()}
			} else {
				c.Path, c.To = c.owner.fromHome(c.Path), c.owner.fromHome(c.To)
				err = do(c)
				c.Failure = refusal(err)
			}
			if errors.Is(err, wire.ErrLost) {
				return err
			}
			return s.Send(c.PathReply)
		})
	}
}

func refusal(err error) *guest.PathError {
	if err == nil {
		return nil
	}
	failure := &guest.PathError{Message: err.Error()}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		failure.Cause = guest.PathMissing
	case errors.Is(err, errIsThere):
		failure.Cause = guest.PathExists
	case errors.Is(err, syscall.ENOSPC):
		failure.Cause = guest.PathNoSpace
	}
	return failure
}

var errIsThere = errors.New("the directory already exists")

// fromHome makes a path absolute. It may start with ~.
func (id identity) fromHome(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = "." + name[1:]
	}
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(id.home, name)
}

func (c *pathCall) stat() (err error) {
	c.Entry, err = c.describe(c.Path)
	return err
}

func (c *pathCall) describe(name string) (guest.Entry, error) {
	info, err := os.Lstat(name)
	if err != nil {
		return guest.Entry{}, err
	}
	entry := guest.Entry{Path: name, Mode: info.Mode(), IsDir: info.IsDir(), Size: info.Size(), Modified: info.ModTime().UnixNano()}
	entry.Owner, entry.Group = c.ownerNames(info.Sys().(*syscall.Stat_t))
	if info.Mode().Type() == fs.ModeSymlink {
		if entry.Target, err = filepath.EvalSymlinks(name); err != nil {
			entry.Target, _ = os.Readlink(name) // it leads nowhere
		}
		entry.IsDir = isDir(name)
	}
	var buffer [4096]byte
	for _, key := range metadataKeys(name) {
		if n, err := unix.Getxattr(name, metadataPrefix+key, buffer[:]); err == nil {
			if entry.Metadata == nil {
				entry.Metadata = map[string]string{}
			}
			entry.Metadata[key] = string(buffer[:n])
		}
	}
	return entry, nil
}

func isDir(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

func (c *pathCall) ownerNames(stat *syscall.Stat_t) (owner, group string) {
	uid, gid := strconv.Itoa(int(stat.Uid)), strconv.Itoa(int(stat.Gid))
	if c.names == nil {
		c.names = map[string]string{}
	}
	if c.names[uid] == "" {
		c.names[uid] = uid
		if account, err := user.LookupId(uid); err == nil {
			c.names[uid] = account.Username
		}
	}
	if c.names[":"+gid] == "" {
		c.names[":"+gid] = gid
		if named, err := user.LookupGroupId(gid); err == nil {
			c.names[":"+gid] = named.Name
		}
	}
	return c.names[uid], c.names[":"+gid]
}

func metadataKeys(name string) (keys []string) {
	var buffer [4096]byte
	n, _ := unix.Listxattr(name, buffer[:]) // a file system without attributes has none
	for attribute := range strings.SplitSeq(string(buffer[:max(n, 0)]), "\x00") {
		if key, ours := strings.CutPrefix(attribute, metadataPrefix); ours {
			keys = append(keys, key)
		}
	}
	return keys
}

func needDir(name string) error {
	info, err := os.Stat(name)
	if err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a directory", name)
	}
	return err
}

func (c *pathCall) list() error {
	if err := needDir(c.Path); err != nil {
		return err
	}
	return c.listBelow(c.Path, c.Depth)
}

func (c *pathCall) listBelow(dir string, depth int) error {
	children, _ := os.ReadDir(dir) // it may have gone since
	for _, child := range children {
		entry, err := c.describe(filepath.Join(dir, child.Name()))
		if err != nil || entry.Path == guest.Dir {
			continue
		}
		if c.Entries = append(c.Entries, entry); len(c.Entries) > guest.MaxEntries {
			c.Entries = nil
			return fmt.Errorf("%s has more than %d entries: list less of it", c.Path, guest.MaxEntries)
		}
		if child.IsDir() && depth > 1 {
			if err := c.listBelow(entry.Path, depth-1); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *pathCall) read() error {
	file, err := openRegular(c.Path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	if c.Offset > 0 {
		if _, err := file.Seek(c.Offset, io.SeekStart); err != nil {
			return err
		}
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	c.Entry = guest.Entry{Path: c.Path, Size: info.Size()}
	c.Data, err = io.ReadAll(io.LimitReader(file, guest.ReadPiece))
	return err
}

func (c *pathCall) write() error {
	if err := c.owner.makeDirs(filepath.Dir(c.Path)); err != nil {
		return err
	}
	flags := os.O_WRONLY | os.O_CREATE
	if _, err := os.Stat(c.Path); err == nil {
		flags |= os.O_TRUNC // on a new file, gVisor would report a write to watchers
	}
	file, err := openRegular(c.Path, flags)
	if err != nil {
		return err
	}
	if err = file.Chown(int(c.owner.credential.Uid), int(c.owner.credential.Gid)); err == nil {
		_, err = io.Copy(file, c.stream.Reader())
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	for _, key := range metadataKeys(c.Path) {
		err = errors.Join(err, unix.Removexattr(c.Path, metadataPrefix+key))
	}
	for key, value := range c.Metadata {
		err = errors.Join(err, unix.Setxattr(c.Path, metadataPrefix+key, []byte(value), 0))
	}
	if err != nil {
		return fmt.Errorf("set the metadata of %s: %w", c.Path, err)
	}
	return c.stat()
}

func (c *pathCall) mkdir() error {
	if isDir(c.Path) {
		return fmt.Errorf("%s: %w", c.Path, errIsThere)
	}
	if err := c.owner.makeDirs(c.Path); err != nil {
		return err
	}
	return c.stat()
}

func (c *pathCall) move() error {
	_, err := os.Lstat(c.Path)
	if err == nil {
		err = c.owner.makeDirs(filepath.Dir(c.To))
	}
	if err == nil {
		err = os.Rename(c.Path, c.To)
	}
	if err == nil {
		c.Entry, err = c.describe(c.To)
	}
	return err
}

func (c *pathCall) remove() error { return os.RemoveAll(c.Path) }
