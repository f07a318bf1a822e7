package blob

import (
	"errors"
	"slices"

	"github.com/stepwind/stepwind/sessions/object"
)

// Patcher stores a blob that is mostly like another, at the cost of what differs.
// It gives the same Blob as a Writer would for the same bytes.
type Patcher struct {
	objects object.Getter
	w       *Writer
	base    Blob
	kept    int64
}

// NewPatcher starts from the first kept bytes of base, followed by zeros.
func NewPatcher(objects object.GetPutter, base Blob, kept int64) (*Patcher, error) {
	if kept < 0 || kept > base.Size {
		return nil, errors.New("blob: a patch keeps more than there is")
	}
	return &Patcher{objects: objects, w: NewWriter(objects), base: base, kept: kept}, nil
}

// WriteAt replaces bytes. Each call must be beyond the last.
func (p *Patcher) WriteAt(data []byte, offset int64) (int, error) {
	if err := p.keepUpTo(offset); err != nil {
		return 0, err
	}
	return p.w.Write(data)
}

// Finish returns the blob, of the size given.
func (p *Patcher) Finish(size int64) (Blob, error) {
	if p.w.Size() == 0 && p.kept == size && size == p.base.Size {
		return p.base, nil
	}
	if err := p.keepUpTo(size); err != nil {
		return Blob{}, err
	}
	return p.w.Finish()
}

// keepUpTo carries the base over, from where writing has got to.
func (p *Patcher) keepUpTo(offset int64) error {
	w, end := p.w, min(offset, p.kept)
	if w.Size() >= end {
		return w.SkipTo(offset)
	}
	err := Walk(p.objects, p.base, func(start int64, part Blob) (bool, error) {
		if start+part.Size <= w.Size() || start >= end {
			return false, nil
		}
		if err := w.SkipTo(max(start, w.Size())); err != nil {
			return false, err
		}
		whole := w.Size() == start && len(w.block) == 0 && part.Size%BlockSize == 0
		switch {
		case whole && part.Depth == 0 && start+part.Size <= end:
			w.start += part.Size
			return false, w.builder.Add(start, part.Size, part.Root)
		// A node ends where it did before only if what follows it is still there.
		case whole && part.Depth > 0 && start+part.Size+BlockSize <= end && w.builder.startsNode(start, part.Depth):
			w.start += part.Size
			return false, w.builder.addNode(part)
		case part.Depth > 0:
			return true, nil
		}
		data, err := Read(p.objects, part, min(end-start, BlockSize))
		if err != nil {
			return false, err
		}
		if part.Size > BlockSize {
			return false, part.damaged()
		}
		_, err = w.Write(data[w.Size()-start:])
		return false, err
	})
	if err != nil {
		return err
	}
	return w.SkipTo(offset)
}

// startsNode reports whether a node of some depth would begin at an offset, with nothing unfinished before it.
func (b *Builder) startsNode(offset int64, depth uint8) bool {
	return b.end == offset && !slices.ContainsFunc(b.levels[:min(int(depth), len(b.levels))], func(open []Blob) bool { return len(open) > 0 })
}

// addNode places a whole node where one starts.
func (b *Builder) addNode(node Blob) error {
	for len(b.levels) < int(node.Depth) {
		b.levels = append(b.levels, nil)
	}
	b.end += node.Size
	return b.push(node)
}
