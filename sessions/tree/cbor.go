package tree

import (
	"encoding/binary"
	"math"

	"github.com/stepwind/stepwind/sessions/blob"
)

// Files and nodes are coded by hand, to the bytes that their fields' tags describe.
// The codec's reflection would be most of the cost of walking or tracing a large tree.

// CBOR's major types, and its null.
const (
	cborUnsigned = 0
	cborNegative = 1
	cborBytes    = 2
	cborArray    = 4
	cborNull     = 0xf6
)

// An item's first byte holds a number below firstSized, or says that 1, 2, 4 or 8 bytes follow.
const firstSized, lastSized = 24, 27

// MarshalCBOR implements cbor.Marshaler.
func (f File) MarshalCBOR() ([]byte, error) {
	data := appendHead(make([]byte, 0, 80+len(f.Target)), cborArray, 8)
	for _, number := range [...]uint32{uint32(f.Kind), f.Mode, f.UID, f.GID} {
		data = appendHead(data, cborUnsigned, uint64(number))
	}
	data = appendHead(appendSigned(data, f.ModTime), cborArray, 3)
	data = appendHead(appendSigned(data, f.Content.Size), cborUnsigned, uint64(f.Content.Depth))
	data = append(appendHead(data, cborBytes, uint64(len(f.Content.Root))), f.Content.Root[:]...)
	data = append(appendHead(data, cborBytes, uint64(len(f.Target))), f.Target...)
	return appendHead(data, cborUnsigned, f.Link), nil
}

func appendSigned(data []byte, number int64) []byte {
	if number < 0 {
		return appendHead(data, cborNegative, uint64(-1-number))
	}
	return appendHead(data, cborUnsigned, uint64(number))
}

func appendHead(data []byte, major byte, number uint64) []byte {
	switch major <<= 5; {
	case number < firstSized:
		return append(data, major|byte(number))
	case number <= math.MaxUint8:
		return append(data, major|firstSized, byte(number))
	case number <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(data, major|(firstSized+1)), uint16(number))
	case number <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(data, major|(firstSized+2)), uint32(number))
	}
	return binary.BigEndian.AppendUint64(append(data, major|lastSized), number)
}

// nodeReader decodes a node, which may be forged. Once it has failed, what it reads means nothing.
type nodeReader struct {
	rest   []byte
	failed bool
}

func decodeNode(data []byte) (n *node, ok bool) {
	r := nodeReader{rest: data}
	r.fields(3)
	n = &node{Height: uint8(r.head(cborUnsigned, maxHeight))}
	n.Entries = readList(&r, r.entry)
	n.Children = readList(&r, r.child)
	return n, !r.failed && len(r.rest) == 0
}

func readList[T any](r *nodeReader, read func(*T)) []T {
	if r.null() {
		return nil
	}
	items := make([]T, r.head(cborArray, maxFanout))
	for i := range items {
		read(&items[i])
	}
	return items
}

func (r *nodeReader) child(c *child) {
	r.fields(3)
	c.First = string(r.bytes())
	r.fill(c.ID[:])
	r.fill(c.Digest[:])
}

func (r *nodeReader) entry(e *Entry) {
	r.fields(3)
	e.Path = string(r.bytes())
	if r.file(&e.File); !r.null() {
		e.Original = new(File)
		r.file(e.Original)
	}
}

func (r *nodeReader) file(f *File) {
	r.fields(8)
	f.Kind = Kind(r.head(cborUnsigned, math.MaxUint8))
	f.Mode = uint32(r.head(cborUnsigned, math.MaxUint32))
	f.UID = uint32(r.head(cborUnsigned, math.MaxUint32))
	f.GID = uint32(r.head(cborUnsigned, math.MaxUint32))
	f.ModTime = r.signed()
	r.blob(&f.Content)
	f.Target = string(r.bytes())
	f.Link = r.head(cborUnsigned, math.MaxUint64)
}

func (r *nodeReader) blob(b *blob.Blob) {
	r.fields(3)
	b.Size = r.signed()
	b.Depth = uint8(r.head(cborUnsigned, math.MaxUint8))
	r.fill(b.Root[:])
}

// head reads the number that begins an item. It returns zero if the item is of another type, or over the limit.
func (r *nodeReader) head(major byte, limit uint64) uint64 {
	first := r.take(1)
	if len(first) == 0 || first[0]>>5 != major || first[0]&31 > lastSized {
		r.failed = true
		return 0
	}
	number := uint64(first[0] & 31)
	if number >= firstSized {
		digits := r.take(1 << (number - firstSized))
		number = 0
		for _, digit := range digits {
			number = number<<8 | uint64(digit)
		}
	}
	if number > limit {
		r.failed = true
		return 0
	}
	return number
}

func (r *nodeReader) take(count uint64) (taken []byte) {
	if count > uint64(len(r.rest)) {
		r.failed = true
		return nil
	}
	taken, r.rest = r.rest[:count], r.rest[count:]
	return taken
}

func (r *nodeReader) fields(count uint64) {
	if r.head(cborArray, count) != count {
		r.failed = true
	}
}

func (r *nodeReader) null() bool {
	if len(r.rest) == 0 || r.rest[0] != cborNull {
		return false
	}
	r.rest = r.rest[1:]
	return true
}

func (r *nodeReader) signed() int64 {
	if len(r.rest) > 0 && r.rest[0]>>5 == cborNegative {
		return -1 - int64(r.head(cborNegative, math.MaxInt64))
	}
	return int64(r.head(cborUnsigned, math.MaxInt64))
}

func (r *nodeReader) bytes() []byte { return r.take(r.head(cborBytes, math.MaxUint64)) }

func (r *nodeReader) fill(array []byte) {
	data := r.bytes()
	if copy(array, data); len(data) != len(array) {
		r.failed = true
	}
}
