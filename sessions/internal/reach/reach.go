// Package reach finds every object that steps and snapshots refer to. Sharing,
// checking and collecting all use this one walk, so that they cannot disagree.
package reach

import (
	"cmp"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/object"
)

// Class separates memory, which can hold secrets, from all other data.
type Class int

// The classes. Their values are part of the stored format.
const (
	Data Class = iota
	Memory
)

// Ref is a reference to an object.
type Ref struct {
	Class Class
	ID    object.ID
	// Size is the length that the object must have, or zero if the reference does not say.
	Size int64
}

// CheckSize says whether an object is as long as the reference says.
func (r Ref) CheckSize(size int64) error {
	if r.Size != 0 && r.Size != size {
		return damagedf("block %s has %d bytes, and is listed with %d", r.ID, size, r.Size)
	}
	return nil
}

// Walker reads each node once, however many roots share it, and remembers what
// it found there. It does not read blocks of data. Each of its methods returns
// the first error below a root.
type Walker struct {
	// Objects has a source for each class.
	Objects [2]object.Getter
	// Visit hears of each object, a node before it is read. It may hear of one more than once.
	Visit func(Ref) error
	// Tolerate says which errors the walk goes round. Any other ends it for good.
	Tolerate func(error) bool
	// Untrusted also refuses what no recorder would have written: odd paths, and sizes past the limits.
	Untrusted bool

	// One object may play several parts, as when a file holds a node's bytes, so each part has its own memory.
	blobs  map[blobKey]error
	traces map[blob.Blob]error
	trees  map[object.ID]subtree
	fatal  error
}

type blobKey struct {
	class Class
	blob  blob.Blob
}

// Err returns the error that ended the walk, if one has.
func (w *Walker) Err() error { return w.fatal }

// Step walks a step's output, trace and files.
func (w *Walker) Step(record sessions.Record) (first error) {
	for _, b := range record.Blobs() {
		if w.Untrusted && b.Size > MaxValue {
			return w.note(first, damagedf("it refers to a value of %d bytes; the limit is %d MiB", b.Size, MaxValue>>20))
		}
		first = w.note(first, w.blob(Data, b))
	}
	if w.Untrusted && first == nil {
		first = w.note(first, w.checkValues(record))
	}
	if w.fatal != nil {
		return w.fatal
	}
	if first == nil || !w.Untrusted { // else the trace has not been found safe to decode
		first = w.note(first, w.trace(record))
	}
	for _, view := range record.Shared {
		first = w.note(w.note(first, w.tree(view.Files, anyHeight).err), w.tree(view.Seen, anyHeight).err)
	}
	return w.note(first, w.tree(record.Tree, anyHeight).err)
}

// Manifest walks a stored snapshot, and returns it if its manifest could be read.
func (w *Walker) Manifest(id object.ID) (*sessions.Snapshot, error) {
	data, err := w.read(Ref{Class: Memory, ID: id})
	snapshot := new(sessions.Snapshot)
	if err == nil {
		err = codec.Decode(data, snapshot)
	}
	if err != nil {
		return nil, w.note(nil, err)
	}
	return snapshot, w.Snapshot(*snapshot)
}

// Snapshot walks a snapshot's block maps.
func (w *Walker) Snapshot(snapshot sessions.Snapshot) (first error) {
	for _, part := range snapshot.Parts {
		first = w.note(first, w.blob(Memory, part))
	}
	return first
}

// Blob walks a blob of data that no step refers to.
func (w *Walker) Blob(b blob.Blob) error { return w.note(nil, w.blob(Data, b)) }

// ResumePoint walks a resume point's files and snapshot.
func (w *Walker) ResumePoint(point sessions.ResumePoint) error {
	first := w.note(nil, w.tree(point.Tree, anyHeight).err)
	if point.Snapshot != nil {
		first = w.note(first, w.Snapshot(*point.Snapshot))
	}
	return first
}

// note takes in one more result, and returns the error to report.
func (w *Walker) note(first, err error) error {
	if err != nil && w.fatal == nil && (w.Tolerate == nil || !w.Tolerate(err)) {
		w.fatal = err
	}
	return cmp.Or(w.fatal, first, err)
}

func (w *Walker) read(ref Ref) ([]byte, error) {
	if err := w.Visit(ref); err != nil {
		return nil, err
	}
	return w.Objects[ref.Class].Get(ref.ID)
}

func (w *Walker) blob(class Class, b blob.Blob) error {
	switch {
	case w.fatal != nil:
		return w.fatal
	case b.Size < 0 || w.Untrusted && b.Size > MaxFile:
		return damagedf("it refers to a file of %d bytes; the limit is %d TiB", b.Size, MaxFile>>40)
	case b.Root.IsZero():
		return nil
	case b.Depth == 0 && (b.Size == 0 || b.Size > blob.BlockSize):
		return damagedf("block %s is listed with %d bytes", b.Root, b.Size)
	case b.Depth == 0:
		return w.Visit(Ref{class, b.Root, b.Size})
	}
	return remember(&w.blobs, blobKey{class, b}, func() (first error) {
		if err := w.Visit(Ref{Class: class, ID: b.Root}); err != nil {
			return err
		}
		err := blob.Walk(w.Objects[class], b, func(_ int64, part blob.Blob) (bool, error) {
			if part.Depth < b.Depth {
				first = w.note(first, w.blob(class, part))
			}
			return part.Depth == b.Depth, nil
		})
		return w.note(first, err)
	})
}

func remember[K comparable, V any](memory *map[K]V, key K, find func() V) V {
	value, known := (*memory)[key]
	if !known {
		if value = find(); *memory == nil {
			*memory = map[K]V{}
		}
		(*memory)[key] = value
	}
	return value
}

func damagedf(format string, args ...any) error {
	return sessions.Errorf(object.ErrDamaged, format, args...)
}
