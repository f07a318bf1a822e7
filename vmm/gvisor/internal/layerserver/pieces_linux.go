package layerserver

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/layer"
)

// cacheLimit is about how much of the disk the pieces of one store may take.
const cacheLimit = 2 << 30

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
		if info, err := piece.Stat(); err == nil && intact(piece, info, length) {
			return piece, nil
		}
		_ = piece.Close() // only read from
	}

	partial, err := c.createPartial()
	if err != nil {
		return nil, err
	}
	defer partial.Close()
	var sum time.Time
	if err = copyRange(partial, file, offset, length); err == nil {
		sum, err = checksum(partial, length)
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(partial.Name()))
	}
	if os.Chtimes(partial.Name(), time.Time{}, sum) != nil || os.Rename(partial.Name(), path) != nil {
		_ = os.Remove(partial.Name()) // the cache is being emptied, and the piece serves without a name
	}
	// Chance spares a count that all processes would have to share.
	if rand.Int64N(c.limit/8) < max(length, vmm.PageSize) {
		c.trim()
	}
	return reopenToRead(partial)
}

// intact reads the whole piece: pieces are not synced, and a write would carry any damage into the store.
func intact(piece *os.File, info fs.FileInfo, length int64) bool {
	if !info.Mode().IsRegular() || info.Size() != length {
		return false
	}
	sum, err := checksum(piece, length)
	return err == nil && info.ModTime().Equal(sum)
}

// checksum is kept as a piece's time of last write, since machines map the file and it can hold nothing else.
// It has 30 bits, which make a time that is past.
func checksum(piece *os.File, length int64) (time.Time, error) {
	sum := crc32.NewIEEE()
	_, err := io.Copy(sum, io.NewSectionReader(piece, 0, length))
	return time.Unix(int64(sum.Sum32()>>2), 0), err
}

func madeAt(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }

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
