package microvm

import (
	"bytes"
	"cmp"
	"errors"
	"hash/maphash"
	"os"
	"slices"

	"github.com/stepwind/stepwind/vmm"
)

// A Tracker reads and remembers its file in chunks.
const (
	chunkPages = 64
	chunkSize  = chunkPages * vmm.PageSize
)

var zeroPage [vmm.PageSize]byte

// Tracker finds the pages of a file that changed, where no monitor says which did.
// Nothing may write the file during a call.
type Tracker struct {
	name string
	file *os.File
	size int64
	seed maphash.Seed
	// sums holds a hash for each page, by chunk. Zero stands for a page of zeros.
	sums map[int64]*[chunkPages]uint64
}

// Track starts to follow a file as it is now. Its changes will be the named part.
func Track(name string, file *os.File) (*Tracker, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	t := &Tracker{name: name, file: file, size: info.Size(), seed: maphash.MakeSeed(), sums: map[int64]*[chunkPages]uint64{}}
	return t, t.scan(func(int64, []byte) error { return nil })
}

// Changes copies the pages that changed since the last call, or all of them,
// to a file in dir. After an error, only a whole part is complete.
func (t *Tracker) Changes(dir string, whole bool) (vmm.Part, error) {
	staged, err := UnnamedFile(dir)
	if err != nil {
		return vmm.Part{}, err
	}
	if whole {
		clear(t.sums)
	}
	part := vmm.Part{Name: t.name, Size: t.size, Data: staged, Relative: !whole}
	err = t.scan(func(offset int64, run []byte) error {
		part.Extents = appendExtent(part.Extents, offset, int64(len(run)))
		_, err := staged.WriteAt(run, offset)
		return err
	})
	if err != nil {
		return vmm.Part{}, errors.Join(err, staged.Close())
	}
	return part, nil
}

// unchanged is the part for a file that is known not to have been written.
func (t *Tracker) unchanged() vmm.Part {
	return vmm.Part{Name: t.name, Size: t.size, Data: bytes.NewReader(nil), Relative: true}
}

// scan brings the sums up to date, and reports each run of pages that differed.
func (t *Tracker) scan(changed func(offset int64, run []byte) error) error {
	extents, err := t.inUse()
	if err != nil {
		return err
	}
	buf := make([]byte, chunkSize)
	for _, e := range extents {
		for at, end := e.Offset, e.Offset+e.Length; at < end; {
			data := buf[:min(end-at, chunkSize-at%chunkSize)]
			if _, err := t.file.ReadAt(data, at); err != nil {
				return err
			}
			for _, run := range t.compare(at, data) {
				if err := changed(at+run.Offset, data[run.Offset:][:run.Length]); err != nil {
					return err
				}
			}
			at += int64(len(data))
		}
	}
	return nil
}

// inUse lists the ranges that hold data now, or did at the last scan. Zeros written over
// data can leave a hole: QEMU makes one when asked to, and ZFS does whenever it compresses.
func (t *Tracker) inUse() (merged []vmm.Extent, err error) {
	extents, err := DataExtents(t.file, t.size)
	if err != nil {
		return nil, err
	}
	for chunk, sums := range t.sums {
		var held []vmm.Extent
		for page, sum := range sums {
			if sum != 0 {
				held = appendExtent(held, chunk*chunkSize+int64(page)*vmm.PageSize, vmm.PageSize)
			}
		}
		extents = append(extents, held...)
	}
	slices.SortFunc(extents, func(a, b vmm.Extent) int { return cmp.Compare(a.Offset, b.Offset) })
	for _, e := range extents {
		merged = appendExtent(merged, e.Offset, e.Length)
	}
	return merged, nil
}

// compare takes whole pages from within one chunk, and returns the ranges of them that are new.
func (t *Tracker) compare(offset int64, data []byte) (runs []vmm.Extent) {
	sums := t.sums[offset/chunkSize]
	if sums == nil {
		sums = new([chunkPages]uint64)
		t.sums[offset/chunkSize] = sums
	}
	for at := int64(0); at < int64(len(data)); at += vmm.PageSize {
		var sum uint64
		if page := data[at : at+vmm.PageSize]; !bytes.Equal(page, zeroPage[:]) {
			sum = maphash.Comparable(t.seed, [vmm.PageSize]byte(page)) | 1 // twice as quick as Bytes
		}
		if old := &sums[(offset+at)%chunkSize/vmm.PageSize]; *old != sum {
			*old = sum
			runs = appendExtent(runs, at, vmm.PageSize)
		}
	}
	return runs
}
