package layerfs

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
	"gvisor.dev/gvisor/pkg/unet"

	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// Config holds the settings that may differ between a boot and a restore.
type Config struct {
	// Disk bounds the layer, in bytes.
	Disk int64
	// Untraced lists directories, besides the system's, in which reads are not reported.
	Untraced []string
}

// Descriptors are all that the file system can reach on the host.
type Descriptors struct {
	// Image is the top of a read-only mount that has no parent.
	Image int
	// Scratch is an empty file.
	Scratch int
	// Requests and Calls are sockets to the recorder.
	Requests, Calls int
}

// host is what no checkpoint can hold. A kernel process has one, and mounts one file system.
var host struct {
	Config
	// handover still holds the image, until the file system is mounted or restored.
	handover *unet.Socket
	image    image
	stored   *storedLayer
	scratch  *pgalloc.MemoryFile
	mounted  atomic.Pointer[filesystem]
	// restored gathers the dentries of a checkpoint that is being loaded.
	restored []*dentry
}

// Pack returns a socket that carries the settings and descriptors to Unpack, in another process.
func Pack(config Config, d Descriptors) (*os.File, error) {
	if err := checkConfined(d.Image); err != nil {
		return nil, err
	}
	message, err := wire.Marshal(config)
	if err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(pair[1]), "layer"), errors.Join(
		unix.Sendmsg(pair[0], message, unix.UnixRights(d.Scratch, d.Requests, d.Calls), nil, 0),
		unix.Sendmsg(pair[0], message, unix.UnixRights(d.Image), nil, 0),
		unix.Close(pair[0]))
}

// checkConfined makes sure that a directory gives gVisor's kernel nothing but the reading of what is below it.
// gVisor allows its kernel no directory while it starts, as a stray one could lead anywhere on the host.
// Like gVisor's own root, this one is received at the mount, so it is for us to vouch for it.
func checkConfined(dir int) error {
	var top, above unix.Stat_t
	var mount unix.Statfs_t
	if err := errors.Join(unix.Fstat(dir, &top), unix.Fstatat(dir, "..", &above, 0), unix.Fstatfs(dir, &mount)); err != nil {
		return err
	}
	if top.Dev != above.Dev || top.Ino != above.Ino || mount.Flags&unix.ST_RDONLY == 0 {
		return errors.New("the image is not a read-only mount apart from the host's")
	}
	return nil
}

// Unpack connects this process to the host. It must come before the sandbox is booted or restored.
func Unpack(socketFD int) error {
	socket, err := unet.NewSocket(socketFD)
	if err != nil {
		return err
	}
	host.handover = socket
	fds, err := receiveDescriptors(3)
	if err != nil {
		return err
	}
	d := Descriptors{Scratch: fds[0], Requests: fds[1], Calls: fds[2]}
	host.scratch, err = pgalloc.NewMemoryFile(os.NewFile(uintptr(d.Scratch), "scratch"), pgalloc.MemoryFileOpts{DiskBackedFile: true, DisableMemoryAccounting: true})
	if err != nil {
		return err
	}
	requests, err := unet.NewSocket(d.Requests)
	if err != nil {
		return err
	}
	host.stored = &storedLayer{socket: requests, buffer: make([]byte, control.MaxMessage), pieces: map[pieceName]int{}}
	calls, err := unet.NewSocket(d.Calls)
	if err != nil {
		return err
	}
	go func() {
		_ = wire.Serve(wholeWrites{calls}, map[string]wire.Handler{ // it ends with the machine
			control.OpChanges:  handle((*filesystem).capture),
			control.OpUnlinked: handle((*filesystem).sendUnlinked),
		})
	}()
	return nil
}

func receiveDescriptors(count int) ([]int, error) {
	fds, err := receive(host.handover, make([]byte, control.MaxMessage), &host.Config, count)
	if err == nil && len(fds) != count {
		err = fmt.Errorf("%d came", len(fds))
	}
	if err != nil {
		return nil, fmt.Errorf("receive the layer's descriptors: %w", err)
	}
	return fds, nil
}

func receiveImage() error {
	fds, err := receiveDescriptors(1)
	if err != nil {
		return err
	}
	host.image = image(fds[0])
	return host.handover.Close()
}

// handle makes a call of a method that needs the sandbox to be paused.
func handle[Request any](serve func(*filesystem, Request, *wire.Stream) error) wire.Handler {
	return wire.Handle(func(request Request, stream *wire.Stream) error {
		fs := host.mounted.Load()
		if fs == nil {
			return errors.New("the sandbox has not mounted its files")
		}
		fs.mu.Lock()
		defer fs.mu.Unlock()
		return serve(fs, request, stream)
	})
}

// wholeWrites keeps to io.Writer's rule, which gVisor's sockets do not.
type wholeWrites struct{ *unet.Socket }

func (w wholeWrites) Write(data []byte) (done int, err error) {
	for done < len(data) && err == nil {
		var n int
		n, err = w.Socket.Write(data[done:])
		done += n
	}
	return done, err
}

// receive reads one message, and the descriptors that came with it.
func receive(socket *unet.Socket, buffer []byte, message any, maxFDs int) ([]int, error) {
	reader := socket.Reader(true)
	reader.EnableFDs(maxFDs)
	n, err := reader.ReadVec([][]byte{buffer})
	if err == nil {
		err = wire.Unmarshal(buffer[:n], message)
	}
	if err != nil {
		return nil, err
	}
	return reader.ExtractFDs()
}
