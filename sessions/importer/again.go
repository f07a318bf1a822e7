package importer

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

// overlap is how a run relates to the session that an earlier import made of it.
type overlap struct {
	session sessions.Session
	// kept is the last step that is unchanged. Any later ones are the same calls, of
	// which the transcript now says more: a result, say, or the model's reply.
	kept sessions.Step
	// annotated holds those of them that have tags or notes.
	annotated []sessions.Step
	// ahead is set if it is the session that knows more, as when the file is an older copy.
	ahead bool
	// rewound is set if the conversation has since gone back, and the steps after kept are now a branch's.
	rewound bool
	// outdated holds the steps after kept, until the import is done.
	outdated *sessions.Session
}

// branchKey recognises a rewound part of a run by the call that it starts with.
func branchKey(trunk *planned, first sessions.Record) string {
	key := sha256.Sum256(fmt.Appendf(nil, "%s %d %q %v", trunk.details.Origin.Key, first.Number, first.Call.ID, first.Call.Arguments))
	return fmt.Sprintf("%x", key[:16])
}

// findEarlier matches runs with the sessions that already hold them.
func (j *job) findEarlier(plans []*planned) (map[*planned]*overlap, error) {
	all, err := j.store.Sessions()
	if err != nil {
		return nil, err
	}
	byKey := map[string][]sessions.Session{}
	for _, session := range all {
		if session.Origin != nil && (session.Parent == "" || session.Origin.Rewound) {
			byKey[session.Origin.Key] = append(byKey[session.Origin.Key], session)
		}
	}
	stored := map[string]bool{}
	for key := range byKey {
		stored[key] = true
	}
	earlier := map[*planned]*overlap{}
	for _, plan := range plans {
		key := plan.details.Origin.Key
		for i, session := range byKey[key] {
			if !plan.mayBe(session, earlier[plan.caller]) {
				continue
			}
			found, err := j.compare(plan, session, stored)
			if err != nil {
				return nil, err
			}
			if found != nil {
				earlier[plan], byKey[key] = found, slices.Delete(byKey[key], i, i+1)
				break
			}
		}
		if plan.named && earlier[plan] == nil { // before anything is written
			if err := j.store.CheckFree(plan.name); err != nil {
				return nil, err
			}
		}
	}
	return earlier, nil
}

// mayBe reports whether a session with the run's key could be the run's own.
func (plan *planned) mayBe(session sessions.Session, caller *overlap) bool {
	switch origin := session.Origin; {
	case plan.named:
		return session.Name == plan.name
	case plan.trunk != nil:
		return !plan.trunk.named || strings.HasPrefix(session.Name, plan.trunk.name+".")
	case plan.caller != nil:
		return origin.Caller == "" || caller != nil && origin.Caller == caller.session.ID
	case plan.run.ID == "": // nothing in the file tells it from another run of the same task
		return origin.Path == plan.run.Path || plan.mayBeCopyOf(session)
	}
	return true
}

// mayBeCopyOf reports whether a session may come from the same file in another folder. Without
// times, two attempts at a task can be alike in every step, so the old file must then be gone.
func (plan *planned) mayBeCopyOf(session sessions.Session) bool {
	if stem(session.Origin.Path) != stem(plan.run.Path) || session.Steps != plan.run.Len() {
		return false
	}
	if !plan.run.Started.IsZero() {
		return plan.run.Len() > 0 || plan.run.Started.Equal(session.Created)
	}
	_, err := os.Stat(session.Origin.Path)
	return err != nil && session.Labels["model"] == plan.details.Labels["model"]
}

// compare returns nil if the session holds another run. stored has the keys of the sessions in the store.
func (j *job) compare(plan *planned, session sessions.Session, stored map[string]bool) (*overlap, error) {
	found := &overlap{session: session, ahead: session.Steps > plan.run.Len()}
	if found.ahead && plan.run.ID == "" {
		return nil, nil
	}
	trunk := cmp.Or(plan.trunk, plan)
	for old, err := range sessions.Walk(j.ctx, j.store, session.Head, 0, session.Steps) {
		if err != nil {
			return nil, err
		}
		var fresh sessions.Record
		if old.Number <= plan.run.Len() {
			fresh = j.record(plan, old.Number)
		}
		id, _, err := fresh.Encode()
		switch {
		case err != nil:
			return nil, err
		case id == old.ID:
			found.kept = old
			continue
		case found.rewound:
		case old.Number > 0 && old.Number <= plan.run.Len() && sameCall(old.Record, fresh):
			knowsLess := fresh.Call.Unfinished && !old.Call.Unfinished || len(fresh.Agent.Reply) < len(old.Agent.Reply)
			found.ahead = found.ahead || knowsLess && session.Steps == plan.run.Len()
		case trunk.rewound[branchKey(trunk, old.Record)]:
			found.rewound, found.ahead = true, false
		case old.Number > plan.run.Len() || stored[branchKey(trunk, fresh)]:
			found.ahead = true
			return found, nil
		default:
			return nil, nil
		}
		if len(old.Tags)+len(old.Notes) > 0 {
			found.annotated = append(found.annotated, old)
		}
	}
	return found, nil
}

func sameCall(a, b sessions.Record) bool {
	return a.Call.ID == b.Call.ID && a.Call.Tool == b.Call.Tool && a.Call.Arguments == b.Call.Arguments && a.Started.Equal(b.Started) &&
		(a.Kind != sessions.KindExec || a.Command == b.Command) && (a.Call.Unfinished || b.Call.Unfinished || a.Output == b.Output)
}

// makeRoom sets aside the steps that fuller ones are about to replace.
func (o *overlap) makeRoom(tx *store.Tx) (err error) {
	if o.ahead || o.kept.ID == o.session.Head {
		return nil
	}
	o.outdated, err = tx.Rewind(o.session.ID, o.kept)
	return err
}

// tidy ends the update of a run's session, once its branches have taken over the steps that were rewound.
func (j *job) tidy(tx *store.Tx, plan *planned, o *overlap) (err error) {
	if o.outdated == nil {
		return nil
	}
	family := append([]*planned{plan}, cmp.Or(plan.trunk, plan).branches...)
	for _, old := range o.annotated {
		holder := slices.IndexFunc(family, func(p *planned) bool {
			return old.Number <= p.run.Len() && sameCall(old.Record, j.record(p, old.Number))
		})
		if holder >= 0 {
			err = errors.Join(err, carryOver(tx, old, family[holder].session, j.record(family[holder], old.Number)))
		}
	}
	return errors.Join(err, tx.Remove(o.outdated.ID))
}

// carryOver gives a fuller step the tags and notes of the one that it replaces.
func carryOver(tx *store.Tx, old sessions.Step, holder sessions.Session, fuller sessions.Record) error {
	id, _, err := fuller.Encode()
	if id == old.ID {
		return nil
	}
	for _, tag := range old.Tags {
		err = errors.Join(err, tx.Tag(sessions.Position{Session: holder, Step: sessions.Step{ID: id}}, tag))
	}
	for _, note := range old.Notes {
		err = errors.Join(err, tx.AddNote(id, note.Text))
	}
	return err
}
