package pack

import (
	"bytes"
	"crypto/subtle"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/stepwind/stepwind/sessions/object"
)

const (
	// maxXOR is the size of a page. Pages change in place, whereas anything larger is a stream, which shifts.
	maxXOR = 4096
	// fewBytes is how many of a page's may differ for XOR, which is the quicker. Past that a dictionary
	// is a quarter smaller, since new data compresses better alone than mixed with what it replaced.
	fewBytes = 128
)

// dictionaryID is what a frame calls its base.
const dictionaryID = 1

var (
	encoder, decoder = newEncoder(zstd.SpeedFastest), newDecoder()

	// A dictionary is part of a coder's state, so each use borrows a coder of its own.
	// Small objects would spend most of their time clearing a better level's tables.
	smallEncoders = sync.Pool{New: func() any { return newEncoder(zstd.SpeedFastest, zstd.WithEncoderConcurrency(1)) }}
	largeEncoders = sync.Pool{New: func() any { return newEncoder(zstd.SpeedDefault, zstd.WithEncoderConcurrency(1)) }}
	decoders      = sync.Pool{New: func() any { return newDecoder(zstd.WithDecoderConcurrency(1)) }}
)

// The options are fixed, so neither of these fails.

func newEncoder(level zstd.EncoderLevel, options ...zstd.EOption) *zstd.Encoder {
	// The object's hash makes zstd's own checksum needless.
	e, _ := zstd.NewWriter(nil, append(options, zstd.WithEncoderLevel(level), zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<17), zstd.WithAllLitEntropyCompression(true))...)
	return e
}

func newDecoder(options ...zstd.DOption) *zstd.Decoder {
	d, _ := zstd.NewReader(nil, append([]zstd.DOption{zstd.WithDecoderMaxMemory(object.MaxSize), zstd.WithDecoderConcurrency(0)}, options...)...)
	return d
}

// Compress returns the record for an object that has no base.
func Compress(id object.ID, data []byte) Record {
	if packed := encoder.EncodeAll(data, nil); len(packed) < len(data) {
		return Record{ID: id, Codec: Zstd, Payload: packed}
	}
	return Record{ID: id, Codec: Raw, Payload: data}
}

// CompressAgainst returns a delta from base if that is well under the size of the object alone.
// A marginal gain is refused, so that a drifting page starts afresh as a better base.
func CompressAgainst(id object.ID, data []byte, baseRecord Record, base []byte) Record {
	delta := Record{ID: id, Base: baseRecord.ID}
	if difference := slightDifference(data, base); difference != nil {
		delta.Codec, delta.Payload = ZstdXOR, encoder.EncodeAll(difference, nil)
	} else {
		delta.Codec, delta.Payload = ZstdDictionary, encodeWith(base, data)
	}
	if delta.Payload != nil && len(delta.Payload) < max(len(data)/32, len(baseRecord.Payload)/3) {
		return delta // alone it would be about as large as its base, so that is not worth trying
	}
	if alone := Compress(id, data); delta.Payload == nil || (len(delta.Payload)+len(delta.Base))*4 > len(alone.Payload)*3 {
		return alone
	}
	return delta
}

// slightDifference returns the XOR of two pages, or nil unless they differ in only a few bytes.
func slightDifference(data, base []byte) []byte {
	if len(base) != len(data) || len(data) > maxXOR {
		return nil
	}
	difference := make([]byte, len(data))
	subtle.XORBytes(difference, data, base)
	if len(difference)-bytes.Count(difference, []byte{0}) > fewBytes {
		return nil
	}
	return difference
}

// encodeWith returns nil if zstd will not take the dictionary.
func encodeWith(dictionary, data []byte) []byte {
	pool := &smallEncoders
	if len(data) > maxXOR {
		pool = &largeEncoders
	}
	e := pool.Get().(*zstd.Encoder)
	defer pool.Put(e)
	if e.ResetWithOptions(nil, zstd.WithEncoderDictRaw(dictionaryID, dictionary)) != nil {
		return nil
	}
	return e.EncodeAll(data, nil)
}

func decodeWith(dictionary, payload, buffer []byte) ([]byte, error) {
	d := decoders.Get().(*zstd.Decoder)
	defer decoders.Put(d)
	if err := d.ResetWithOptions(nil, zstd.WithDecoderDictRaw(dictionaryID, dictionary)); err != nil {
		return nil, err
	}
	return d.DecodeAll(payload, buffer)
}

// Expand returns the object, verified against its ID. It uses buffer's space
// if there is enough. The base's contents are needed only for a delta.
func (r Record) Expand(buffer, base []byte) (data []byte, err error) {
	switch r.Codec {
	case Raw:
		data = append(buffer[:0], r.Payload...)
	case ZstdDictionary:
		data, err = decodeWith(base, r.Payload, buffer[:0])
	default:
		data, err = decoder.DecodeAll(r.Payload, buffer[:0])
	}
	if r.Codec == ZstdXOR && len(base) == len(data) {
		subtle.XORBytes(data, data, base)
	}
	if err != nil || object.Sum(data) != r.ID {
		return nil, fmt.Errorf("object %s is %w: its contents do not match its hash", r.ID, object.ErrDamaged)
	}
	return data, nil
}
