package microvm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/stepwind/stepwind/vmm"
)

// The parts of a snapshot.
const (
	PartMemory   = "memory"
	PartDevices  = "devices"
	partDisk     = "disk"
	partManifest = "manifest"
)

// MaxState bounds the parts that are held in memory: device state and the manifest.
const MaxState = 64 << 20

// BytesPart makes a part of encoded state.
func BytesPart(name string, data []byte) vmm.Part {
	size := int64(len(data))
	return vmm.Part{Name: name, Size: size, Data: bytes.NewReader(data), Extents: []vmm.Extent{{Length: size}}, Stream: true}
}

// ReleaseParts closes the files behind parts.
func ReleaseParts(parts ...vmm.Part) {
	for _, part := range parts {
		if c, ok := part.Data.(io.Closer); ok {
			_ = c.Close() // they are only read, and have no name
		}
	}
}

// ReadPart reads a small part into memory.
func ReadPart(ctx context.Context, parts vmm.PartSource, name string) ([]byte, error) {
	size, _, err := parts.Stat(name)
	if err != nil {
		return nil, err
	}
	if size < 0 || size > MaxState {
		return nil, fmt.Errorf("the snapshot's %s part has %d bytes, and the limit is %d", name, size, MaxState)
	}
	data := make(buffer, size)
	return data, parts.Copy(ctx, name, data)
}

type buffer []byte

func (b buffer) WriteAt(p []byte, offset int64) (int, error) {
	if offset < 0 || offset+int64(len(p)) > int64(len(b)) {
		return 0, io.ErrShortWrite
	}
	return copy(b[offset:], p), nil
}

// CopyPart fills an empty file with a part.
func CopyPart(ctx context.Context, parts vmm.PartSource, name string, dst *os.File) error {
	size, _, err := parts.Stat(name)
	if err != nil {
		return err
	}
	if err := dst.Truncate(size); err != nil {
		return err
	}
	return parts.Copy(ctx, name, dst)
}

// UnnamedFile makes a file on dir's file system that goes away when it is closed.
func UnnamedFile(dir string) (*os.File, error) {
	f, err := os.CreateTemp(dir, "unnamed")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(f.Name()); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func pageUp(n int64) int64 { return (n + vmm.PageSize - 1) &^ (vmm.PageSize - 1) }

// appendExtent adds a range that starts no earlier than the last, and joins the two if they touch.
func appendExtent(extents []vmm.Extent, offset, length int64) []vmm.Extent {
	if n := len(extents); n > 0 && extents[n-1].Offset+extents[n-1].Length >= offset {
		last := &extents[n-1]
		last.Length = max(last.Length, offset+length-last.Offset)
		return extents
	}
	return append(extents, vmm.Extent{Offset: offset, Length: length})
}

// CopyExtents copies ranges to the same offsets of dst, which must hold zeros there. Pages of zeros are skipped.
func CopyExtents(dst io.WriterAt, src io.ReaderAt, extents []vmm.Extent) error {
	buf := make([]byte, chunkSize)
	for _, e := range extents {
		for at, end := e.Offset, e.Offset+e.Length; at < end; at += chunkSize {
			data := buf[:min(end-at, chunkSize)]
			if n, err := src.ReadAt(data, at); n < len(data) {
				return err
			}
			for _, run := range nonZero(data) {
				if _, err := dst.WriteAt(data[run.Offset:][:run.Length], at+run.Offset); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func nonZero(data []byte) (runs []vmm.Extent) {
	for at := 0; at < len(data); at += vmm.PageSize {
		if page := data[at:min(at+vmm.PageSize, len(data))]; !bytes.Equal(page, zeroPage[:len(page)]) {
			runs = appendExtent(runs, int64(at), int64(len(page)))
		}
	}
	return runs
}
