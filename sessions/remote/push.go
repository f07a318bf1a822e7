package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

const (
	// maxRounds bounds how often a push looks again after another got to one of its names first.
	maxRounds = 50
	// maxGist is how much of a task a listing shows, in bytes.
	maxGist = 1 << 10
)

// PushOptions adjust a push.
type PushOptions struct {
	transfer.ExportOptions
	// Name is the session's name on the remote. If there are several, it begins each name.
	Name string
}

// Status says what a push did to a session on the remote.
type Status string

// The statuses.
const (
	Created  Status = "new"
	Updated  Status = "updated"
	UpToDate Status = "up to date"
	Behind   Status = "behind" // the remote has this session's steps and more
)

// Pushed is the outcome of a push.
type Pushed struct {
	Remote string `json:"remote"`
	// Bytes and Packs count what was sent.
	Bytes    int64           `json:"bytes"`
	Packs    int             `json:"packs"`
	Sessions []PushedSession `json:"sessions"`
}

// PushedSession is a session under its name on the remote.
type PushedSession struct {
	Name      string `json:"name"`
	Head      string `json:"head"`
	Steps     int    `json:"steps"`
	Snapshots int    `json:"memory_snapshots"`
	Status    Status `json:"status"`
}

// Push sends what the remote lacks of the named sessions and their sub-agents. If a name has diverged there, it sends nothing.
// Should that happen while it runs, the other sessions still arrive, and the result lists them.
func (r *Remote) Push(ctx context.Context, from *store.Store, names []string, options PushOptions) (Pushed, error) {
	p := &pusher{Remote: r, progress: r.newMeter("sent")}
	p.data, p.memory = r.shelves(from)
	var err error
	if p.export, err = transfer.Prepare(ctx, from, names, options.ExportOptions); err != nil {
		return Pushed{}, err
	}
	defer p.export.Release()
	parts, err := p.export.Split(from, options.Name)
	if err != nil {
		return Pushed{}, err
	}
	for _, warning := range p.export.Warnings {
		r.sayf("%s", warning)
	}
	all := make([]*update, len(parts))
	for i, part := range parts {
		all[i] = &update{Outgoing: part}
	}
	if err = p.run(ctx, all); err != nil {
		err = fmt.Errorf("push to %s: %w", r.Address(), err)
	}
	pushed := Pushed{Remote: r.Address(), Bytes: p.progress.bytes, Packs: p.packs}
	for _, u := range all {
		if u.status != "" {
			pushed.Sessions = append(pushed.Sessions, PushedSession{u.Name, u.Head, u.Steps, u.Snapshots(), u.status})
		}
	}
	return pushed, err
}

type pusher struct {
	*Remote
	export       *transfer.Export
	data, memory shelf
	progress     *meter
	packs        int
}

// update is one session's way through a push. It is over once it has a status or is refused.
type update struct {
	*transfer.Outgoing
	// previous is the entry that it replaces, or has no key.
	previous *entry
	// catalog lists the objects of its catalog.
	catalog object.Map
	status  Status
	refused error
}

func (p *pusher) run(ctx context.Context, all []*update) error {
	if err := p.checkFormat(ctx); errors.Is(err, sessions.ErrNotFound) {
		if err := p.files.Create(ctx, markerKey, fmt.Appendf(nil, markerFormat, FormatVersion)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	} else if err != nil {
		return err
	}
	pending := func() []*update {
		return slices.DeleteFunc(slices.Clone(all), func(u *update) bool { return u.status != "" || u.refused != nil })
	}
	for round := range maxRounds {
		if err := inParallel(ctx, pending(), func(ctx context.Context, _ int, u *update) error { return p.plan(ctx, u) }); err != nil {
			return err
		}
		var refused error
		for _, u := range all {
			refused = errors.Join(refused, u.refused)
		}
		if round == 0 && refused != nil || len(pending()) == 0 {
			return refused
		}
		if err := p.send(ctx, pending()); err != nil {
			return err
		}
	}
	return sessions.Errorf(sessions.ErrConflict, "other pushes kept changing the same sessions: try again")
}

// plan finds the entry that an update replaces, and makes its catalog.
func (p *pusher) plan(ctx context.Context, u *update) error {
	tips, err := p.tips(ctx, u.Name)
	if err != nil {
		return err
	}
	u.previous, u.catalog = new(entry), object.Map{}
	if len(tips) == 0 {
		return u.Seal(u.catalog)
	}
	if isLive(tips[0].key) {
		u.refused = sessions.Errorf(sessions.ErrConflict, "%s is a fleet's session there, which only its recorder may change: push yours under another name with --name", u.Name)
		return nil
	}
	theirs, err := p.data.source(ctx, "push "+u.Name, dataOf(tips), p.newMeter("fetched"))
	if err != nil {
		return err
	}
	defer theirs.finish(nil)
	for _, tip := range tips {
		if u.Follows(tip.Part) {
			u.previous = tip
			if err := u.Inherit(ctx, tip.Part, theirs); errors.Is(err, object.ErrDamaged) {
				p.sayf("the remote's %s is damaged, so it is replaced, without any notes or memory that only it had", u.Name)
			} else if err != nil {
				return err
			}
			return u.Seal(u.catalog)
		}
		if behind, err := u.Precedes(ctx, tip.Part, theirs); err != nil {
			return err
		} else if behind {
			u.status = Behind
			return nil
		}
	}
	u.refused = sessions.Errorf(sessions.ErrConflict,
		"%s has diverged: the remote's has steps that yours lacks, and is left as it is; push yours under another name with --name", u.Name)
	return nil
}

func dataOf(entries []*entry) (packs []string) {
	for _, e := range entries {
		packs = append(packs, e.Data...)
	}
	return packs
}

// send uploads the objects of the updates, and only then their entries.
func (p *pusher) send(ctx context.Context, updates []*update) error {
	catalogs := object.Map{}
	var relatedData, relatedMemory []string
	for _, u := range updates {
		maps.Copy(catalogs, u.catalog)
		relatedData, relatedMemory = append(relatedData, u.previous.Data...), append(relatedMemory, u.previous.Memory...)
	}
	condemned, err := p.readLists(ctx, condemnedDir)
	if err != nil {
		return err
	}
	data, err := p.data.takeStock(ctx, append(sortedIDs(catalogs), p.export.Data...), relatedData, condemned)
	if err != nil {
		return err
	}
	memory, err := p.memory.takeStock(ctx, p.export.Memory, relatedMemory, condemned)
	if err != nil {
		return err
	}
	p.progress.expect(len(data.missing) + len(memory.missing))
	for _, k := range []*stock{data, memory} {
		packs, err := k.send(ctx, catalogs, p.progress)
		if p.packs += packs; err != nil {
			return err
		}
	}

	dataPacks, memoryPacks := data.packsFor(p.export.Data, nil), memory.packsFor(p.export.Memory, nil)
	var entries []*entry
	var changed []*update
	var packs, previous []string
	for _, u := range updates {
		if reflect.DeepEqual(u.Part, u.previous.Part) && data.hasAll(u.previous.Data) && (len(memoryPacks) == 0 || memory.hasAll(u.previous.Memory)) {
			u.status = UpToDate
			continue
		}
		e := u.entry()
		if e.Data, e.Memory = data.packsFor(sortedIDs(u.catalog), dataPacks), u.previous.Memory; len(memoryPacks) > 0 {
			e.Memory = memory.packsFor(nil, slices.Concat(memoryPacks, u.previous.Memory))
		}
		entries, changed = append(entries, e), append(changed, u)
		// The packs of the entry before are safe for as long as that is there.
		kept := slices.Sorted(slices.Values(u.previous.packKeys()))
		for _, key := range e.packKeys() {
			if _, found := slices.BinarySearch(kept, key); !found {
				packs = append(packs, key)
			}
		}
		if u.previous.key != "" {
			previous = append(previous, u.previous.key)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	release, safe, err := p.hold(ctx, entries, slices.Concat(packs, previous))
	defer release()
	if !safe {
		return err // without one, the next round sends again what a prune has taken
	}
	return inParallel(ctx, changed, func(ctx context.Context, i int, u *update) error {
		if won, err := p.publish(ctx, entries[i]); err != nil || !won {
			return err
		}
		if u.status = Updated; u.previous.key == "" {
			u.status = Created
		}
		for tips, err := range p.tipKeys(ctx, prefixOf(u.Name), "") {
			if err == nil && len(tips) > 1 {
				p.sayf("another push took the name %s at the same moment; the remote keeps both sessions, and a pull brings both", u.Name)
			}
		}
		return nil
	})
}

func sortedIDs(objects object.Map) []object.ID {
	return slices.SortedFunc(maps.Keys(objects), func(a, b object.ID) int { return slices.Compare(a[:], b[:]) })
}

func (u *update) entry() *entry {
	d := u.Details()
	e := &entry{Part: u.Part, Replaces: first, Summary: summary{
		ID: u.Session.ID, Created: u.Session.Created, Pushed: time.Now(), LastExit: u.Session.LastExit, Snapshots: u.Snapshots(),
		Details: sessions.Details{
			Config: sessions.Config{Backend: d.Config.Backend, Image: d.Config.Image, WorkDir: d.Config.WorkDir},
			Task:   strings.ToValidUTF8(d.Task[:min(len(d.Task), maxGist)], ""), Labels: d.Labels, Verdict: d.Verdict, Ending: d.Ending,
		},
	}}
	if d.Verdict != nil { // an entry stays small, and the part has the tests' names
		e.Summary.Details.Verdict = &sessions.Verdict{Pass: d.Verdict.Pass, Score: d.Verdict.Score, Step: d.Verdict.Step}
	}
	if u.previous.key != "" {
		e.Replaces = u.previous.id()
	}
	return e
}
