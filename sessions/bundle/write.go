// Package bundle keeps sessions in one file. It is only the container:
// package transfer says what goes in, and verifies what comes out.
//
// A bundle is a line that names the format, then entries, then the SHA-256 of
// all before it. An entry is a kind byte and a record as packs have them.
package bundle

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/stepwind/stepwind/sessions/internal/pack"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/transfer"
)

// FormatVersion is the version of the bundles that this build writes.
const FormatVersion = 1

const magic = "stepwind bundle "

// The kinds of entry. The catalog is its pieces in order, and the end has no record.
const (
	kindCatalog = 'c'
	kindData    = 'd'
	kindMemory  = 'm'
	kindEnd     = 'e'
)

const catalogPiece = 1 << 20

// Write writes an export of a store as a bundle, and returns its size.
func Write(ctx context.Context, w io.Writer, from object.Getter, export *transfer.Export) (size int64, err error) {
	defer runtime.KeepAlive(export) // a caller that never releases it keeps its objects for as long as it lives
	hash := sha256.New()
	out := bufio.NewWriterSize(w, 1<<20)
	emit := func(data []byte) error {
		size += int64(len(data))
		hash.Write(data)
		_, err := out.Write(data)
		return errors.Join(err, ctx.Err())
	}
	// No entry is a delta, since a base could be the memory of a session that was not chosen.
	entry := func(kind byte, id object.ID, data []byte) error {
		return emit(pack.Compress(id, data).Append([]byte{kind}))
	}
	objects := func(kind byte, source object.Getter, ids []object.ID) error {
		for _, id := range ids {
			data, err := source.Get(id)
			if err != nil {
				return fmt.Errorf("%w; `stepwind check` says which steps that affects", err)
			}
			if err := entry(kind, id, data); err != nil {
				return err
			}
		}
		return nil
	}

	if err := emit(fmt.Appendf(nil, "%s%d\n", magic, FormatVersion)); err != nil {
		return 0, err
	}
	for piece := range slices.Chunk(export.Catalog, catalogPiece) {
		if err := entry(kindCatalog, object.Sum(piece), piece); err != nil {
			return 0, err
		}
	}
	if err := objects(kindData, from, export.Data); err != nil {
		return 0, err
	}
	if err := objects(kindMemory, memoryOf(from), export.Memory); err != nil {
		return 0, err
	}
	if err := errors.Join(emit([]byte{kindEnd}), emit(hash.Sum(nil))); err != nil {
		return 0, err
	}
	return size, out.Flush()
}

// WriteFile is Write to a file that only its owner can read. The file appears whole or not at all.
func WriteFile(ctx context.Context, path string, from object.Getter, export *transfer.Export) (size int64, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		// Renaming would replace a pipe or a device, and not write to it.
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return 0, err
		}
		size, err = Write(ctx, file, from, export)
		return size, errors.Join(err, file.Close())
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".stepwind-bundle-*")
	if err != nil {
		return 0, fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	if size, err = Write(ctx, file, from, export); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return 0, errors.Join(fmt.Errorf("write %s: %w", path, err), os.Remove(file.Name()))
	}
	return size, pack.SyncDir(filepath.Dir(path))
}

// memoryOf returns a store's memory objects. A reader of a store on another host has none.
func memoryOf(from object.Getter) object.Getter {
	if s, ok := from.(interface{ Memory() object.BulkGetter }); ok {
		return s.Memory()
	}
	return object.Map{}
}
