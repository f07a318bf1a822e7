package pack

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Magic starts every pack.
const Magic = "stepwind pack 1\n"

const flushSize = 1 << 20

// Name identifies a pack. Names are random, so writers need not agree on them.
type Name int64

// Path returns where the pack lives in dir.
func (n Name) Path(dir string) string {
	return filepath.Join(dir, fmt.Sprintf("%012x.pack", int64(n)))
}

// Location is where a record is.
type Location struct {
	Pack           Name
	Offset, Length int64
}

// Writer appends to one pack. It is not safe for concurrent use.
type Writer struct {
	name    Name
	file    *os.File
	buffer  []byte
	written int64 // bytes handed to the file
	synced  int64 // bytes known to be durable
}

// Create starts a new pack in dir.
func Create(dir string) (*Writer, error) {
	if err := restoreDir(dir); err != nil {
		return nil, err
	}
	var random [8]byte
	_, _ = rand.Read(random[:]) // documented never to fail
	name := Name(binary.LittleEndian.Uint64(random[:]) >> 17)
	file, err := os.OpenFile(name.Path(dir), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return &Writer{name: name, file: file, buffer: []byte(Magic)}, nil
}

// restoreDir makes dir again in a store that was copied without its empty directories.
func restoreDir(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	parent := filepath.Dir(dir)
	return errors.Join(os.MkdirAll(dir, 0o700), SyncDir(parent), SyncDir(filepath.Dir(parent)))
}

// InPlace reports whether the pack's name still leads to the file that is being written.
func (w *Writer) InPlace() bool {
	named, err := os.Stat(w.file.Name())
	if err != nil {
		return false
	}
	open, err := w.file.Stat()
	return err == nil && os.SameFile(named, open) && open.Size() == w.written
}

// Name returns the pack's name.
func (w *Writer) Name() Name { return w.name }

// Size returns the pack's length so far.
func (w *Writer) Size() int64 { return w.written + int64(len(w.buffer)) }

// Append adds a record. It is readable after Flush and durable after Sync.
func (w *Writer) Append(record Record) (Location, error) {
	offset := w.Size()
	w.buffer = record.Append(w.buffer)
	at := Location{w.name, offset, w.Size() - offset}
	if len(w.buffer) >= flushSize {
		return at, w.Flush()
	}
	return at, nil
}

// Flush hands buffered records to the file.
func (w *Writer) Flush() error {
	if len(w.buffer) == 0 {
		return nil
	}
	if _, err := w.file.WriteAt(w.buffer, w.written); err != nil {
		return err
	}
	w.written, w.buffer = w.Size(), w.buffer[:0]
	return nil
}

// Sync makes every record durable, and the first time the pack's name too.
func (w *Writer) Sync() error {
	if w.Size() == w.synced {
		return nil
	}
	if err := w.Flush(); err != nil {
		return err
	}
	if err := w.file.Sync(); err != nil {
		return err
	}
	if w.synced == 0 {
		if err := SyncDir(filepath.Dir(w.file.Name())); err != nil {
			return err
		}
	}
	w.synced = w.written
	return nil
}

// Close drops whatever was not synced, so a failed write gives its space back.
func (w *Writer) Close() error {
	if w.synced == 0 {
		return errors.Join(w.file.Close(), os.Remove(w.file.Name()))
	}
	if w.Size() == w.synced {
		return w.file.Close()
	}
	return errors.Join(w.file.Truncate(w.synced), w.file.Close())
}

// SyncDir makes the names in a directory durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
