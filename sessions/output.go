package sessions

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
)

// StreamName identifies one of a step's output streams.
type StreamName uint8

// The streams. Background is what jobs from earlier steps printed meanwhile.
const (
	Stdout StreamName = iota
	Stderr
	Background
	streamCount
)

func (n StreamName) String() string { return [...]string{"stdout", "stderr", "background"}[n] }

// MaxOutput bounds what is stored of one stream of one step, in bytes.
const MaxOutput = 64 << 20

// maxTurns bounds the record of how streams interleaved. Past it they follow one another.
const maxTurns = 100_000

// Output is what a step printed.
type Output struct {
	Stdout     Stream `cbor:"Stdout,omitzero"`
	Stderr     Stream `cbor:"Stderr,omitzero"`
	Background Stream `cbor:"Background,omitzero"`
	// Order holds varint pairs of stream and length: how the streams took turns.
	Order blob.Blob `cbor:"Order,omitzero"`
}

// Stream is the stored part of one output stream.
type Stream struct {
	Data blob.Blob `cbor:"Data"`
	// Cut counts the bytes that were left out, at offset CutAt of Data.
	Cut   int64 `cbor:"Cut,omitzero"`
	CutAt int64 `cbor:"CutAt,omitzero"`
}

// Chunk is a piece of one stream.
type Chunk struct {
	Stream StreamName
	Data   []byte
}

// Truncated reports whether any output was left out.
func (o Output) Truncated() bool { return o.Stdout.Cut+o.Stderr.Cut+o.Background.Cut > 0 }

func (o *Output) streams() [streamCount]*Stream {
	return [...]*Stream{&o.Stdout, &o.Stderr, &o.Background}
}

// CutMarker is the line that stands in for output that was left out.
func CutMarker(bytes int64) []byte {
	return fmt.Appendf(nil, "\n[stepwind: %d bytes of output left out]\n", bytes)
}

// Read returns the stream's bytes, with a CutMarker where some were left out.
func (s Stream) Read(objects object.Getter) ([]byte, error) {
	data, err := blob.Read(objects, s.Data, MaxOutput)
	if err != nil || s.Cut == 0 {
		return data, err
	}
	at := min(max(s.CutAt, 0), int64(len(data)))
	return append(append(data[:at:at], CutMarker(s.Cut)...), data[at:]...), nil
}

// Chunks returns all of the output in the order it was printed, cuts marked.
func (o Output) Chunks(objects object.Getter) ([]Chunk, error) {
	var left [streamCount][]byte
	for name, stream := range o.streams() {
		var err error
		if left[name], err = stream.Read(objects); err != nil {
			return nil, err
		}
	}
	order, err := blob.Read(objects, o.Order, MaxOutput)
	if err != nil {
		return nil, err
	}
	var chunks []Chunk
	take := func(name StreamName, length uint64) {
		if n := min(length, uint64(len(left[name]))); n > 0 {
			chunks = append(chunks, Chunk{name, left[name][:n]})
			left[name] = left[name][n:]
		}
	}
	for len(order) > 1 {
		length, n := binary.Uvarint(order[1:])
		if n <= 0 || StreamName(order[0]) >= streamCount {
			return nil, fmt.Errorf("the order of the output is %w", object.ErrDamaged)
		}
		take(StreamName(order[0]), length)
		order = order[1+n:]
	}
	for name := range streamCount {
		take(name, math.MaxUint64)
	}
	return chunks, nil
}

// OutputBuilder collects a step's output. The zero value is ready to use.
type OutputBuilder struct {
	output Output
	data   [streamCount][]byte
	turns  []turn
}

type turn struct {
	stream StreamName
	length int
}

// Write adds to a stream. Anything past MaxOutput is counted as cut.
func (b *OutputBuilder) Write(name StreamName, data []byte) {
	kept := min(len(data), MaxOutput-len(b.data[name]))
	b.data[name] = append(b.data[name], data[:kept]...)
	b.noteTurn(name, kept)
	b.Cut(name, int64(len(data)-kept))
}

// Cut notes that bytes were left out of a stream at this point.
func (b *OutputBuilder) Cut(name StreamName, bytes int64) {
	if bytes <= 0 {
		return
	}
	stream := b.output.streams()[name]
	if stream.Cut == 0 {
		stream.CutAt = int64(len(b.data[name]))
		b.noteTurn(name, len(CutMarker(bytes)))
	}
	stream.Cut += bytes
}

func (b *OutputBuilder) noteTurn(name StreamName, length int) {
	switch last := len(b.turns) - 1; {
	case length == 0 || len(b.turns) == maxTurns:
	case last >= 0 && b.turns[last].stream == name:
		b.turns[last].length += length
	default:
		b.turns = append(b.turns, turn{name, length})
	}
}

// Store writes the output to objects.
func (b *OutputBuilder) Store(objects object.Putter) (output Output, err error) {
	output = b.output
	for name, stream := range output.streams() {
		if stream.Data, err = blob.Store(objects, b.data[name]); err != nil {
			return Output{}, err
		}
	}
	var order []byte
	if len(b.turns) > 1 {
		for _, t := range b.turns {
			order = binary.AppendUvarint(append(order, byte(t.stream)), uint64(t.length))
		}
	}
	output.Order, err = blob.Store(objects, order)
	return output, err
}
