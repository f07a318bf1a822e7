package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/internal/reach"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
)

// pendingLimit is how long an export waits, in all, for snapshots that are still being stored.
const pendingLimit = 30 * time.Second

// ExportOptions adjust an export. The zero value leaves memory behind, and refuses credentials.
type ExportOptions struct {
	// WithMemory includes memory snapshots, which can hold any secret that a sandbox ever saw.
	WithMemory bool
	// AllowSecrets lets sessions leave although they hold a secret or what looks like a credential.
	AllowSecrets bool
	// Screen can refuse more than that. It sees each session
	// with all of its steps before anything leaves, and an error ends the export.
	Screen func(session sessions.Session, steps []sessions.Step) error
}

// Export is what must travel for some sessions to arrive whole.
type Export struct {
	// Sessions are those that were asked for, and their sub-agents.
	Sessions []sessions.Session
	// Steps and Snapshots count a shared step once.
	Steps, Snapshots int
	Warnings         []string

	Catalog []byte
	// Data and Memory list the objects, in Store.Get and Store.Memory, that the catalog reaches.
	Data, Memory []object.ID
	// Release lets the store free those objects again. Until then they stay, even if their sessions are deleted.
	Release func() `cbor:"-"`
}

// Prepare works out what to send for the named sessions, as they are at one moment. It changes nothing.
// The caller should release the export once it is sent.
func Prepare(ctx context.Context, from *store.Store, names []string, options ExportOptions) (*Export, error) {
	view, err := from.View(ctx)
	if err != nil {
		return nil, err
	}
	defer view.Close()
	chosen, err := choose(view, names)
	if err != nil {
		return nil, err
	}
	e := &exporter{Export: Export{Sessions: chosen}, store: from, view: view, options: options, listed: map[string]bool{}, patience: time.Now().Add(pendingLimit)}
	seen := map[reach.Ref]bool{}
	lists := [...]*[]object.ID{reach.Data: &e.Data, reach.Memory: &e.Memory}
	e.walker = reach.Walker{Objects: [2]object.Getter{from, from.Memory()}, Untrusted: true, Visit: func(ref reach.Ref) error {
		if ref.Size = 0; !seen[ref] {
			seen[ref], *lists[ref.Class] = true, append(*lists[ref.Class], ref.ID)
		}
		return ctx.Err()
	}}
	for _, session := range chosen {
		if err := e.addSession(ctx, session); err != nil {
			return nil, err
		}
	}
	if !options.AllowSecrets {
		if err := screenExport(ctx, from, view, &e.Export); err != nil {
			return nil, err
		}
	}
	if e.Catalog, err = codec.Encode(e.catalog); err != nil {
		return nil, err
	}
	// What the other side would refuse is refused here, where something can be done about it.
	if _, err := parseCatalog(e.Catalog); err != nil {
		return nil, fmt.Errorf("these sessions cannot travel together: %w", err)
	}
	e.Steps, e.Release = len(e.catalog.Steps), view.Pin(e.Data, e.Memory)
	return &e.Export, nil
}

// choose finds the sessions and their sub-agents, and puts each after its parent and its caller.
func choose(from sessions.Reader, names []string) ([]sessions.Session, error) {
	all, err := from.Sessions()
	if err != nil {
		return nil, err
	}
	var wanted []sessions.Session
	for _, name := range names {
		session, err := sessions.Find(from, name)
		if err != nil {
			return nil, err
		}
		wanted = append(wanted, session)
	}
	waiting := map[string]sessions.Session{}
	for i := 0; i < len(wanted); i++ {
		if _, again := waiting[wanted[i].ID]; again {
			continue
		}
		waiting[wanted[i].ID] = wanted[i]
		for _, other := range all {
			if callerOf(other) == wanted[i].ID && other.Parent == "" {
				wanted = append(wanted, other)
			}
		}
	}
	var ordered []sessions.Session
	var place func(id string)
	place = func(id string) {
		if session, ok := waiting[id]; ok {
			delete(waiting, id)
			place(session.Parent)
			place(callerOf(session))
			ordered = append(ordered, session)
		}
	}
	for _, session := range wanted {
		place(session.ID)
	}
	return ordered, nil
}

func callerOf(session sessions.Session) string {
	if session.Origin == nil {
		return ""
	}
	return session.Origin.Caller
}

type exporter struct {
	Export
	store    *store.Store
	view     *store.View
	options  ExportOptions
	walker   reach.Walker
	catalog  catalog
	listed   map[string]bool // the IDs of steps
	patience time.Time
	// unfetched is set once a step's memory has been found to be on a remote.
	unfetched bool
}

func (e *exporter) addSession(ctx context.Context, session sessions.Session) error {
	steps, err := e.view.Steps(session.Head, 0, session.Steps)
	if err == nil && e.options.Screen != nil {
		err = e.options.Screen(session, steps)
	}
	if err != nil {
		return err
	}
	for _, step := range steps {
		if err := e.addStep(ctx, step, session); err != nil {
			return fmt.Errorf("%s: %w", session.Ref(step.Number), err)
		}
	}
	listed := listedSession{ID: session.ID, Name: session.Name, Head: session.Head, Created: session.Created, Details: portable(session.Details)}
	if i := slices.IndexFunc(e.catalog.Sessions, func(s listedSession) bool { return s.ID == session.Parent }); i >= 0 {
		listed.Parent, listed.Fork = session.Parent, min(session.Fork, session.Steps, e.Sessions[i].Steps)
	}
	e.catalog.Sessions = append(e.catalog.Sessions, listed)
	if e.options.WithMemory && strings.HasPrefix(session.Config.ImageID, "host:") {
		e.Warnings = append(e.Warnings, fmt.Sprintf("%s runs on this machine's own system, so its memory restores only where that is the same; --files-only works anywhere", session.Name))
	}
	return nil
}

func (e *exporter) addStep(ctx context.Context, step sessions.Step, session sessions.Session) (err error) {
	if e.listed[step.ID] {
		return nil
	}
	e.listed[step.ID] = true
	listed := listedStep{Tags: step.Tags, Notes: step.Notes, Shown: step.Shown}
	var id string
	if id, listed.Record, err = step.Encode(); err != nil || id != step.ID {
		return damagedf("its record is damaged")
	}
	if err := e.walker.Step(step.Record); err != nil {
		return err
	}
	if e.options.WithMemory {
		if step.Snapshot == sessions.SnapshotRemote && !e.unfetched {
			e.unfetched, e.Warnings = true, append(e.Warnings, "memory that is still on a remote is not sent from here; `stepwind pull --with-memory` fetches it")
		}
		if step.Snapshot == sessions.SnapshotPending {
			listed.Snapshot, err = e.awaitSnapshot(ctx, step, session)
		} else {
			listed.Snapshot, err = e.view.Snapshot(step.ID)
		}
		if err == nil && listed.Snapshot != nil {
			e.Snapshots++
			err = e.walker.Snapshot(*listed.Snapshot)
		}
	}
	e.catalog.Steps = append(e.catalog.Steps, listed)
	return err
}

// awaitSnapshot looks past the view, for memory that was still being stored when that was taken.
func (e *exporter) awaitSnapshot(ctx context.Context, step sessions.Step, session sessions.Session) (snapshot *sessions.Snapshot, err error) {
	current, err := e.store.Step(step.ID)
	for err == nil && current.Snapshot == sessions.SnapshotPending && time.Now().Before(e.patience) {
		select {
		case <-time.After(20 * time.Millisecond):
			current, err = e.store.Step(step.ID)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err == nil {
		snapshot, err = e.store.Snapshot(step.ID)
	}
	if errors.Is(err, sessions.ErrNotFound) || err == nil && snapshot == nil && current.Snapshot == sessions.SnapshotPending {
		e.Warnings = append(e.Warnings, fmt.Sprintf("the memory of %s is not stored yet, and is left out", session.Ref(step.Number)))
		return nil, nil
	}
	return snapshot, err
}
