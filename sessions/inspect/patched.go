package inspect

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
)

const (
	// smallFile is how large a file may be and still be read whole at each change.
	smallFile = 1 << 20
	// margin is further than any match reaches from a byte that it includes.
	margin = blob.BlockSize
)

// Range is a range of bytes.
type Range struct{ Start, End int64 }

// patch says that some contents differ from base only in a few ranges.
type patch struct {
	base    blob.Blob
	changed []Range
}

// Patched notes that contents differ from base only in some ranges.
func (in *Inspector) Patched(content, base blob.Blob, changed []Range) {
	if in.patches == nil {
		in.patches = map[blob.Blob]patch{}
	}
	slices.SortFunc(changed, func(a, b Range) int { return cmp.Compare(a.Start, b.Start) })
	in.patches[content] = patch{base, changed}
}

// addsNothing reports whether a large file was patched, with nothing to find around what changed.
// The rest then needs no reading: an earlier step has the findings and masks for that.
func (r *report) addsNothing(before, after blob.Blob) bool {
	p, patched := r.patches[after]
	if !patched || p.base != before || after.Size <= smallFile || r.thorough {
		return false
	}
	reader, offset := blob.NewReader(r.objects, after), int64(0)
	for _, changed := range p.changed {
		for offset = max(offset, changed.Start-margin); offset < changed.End+margin && r.err == nil; {
			at, data, err := reader.DataFrom(offset)
			if errors.Is(err, io.EOF) {
				break
			}
			if r.err = err; err == nil {
				r.See(at, data)
			}
			offset = at + int64(len(data))
		}
	}
	return len(r.scanner.Finish()) == 0
}

// Inherit says that the files which See was not given were scanned with an earlier step, which has these masks.
// Only those that it masked are read again.
func (in *Inspector) Inherit(masks []sessions.Mask) {
	in.suspect = map[object.ID]bool{}
	for _, mask := range masks {
		in.suspect[mask.Block] = true
	}
}

func (r *report) wasClean(content blob.Blob) bool {
	_, seen := r.scanned[content]
	_, patched := r.patches[content]
	clean := r.suspect != nil && !seen && !patched
	if clean && len(r.suspect) > 0 {
		r.err = errors.Join(r.err, blob.Walk(r.objects, content, func(_ int64, part blob.Blob) (bool, error) {
			clean = clean && !r.suspect[part.Root]
			return clean, nil
		}))
	}
	return clean
}
