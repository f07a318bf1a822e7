// Package source reads files as they really come: compressed, in any Unicode
// encoding, cut off, or with stray text between their JSON records. It holds
// one record in memory at a time, however large the file.
package source

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// The limits on input. Sizes are in bytes, once decompressed.
const (
	MaxFile   = 4 << 30
	MaxRecord = 128 << 20
	MaxDepth  = 256

	maxWarnings   = 20
	maxZstdWindow = 128 << 20
	sniffLength   = 512
)

// ErrBinary is returned for a file that does not hold text.
var ErrBinary = errors.New("it holds binary data, not text")

// File is UTF-8 text that can be read at any offset.
type File struct {
	ctx  context.Context
	data io.ReaderAt
	size int64
	// start is the offset of the first record, which is on the line after skippedLines.
	start        int64
	skippedLines int
	scratch      *Scratch

	warnings []string
	unlisted int
	err      error
}

// Open prepares input for reading. Unless it is a regular file of plain UTF-8,
// it is first decoded into a scratch file in dir.
func Open(ctx context.Context, input io.Reader, dir string) (*File, error) {
	raw := bufio.NewReader(input)
	f := &File{ctx: ctx, scratch: NewScratch(dir)}
	if head, _ := raw.Peek(len(zipMagic)); string(head) == zipMagic {
		return f.unzip(raw, dir)
	}
	text, done, err := decode(raw)
	if err != nil {
		return nil, err
	}
	defer done()
	if file, ok := input.(*os.File); ok && text == raw {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			f.data, f.size = file, info.Size()
		}
	}
	if f.data == nil {
		f.data = f.scratch
		f.size, err = io.Copy(f.scratch, io.LimitReader(text, MaxFile+1))
	}
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF) && f.size > 0:
		f.Warn(0, "the compressed data is cut off; what came before was read")
	case err != nil:
		f.Close()
		return nil, fmt.Errorf("it cannot be read: %w", err)
	case f.size > MaxFile:
		f.Close()
		return nil, fmt.Errorf("it is over the limit of %d GiB", MaxFile>>30)
	}
	return f, nil
}

// decode undoes compression and any encoding but UTF-8. It returns raw itself if there is neither.
func decode(raw *bufio.Reader) (text *bufio.Reader, done func(), err error) {
	text, done = raw, func() {}
	switch head, _ := raw.Peek(4); {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		unzipped, err := gzip.NewReader(raw)
		if err != nil {
			return nil, nil, fmt.Errorf("its gzip header is damaged: %w", err)
		}
		text = bufio.NewReader(unzipped)
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")):
		unzipped, err := zstd.NewReader(raw, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, nil, err
		}
		text, done = bufio.NewReader(unzipped), unzipped.Close
	}
	head, _ := text.Peek(4)
	if wide := wideEncoding(head); wide != nil {
		text = bufio.NewReader(wide.NewDecoder().Reader(text))
	}
	if head, _ = text.Peek(sniffLength); bytes.IndexByte(head, 0) >= 0 {
		done()
		return nil, nil, ErrBinary
	}
	return text, done, nil
}

// wideEncoding goes by the byte order mark, or else by the zeros in two ASCII characters.
func wideEncoding(head []byte) encoding.Encoding {
	if len(head) < 4 {
		return nil
	}
	zeros := [4]bool{head[0] == 0, head[1] == 0, head[2] == 0, head[3] == 0}
	switch {
	case string(head) == "\xff\xfe\x00\x00" || string(head) == "\x00\x00\xfe\xff":
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case string(head[:2]) == "\xff\xfe" || zeros == [4]bool{false, true, false, true}:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case string(head[:2]) == "\xfe\xff" || zeros == [4]bool{true, false, true, false}:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return nil
}

// Close releases the scratch file. It leaves the input open.
func (f *File) Close() { f.scratch.Close() }

// Size returns the length of the text in bytes.
func (f *File) Size() int64 { return f.size }

// Head returns up to limit bytes from the start of the text, without a byte order mark.
func (f *File) Head(limit int64) string {
	return trimBOM(Span{file: f, end: min(limit, f.size)}.text())
}

// Warn notes a problem that reading survives. Line 0 stands for the whole file.
func (f *File) Warn(line int, format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	if line > 0 {
		warning = fmt.Sprintf("line %d: %s", line, warning)
	}
	switch {
	case slices.Contains(f.warnings, warning):
	case len(f.warnings) == maxWarnings:
		f.unlisted++
	default:
		f.warnings = append(f.warnings, warning)
	}
}

// Warnings returns the first few warnings, and a count of the rest.
func (f *File) Warnings() []string {
	if f.unlisted > 0 {
		return append(slices.Clip(f.warnings), fmt.Sprintf("and %d more warnings", f.unlisted))
	}
	return f.warnings
}

// Preview returns another view of the text, which keeps its warnings to itself.
func (f *File) Preview() *File { return &File{ctx: f.ctx, data: f.data, size: f.size} }

// Section is like Preview, for the records from one up to another. A zero Span stands for that end of the file.
func (f *File) Section(from, to Span) *File {
	section := f.Preview()
	section.start, section.skippedLines = from.start, max(from.Line-1, 0)
	if to.file != nil {
		section.size = to.start
	}
	return section
}

// SetWarnings replaces the warnings with those of the sections that were read in the file's place.
func (f *File) SetWarnings(warnings []string) { f.warnings, f.unlisted = warnings, 0 }

// Lines yields a text that is not JSON, line by line without the line ends.
func (f *File) Lines() iter.Seq[string] {
	return func(yield func(string) bool) {
		lines := bufio.NewScanner(io.NewSectionReader(f.data, 0, f.size))
		lines.Buffer(nil, MaxRecord)
		for f.ctx.Err() == nil && lines.Scan() {
			if !yield(trimBOM(lines.Text())) {
				return
			}
		}
		f.Fail(errors.Join(lines.Err(), f.ctx.Err()))
	}
}

// Fail ends all reading. The first error is the one that Err returns.
func (f *File) Fail(err error) {
	if f.err == nil {
		f.err = err
	}
}

// Err says why reading ended early, if it did.
func (f *File) Err() error { return f.err }

func (f *File) readAt(buffer []byte, offset int64) bool {
	if n, err := f.data.ReadAt(buffer, offset); n < len(buffer) {
		if errors.Is(err, io.EOF) {
			err = errors.New("it shrank while it was being read: try again")
		}
		f.Fail(err)
	}
	f.Fail(f.ctx.Err())
	return f.err == nil
}
