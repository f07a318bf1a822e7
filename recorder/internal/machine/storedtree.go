package machine

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"

	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm/layer"
)

// storedTree lets a machine read a stored tree as it goes. It implements layer.Tree.
type storedTree struct {
	objects object.Getter
	tree    *tree.Tree
}

func newStoredTree(objects object.Getter, root object.ID) storedTree {
	return storedTree{objects, tree.Open(objects, root)}
}

// layerEntry relies on the two packages' kinds of file having the same values.
func layerEntry(entry tree.Entry) layer.Entry {
	file := entry.File
	return layer.Entry{
		Path: entry.Path, Kind: layer.Kind(file.Kind), Mode: file.Mode, UID: file.UID, GID: file.GID,
		ModTime: file.ModTime, Size: file.Size(), Target: file.Target, Link: file.Link,
	}
}

func blameFiles(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	return filesError{err}
}

func (t storedTree) Walk(visit func(layer.Entry, int64) error) error {
	for entry, err := range t.tree.Walk("/") {
		var stored int64
		if err == nil {
			err = blob.Walk(t.objects, entry.File.Content, func(_ int64, part blob.Blob) (bool, error) {
				if part.Depth == 0 {
					stored += part.Size
				}
				return true, nil
			})
		}
		if err != nil {
			return filesError{err}
		}
		if err := visit(layerEntry(entry), stored); err != nil {
			return err
		}
	}
	return nil
}

func (t storedTree) List(dir string) ([]layer.Entry, error) {
	found, err := t.tree.List(dir)
	entries := make([]layer.Entry, len(found))
	for i, entry := range found {
		entries[i] = layerEntry(entry)
	}
	return entries, blameFiles(err)
}

func (t storedTree) Open(path string) (layer.StoredFile, error) {
	content, err := contentAt(t.tree, path)
	return storedFile{t.objects, content, blob.NewReader(t.objects, content)}, blameFiles(err)
}

func contentAt(files *tree.Tree, path string) (blob.Blob, error) {
	entry, _, err := files.Lookup(path)
	if err == nil && entry.File.Kind != tree.Regular {
		err = &fs.PathError{Op: "find", Path: path, Err: fs.ErrNotExist}
	}
	return entry.File.Content, err
}

type storedFile struct {
	objects object.Getter
	content blob.Blob
	reader  *blob.Reader
}

func (f storedFile) Size() int64 { return f.content.Size }

func (f storedFile) DataFrom(offset int64) (int64, []byte, error) {
	at, data, err := f.reader.DataFrom(offset)
	return at, data, blameFiles(err)
}

// Key lists the range's blocks, so versions of a large file share the ranges in which they agree.
func (f storedFile) Key(offset, length int64) ([]byte, error) {
	key := binary.AppendVarint(nil, length)
	err := blob.Walk(f.objects, f.content, func(start int64, part blob.Blob) (bool, error) {
		overlaps := start < offset+length && start+part.Size > offset
		if overlaps && part.Depth == 0 {
			key = append(binary.AppendVarint(binary.AppendVarint(key, start-offset), part.Size), part.Root[:]...)
		}
		return overlaps, nil
	})
	return key, blameFiles(err)
}
