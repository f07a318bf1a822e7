// Package pack reads and writes the append-only files that hold objects.
//
// A pack is a magic string followed by records. A record is a codec byte, the
// payload's length as a varint, the object's ID, a base ID if the codec has
// one, the payload, and a checksum of all that. Records describe themselves,
// so an index can be rebuilt from the packs alone.
package pack

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/stepwind/stepwind/sessions/object"
)

// Codec says how a payload stands for its object.
type Codec uint8

// The codecs. Their values are part of the stored format.
const (
	Raw Codec = iota
	Zstd
	// ZstdXOR compresses the object XORed with its base, which is never itself a delta.
	ZstdXOR
	// ZstdDictionary compresses the object with such a base as its dictionary.
	ZstdDictionary
)

// IsDelta reports whether the codec needs a base.
func (c Codec) IsDelta() bool { return c >= ZstdXOR }

// HeadSize is enough of a record to tell its length. No record is shorter.
const HeadSize = 1 + binary.MaxVarintLen64

// The checksum finds damage that the hash cannot: in bits that zstd ignores,
// and in a record that is copied without being expanded.
var castagnoli = crc32.MakeTable(crc32.Castagnoli)

var errRecord = fmt.Errorf("a record is %w", object.ErrDamaged)

// Record is one object as it is stored.
type Record struct {
	ID      object.ID
	Codec   Codec
	Base    object.ID
	Payload []byte
}

// Append adds the encoded record to buffer.
func (r Record) Append(buffer []byte) []byte {
	start := len(buffer)
	buffer = binary.AppendUvarint(append(buffer, byte(r.Codec)), uint64(len(r.Payload)))
	buffer = append(buffer, r.ID[:]...)
	if r.Codec.IsDelta() {
		buffer = append(buffer, r.Base[:]...)
	}
	buffer = append(buffer, r.Payload...)
	return binary.LittleEndian.AppendUint32(buffer, crc32.Checksum(buffer[start:], castagnoli))
}

// Measure returns the encoded length of the record that starts with head,
// of which it needs the first HeadSize bytes.
func Measure(head []byte) (length int, err error) {
	_, end, err := payloadIn(head)
	return end + crc32.Size, err
}

func payloadIn(head []byte) (start, end int, err error) {
	if len(head) == 0 || Codec(head[0]) > ZstdDictionary {
		return 0, 0, errRecord
	}
	size, n := binary.Uvarint(head[1:])
	if n <= 0 || size > object.MaxSize {
		return 0, 0, errRecord
	}
	start = 1 + n + len(object.ID{})
	if Codec(head[0]).IsDelta() {
		start += len(object.ID{})
	}
	return start, start + int(size), nil
}

// Parse reads the record at the start of data and returns its encoded length.
func Parse(data []byte) (r Record, length int, err error) {
	start, end, err := payloadIn(data)
	if err != nil || end+crc32.Size > len(data) || crc32.Checksum(data[:end], castagnoli) != binary.LittleEndian.Uint32(data[end:]) {
		return Record{}, 0, errRecord
	}
	r.Codec, r.Payload = Codec(data[0]), data[start:end]
	if r.Codec.IsDelta() {
		start -= copy(r.Base[:], data[start-len(r.Base):])
	}
	copy(r.ID[:], data[start-len(r.ID):])
	return r, end + crc32.Size, nil
}
