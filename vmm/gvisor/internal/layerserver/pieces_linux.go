package layerserver

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/layer"
)

// cacheLimit is about how much of the disk the pieces of one store may take.
const cacheLimit = 2 << 30

// sealedAt is the time of last write that a piece is given. Writing to it would replace that.
var sealedAt = time.Unix(1_000_000_000, 0)

// pieceCache keeps pieces of recorded files on disk, by their contents. All machines open the same ones, so
// the host holds each in memory at most once. Any may be removed at any time: it is made again from the store.
type pieceCache struct {
	dir   string
	limit int64
}

func newPieceCache(spec vmm.Spec) pieceCache {
	return pieceCache{dir: vmm.FilesDir(cmp.Or(spec.CacheDir, spec.Dir)), limit: cacheLimit}
}

// open returns a file that holds just a range of another.
func (c pieceCache) open(file layer.StoredFile, offset, length int64) (*os.File, error) {
	key, err := file.Key(offset, length)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(c.dir, fmt.Sprintf("%x", sha256.Sum256(key)))
	if piece, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
		if info, err := piece.Stat(); err == nil && intact(info, length) {
			return piece, nil
		}
		_ = piece.Close() // only read from
	}

	partial, err := c.createPartial()
	if err != nil {
		return nil, err
	}
	defer partial.Close()
	if err := copyRange(partial, file, offset, length); err != nil {
		return nil, errors.Join(err, os.Remove(partial.Name()))
	}
	if os.Chtimes(partial.Name(), time.Time{}, sealedAt) != nil || os.Rename(partial.Name(), path) != nil {
		_ = os.Remove(partial.Name()) // the cache is being emptied, and the piece serves without a name
	}
	// Chance spares a count that all processes would have to share.
	if rand.Int64N(c.limit/8) < max(length, vmm.PageSize) {
		c.trim()
	}
	return reopenToRead(partial)
}

// intact refuses a piece from before the host last started, since pieces are not synced.
func intact(info fs.FileInfo, length int64) bool {
	return info.Mode().IsRegular() && info.Size() == length && info.ModTime().Equal(sealedAt) && madeAt(info) > bootTime()
}

func madeAt(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }

var bootTime = sync.OnceValue(func() int64 {
	var up unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &up) // without it, only this process's pieces count
	return time.Now().UnixNano() - up.Nano()
})

func (c pieceCache) createPartial() (file *os.File, err error) {
	for range 5 { // the directory may be removed again just after it is made
		if file, err = os.CreateTemp(c.dir, "partial"); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		err = errors.Join(err, os.MkdirAll(c.dir, 0o700))
	}
	return file, err
}

func copyRange(dst *os.File, file layer.StoredFile, offset, length int64) error {
	for next, end := offset, offset+length; next < end; {
		at, data, err := file.DataFrom(next)
		if errors.Is(err, io.EOF) || err == nil && at >= end {
			return dst.Truncate(length)
		} else if err != nil {
			return err
		}
		n, err := dst.WriteAt(data[:min(int64(len(data)), end-at)], at-offset)
		if err != nil {
			return err
		}
		next = at + int64(n)
	}
	return nil
}

// trim removes the oldest pieces, until the rest fit with room to spare.
func (c pieceCache) trim() {
	entries, _ := os.ReadDir(c.dir) // whatever goes wrong, the next trim tries again
	var pieces []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			pieces = append(pieces, info)
		}
	}
	slices.SortFunc(pieces, func(a, b fs.FileInfo) int { return cmp.Compare(madeAt(b), madeAt(a)) })
	room := c.limit - c.limit/8
	for _, info := range pieces {
		if room -= max(info.Size(), vmm.PageSize); room < 0 {
			_ = os.Remove(filepath.Join(c.dir, info.Name()))
		}
	}
}
