package store

import (
	"context"
	"errors"
	"slices"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/reach"
)

// CollectOptions adjust a collection. The zero value frees only what nothing refers to.
type CollectOptions struct {
	Policy
	// DryRun works out what would happen, and changes nothing.
	DryRun bool
	// InUse returns what machines have held at any time since Collect was called.
	// It must be set if any machine could be running.
	InUse func() Live
	// Remove deletes a session, in place of Tx.RemoveUnchanged, and reports whether it did.
	Remove func(sessions.Session) (bool, error)
	// Notify hears why a collection is waiting.
	Notify func(string)
}

// Collection is what a collection did, or would do.
type Collection struct {
	// Deleted has the sessions that went, and Kept those that stay.
	Deleted, Kept []sessions.Session
	// Snapshots names the steps that are left with only their files.
	Snapshots []string
	// Freed and Remaining count bytes of packs.
	Freed, Remaining int64
	// Tools and Backends are those that the remaining snapshots ran on.
	Tools, Backends map[string]bool
	// ImageFiles are those that they had open.
	ImageFiles []sessions.ImageFile
}

// Collect gives up what the policy says, then frees every object that nothing
// refers to. Others may read and write meanwhile, and never wait for it. If it
// fails or is killed, nothing is lost, and the next one finishes the job.
func (s *Store) Collect(ctx context.Context, options CollectOptions) (result Collection, err error) {
	lock := s.upkeepLock()
	defer lock.Close()
	if err := acquire(ctx, lock.TryLock, options.Notify, "waiting for another gc or a check to finish"); err != nil {
		return result, err
	}
	if err := s.checkStamp(s.reads); err != nil {
		return result, err
	}
	if options.InUse == nil {
		options.InUse = func() Live { return Live{} }
	}
	p, err := s.survey(ctx, options.Policy, options.InUse, nil)
	if err != nil {
		return result, err
	}
	if options.DryRun {
		return p.foresee(), nil
	}
	done, err := s.giveUp(p, options.Remove)
	if err != nil {
		return result, err
	}

	condemned := p.wasteful()
	defer func() { err = errors.Join(err, s.pardon(), s.shrinkDatabase()) }()
	if err := s.condemn(ctx, condemned, options.Notify); err != nil {
		return result, err
	}
	// Writers from before may have come to depend on anything. From here on nobody can.
	if p, err = s.survey(ctx, Policy{}, options.InUse, p.census); err != nil {
		return result, err
	}
	result = p.foresee()
	result.Deleted, result.Snapshots = done.Deleted, done.Snapshots
	before := result.Freed + result.Remaining
	result.Freed, err = s.sweep(ctx, p, condemned)
	result.Remaining = before - result.Freed
	return result, withAdvice(err)
}

func (s *Store) survey(ctx context.Context, policy Policy, inUse func() Live, earlier *census) (*plan, error) {
	c, err := s.takeCensus(ctx)
	if err == nil {
		err = c.scan(ctx, checksums, earlier)
	}
	if err != nil {
		return nil, err
	}
	p, err := c.plan(ctx, policy, inUse())
	if err != nil {
		return nil, err
	}
	// Pins come last, so that no snapshot is given up to make room for what is only being read.
	return p, s.eachPinned(p.pin)
}

func (p *plan) foresee() Collection {
	result := Collection{Tools: map[string]bool{}, Backends: map[string]bool{}}
	for _, session := range p.census.sessions {
		if slices.Contains(p.sessions, session) {
			result.Deleted = append(result.Deleted, session.Session)
		} else {
			result.Kept = append(result.Kept, session.Session)
		}
	}
	ref := p.census.refs()
	for _, step := range p.oldestFirst() {
		result.Snapshots = append(result.Snapshots, ref(step))
	}
	for class, v := range p.census.classes {
		used := p.usedBytes(reach.Class(class))
		for name, size := range v.sizes {
			result.Freed, result.Remaining = result.Freed+max(0, size-used[name]), result.Remaining+used[name]
		}
	}
	for n, first := range p.outside {
		if first < p.cut {
			result.Tools[n.tool], result.Backends[n.backend] = true, true
		}
		if first < p.cut && n.imageFile.Path != "" {
			result.ImageFiles = append(result.ImageFiles, n.imageFile)
		}
	}
	return result
}

func (p *plan) oldestFirst() []*countedStep {
	return slices.SortedStableFunc(slices.Values(p.snapshots), func(a, b *countedStep) int { return a.record.Started.Compare(b.record.Started) })
}

// giveUp deletes the plan's sessions and snapshots, but for any that have been put to use since.
func (s *Store) giveUp(p *plan, remove func(sessions.Session) (bool, error)) (done Collection, err error) {
	for _, session := range p.sessions {
		var removed bool
		if remove != nil {
			removed, err = remove(session.Session)
		} else {
			err = s.UpdateToFree(func(tx *Tx) (err error) {
				removed, err = tx.RemoveUnchanged(session.Session)
				return err
			})
		}
		if err != nil {
			return done, err
		}
		if removed {
			done.Deleted = append(done.Deleted, session.Session)
		}
	}
	steps, ref := p.oldestFirst(), p.census.refs()
	changed, err := s.updateRows(`
		UPDATE steps SET snapshot = 'files', snapshot_note = 'gc dropped its memory', snapshot_bytes = 0, manifest = NULL
		WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM tags WHERE step = ?1) AND NOT EXISTS (SELECT 1 FROM sessions WHERE head = ?1)`,
		len(steps), func(i int) []any { return []any{steps[i].id} })
	for i, step := range steps {
		if changed[i] {
			done.Snapshots = append(done.Snapshots, ref(step))
		}
	}
	return done, err
}

// RemoveUnchanged is Remove for a session that has had no step and no tag since it was read.
func (tx *Tx) RemoveUnchanged(seen sessions.Session) (removed bool, err error) {
	session, err := tx.Session(seen.ID)
	if errors.Is(err, sessions.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if tags, err := tagsOf(tx.sql, session.Head); err != nil || len(tags) > 0 || session.Head != seen.Head || !session.Updated.Equal(seen.Updated) {
		return false, err
	}
	return true, tx.Remove(session.ID)
}
