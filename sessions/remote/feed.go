package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/remote/internal/bucket"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

// Owner is a recorder, as the entries that it writes name it.
type Owner struct {
	// ID is unlike that of any other recorder, past or present.
	ID string `cbor:"ID"`
	// Durable is set if it acknowledges a step only once that is uploaded.
	Durable bool `cbor:"Durable,omitzero"`
}

// Feed keeps a fleet's bucket up to date with one session of a store. Unlike a push, it lists no packs and
// walks only what is new, so an upload costs the same however much the bucket holds. Its calls must not overlap.
type Feed struct {
	fleet  *Fleet
	name   string
	owner  Owner
	sender transfer.Sender
	// last is the entry in the bucket, version is its version, and state is what it says apart from its time. All are empty at first.
	last    *entry
	version string
	state   []byte

	data, memory feedShelf
	// loaded is set once the shelves know what the bucket has. Until the first entry is written, borrowed has the packs of other sessions.
	loaded   bool
	borrowed []string
	// oldest is when the first of the packs that no entry names yet was written.
	oldest time.Time
}

// feedShelf is what a session has in the bucket, of one class of objects.
type feedShelf struct {
	shelf
	packs []string
	// objects has the first half of each ID, which is as sure and takes half the memory.
	objects map[[16]byte]struct{}
}

// NewFeed returns the feed of a new session.
func (f *Fleet) NewFeed(from *store.Store, name string, owner Owner) *Feed {
	feed := &Feed{fleet: f, name: name, owner: owner}
	feed.data.shelf, feed.memory.shelf = f.shelves(from)
	feed.sender.Store = from
	feed.reset()
	return feed
}

// reset forgets what the bucket has, but for the entry.
func (f *Feed) reset() {
	f.loaded, f.borrowed, f.oldest = false, nil, time.Time{}
	for _, s := range []*feedShelf{&f.data, &f.memory} {
		s.packs, s.objects = nil, map[[16]byte]struct{}{}
	}
	f.sender = transfer.Sender{Store: f.sender.Store, Has: func(memory bool, id object.ID) (has bool) {
		if memory {
			_, has = f.memory.objects[[16]byte(id[:])]
		} else {
			_, has = f.data.objects[[16]byte(id[:])]
		}
		return has
	}}
}

// TakeOver returns the feed of a session that has been fetched. From then on no other can write. It fails with ErrMoved if one has since Find.
func (f *Fleet) TakeOver(ctx context.Context, from *store.Store, live *Live, owner Owner) (*Feed, error) {
	feed := f.NewFeed(from, live.Session.Name, owner)
	feed.version = live.Version
	taken := *live.entry
	taken.Owner, taken.Summary.Pushed = owner, time.Now()
	return feed, feed.write(ctx, &taken)
}

// Sent is the outcome of an upload.
type Sent struct {
	Bytes int64
	// Waiting is set if memory was left for a later upload.
	Waiting bool
}

// UploadOptions adjust an upload.
type UploadOptions struct {
	WithMemory bool
	// Release says that the owner has stopped the session's machine, and will change nothing more.
	Release bool
	// BeforeRewind, if it is set, comes before an entry that lacks steps of the last. It should upload the session that keeps them.
	BeforeRewind func() error
}

// Upload sends what has changed in the session.
func (f *Feed) Upload(ctx context.Context, options UploadOptions) (sent Sent, err error) {
	release, err := f.sender.Store.Hold()
	if err != nil {
		return sent, err
	}
	defer release()
	// A prune spares new packs for an hour, and others' only for as long as those others stay.
	if !f.oldest.IsZero() && time.Since(f.oldest) > DefaultMinAge/2 || f.last == nil {
		f.reset()
	}
	if !f.loaded {
		if err := f.load(ctx); err != nil {
			return sent, err
		}
	}
	u, err := f.sender.Prepare(ctx, f.name, options.WithMemory)
	if err != nil {
		return sent, err
	}
	progress := &meter{remote: &Remote{}}
	if err = f.send(ctx, u, progress); err == nil {
		err = f.sender.DropUnreachable(u)
	}
	if err == nil {
		err = f.send(ctx, u, progress)
	}
	if err != nil {
		return sent, err
	}
	e, state, err := f.entryFor(u, options.Release)
	if err == nil && options.BeforeRewind != nil && f.last != nil && !slices.Contains(u.StepIDs, f.last.Head) {
		err = options.BeforeRewind()
	}
	if err == nil && !bytes.Equal(state, f.state) {
		err = f.publish(ctx, e)
	}
	if err != nil {
		return sent, err
	}
	f.state, f.borrowed, f.oldest = state, nil, time.Time{}
	f.sender.Sent(u)
	return Sent{Bytes: progress.bytes, Waiting: u.Waiting}, nil
}

// load reads the indexes of the session's packs. A new session takes over those of the sessions that its steps came from.
func (f *Feed) load(ctx context.Context) (err error) {
	sources := []*entry{f.last}
	if f.last == nil {
		if sources, err = f.ancestors(ctx); err != nil {
			return err
		}
	}
	var data, memory []string
	for _, e := range sources {
		data, memory = append(data, e.Data...), append(memory, e.Memory...)
	}
	if err := cmp.Or(f.data.learn(ctx, data), f.memory.learn(ctx, memory)); err != nil {
		return err
	}
	if f.loaded = true; f.last == nil {
		f.borrowed = (&entry{Data: f.data.packs, Memory: f.memory.packs}).packKeys()
	}
	return nil
}

func (f *Feed) ancestors(ctx context.Context) (found []*entry, err error) {
	from := f.sender.Store
	whole, steps, err := from.Whole(f.name)
	if err != nil {
		return nil, err
	}
	keys := map[string]bool{}
	if parent, err := from.Session(whole.Session.Parent); err == nil {
		keys[liveKey(parent.Name)] = true
	}
	for _, step := range steps {
		if step.Snapshot != sessions.SnapshotRemote {
			continue
		}
		if distant, err := from.RemoteSnapshot(step.ID); err != nil {
			return nil, err
		} else if distant != nil && distant.Remote == f.fleet.Address() {
			keys[distant.Entry] = true
		}
	}
	for key := range keys {
		live, err := f.fleet.load(ctx, key)
		if err != nil && !errors.Is(err, object.ErrDamaged) {
			return nil, err
		} else if live != nil {
			found = append(found, live.entry)
		}
	}
	return found, nil
}

// learn notes what packs hold. It must know all of them or none, since an object stands for all that it refers to.
func (s *feedShelf) learn(ctx context.Context, packs []string) error {
	packs = slices.Compact(slices.Sorted(slices.Values(packs)))
	objects, intact := map[[16]byte]struct{}{}, true
	err := s.eachIndex(ctx, packs, func(name string, rows index, damage error) {
		intact = intact && damage == nil
		for id := range rows.places(name) {
			objects[[16]byte(id[:])] = struct{}{}
		}
	})
	if err == nil && intact {
		s.objects, s.packs = objects, packs
	}
	return err
}

func (f *Feed) send(ctx context.Context, u *transfer.Update, progress *meter) error {
	if len(u.Data)+len(u.Memory) > 0 && f.oldest.IsZero() {
		f.oldest = time.Now()
	}
	return inParallel(ctx, []*feedShelf{&f.data, &f.memory}, func(ctx context.Context, i int, s *feedShelf) error {
		k := &stock{shelf: s.shelf, missing: [][]object.ID{u.Data, u.Memory}[i], holders: map[object.ID]string{}, intact: map[string]bucket.File{}, unique: true}
		if _, err := k.send(ctx, u.Extra, progress); err != nil {
			return err
		}
		for _, id := range k.missing {
			s.objects[[16]byte(id[:])] = struct{}{}
		}
		s.packs = append(s.packs, slices.Sorted(maps.Keys(k.intact))...)
		return nil
	})
}

func (f *Feed) entryFor(u *transfer.Update, release bool) (e *entry, state []byte, err error) {
	var ids strings.Builder
	for _, id := range u.StepIDs {
		ids.WriteString(id[:stepPrefix])
	}
	inside, err := codec.Encode(sealed{u.Handover, ids.String()})
	e = (&update{Outgoing: u.Outgoing, previous: new(entry)}).entry()
	if e.Replaces, e.Data, e.Memory, e.Sealed = liveSuffix, f.data.packs, f.memory.packs, f.fleet.seal(inside, e.sealContext()); !release {
		e.Owner = f.owner
	}
	return e, slices.Concat(inside, e.Catalog.Root[:], []byte(e.Owner.ID)), err
}

func (f *Feed) publish(ctx context.Context, e *entry) error {
	if len(f.borrowed) > 0 {
		release, safe, err := f.fleet.hold(ctx, []*entry{e}, f.borrowed)
		defer release()
		if err != nil || !safe {
			return cmp.Or(err, errors.New("the session that it branched from has just been pruned"))
		}
	}
	return f.write(ctx, e)
}

func (f *Feed) write(ctx context.Context, e *entry) error {
	encoded, err := codec.Encode(e)
	if err = cmp.Or(err, sizeOK(encoded)); err != nil {
		return err
	}
	for {
		version, err := f.fleet.files.Replace(ctx, liveKey(f.name), f.version, encoded)
		if err == nil {
			f.last, f.version = e, version
		}
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		if arrived, err := f.catchUp(ctx, e); err != nil || arrived {
			return err
		}
	}
}

// catchUp allows for a write of its own that arrived although it seemed to fail. It reports whether that was the write of e.
func (f *Feed) catchUp(ctx context.Context, e *entry) (arrived bool, err error) {
	live, err := f.fleet.Find(ctx, f.name)
	switch {
	case err != nil:
		return false, err
	case live != nil && live.Owner == e.Owner && bytes.Equal(live.entry.Sealed, e.Sealed):
		f.last, f.version = e, live.Version
		return true, nil
	case live == nil || live.Owner != f.owner:
		return false, ErrMoved
	case live.Version == f.version:
		return false, errors.New("the server refuses a write whose condition holds")
	}
	f.version, f.state = live.Version, nil
	return false, nil
}

// Started reports whether the bucket has an entry of the session.
func (f *Feed) Started() bool { return f.last != nil }

// Remove deletes the session from the bucket. A prune then frees its packs.
func (f *Feed) Remove(ctx context.Context) error {
	live, err := f.fleet.Find(ctx, f.name)
	if err != nil || live == nil {
		return err
	} else if live.Owner != f.owner {
		return ErrMoved
	}
	return f.fleet.removeLive(ctx, liveKey(f.name), live.Version)
}
