package transfer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sort"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/internal/reach"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
)

// Source is an Export as it arrives. Import reads each object more than once, and checks its hash itself.
type Source struct {
	Catalog      []byte
	Data, Memory object.Getter
}

// ImportOptions adjust an import. The zero value is ready to use.
type ImportOptions struct {
	// Name names the session. If there are several, it begins each name.
	Name string
	// Labels go on every new session.
	Labels map[string]string
	// Trust vouches for the memory snapshots, so that restoring them needs no --trust.
	Trust bool
}

// Imported is a session that an import made, or found to be here already.
type Imported struct {
	sessions.Session
	Existed bool
	// Wanted is the name that it would have had, were that not taken.
	Wanted string
}

// Import stores every session of a source, or none. No session that the store
// already has is moved: one that has since gone on elsewhere arrives as a branch of it.
func Import(ctx context.Context, into *store.Store, source Source, options ImportOptions) (imported []Imported, err error) {
	c, err := parseCatalog(source.Catalog)
	if err != nil {
		return nil, err
	}
	for _, step := range c.steps {
		if step.snapshot != nil {
			step.snapshot.Foreign = !options.Trust
		}
	}
	err = c.store(ctx, into, source, nil, func(tx *store.Tx) (err error) {
		imported, err = receive(ctx, tx, c, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	return imported, nil
}

// store verifies and stores the steps' objects, and commits them with change. Just before that it calls ready, if there is one.
func (c *contents) store(ctx context.Context, into *store.Store, source Source, ready func() error, change func(*store.Tx) error) error {
	objects := [2]object.Getter{verified{source.Data}, verified{source.Memory}}
	needs, err := verify(ctx, c, objects)
	if err != nil {
		return err
	}

	data, memory := into.Batch(), into.MemoryBatch()
	defer data.Close()
	defer memory.Close()
	for i, step := range c.steps {
		if step.Bytes, err = copyObjects(ctx, data, objects[reach.Data], needs[i][reach.Data]); err != nil {
			return err
		}
		if step.snapshot == nil {
			continue
		}
		if step.SnapshotBytes, err = copyObjects(ctx, memory, objects[reach.Memory], needs[i][reach.Memory]); err != nil {
			return err
		}
		manifest, err := codec.Encode(step.snapshot)
		if err == nil {
			step.Manifest, err = memory.Put(manifest)
		}
		if err != nil {
			return err
		}
	}
	if err := memory.Commit(func(*store.Tx) error { return nil }); err != nil {
		return err
	}
	if ready != nil {
		if err := ready(); err != nil {
			return err
		}
	}
	return data.Commit(change)
}

// verified is a source that is not taken at its word.
type verified struct{ source object.Getter }

func (v verified) Get(id object.ID) ([]byte, error) {
	data, err := v.source.Get(id)
	if err == nil && object.Sum(data) != id {
		return nil, damagedf("object %s does not match its hash", id)
	}
	return data, err
}

// verify reads all that the steps refer to. It returns, by step and class, the objects that no earlier step needs.
func verify(ctx context.Context, c *contents, objects [2]object.Getter) ([][2][]object.ID, error) {
	needs := make([][2][]object.ID, 0, len(c.steps))
	sizes := [2]map[object.ID]int64{{}, {}}
	walker := reach.Walker{Objects: objects, Untrusted: true, Visit: func(ref reach.Ref) error {
		if _, seen := sizes[ref.Class][ref.ID]; !seen {
			data, err := objects[ref.Class].Get(ref.ID)
			if err != nil {
				return err
			}
			sizes[ref.Class][ref.ID] = int64(len(data))
			list := &needs[len(needs)-1][ref.Class]
			*list = append(*list, ref.ID)
		}
		return errors.Join(ctx.Err(), ref.CheckSize(sizes[ref.Class][ref.ID]))
	}}
	for _, step := range c.steps {
		needs = append(needs, [2][]object.ID{})
		err := walker.Step(step.Record)
		for _, mask := range step.Masks {
			if err == nil && (mask.Start < 0 || int64(mask.End) > sizes[reach.Data][mask.Block] || mask.Start >= mask.End) {
				err = damagedf("it masks bytes that it does not hold")
			}
		}
		if err == nil && step.snapshot != nil {
			err = walker.Snapshot(*step.snapshot)
		}
		if err != nil {
			return nil, fmt.Errorf("step %d (%.12s): %w", step.Number, step.ID, err)
		}
	}
	return needs, nil
}

// copyObjects returns how much the objects added to the store.
func copyObjects(ctx context.Context, to *store.Batch, from object.Getter, ids []object.ID) (int64, error) {
	before := to.Bytes()
	for _, id := range ids {
		data, err := from.Get(id)
		if err == nil {
			err = errors.Join(ctx.Err(), to.PutAll([]object.Item{{ID: id, Data: data}}))
		}
		if err != nil {
			return 0, err
		}
	}
	err := to.Flush()
	return to.Bytes() - before, err
}

func receive(ctx context.Context, tx *store.Tx, c *contents, options ImportOptions) ([]Imported, error) {
	local, err := tx.Sessions()
	if err != nil {
		return nil, err
	}
	r := receiver{tx: tx, contents: c, options: options, local: local, ids: map[string]string{}}
	imported := make([]Imported, len(c.sessions))
	for i, listed := range c.sessions {
		if imported[i], err = r.session(listed); err != nil || ctx.Err() != nil {
			return nil, errors.Join(err, ctx.Err())
		}
		r.ids[listed.ID] = imported[i].ID
	}
	return imported, nil
}

type receiver struct {
	tx       *store.Tx
	contents *contents
	options  ImportOptions
	local    []sessions.Session
	// ids maps the source's session IDs to this store's.
	ids map[string]string
}

func (r receiver) session(listed listedSession) (result Imported, err error) {
	steps := r.contents.lineage(listed.Head)
	session := sessions.Session{
		Name: r.nameFor(listed), Head: listed.Head, Parent: r.ids[listed.Parent], Created: listed.Created, Details: r.detailsFor(listed),
	}
	if session.Parent != "" {
		session.Fork = listed.Fork
	}
	for _, other := range r.local {
		if other.ID != listed.ID && other.SharedAs != listed.ID && !sameTranscript(other, session) || r.options.Name != "" && other.Name != session.Name {
			continue
		}
		held, err := r.tx.Holds(other.Head, listed.Head)
		if err != nil {
			return result, err
		}
		if held {
			if err := r.tx.Supplement(other.Head, steps); err != nil {
				return result, err
			}
			other, err = r.tx.Session(other.ID)
			return Imported{Session: other, Existed: true}, err
		}
		// A transcript's last steps change as their results arrive.
		if shared := r.shared(other, steps); (shared == other.Steps || other.Origin != nil) && shared >= session.Fork {
			session.Parent, session.Fork = other.ID, shared
		}
	}

	if _, err := r.tx.Session(session.Name); err == nil && r.options.Name == "" {
		result.Wanted = session.Name
		if session.Name, err = r.tx.FreeName(session.Name); err != nil {
			return result, err
		}
	}
	result.Session, err = r.tx.Receive(session, steps)
	return result, err
}

// shared returns the number of the last of steps that a session holds, or -1. A failure counts as not held, which moves nothing.
func (r receiver) shared(session sessions.Session, steps []store.ReceivedStep) int {
	return sort.Search(len(steps), func(i int) bool {
		held, err := r.tx.Holds(session.Head, steps[i].ID)
		return err != nil || !held
	}) - 1
}

func (r receiver) nameFor(listed listedSession) string {
	return r.contents.nameFor(listed, r.options.Name)
}

func (c *contents) nameFor(listed listedSession, chosen string) string {
	return NameFor(listed.Name, chosen, len(c.sessions))
}

// NameFor returns what one of a number of sessions is called on arrival. Chosen is as ImportOptions.Name.
func NameFor(own, chosen string, count int) string {
	switch {
	case chosen == "":
		return own
	case count == 1:
		return chosen
	}
	return chosen + "-" + own
}

func (r receiver) detailsFor(listed listedSession) sessions.Details {
	details := portable(listed.Details)
	details.SharedAs = listed.ID
	if details.Origin != nil {
		details.Origin.Caller = r.ids[details.Origin.Caller]
	}
	if len(r.options.Labels) > 0 {
		details.Labels = map[string]string{}
		maps.Copy(details.Labels, listed.Details.Labels)
		maps.Copy(details.Labels, r.options.Labels)
	}
	return details
}

// sameTranscript reports whether two stores may each have imported one run, which here may be NAME.1. Its steps then decide.
func sameTranscript(local, arriving sessions.Session) bool {
	return strings.HasPrefix(local.Name+".", arriving.Name+".") && local.Origin != nil && arriving.Origin != nil
}
