package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

// A fleet's session has one live entry, which is replaced as the session changes. Each write is on
// condition that the entry is still the one that its writer last saw, so a recorder that has lost the session cannot add to it.
const (
	liveSuffix = "live"
	// removedMark takes an entry's place just before it is deleted, as not every server can delete on a condition.
	removedMark = "removed"
	// stepPrefix is how much of each step's ID a live entry lists.
	stepPrefix = 12
)

// ErrMoved means that another recorder has taken a session over, or that it has been deleted.
var ErrMoved = sessions.Errorf(sessions.ErrConflict, "the session has moved to another recorder, or has been deleted")

func liveKey(name string) string { return prefixOf(name) + liveSuffix }

func isLive(key string) bool { return strings.HasSuffix(key, "@"+liveSuffix) }

// sealed is the part of a live entry that only the fleet can read or write.
type sealed struct {
	transfer.Handover
	// StepIDs has the start of each.
	StepIDs string `cbor:"StepIDs"`
}

// sealContext ties the sealed part to the catalog, and so vouches for every step and snapshot.
func (e *entry) sealContext() string { return e.Name + "@" + e.Catalog.Root.String() }

// Live is a fleet's session as its bucket has it.
type Live struct {
	transfer.Handover
	// Owner is the recorder that wrote it last, unless that has given it up.
	Owner Owner
	// Version changes whenever any of it does.
	Version string

	stepIDs string
	entry   *entry
}

// StepNumber finds the step whose ID starts so.
func (l *Live) StepNumber(id string) (number int, found bool) {
	id = id[:min(len(id), stepPrefix)]
	for at := 0; at+stepPrefix <= len(l.stepIDs); at += stepPrefix {
		if strings.HasPrefix(l.stepIDs[at:], id) {
			return at / stepPrefix, true
		}
	}
	return 0, false
}

// Find returns a session by its name, or nil if there is none.
func (f *Fleet) Find(ctx context.Context, name string) (*Live, error) {
	return f.load(ctx, liveKey(name))
}

// Taken reports whether a new session could not have a name.
func (f *Fleet) Taken(ctx context.Context, name string) (bool, error) {
	files, err := f.listAll(ctx, prefixOf(name))
	return len(files) > 0, err
}

func (f *Fleet) load(ctx context.Context, key string) (*Live, error) {
	data, version, err := f.files.Load(ctx, key, maxEntry+1)
	if errors.Is(err, fs.ErrNotExist) || err == nil && string(data) == removedMark {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var inside sealed
	e, err := parseEntry(data)
	if err == nil {
		data, err = f.unseal(e.Sealed, e.sealContext())
	}
	if err != nil || codec.Decode(data, &inside) != nil || liveKey(e.Name) != key {
		return nil, damagedf("%s is damaged, or was not written by this fleet: delete it with `stepwind prune`", key)
	}
	return &Live{Handover: inside.Handover, Owner: e.Owner, Version: version, stepIDs: inside.StepIDs, entry: e}, nil
}

// Survey remembers what a fleet's sessions were, so that looking again reads only those that have changed.
type Survey struct {
	seen map[string]surveyed
}

type surveyed struct {
	stamp string
	*Live
}

// All returns every session, by name. They have too little in them for Fetch. A damaged one is left out, with a notice.
func (f *Fleet) All(ctx context.Context, survey *Survey) (map[string]*Live, error) {
	files, err := f.listAll(ctx, entryDir)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	all, seen := map[string]*Live{}, map[string]surveyed{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4 * parallel) // entries are small
	for _, file := range files {
		group.Go(func() (err error) {
			one, stamp := survey.seen[file.Key], fmt.Sprint(file.Modified.UnixNano(), file.Size, file.Version)
			if isLive(file.Key) && one.stamp != stamp {
				if one.Live, err = f.load(ctx, file.Key); errors.Is(err, object.ErrDamaged) {
					f.sayf("%v", err)
					err = nil
				}
				one.stamp, one.Live = stamp, one.Brief()
			}
			mu.Lock()
			defer mu.Unlock()
			if seen[file.Key] = one; one.Live != nil {
				all[one.Session.Name] = one.Live
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	survey.seen = seen
	return all, nil
}

// Brief returns the session without what only Fetch needs. It may be called on nil.
func (l *Live) Brief() *Live {
	if l == nil {
		return nil
	}
	return &Live{Handover: transfer.Handover{Session: l.Session, Breakpoints: l.Breakpoints}, Owner: l.Owner, Version: l.Version, stepIDs: l.stepIDs}
}

// Fetch makes a store's session of that name what Find returned.
func (f *Fleet) Fetch(ctx context.Context, into *store.Store, live *Live, purpose transfer.Purpose) (err error) {
	e, progress := live.entry, f.newMeter("fetched")
	dataShelf, memoryShelf := f.shelves(into)
	data, err := dataShelf.source(ctx, "fleet "+e.Name, e.Data, progress)
	if err != nil {
		return err
	}
	defer func() { data.finish(err) }()
	var memory *source
	defer func() {
		if memory != nil && memory.spool != nil {
			memory.finish(err)
		}
	}()
	return transfer.Take(ctx, into, transfer.Incoming{Part: e.Part, Remote: f.Address(), Entry: e.key}, live.Handover, purpose, data, func() (_ transfer.Distant, err error) {
		memory, err = memoryShelf.source(ctx, "resume "+e.Name, e.Memory, progress)
		return memory, err
	})
}

// removeLive deletes a live entry, unless it has changed.
func (r *Remote) removeLive(ctx context.Context, key, version string) error {
	if _, err := r.files.Replace(ctx, key, version, []byte(removedMark)); errors.Is(err, fs.ErrExist) {
		if data, err := r.files.Read(ctx, key, 0, int64(len(removedMark))+1); err != nil || string(data) != removedMark {
			return ErrMoved
		}
	} else if err != nil {
		return err
	}
	return r.files.Delete(ctx, key)
}
