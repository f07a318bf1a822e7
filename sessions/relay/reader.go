package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

// Link carries a question to Answer, and brings back its reply.
type Link func(ctx context.Context, question []byte) (io.ReadCloser, error)

// Reader reads a store over a Link. Sessions, tags and notes change, so it asks
// for them each time. Objects never do, so it fetches them ahead and keeps them.
type Reader struct {
	link Link
	// listed is the last answer that had the list of sessions.
	listed atomic.Pointer[answer]
	// fetching lets one batch travel at a time, as the next miss is often in it.
	fetching sync.Mutex
	cache    cache
	ahead    readAhead
	// masks holds the []sessions.Mask of each object that came with any.
	masks sync.Map
	asked askedSteps
}

var _ store.Maskable = (*Reader)(nil)

// NewReader returns a Reader, which asks nothing yet.
func NewReader(link Link) *Reader {
	r := &Reader{link: link}
	r.listed.Store(new(answer))
	return r
}

func (r *Reader) ask(ctx context.Context, q question) (a answer, err error) {
	data, err := codec.Encode(q)
	if err != nil {
		return a, err
	}
	reply, err := r.link(ctx, data)
	if err != nil {
		return a, err
	}
	defer reply.Close()
	if data, err = readAtMost(reply, maxAnswer); err == nil {
		data, err = expander().DecodeAll(data, nil)
	}
	if err == nil {
		err = cmp.Or(decode(data, &a), a.checkNames())
	}
	if err != nil {
		return answer{}, fmt.Errorf("read the server's answer: %w", err)
	}
	return a, nil
}

// checkNames refuses names that no store would hold, since front ends print names as they are.
func (a *answer) checkNames() (err error) {
	check := func(session sessions.Session, step sessions.Step) {
		if session.Name != "" {
			err = cmp.Or(err, sessions.CheckName(session.Name))
		}
		for _, tag := range step.Tags {
			err = cmp.Or(err, sessions.CheckTag(tag))
		}
	}
	check(a.Session, a.Step)
	for _, session := range slices.Concat(a.Sessions, a.Export.Sessions) {
		check(session, sessions.Step{})
	}
	for _, step := range a.Steps {
		check(sessions.Session{}, step)
	}
	for _, hit := range a.Found.Hits {
		check(hit.Session, hit.Step)
	}
	for _, tag := range a.Tags {
		err = cmp.Or(err, sessions.CheckTag(tag.Name))
	}
	return err
}

// Sessions implements sessions.Reader. Asking again costs little while nothing has changed.
func (r *Reader) Sessions() ([]sessions.Session, error) {
	last := r.listed.Load()
	a, err := r.ask(context.Background(), question{Method: listSessions, Known: last.Digest})
	if err != nil {
		return nil, err
	}
	if a.Digest != last.Digest {
		last = &a
		r.listed.Store(last)
	}
	return slices.Clone(last.Sessions), nil
}

// Session implements sessions.Reader.
func (r *Reader) Session(name string) (sessions.Session, error) {
	a, err := r.ask(context.Background(), question{Method: findSession, Name: name})
	return a.Session, err
}

// Step implements sessions.Reader.
func (r *Reader) Step(id string) (sessions.Step, error) {
	a, err := r.ask(context.Background(), question{Method: findStep, Name: id})
	r.ahead.noteSteps(a.Step)
	r.asked.add(a.Step.ID)
	return a.Step, err
}

// Steps implements sessions.Reader.
func (r *Reader) Steps(head string, from, to int) ([]sessions.Step, error) {
	a, err := r.ask(context.Background(), question{Method: listSteps, Name: head, From: from, To: to})
	r.ahead.noteSteps(a.Steps...)
	r.asked.add(head)
	return a.Steps, err
}

// Tags implements sessions.Reader.
func (r *Reader) Tags(head string) ([]sessions.Tag, error) {
	a, err := r.ask(context.Background(), question{Method: listTags, Name: head})
	return a.Tags, err
}

// Search implements sessions.Searcher. It tells of no progress.
func (r *Reader) Search(ctx context.Context, query sessions.Query) (sessions.Found, error) {
	a, err := r.ask(ctx, question{Method: search, Query: query})
	for _, hit := range a.Found.Hits {
		r.ahead.noteSteps(hit.Step)
		r.asked.add(hit.Step.ID)
	}
	return a.Found, err
}

// Prepare is transfer.Prepare, on the far store and without memory.
func (r *Reader) Prepare(ctx context.Context, names []string, options transfer.ExportOptions) (*transfer.Export, error) {
	if options.WithMemory {
		return nil, sessions.Errorf(sessions.ErrInvalid, "a server never sends memory snapshots: leave out --with-memory, or run this on the server")
	}
	a, err := r.ask(ctx, question{Method: prepare, Names: names, AllowSecrets: options.AllowSecrets})
	a.Export.Memory = nil
	a.Export.Release = func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_, _ = r.ask(ctx, question{Method: release, Name: a.Ticket}) // otherwise the server does so in time
	}
	r.ahead.noteObjects(a.Export.Data)
	for _, session := range a.Export.Sessions {
		r.asked.add(session.Head)
	}
	return &a.Export, err
}

// Get implements sessions.Reader. It checks every object against its hash.
func (r *Reader) Get(id object.ID) ([]byte, error) {
	if data, ok := r.cache.get(id); ok {
		return data, nil
	}
	r.fetching.Lock()
	defer r.fetching.Unlock()
	if data, ok := r.cache.get(id); ok {
		return data, nil
	}
	ids, budget := r.ahead.plan(id, r.cache.has)
	q := question{Method: getObjects, Objects: ids, Budget: budget}
	a, err := r.ask(context.Background(), q)
	if errors.Is(err, reasonNotFetched) {
		q.Steps = r.asked.latestFirst()
		a, err = r.ask(context.Background(), q)
	}
	if err != nil {
		return nil, err
	}
	if len(a.Objects) == 0 || len(a.Objects) > len(ids) {
		return nil, fmt.Errorf("the server sent %d objects when asked for %d", len(a.Objects), len(ids))
	}
	masks := map[object.ID][]sessions.Mask{}
	for _, mask := range a.Masks {
		masks[mask.Block] = append(masks[mask.Block], mask)
	}
	for block, spans := range masks {
		r.masks.Store(block, spans)
	}
	for i, data := range a.Objects {
		if object.Sum(data) != ids[i] {
			return nil, fmt.Errorf("object %s arrived %w: it does not match its hash", ids[i], object.ErrDamaged)
		}
		r.cache.put(ids[i], data)
		r.ahead.noteArrival(ids[i], data)
	}
	return a.Objects[0], nil
}

// Masks implements store.Maskable. Objects travel exactly, so that their hashes can be checked, and are masked here.
func (r *Reader) Masks(id object.ID) ([]sessions.Mask, error) {
	stored, _ := r.masks.Load(id)
	masks, _ := stored.([]sessions.Mask)
	return slices.Clone(masks), nil
}

// HasMasks implements store.Maskable.
func (r *Reader) HasMasks() bool { return true }
