package jsonview

import (
	"bytes"
	"io"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
)

// OutputPart is a range of one of a step's streams. Offsets count the bytes of the stream as a Step has it.
type OutputPart struct {
	Text string `json:"text"`
	// TextBase64 has the exact bytes if they are not UTF-8, as when the range splits a character.
	TextBase64 []byte `json:"text_base64,omitempty"`
	Offset     int64  `json:"offset"`
	// Size is that of the whole stream, and NextOffset is set while more remains.
	Size       int64 `json:"size"`
	NextOffset int64 `json:"next_offset,omitempty"`
}

// NewOutputPart loads up to limit bytes of a stream, and only the blocks that hold them. A negative offset counts from the end.
func NewOutputPart(objects object.Getter, stream sessions.Stream, offset, limit int64) (OutputPart, error) {
	part := OutputPart{Size: streamSize(stream)}
	if offset < 0 {
		offset += part.Size
	}
	part.Offset = min(max(offset, 0), part.Size)

	stored, marker := blob.Open(objects, stream.Data), cutMarker(stream)
	cut := min(max(stream.CutAt, 0), stored.Size())
	skip := part.Offset
	var wanted []io.Reader
	for _, piece := range []*io.SectionReader{
		io.NewSectionReader(stored, 0, cut),
		io.NewSectionReader(bytes.NewReader(marker), 0, int64(len(marker))),
		io.NewSectionReader(stored, cut, stored.Size()-cut),
	} {
		skipped := min(skip, piece.Size())
		skip -= skipped
		wanted = append(wanted, io.NewSectionReader(piece, skipped, piece.Size()-skipped))
	}
	data, err := io.ReadAll(io.LimitReader(io.MultiReader(wanted...), limit))
	if end := part.Offset + int64(len(data)); end < part.Size {
		part.NextOffset = end
	}
	part.Text, part.TextBase64 = Text(string(data))
	return part, err
}

func cutMarker(stream sessions.Stream) []byte {
	if stream.Cut == 0 {
		return nil
	}
	return sessions.CutMarker(stream.Cut)
}

func streamSize(stream sessions.Stream) int64 {
	return stream.Data.Size + int64(len(cutMarker(stream)))
}
