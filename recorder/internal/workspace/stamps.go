package workspace

import (
	"encoding/binary"
	"encoding/gob"
	"errors"
	"hash/fnv"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// Earlier says what a session's step 0 holds of a folder, so that the next copy can leave that out.
// It is a cache: one that is lost or damaged matches no file.
type Earlier struct {
	Step   string
	Stamps []uint64
}

// LoadEarlier returns the zero value if the file cannot be read.
func LoadEarlier(name string) (earlier Earlier) {
	file, err := os.Open(name)
	if err != nil {
		return Earlier{}
	}
	defer file.Close()
	if gob.NewDecoder(file).Decode(&earlier) != nil {
		return Earlier{}
	}
	return earlier
}

// Remember notes, for LoadEarlier, that a step holds the copy as it was last written.
func (c *Copy) Remember(name, step string) error {
	earlier := Earlier{Step: step, Stamps: make([]uint64, 0, len(c.entries))}
	for _, e := range c.entries {
		if !e.skipped && !e.busy && c.settled(e) {
			earlier.Stamps = append(earlier.Stamps, e.stamp())
		}
		if !e.skipped && e.info.IsDir() {
			earlier.Stamps = append(earlier.Stamps, e.dirStamp())
		}
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(name), "partial")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(gob.NewEncoder(file).Encode(earlier), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), name)
}

// Reuse makes WriteTar leave out what has not changed since an earlier copy, and returns the names that the new
// session must take from that one. The zero Earlier brings everything back.
func (c *Copy) Reuse(earlier Earlier) (kept []string) {
	known := make(map[uint64]bool, len(earlier.Stamps))
	for _, stamp := range earlier.Stamps {
		known[stamp] = true
	}
	// Writing a file gives its directory a new time, so that is written too. Children come last, and so first here.
	written := map[string]bool{}
	kept = make([]string, 0, min(len(c.entries), len(known)))
	for i := len(c.entries) - 1; i >= 0; i-- {
		e := &c.entries[i]
		if e.unchanged = known[e.stamp()] && !written[e.name]; !e.unchanged {
			written[path.Dir(e.name)] = true
		}
		if e.unchanged || e.info.IsDir() && known[e.dirStamp()] {
			kept = append(kept, e.name)
		}
	}
	slices.Reverse(kept) // to the order in which the recorder looks for them
	return kept
}

// stamp differs whenever the entry might. Unlike the time of the last write, the time of change cannot be set back.
func (e entry) stamp() uint64 {
	inode, changed := identity(e.info)
	data := append(append(make([]byte, 0, 256), e.name...), 0)
	data = append(append(data, e.suffix...), 0)
	for _, n := range []int64{int64(e.info.Mode()), e.info.Size(), e.info.ModTime().UnixNano(), changed.UnixNano(), int64(inode)} {
		data = binary.AppendVarint(data, n)
	}
	return hash(data)
}

// dirStamp says only that there is a directory of that name.
func (e entry) dirStamp() uint64 { return hash([]byte(e.name)) }

func hash(data []byte) uint64 {
	h := fnv.New64a()
	_, _ = h.Write(data) // never fails
	return h.Sum64()
}

// settled is false for an entry that could change again within one tick of its file system's clock, and so keep its stamp.
func (c *Copy) settled(e entry) bool {
	_, changed := identity(e.info)
	tick := 20 * time.Millisecond
	if changed.Nanosecond()%int(10*time.Millisecond) == 0 { // as on FAT and HFS+
		tick = 2 * time.Second
	}
	return changed.Add(tick).Before(c.listed)
}
