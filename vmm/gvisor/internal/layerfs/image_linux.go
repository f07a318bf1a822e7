package layerfs

import (
	"encoding/binary"
	"errors"
	"hash/fnv"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/vmm/layer"
)

// image is the descriptor of the image's top directory. Paths given to it lead only through directories.
type image int

var kindOfType = map[uint32]layer.Kind{
	unix.S_IFREG: layer.File, unix.S_IFDIR: layer.Dir, unix.S_IFLNK: layer.Symlink, unix.S_IFIFO: layer.FIFO,
	unix.S_IFSOCK: layer.Socket, unix.S_IFCHR: layer.Device, unix.S_IFBLK: layer.Device,
}

// stat returns an entry of kind Deleted if nothing is there.
func (m image) stat(path string) (layer.Entry, error) {
	var s unix.Stat_t
	err := unix.Fstatat(int(m), "."+path, &s, unix.AT_SYMLINK_NOFOLLOW)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ENAMETOOLONG) {
		return layer.Entry{Path: path}, nil
	} else if err != nil {
		return layer.Entry{}, err
	}
	entry := layer.Entry{Path: path, Kind: kindOfType[s.Mode&unix.S_IFMT], Mode: s.Mode & 0o7777, UID: s.Uid, GID: s.Gid, ModTime: s.Mtim.Nano()}
	switch entry.Kind {
	case layer.File:
		entry.Size = s.Size
	case layer.Symlink:
		var target [unix.PathMax]byte
		n, err := unix.Readlinkat(int(m), "."+path, target[:])
		if err != nil {
			return layer.Entry{}, err
		}
		entry.Target = string(target[:n])
	}
	return entry, nil
}

func (m image) open(path string) (int, error) {
	return unix.Openat(int(m), "."+path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}

// list visits a directory's names, each with its DT_ type.
func (m image) list(dir string, visit func(name string, dtype uint8)) error {
	fd, err := m.open(dir)
	if errors.Is(err, unix.ENOENT) { // the host has removed it
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(fd)
	const lengthAt, typeAt = 16, 18 // in struct linux_dirent64
	buffer := make([]byte, 8<<10)
	for {
		n, err := unix.Getdents(fd, buffer)
		if n <= 0 {
			return err
		}
		for records := buffer[:n]; len(records) > 0; {
			length := binary.NativeEndian.Uint16(records[lengthAt:])
			if _, _, names := unix.ParseDirent(records[:length], 1, nil); len(names) == 1 {
				visit(names[0], records[typeAt])
			}
			records = records[length:]
		}
	}
}

// imageNumber is the inode number of an image's file. It depends on the path alone, so it is the same in
// every restore on every host. It is above the layer's own numbers, and exact as a JavaScript number.
func imageNumber(path string) uint64 {
	const top = 1 << 52
	hash := fnv.New64a()
	hash.Write([]byte(path))
	sum := hash.Sum64()
	return top | (sum^sum>>52)%top
}
