package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/blockmap"
	"github.com/stepwind/stepwind/sessions/object"
)

// Parts is a stored snapshot as a backend reads it.
type Parts struct {
	objects object.BulkGetter
	blobs   map[string]blob.Blob
	maps    map[string]func() (*blockmap.Map, error)
}

// OpenParts reads nothing until a part is asked for.
func OpenParts(objects object.BulkGetter, snapshot sessions.Snapshot) *Parts {
	p := &Parts{objects: objects, blobs: snapshot.Parts, maps: map[string]func() (*blockmap.Map, error){}}
	for name, part := range snapshot.Parts {
		p.maps[name] = sync.OnceValues(func() (*blockmap.Map, error) { return blockmap.Load(objects, part) })
	}
	return p
}

// Stat implements vmm.PartSource.
func (p *Parts) Stat(name string) (int64, string, error) {
	part, ok := p.blobs[name]
	if !ok {
		return 0, "", fmt.Errorf("the snapshot has no part %q", name)
	}
	return part.Size, fmt.Sprintf("%s-%d", part.Root, part.Size), nil
}

// Copy implements vmm.PartSource.
func (p *Parts) Copy(ctx context.Context, name string, dst io.WriterAt) error {
	if _, _, err := p.Stat(name); err != nil {
		return err
	}
	m, err := p.maps[name]()
	if err != nil {
		return err
	}
	return m.CopyTo(ctx, p.objects, dst)
}

func (p *Parts) loadAll() (maps map[string]*blockmap.Map, err error) {
	maps = map[string]*blockmap.Map{}
	for name, load := range p.maps {
		m, loadErr := load()
		maps[name], err = m, errors.Join(err, loadErr)
	}
	return maps, err
}
