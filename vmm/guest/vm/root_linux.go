package vm

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/layer"
)

// Places in the initramfs, which the guest's programs never see.
const (
	imageDir  = "/image"
	driveDir  = "/drive"
	upperDir  = driveDir + "/upper"
	workDir   = driveDir + "/work"
	pointsDir = "/points" // mount points that the image may lack
	mergedDir = "/merged"
	newRoot   = "/new"
)

const (
	imageDevice    = "/dev/vda"
	writableDevice = "/dev/vdb"
	writableStat   = "/sys/block/vdb/stat"
)

// root is the guest's file system: the writable drive laid over the image.
type root struct {
	journal *layer.Journal
	links   *linkWatcher
	drive   *os.File
	stat    *os.File
	// written is the drive's count of written sectors at the last capture.
	written string
	// unnamed has the paths that a process could write, at the last capture, through a name that was gone.
	unnamed []string
}

// mountDrives does what all sessions of an image have in common, so that the booted snapshot has it done.
func mountDrives() error {
	if _, err := awaitDevice(writableDevice); err != nil {
		return err
	}
	err := mountAll(
		mount{imageDevice, imageDir, "ext4", unix.MS_RDONLY, ""},
		mount{writableDevice, driveDir, "ext4", unix.MS_NOATIME, "noauto_da_alloc,nobarrier"},
		mount{"tmpfs", pointsDir, "tmpfs", 0, "mode=755"},
	)
	for _, dir := range []string{upperDir, workDir, pointsDir + "/dev", pointsDir + "/proc", pointsDir + "/sys", pointsDir + guest.RunDir} {
		err = errors.Join(err, os.MkdirAll(dir, 0o755))
	}
	return err
}

// mountRoot lays files over the image, and moves this process into the result.
func mountRoot(files layer.Source) (r *root, err error) {
	r = &root{}
	r.journal, err = layer.NewJournal(layer.Overlay{Merged: mergedDir, Image: imageDir, Uppers: map[string]string{"/": upperDir}, TrustClose: true})
	if err != nil {
		return nil, err
	}
	if err := r.journal.LayOut(files); err != nil {
		return nil, err
	}
	// The journal needs whole files under their own names in the upper directory. Being
	// volatile makes fsync free, and loses nothing: durability comes from the snapshot.
	options := fmt.Sprintf("lowerdir=%s:%s,upperdir=%s,workdir=%s,index=off,metacopy=off,redirect_dir=nofollow,xino=on,volatile",
		imageDir, pointsDir, upperDir, workDir)
	if err := mountAll(mount{"overlay", mergedDir, "overlay", unix.MS_NOATIME, options}); err != nil {
		return nil, fmt.Errorf("%w (the kernel must be Linux 5.10 or later)", err)
	}
	if err := r.journal.Watch(); err != nil {
		return nil, err
	}
	if r.drive, err = os.Open(driveDir); err != nil {
		return nil, err
	}
	if r.stat, err = os.Open(writableStat); err != nil {
		return nil, err
	}
	r.links = watchLinks(driveDir)
	return r, switchRoot()
}

// switchRoot enters a second mount of the overlay, so that the journal's has nothing mounted in it.
func switchRoot() error {
	err := mountAll(
		mount{mergedDir, newRoot, "", unix.MS_BIND, ""},
		mount{"/dev", newRoot + "/dev", "", unix.MS_MOVE, ""},
		mount{"/proc", newRoot + "/proc", "", unix.MS_MOVE, ""},
		mount{"/sys", newRoot + "/sys", "", unix.MS_MOVE, ""},
		mount{"devpts", newRoot + "/dev/pts", "devpts", unix.MS_NOSUID | unix.MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
		mount{"tmpfs", newRoot + "/dev/shm", "tmpfs", unix.MS_NOSUID | unix.MS_NODEV, ""},
		mount{"tmpfs", newRoot + guest.RunDir, "tmpfs", unix.MS_NOSUID | unix.MS_NODEV, "mode=755"},
	)
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		err = errors.Join(err, os.Symlink("/proc/self/fd"+target, newRoot+"/dev/"+name))
	}
	if err != nil {
		return err
	}
	return errors.Join(os.Chdir(newRoot), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), os.Chdir("/"))
}

func (r *root) capture(mapped, deleted []string, sink layer.Sink) (layer.Report, error) {
	for _, path := range slices.Concat(mapped, r.unnamed) {
		r.journal.NoteWrite(path)
	}
	r.links.drain(r.journal.NoteLink)
	report, err := r.journal.Capture(sink)
	r.unnamed = nil
	for _, link := range deleted {
		r.unnamed = append(r.unnamed, r.journal.NamesOf(link)...)
	}
	// A step that wrote to the drive makes the host read it through. Writing
	// the rest out now leaves room in memory for many steps that do not.
	if r.sectorsWritten() != r.written {
		_ = unix.Syncfs(int(r.drive.Fd())) // whatever stays in memory is in the snapshot too
		r.written = r.sectorsWritten()
	}
	return report, err
}

func (r *root) sectorsWritten() string {
	const field = 6
	var buf [256]byte
	n, _ := r.stat.ReadAt(buf[:], 0)
	if fields := strings.Fields(string(buf[:n])); len(fields) > field {
		return fields[field]
	}
	return ""
}
