package layerfs

import (
	"io"
	"maps"
	"slices"

	"gvisor.dev/gvisor/pkg/safemem"
)

// runs reads a file for a capture, passing over its holes. It implements layer.Content.
type runs struct {
	file   *openFile
	buffer []byte
	// Of the first kept bytes, only the blocks listed are read.
	kept   uint64
	blocks []uint64
	offset uint64
}

func (r *runs) onlyChanges() {
	i := r.file.inode
	i.mu.Lock()
	defer i.mu.Unlock()
	r.kept, r.offset, r.blocks = i.unchanged, i.unchanged, slices.Sorted(maps.Keys(i.changedBlocks))
}

func (r *runs) Next() (int64, []byte, error) {
	if len(r.blocks) > 0 && r.blocks[0] < r.kept {
		start := r.blocks[0]
		r.blocks = r.blocks[1:]
		return r.read(start, min(start+blockSize, r.kept))
	}
	start, size, err := r.file.dataFrom(r.offset)
	if err != nil {
		return 0, nil, err
	}
	if start >= size {
		return 0, nil, io.EOF
	}
	r.offset = min(start-start%blockSize+blockSize, size)
	return r.read(start, r.offset)
}

func (r *runs) read(start, end uint64) (int64, []byte, error) {
	data := r.buffer[:end-start]
	_, err := r.file.read(safemem.BlockSeqOf(safemem.BlockFromSafeSlice(data)), start)
	return int64(start), data, err
}

// dataFrom returns the first offset, from one on, that is not in a hole, and the file's size.
func (f *openFile) dataFrom(offset uint64) (start, size uint64, err error) {
	i := f.inode
	i.mu.Lock()
	defer i.mu.Unlock()
	nextOwn, _, own := i.extentAt(offset)
	if own {
		return offset, i.size, nil
	}
	start, err = f.baseDataFrom(offset)
	return min(start, nextOwn), i.size, err
}
