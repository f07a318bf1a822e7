package layer

import (
	"cmp"
	"fmt"
)

// Tree is a recorded layer that can be read in any order, so that a machine need not lay it out.
// A machine makes one call at a time, on the tree and its files together.
type Tree interface {
	// Walk visits every entry. With each comes how many of its bytes are not in holes.
	Walk(visit func(entry Entry, stored int64) error) error
	// List returns the entries directly in a directory, deleted ones included.
	List(dir string) ([]Entry, error)
	// Open returns the contents of a regular file.
	Open(path string) (StoredFile, error)
}

// StoredFile is the contents of a file in a Tree.
type StoredFile interface {
	Size() int64
	// DataFrom returns the first run of data at or after an offset, valid until the next call, or io.EOF.
	DataFrom(offset int64) (int64, []byte, error)
	// Key identifies the bytes of a range without reading them: ranges with equal keys are equal.
	Key(offset, length int64) ([]byte, error)
}

// TooDeepNotice is for a capture that left out what is past MaxDepth or MaxPathLength.
var TooDeepNotice = fmt.Sprintf("files more than %d directories deep, or with paths over %d bytes, were not recorded", MaxDepth, MaxPathLength)

// ComparePaths orders paths depth first, as a Source must.
func ComparePaths(a, b string) int {
	rank := func(c byte) int {
		if c == '/' {
			return -1
		}
		return int(c)
	}
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return cmp.Compare(rank(a[i]), rank(b[i]))
		}
	}
	return cmp.Compare(len(a), len(b))
}
