package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

// save stores all of the runs in one transaction.
func (j *job) save(plans []*planned) error {
	batch := j.store.Batch()
	defer batch.Close()
	objects := &sharedBatch{batch: batch}
	// A branch needs the records of the run that it leaves, so one worker takes them both.
	trunks := slices.DeleteFunc(slices.Clone(plans), func(plan *planned) bool { return plan.trunk != nil })
	err := j.inParallel(Storing, len(trunks), func(i int) error {
		for _, plan := range append([]*planned{trunks[i]}, trunks[i].branches...) {
			if err := j.convert(plan, objects); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}

	// Imports take turns, or two of the same file would each find it new.
	lock := flock.New(filepath.Join(j.store.Dir(), "import.lock"))
	if _, err := lock.TryLockContext(j.ctx, 20*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	earlier, err := j.findEarlier(plans)
	if err != nil {
		return err
	}
	return batch.Commit(func(tx *store.Tx) error {
		compression := float64(batch.Bytes()) / float64(max(objects.bytes, 1))
		for i, plan := range plans {
			if trunk := earlier[plan.trunk]; trunk != nil && trunk.ahead && earlier[plan] == nil {
				continue // an older copy of the file changes nothing
			}
			imported, err := j.write(tx, plan, earlier[plan], compression)
			if err != nil {
				return err
			}
			plan.session = imported.Session
			j.report.Sessions = append(j.report.Sessions, imported)
			j.progress(Indexing, i+1, len(plans))
		}
		for plan, overlap := range earlier {
			if err := j.tidy(tx, plan, overlap); err != nil {
				return err
			}
		}
		// Replacing steps moves the branches that leave them.
		for _, plan := range plans {
			if plan.from != nil && plan.session.ID != "" && earlier[plan.trunk] != nil && !earlier[plan.trunk].ahead {
				if err := tx.SetFork(plan.session.ID, plan.from.session.ID, plan.run.Fork); err != nil {
					return err
				}
			}
		}
		return j.spool.Err()
	})
}

// write brings a run's session up to date. It makes one if there is no earlier import.
func (j *job) write(tx *store.Tx, plan *planned, earlier *overlap, compression float64) (imported Imported, err error) {
	if plan.caller != nil {
		plan.details.Origin.Caller = plan.caller.session.ID
	}
	if imported.Existed = earlier != nil; imported.Existed {
		err = earlier.makeRoom(tx)
	} else {
		earlier, err = j.create(tx, plan)
	}
	if err != nil {
		return imported, err
	}
	session := earlier.session
	err = tx.AppendAll(session.ID, func(yield func(store.NewStep) bool) {
		for number := earlier.kept.Number + 1; number <= plan.run.Len() && !earlier.ahead && j.ctx.Err() == nil; number++ {
			bytes := int64(float64(plan.spooled(number).weight) * compression)
			if !yield(store.NewStep{Record: j.record(plan, number), Snapshot: sessions.SnapshotNone, Bytes: bytes}) {
				return
			}
		}
	})
	if err := cmp.Or(err, j.ctx.Err()); err != nil {
		return imported, err
	}
	if started := plan.run.Started; !started.IsZero() && !earlier.ahead {
		if err := tx.SetCreated(session.ID, started); err != nil {
			return imported, err
		}
	}
	ending := plan.details.Ending
	if ending.Step, _, err = j.record(plan, plan.run.Len()).Encode(); err != nil {
		return imported, err
	}
	imported.Session, err = tx.SetDetails(session.ID, func(details *sessions.Details) {
		fresh := plan.details
		// A harness's results may have said that the run was cut short, where its transcript does not.
		if known := details.Ending; ending.Kind != "" && !earlier.ahead && (known.Step != ending.Step || ending.Abnormal() || !known.Abnormal()) {
			details.Ending = ending
		}
		details.Verdict = cmp.Or(fresh.Verdict, session.Verdict)
		labels := map[string]string{}
		maps.Copy(labels, details.Labels)
		maps.Copy(labels, fresh.Labels)
		if old := details.Origin; plan.caller == nil { // a sub-agent's file on its own keeps its link
			fresh.Origin.Caller, fresh.Origin.CallerStep, fresh.Origin.Continues = old.Caller, old.CallerStep, old.Continues
		}
		details.Labels, details.Origin, details.Config = labels, fresh.Origin, fresh.Config
	})
	imported.Added = imported.Steps - session.Steps
	if earlier.rewound {
		imported.Added = imported.Steps - earlier.kept.Number
	}
	return imported, err
}

func (j *job) create(tx *store.Tx, plan *planned) (*overlap, error) {
	name, err := plan.freeName(tx)
	if err != nil {
		return nil, err
	}
	if plan.from != nil {
		from := sessions.Position{Session: plan.from.session, Step: sessions.Step{Record: j.record(plan, plan.run.Fork)}}
		if from.Step.ID, _, err = from.Step.Encode(); err != nil {
			return nil, err
		}
		from.Session.Details = plan.details
		session, err := tx.Branch(from, name)
		return &overlap{session: session, kept: from.Step}, err
	}
	details := plan.details
	details.Ending = sessions.Ending{} // it is about the last step, which is yet to come
	session, err := tx.Create(name, details, store.NewStep{Record: j.record(plan, 0), Snapshot: sessions.SnapshotNone})
	return &overlap{session: session}, err
}

// freeName settles a clash by adding the agent's name, and failing that a number.
func (plan *planned) freeName(tx *store.Tx) (string, error) {
	name := plan.name
	switch {
	case plan.named:
		return plan.name, nil
	case plan.details.Origin.Continues:
		name = cleanName(plan.caller.session.Name) + ".continued"
	case plan.trunk != nil:
		name = fmt.Sprintf("%s.rewound%d", cleanName(plan.trunk.session.Name), plan.nth)
	case plan.caller != nil:
		name = fmt.Sprintf("%s.agent%d", cleanName(plan.caller.session.Name), plan.nth)
	}
	holder, err := tx.Session(name)
	if err == nil && (holder.Origin == nil || holder.Origin.Format != plan.run.Format) {
		name += "-" + plan.run.Format
		_, err = tx.Session(name)
	}
	if errors.Is(err, sessions.ErrNotFound) {
		return name, nil
	} else if err != nil {
		return "", err
	}
	return tx.FreeName(name)
}
