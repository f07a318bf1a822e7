package machine

import (
	"errors"
	"io"

	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm/layer"
)

// treeEdits stores the contents of a capture's entries, and gathers the edits to the tree.
type treeEdits struct {
	objects object.Putter
	edits   []tree.Entry
	// moved maps a file's new path to its old one.
	moved    map[string]string
	linked   map[uint64]blob.Blob
	original tree.Entry
}

func newTreeEdits(objects object.Putter) *treeEdits {
	return &treeEdits{objects: objects, moved: map[string]string{}, linked: map[uint64]blob.Blob{}}
}

// add returns the contents as they were stored.
func (t *treeEdits) add(entry layer.Entry, content layer.Content) (_ blob.Blob, err error) {
	var file tree.File
	if entry.Kind != layer.Deleted {
		file = tree.File{Kind: tree.Kind(entry.Kind), Mode: entry.Mode, UID: entry.UID, GID: entry.GID, ModTime: entry.ModTime, Target: entry.Target, Link: entry.Link}
	}
	if entry.Kind == layer.File {
		if content == nil {
			file.Content = t.linked[entry.Link]
		} else if file.Content, err = storeContent(t.objects, content, entry.Size); err != nil {
			return blob.Blob{}, err
		}
		if entry.Link != 0 {
			t.linked[entry.Link] = file.Content
		}
	}
	if entry.Original {
		t.original = tree.Entry{Path: entry.Path, Original: &file}
		return file.Content, nil
	}
	edit := tree.Entry{Path: entry.Path, File: file}
	if t.original.Path == entry.Path {
		edit.Original = t.original.Original
	}
	t.edits = append(t.edits, edit)
	if entry.From != "" {
		t.moved[entry.Path] = entry.From
	}
	return file.Content, nil
}

func storeContent(objects object.Putter, content layer.Content, size int64) (blob.Blob, error) {
	w := blob.NewWriter(objects)
	for {
		offset, data, err := content.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = w.SkipTo(offset)
		}
		if err == nil {
			_, err = w.Write(data)
		}
		if err != nil {
			return blob.Blob{}, err
		}
	}
	if err := w.SkipTo(size); err != nil {
		return blob.Blob{}, err
	}
	return w.Finish()
}
