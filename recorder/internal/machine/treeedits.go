package machine

import (
	"errors"
	"fmt"
	"io"

	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/inspect"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm/layer"
)

// treeEdits stores the contents of a capture's entries, and gathers the edits to the tree.
type treeEdits struct {
	objects object.GetPutter
	// previous is the tree of the capture before.
	previous  *tree.Tree
	inspector *inspect.Inspector
	edits     []tree.Entry
	// moved maps a file's new path to its old one.
	moved    map[string]string
	linked   map[uint64]blob.Blob
	original tree.Entry
}

func newTreeEdits(objects object.GetPutter, previous object.ID, inspector *inspect.Inspector) *treeEdits {
	return &treeEdits{objects: objects, previous: tree.Open(objects, previous), inspector: inspector, moved: map[string]string{}, linked: map[uint64]blob.Blob{}}
}

func (t *treeEdits) add(entry layer.Entry, content layer.Content) (err error) {
	var file tree.File
	if entry.Kind != layer.Deleted {
		file = tree.File{Kind: tree.Kind(entry.Kind), Mode: entry.Mode, UID: entry.UID, GID: entry.GID, ModTime: entry.ModTime, Target: entry.Target, Link: entry.Link}
	}
	if entry.Kind == layer.File {
		if content == nil {
			file.Content = t.linked[entry.Link]
		} else if file.Content, err = t.store(entry, content); err != nil {
			return err
		}
		if entry.Link != 0 {
			t.linked[entry.Link] = file.Content
		}
	}
	if entry.Original {
		t.original = tree.Entry{Path: entry.Path, Original: &file}
		return nil
	}
	edit := tree.Entry{Path: entry.Path, File: file}
	if t.original.Path == entry.Path {
		edit.Original = t.original.Original
	}
	t.edits = append(t.edits, edit)
	if entry.From != "" {
		t.moved[entry.Path] = entry.From
	}
	return nil
}

// store takes a file whole, which is a patch of nothing, or as a patch of an earlier one.
func (t *treeEdits) store(entry layer.Entry, content layer.Content) (stored blob.Blob, err error) {
	var base blob.Blob
	whole := entry.Kept == 0
	if !whole {
		if base, err = contentAt(t.previous, entry.Base); err != nil {
			return stored, fmt.Errorf("patch %.200q: %w", entry.Path, err)
		}
	}
	patcher, err := blob.NewPatcher(t.objects, base, entry.Kept)
	var changed []inspect.Range
	for err == nil {
		var offset int64
		var data []byte
		if offset, data, err = content.Next(); err != nil {
			break
		}
		if whole {
			t.inspector.See(offset, data)
		} else {
			changed = append(changed, inspect.Range{Start: offset, End: offset + int64(len(data))})
		}
		_, err = patcher.WriteAt(data, offset)
	}
	if !errors.Is(err, io.EOF) {
		return stored, err
	}
	if stored, err = patcher.Finish(entry.Size); err != nil {
		return stored, err
	}
	if whole {
		t.inspector.Seen(stored)
	} else {
		t.inspector.Patched(stored, base, append(changed, inspect.Range{Start: entry.Kept, End: entry.Kept}))
	}
	return stored, nil
}
