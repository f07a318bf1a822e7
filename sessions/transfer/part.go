package transfer

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/internal/reach"
	"github.com/stepwind/stepwind/sessions/object"
)

// Part is one session of an export, for a carrier that keeps each apart.
// It refers to other sessions by name, since their IDs differ from store to store.
type Part struct {
	Name string `cbor:"Name"`
	Head string `cbor:"Head"`
	// Steps is the number of the head.
	Steps     int      `cbor:"Steps"`
	Parent    string   `cbor:"Parent,omitzero"`
	Fork      int      `cbor:"Fork,omitzero"`
	SubAgents []string `cbor:"SubAgents,omitzero"`
	// Catalog is a catalog of this one session, among the data objects.
	Catalog blob.Blob `cbor:"Catalog"`
}

// read parses a part's catalog, which must be of the session that the part describes.
func (p Part) read(ctx context.Context, data Distant) (*contents, error) {
	if p.Catalog.Size > MaxCatalog {
		return nil, damagedf("its catalog is over the limit of %d MiB", MaxCatalog>>20)
	}
	if err := gather(ctx, data, func(w *reach.Walker) { _ = w.Blob(p.Catalog) }); err != nil {
		return nil, err
	}
	encoded, err := blob.Read(verified{data}, p.Catalog, MaxCatalog)
	if err != nil {
		return nil, err
	}
	c, err := parseCatalog(encoded)
	if err != nil {
		return nil, err
	}
	if s := c.sessions[0]; len(c.sessions) > 1 || s.Name != p.Name || s.Head != p.Head || c.byID[s.Head].Number != p.Steps || p.Fork < 0 || p.Fork > p.Steps {
		return nil, damagedf("its catalog is of another session")
	}
	return c, nil
}

// Outgoing is a Part that is being made ready.
type Outgoing struct {
	Part
	// Session is the session as this store has it.
	Session sessions.Session

	listed listedSession
	ids    []string // of steps
	steps  []listedStep
}

// Split makes a part of each session. Name is as in ImportOptions.
func (e *Export) Split(from sessions.Reader, name string) ([]*Outgoing, error) {
	c, err := parseCatalog(e.Catalog)
	if err != nil {
		return nil, err
	}
	all, err := from.Sessions()
	if err != nil {
		return nil, err
	}
	names := map[string]string{}
	for _, session := range all {
		names[session.ID] = session.Name
	}
	parts, byID := make([]*Outgoing, len(c.sessions)), map[string]*Outgoing{}
	for i, listed := range c.sessions {
		session := e.Sessions[i]
		listed.Name = c.nameFor(listed, name)
		if err := sessions.CheckName(listed.Name); err != nil {
			return nil, err
		}
		part := &Outgoing{Part: Part{Name: listed.Name, Head: listed.Head, Steps: session.Steps, Parent: names[session.Parent]}, Session: session}
		if part.Parent != "" {
			part.Fork = min(session.Fork, session.Steps)
		}
		if origin := listed.Details.Origin; origin != nil {
			if caller := byID[origin.Caller]; caller != nil && session.Parent == "" {
				caller.SubAgents = append(caller.SubAgents, listed.Name)
			}
			origin.Caller = names[origin.Caller]
		}
		listed.Parent, listed.Fork = "", 0
		part.listed = listed
		for _, step := range c.lineage(listed.Head) {
			part.ids, part.steps = append(part.ids, step.ID), append(part.steps, c.byID[step.ID].listed)
		}
		parts[i], byID[listed.ID], names[listed.ID] = part, part, listed.Name
	}
	return parts, nil
}

// Follows reports whether the session passes through the head of another part.
func (o *Outgoing) Follows(p Part) bool {
	return p.Steps >= 0 && p.Steps <= o.Steps && o.ids[p.Steps] == p.Head
}

// Precedes reports whether another part passes through the session's head.
func (o *Outgoing) Precedes(ctx context.Context, p Part, data Distant) (bool, error) {
	if p.Steps < o.Steps {
		return false, nil
	}
	c, err := p.read(ctx, data)
	return err == nil && c.byID[o.Head] != nil, err
}

// Inherit takes over what only an earlier part of the session has, such as its
// snapshots and notes, so that replacing that part loses nothing. The session must follow it.
func (o *Outgoing) Inherit(ctx context.Context, earlier Part, data Distant) error {
	c, err := earlier.read(ctx, data)
	if err != nil {
		return err
	}
	was := c.sessions[0]
	o.listed.ID, o.listed.Created = was.ID, was.Created
	if o.Parent == "" {
		o.Parent, o.Fork = earlier.Parent, earlier.Fork
	}
	o.SubAgents = union(earlier.SubAgents, o.SubAgents, func(name string) string { return name })
	o.listed.Details.Labels = overlay(was.Details.Labels, o.listed.Details.Labels)
	if o.listed.Details.Verdict == nil && was.Head == o.Head {
		o.listed.Details.Verdict = was.Details.Verdict
	}
	tagged := map[string]bool{}
	for _, step := range o.steps {
		for _, tag := range step.Tags {
			tagged[tag] = true
		}
	}
	for _, old := range c.steps {
		step := &o.steps[old.Number]
		step.Tags = slices.Concat(step.Tags, slices.DeleteFunc(old.Tags, func(tag string) bool { return tagged[tag] }))
		step.Notes = union(old.Notes, step.Notes, noteKey)
		if step.Shown == nil {
			step.Shown = old.Shown
		}
		if step.Snapshot == nil {
			step.Snapshot = old.snapshot
		}
	}
	return nil
}

func noteKey(n sessions.Note) string { return fmt.Sprint(n.Written.UnixNano(), " ", n.Text) }

func union[T any](first, second []T, key func(T) string) (all []T) {
	seen := map[string]bool{}
	for _, item := range slices.Concat(first, second) {
		if k := key(item); !seen[k] {
			seen[k], all = true, append(all, item)
		}
	}
	return all
}

func overlay(under, over map[string]string) map[string]string {
	if len(under)+len(over) == 0 {
		return nil
	}
	both := map[string]string{}
	maps.Copy(both, under)
	maps.Copy(both, over)
	return both
}

// Details returns the details that travel.
func (o *Outgoing) Details() sessions.Details { return o.listed.Details }

// Snapshots counts the steps whose memory travels.
func (o *Outgoing) Snapshots() (count int) {
	for _, step := range o.steps {
		if step.Snapshot != nil {
			count++
		}
	}
	return count
}

// Seal stores the part's catalog and sets Catalog. Stores that agree on a session give the same one.
func (o *Outgoing) Seal(objects object.Putter) error {
	for i := range o.steps {
		step := &o.steps[i]
		if step.Tags = slices.Sorted(slices.Values(step.Tags)); step.Snapshot != nil {
			step.Snapshot.Foreign = false
		}
	}
	return o.storeCatalog(objects)
}

func (o *Outgoing) storeCatalog(objects object.Putter) error {
	encoded, err := codec.Encode(catalog{Sessions: []listedSession{o.listed}, Steps: o.steps})
	if err != nil {
		return err
	}
	if _, err := parseCatalog(encoded); err != nil {
		return fmt.Errorf("%s cannot travel: %w", o.Name, err)
	}
	builder := blob.NewBuilder(objects)
	for offset, size := 0, 0; offset < len(encoded); offset += size {
		size = firstPiece(encoded[offset:])
		id, err := objects.Put(encoded[offset:][:size])
		if err == nil {
			err = builder.Add(int64(offset), int64(size), id)
		}
		if err != nil {
			return err
		}
	}
	o.Catalog, err = builder.Finish(int64(len(encoded)))
	return err
}

// firstPiece cuts by content, about every 4 KiB, so that a catalog that has
// grown or branched shares all but a few pieces with the one before it.
func firstPiece(data []byte) int {
	const least, oneIn = 2 << 10, 2 << 10
	var hash uint32 // of the last 32 bytes, since earlier ones have been shifted out
	for i, b := range data[:min(len(data), blob.BlockSize)] {
		if hash = hash<<1 + crc32.IEEETable[b]; i >= least && hash < 1<<32/oneIn {
			return i + 1
		}
	}
	return min(len(data), blob.BlockSize)
}
