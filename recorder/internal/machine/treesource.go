package machine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm/layer"
)

// Contents are fetched in bulk, this much at a time, while the machine takes in the last chunk.
const (
	chunkPieces = 1024
	chunkBytes  = 2 << 20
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

// FilesUnreadable reports whether a machine failed because the store could not give it a file.
func FilesUnreadable(err error) bool { return errors.As(err, new(filesError)) }

// treeSource feeds a stored tree to a machine that needs all of it laid out.
func treeSource(objects object.BulkGetter, root object.ID) layer.Source {
	return func(sink layer.Sink) error {
		ctx, cancel := context.WithCancel(context.Background())
		chunks := make(chan []piece, 1)
		feed := &pieceFeed{chunks: chunks}
		go func() {
			defer close(chunks)
			if err := fetchPieces(ctx, objects, root, chunks); err != nil {
				feed.err = filesError{err}
			}
		}()
		defer func() {
			cancel()
			for feed.peek() != nil { // so that nothing reads the store after this returns
				feed.chunk = nil
			}
		}()
		return feed.into(sink)
	}
}

func fetchPieces(ctx context.Context, objects object.BulkGetter, root object.ID, chunks chan<- []piece) error {
	var chunk []piece
	var size int64
	flush := func() error {
		if err := fill(objects, chunk); err != nil {
			return err
		}
		chunks <- chunk
		chunk, size = nil, 0
		return ctx.Err()
	}
	add := func(p piece) error {
		chunk, size = append(chunk, p), size+p.block.Size
		if len(chunk) < chunkPieces && size < chunkBytes {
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

func fill(objects object.BulkGetter, chunk []piece) error {
	var ids []object.ID
	var blocks []*piece
	for i, p := range chunk {
		if p.entry == nil {
			ids, blocks = append(ids, p.block.Root), append(blocks, &chunk[i])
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
	chunks <-chan []piece
	chunk  []piece
	err    error // set before chunks is closed
}

// peek returns nil at the end.
func (f *pieceFeed) peek() *piece {
	for len(f.chunk) == 0 {
		var more bool
		if f.chunk, more = <-f.chunks; !more {
			return nil
		}
	}
	return &f.chunk[0]
}

func (f *pieceFeed) into(sink layer.Sink) error {
	for p := f.peek(); p != nil; p = f.peek() {
		f.chunk = f.chunk[1:]
		if p.entry == nil {
			continue // the sink left it unread
		}
		var content layer.Content
		if p.entry.File.Kind == tree.Regular {
			content = f
		}
		if err := sink(layerEntry(*p.entry), content); err != nil {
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
		f.chunk = f.chunk[1:]
		return p.offset, p.data, nil
	}
}
