package recorder

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm/layer"
)

// Contents are fetched in bulk, this much at a time, while the machine takes in the last lot.
const (
	lotPieces = 1024
	lotBytes  = 2 << 20
)

// piece is a tree's entry, or a block of the entry before it.
type piece struct {
	entry  *tree.Entry
	offset int64
	block  blob.Blob
	data   []byte
}

// filesError is a failure to read a stored tree, which a files-only restore would meet too.
type filesError struct{ cause error }

func (e filesError) Error() string {
	return fmt.Sprintf("the step's files cannot be read: %v; `stepwind check` names the steps that this affects", e.cause)
}
func (e filesError) Unwrap() error { return e.cause }

// treeSource feeds a stored tree to a machine. Their kinds of file have the same values.
func treeSource(objects object.BulkGetter, root object.ID) layer.Source {
	return func(sink layer.Sink) error {
		ctx, cancel := context.WithCancel(context.Background())
		lots := make(chan []piece, 1)
		feed := &pieceFeed{lots: lots}
		go func() {
			defer close(lots)
			if err := fetchPieces(ctx, objects, root, lots); err != nil {
				feed.err = filesError{err}
			}
		}()
		defer func() {
			for cancel(); feed.peek() != nil; { // so that nothing reads the store after this returns
				feed.lot = nil
			}
		}()
		return feed.into(sink)
	}
}

func fetchPieces(ctx context.Context, objects object.BulkGetter, root object.ID, lots chan<- []piece) error {
	var lot []piece
	var size int64
	flush := func() error {
		if err := fill(objects, lot); err != nil {
			return err
		}
		lots <- lot
		lot, size = nil, 0
		return ctx.Err()
	}
	add := func(p piece) error {
		if lot, size = append(lot, p), size+p.block.Size; len(lot) < lotPieces && size < lotBytes {
			return nil
		}
		return flush()
	}
	for entry, err := range tree.Open(objects, root).Walk("/") {
		if err == nil {
			err = add(piece{entry: &entry})
		}
		if err == nil && entry.File.Kind == tree.Regular {
			err = blob.Walk(objects, entry.File.Content, func(offset int64, part blob.Blob) (bool, error) {
				if part.Depth > 0 {
					return true, nil
				}
				return false, add(piece{offset: offset, block: part})
			})
		}
		if err != nil {
			return err
		}
	}
	return flush()
}

func fill(objects object.BulkGetter, lot []piece) error {
	var ids []object.ID
	var blocks []*piece
	for i, p := range lot {
		if p.entry == nil {
			ids, blocks = append(ids, p.block.Root), append(blocks, &lot[i])
		}
	}
	return objects.GetAll(ids, func(i int, data []byte) error {
		if int64(len(data)) != blocks[i].block.Size {
			return fmt.Errorf("block %s is %w: it has the wrong length", ids[i], object.ErrDamaged)
		}
		blocks[i].data = bytes.Clone(data)
		return nil
	})
}

// pieceFeed is the receiving end. It is also the content of the entry that it last gave out.
type pieceFeed struct {
	lots <-chan []piece
	lot  []piece
	err  error // set before lots is closed
}

// peek returns nil at the end.
func (f *pieceFeed) peek() *piece {
	for len(f.lot) == 0 {
		var more bool
		if f.lot, more = <-f.lots; !more {
			return nil
		}
	}
	return &f.lot[0]
}

func (f *pieceFeed) into(sink layer.Sink) error {
	for p := f.peek(); p != nil; p = f.peek() {
		if f.lot = f.lot[1:]; p.entry == nil {
			continue // the sink left it unread
		}
		file := p.entry.File
		var content layer.Content
		if file.Kind == tree.Regular {
			content = f
		}
		err := sink(layer.Entry{
			Path: p.entry.Path, Kind: layer.Kind(file.Kind), Mode: file.Mode, UID: file.UID, GID: file.GID,
			ModTime: file.ModTime, Size: file.Size(), Target: file.Target, Link: file.Link,
		}, content)
		if err != nil {
			return err
		}
	}
	return f.err
}

// Next implements layer.Content.
func (f *pieceFeed) Next() (int64, []byte, error) {
	switch p := f.peek(); {
	case p == nil && f.err != nil:
		return 0, nil, f.err
	case p == nil || p.entry != nil:
		return 0, nil, io.EOF
	default:
		f.lot = f.lot[1:]
		return p.offset, p.data, nil
	}
}
