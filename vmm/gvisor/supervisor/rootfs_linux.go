package supervisor

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/guest/gvisorroot"
	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/gvisor/internal/layerfs"
)

// A private tmpfs covers scratchDir, which keeps paths short and leaves nothing behind.
const (
	scratchDir = "/tmp"
	imageDir   = control.ImageDir
	// bootDir is gVisor's root until the guest has mounted the sandbox's files.
	bootDir = scratchDir + "/boot"

	guestBinary = guest.Dir + "/guest"
)

// rootFS is what the sandbox's file system is made from.
type rootFS struct {
	// image is a copy of the image's mounts, from which ".." leads nowhere.
	image int
	// writes is the file on disk that takes what the sandbox writes.
	writes *os.File
}

// stack is a read-only overlay for one mount of the image.
type stack struct {
	point string
	// lowers name open directories through /proc, as the real paths may be
	// covered by now, or hold characters that mount options cannot.
	lowers []string
	mask   string
}

// prepareRoot mounts the image, and the directory that gVisor boots in.
func prepareRoot(c control.Config) (r *rootFS, err error) {
	program, err := os.Open(c.Guest)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	var stacks []stack
	for i, mount := range c.Mounts {
		s := stack{point: mount.Point, mask: scratchDir + "/mask/" + strconv.Itoa(i)}
		for _, dir := range mount.Dirs {
			held, err := hold(dir)
			if err != nil {
				return nil, err
			}
			s.lowers = append(s.lowers, held)
		}
		stacks = append(stacks, s)
	}
	r = &rootFS{}
	if r.writes, err = os.CreateTemp(c.Dir, ""); err != nil {
		return nil, err
	}
	if err := os.Remove(r.writes.Name()); err != nil {
		return nil, err
	}

	unix.Umask(0)
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("mount in a user namespace: %w", err)
	}
	if err := mountAt("/proc", "proc", unix.MS_NOEXEC, ""); err != nil {
		return nil, err
	}
	if err := mountAt(scratchDir, "tmpfs", 0, "mode=700,size=100%"); err != nil {
		return nil, err
	}
	for _, s := range stacks {
		if err := s.prepare(c.Hidden); err != nil {
			return nil, err
		}
	}
	if r.image, err = unix.OpenTree(unix.AT_FDCWD, imageDir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE); err != nil {
		return nil, fmt.Errorf("copy the image's mounts: %w", err)
	}
	return r, makeBootDir(program)
}

// hold opens a directory for the life of the process.
func hold(dir string) (string, error) {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", &os.PathError{Op: "open", Path: dir, Err: err}
	}
	return "/proc/self/fd/" + strconv.Itoa(fd), nil
}

func mountAt(dir, kind string, flags uintptr, options string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(kind, dir, kind, flags|unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", kind, dir, err)
	}
	return nil
}

// prepare mounts the stack's part of the image.
func (s *stack) prepare(hidden []string) error {
	if err := os.MkdirAll(s.mask, 0o755); err != nil {
		return err
	}
	for _, name := range hidden {
		if relative, ok := strings.CutPrefix(name, strings.TrimSuffix(s.point, "/")+"/"); ok {
			if err := s.hide(relative); err != nil {
				return fmt.Errorf("hide %s: %w", name, err)
			}
		}
	}
	if s.point == "/" {
		// Mount points that the image lacks would otherwise be made in the layer.
		for _, name := range []string{guest.Dir, "/proc", "/sys", "/dev"} {
			if err := os.MkdirAll(s.mask+name, 0o755); err != nil {
				return err
			}
		}
	}
	return mountAt(path.Join(imageDir, s.point), "overlay", unix.MS_RDONLY, "userxattr,lowerdir="+s.mask+":"+strings.Join(s.lowers, ":"))
}

// hide puts a whiteout in the mask, under directories that look like the image's.
func (s *stack) hide(relative string) error {
	for _, lower := range s.lowers {
		if _, err := os.Lstat(path.Join(lower, relative)); err != nil {
			continue
		}
		dir := ""
		for name := range strings.SplitSeq(path.Dir(relative), "/") {
			dir = path.Join(dir, name)
			info, err := os.Stat(lower + "/" + dir)
			if err != nil {
				return err
			}
			if err := os.Mkdir(path.Join(s.mask, dir), info.Mode()); err != nil && !errors.Is(err, os.ErrExist) {
				return err
			}
		}
		whiteout := path.Join(s.mask, relative)
		if err := os.RemoveAll(whiteout); err != nil && !errors.Is(err, unix.ENOTDIR) {
			return err
		}
		if err := unix.Mknod(whiteout, unix.S_IFCHR, 0); !errors.Is(err, unix.ENOTDIR) { // else a parent is hidden already
			return err
		}
	}
	return nil
}

// makeBootDir puts the guest where it cannot be changed. All machines share the one copy.
func makeBootDir(program *os.File) error {
	for _, dir := range []string{guest.RunDir, gvisorroot.MountPoint, "/proc", "/sys", "/dev"} {
		if err := os.MkdirAll(bootDir+dir, 0o755); err != nil {
			return err
		}
	}
	const place = bootDir + guestBinary
	err := os.WriteFile(place, nil, 0o755)
	if err == nil {
		err = unix.Mount("/proc/self/fd/"+strconv.Itoa(int(program.Fd())), place, "", unix.MS_BIND, "")
	}
	if err == nil {
		err = unix.Mount("", place, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, "")
	}
	if err != nil {
		return fmt.Errorf("install the guest: %w", err)
	}
	return nil
}

// packLayer gathers what the file system in gVisor's kernel needs.
func (r *rootFS) packLayer(c control.Config) (*os.File, error) {
	config := layerfs.Config{Disk: c.Disk}
	for _, mount := range c.Mounts {
		if mount.Point != "/" { // the host's own programs
			config.Untraced = append(config.Untraced, mount.Point)
		}
	}
	return layerfs.Pack(config, layerfs.Descriptors{Image: r.image, Scratch: int(r.writes.Fd()), Requests: control.RequestsFD, Calls: control.CallsFD})
}
