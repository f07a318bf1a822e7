package layer

import "golang.org/x/sys/unix"

// NamesOf returns the paths, as of the last capture, of the file that a link in /proc leads to. It is for
// a file whose own name is gone: writes to that raise no event under its others. Call it only between captures.
func (j *Journal) NamesOf(link string) (paths []string) {
	var file unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, link, 0, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &file) != nil || file.Nlink == 0 || file.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil
	}
	// The overlay may show another inode number than the upper directory has, but not another time of birth.
	born := file.Btime.Sec*1e9 + int64(file.Btime.Nsec)
	for _, same := range j.mirror.inodes {
		for _, candidate := range same {
			if candidate.id.born != born {
				continue
			}
			for _, n := range candidate.names {
				if s, _ := stat(j.merged, n.path()[1:]); s.kind == File && s.id.number == file.Ino { // what cannot be looked at is not it
					paths = append(paths, n.path())
				}
			}
		}
	}
	return paths
}
