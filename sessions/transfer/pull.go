package transfer

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/reach"
	"github.com/stepwind/stepwind/sessions/store"
)

// Incoming is a Part as it arrives. Remote and Entry say where its memory can be fetched.
type Incoming struct {
	Part
	Remote, Entry string
}

// PullOptions adjust a pull.
type PullOptions struct {
	ImportOptions
	// Stop ends a session's machine, if it has one, before the session is moved. It may be nil if no recorder is running.
	Stop func(sessions.Session) error
}

// Pulled is a session that a pull made, moved on, or found to be here already.
type Pulled struct {
	Imported
	// Added counts the steps that the session gained.
	Added int
	// Apart says why it arrived beside the session named Wanted.
	Apart string
	// Place is how the remote knows it.
	Place Place
}

// Pull stores all the parts or none, and leaves their memory where it is. Unlike Import it
// moves a session on that has grown elsewhere, unless that would lose something of its own.
func Pull(ctx context.Context, into *store.Store, parts []Incoming, data Distant, options PullOptions) (pulled []Pulled, err error) {
	p := &puller{into: into, parts: inOrder(parts), stop: options.Stop}
	p.options, p.ids = options.ImportOptions, map[string]string{}
	if err := p.join(ctx, data); err != nil {
		return nil, err
	}
	unknown := slices.DeleteFunc(slices.Clone(p.contents.steps), func(step *arrival) bool {
		_, err := into.Step(step.ID)
		return err == nil
	})
	err = gather(ctx, data, func(w *reach.Walker) {
		for _, step := range unknown {
			_ = w.Step(step.Record)
		}
	})
	if err != nil {
		return nil, err
	}
	return p.commit(ctx, Source{Data: data})
}

// commit stores the steps, and then makes or moves each part's session.
func (p *puller) commit(ctx context.Context, source Source) (pulled []Pulled, err error) {
	err = p.contents.store(ctx, p.into, source, p.stopMachines, func(tx *store.Tx) (err error) {
		p.tx, pulled = tx, make([]Pulled, len(p.parts))
		if p.local, err = tx.Sessions(); err != nil {
			return err
		}
		for i, listed := range p.contents.sessions {
			if pulled[i], err = p.follow(listed, p.parts[i].Part); err != nil || ctx.Err() != nil {
				return errors.Join(err, ctx.Err())
			}
			pulled[i].Place = Place{ID: listed.ID, Name: listed.Name, Parent: p.parts[i].Parent, Fork: p.parts[i].Fork}
			p.ids[listed.Name] = pulled[i].ID
			p.local = append(slices.DeleteFunc(p.local, func(s sessions.Session) bool { return s.ID == pulled[i].ID }), pulled[i].Session)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return pulled, nil
}

// inOrder puts each part after its parent and its caller.
func inOrder(parts []Incoming) (ordered []Incoming) {
	waiting, callers := map[string][]Incoming{}, map[string]string{}
	for _, part := range parts {
		waiting[part.Name] = append(waiting[part.Name], part)
		for _, name := range part.SubAgents {
			callers[name] = part.Name
		}
	}
	var place func(name string)
	place = func(name string) {
		if same := waiting[name]; same != nil {
			delete(waiting, name)
			place(same[0].Parent)
			place(callers[name])
			ordered = append(ordered, same...)
		}
	}
	for _, part := range parts {
		place(part.Name)
	}
	return ordered
}

// puller is a receiver whose ids are by name.
type puller struct {
	receiver
	into  *store.Store
	parts []Incoming
	stop  func(sessions.Session) error
}

// join reads the parts' catalogs as one, under the limits of one.
func (p *puller) join(ctx context.Context, data Distant) error {
	p.contents = &contents{byID: map[string]*arrival{}}
	err := gather(ctx, data, func(w *reach.Walker) {
		for _, part := range p.parts {
			if part.Catalog.Size <= MaxCatalog {
				_ = w.Blob(part.Catalog)
			}
		}
	})
	if err != nil {
		return err
	}
	var size int64
	for _, part := range p.parts {
		c, err := part.read(ctx, data)
		if err != nil {
			return fmt.Errorf("%s: %w", part.Name, err)
		}
		p.contents.sessions = append(p.contents.sessions, c.sessions[0])
		size += part.Catalog.Size
		for _, step := range c.steps {
			if step.snapshot != nil {
				step.snapshot.Foreign = !p.options.Trust
				step.Remote, step.snapshot = &store.RemoteSnapshot{Snapshot: *step.snapshot, Remote: part.Remote, Entry: part.Entry}, nil
			}
			same := p.contents.byID[step.ID]
			if same == nil {
				p.contents.steps, p.contents.byID[step.ID] = append(p.contents.steps, step), step
				continue
			}
			size -= int64(len(step.listed.Record))
			same.Tags = union(same.Tags, step.Tags, func(tag string) string { return tag })
			if same.Notes = union(same.Notes, step.Notes, noteKey); same.Remote == nil {
				same.Remote = step.Remote
			}
		}
		if size > 4*MaxCatalog {
			return sessions.Errorf(sessions.ErrInvalid, "the records of these sessions are over the limit of %d MiB: pull fewer at once", 4*MaxCatalog>>20)
		}
	}
	return nil
}

// copies returns the local sessions that go by a name, the longest first.
func (p *puller) copies(name string) (found []sessions.Session) {
	for _, other := range p.local {
		if other.Name == name || other.PulledAs == name {
			found = append(found, other)
		}
	}
	slices.SortStableFunc(found, func(a, b sessions.Session) int { return b.Steps - a.Steps })
	return found
}

// obstacle says why a session cannot be moved on through steps, if it cannot.
func (p *puller) obstacle(other sessions.Session, steps []store.ReceivedStep) (string, error) {
	if other.Steps >= len(steps) || steps[other.Steps].ID != other.Head {
		return "has steps of its own", nil
	}
	// Another's files must not come to run with this store's grants, nor a later import rewrite another's steps.
	if kept := portable(other.Details); !reflect.DeepEqual(kept.Config, other.Config) || !reflect.DeepEqual(kept.Origin, other.Origin) {
		return "has grants or sources that belong to this machine", nil
	}
	point, err := p.into.ResumePoint(other.ID)
	if point != nil && point.Tree != steps[other.Steps].Tree {
		return "has files that background jobs wrote since its last step", err
	}
	return "", err
}

// stopMachines stops those of the sessions that are about to move. It comes last, so that few can start again meanwhile.
func (p *puller) stopMachines() (err error) {
	if p.local, err = p.into.Sessions(); err != nil || p.stop == nil {
		return err
	}
	for _, listed := range p.contents.sessions {
		steps := p.contents.lineage(listed.Head)
		for _, other := range p.copies(p.nameFor(listed)) {
			why, err := p.obstacle(other, steps)
			if err == nil && why == "" && other.Head != listed.Head {
				err = p.stop(other)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *puller) follow(listed listedSession, part Part) (result Pulled, err error) {
	steps := p.contents.lineage(listed.Head)
	session := sessions.Session{Name: p.nameFor(listed), Head: listed.Head, Created: listed.Created, Details: p.detailsFor(listed)}
	for _, parent := range append(p.withID(p.ids[part.Parent]), p.copies(part.Parent)...) {
		if part.Parent != "" && session.Parent == "" && p.shared(parent, steps) >= part.Fork {
			session.Parent, session.Fork = parent.ID, part.Fork
		}
	}

	result.Apart = "is another run"
	for _, other := range p.copies(session.Name) {
		shared := p.shared(other, steps)
		if shared == part.Steps {
			return p.update(other, session, steps)
		}
		why, err := p.obstacle(other, steps)
		if err != nil {
			return result, err
		}
		if why == "" {
			return p.update(other, session, steps)
		}
		if shared >= session.Fork {
			session.Parent, session.Fork, result.Apart = other.ID, shared, why
		}
	}

	if _, err := p.tx.Session(session.Name); err == nil && p.options.Name == "" {
		result.Wanted, session.PulledAs = session.Name, session.Name
		if session.Name, err = p.tx.FreeName(session.Name); err != nil {
			return result, err
		}
	}
	result.Session, err = p.tx.Receive(session, steps)
	result.Added = part.Steps
	return result, err
}

func (p *puller) withID(id string) []sessions.Session {
	return slices.DeleteFunc(slices.Clone(p.local), func(s sessions.Session) bool { return s.ID != id })
}

// update brings a local session up to date with one that it holds or leads to.
func (p *puller) update(local, arrived sessions.Session, steps []store.ReceivedStep) (result Pulled, err error) {
	result.Existed, result.Added = true, max(0, len(steps)-1-local.Steps)
	if result.Added > 0 {
		err = p.tx.Advance(local, steps)
	} else {
		err = p.tx.Supplement(local.Head, steps)
	}
	if err != nil {
		return result, err
	}
	result.Session, err = p.tx.SetDetails(local.ID, func(d *sessions.Details) {
		if result.Added > 0 {
			d.Config = arrived.Config
		}
		if arrived.Ended().Kind != "" && (result.Added > 0 || local.Head == arrived.Head) {
			d.Ending = arrived.Ending
		}
		if arrived.Verdict != nil && (result.Added > 0 || local.Head == arrived.Head && d.Verdict == nil) {
			d.Verdict = arrived.Verdict
		}
		d.Labels = overlay(arrived.Labels, d.Labels)
	})
	return result, err
}
