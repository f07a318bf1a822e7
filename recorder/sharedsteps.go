package recorder

import (
	"context"
	"errors"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/inspect"
	"github.com/stepwind/stepwind/sessions/store"
)

// recordAside is record for a step that touches only shared files. It needs no
// machine and changes none, so it has its parent's files, processes and snapshot.
func (r *Recorder) recordAside(ctx context.Context, name string, draft sessions.Record, listener api.Listener, act action) (step sessions.Step, err error) {
	ctx, s, session, exit, err := r.enter(ctx, name)
	if err != nil {
		return step, err
	}
	defer exit()
	head, err := r.Settled(ctx, session.Head)
	if err != nil {
		return step, err
	}
	a := &attempt{Record: draft, config: session.Config}
	a.Parent, a.Number, a.Started = head.ID, head.Number+1, time.Now()
	a.Tree, a.HasFiles, a.Running = head.Tree, true, head.Running
	if a.asideSecrets, err = r.secretsOf(session.Config); err != nil {
		listener.Say(err.Error())
	}
	a.listener = r.announce(s, a, listener)
	defer func() { r.announceEnd(s, step, listener) }()
	r.share(ctx, a, session.Name, head.Record)
	if err := act(ctx, a); err != nil {
		return step, err
	}

	batch := r.store.Batch()
	defer batch.Close()
	trace, err := a.storeOwn(batch, head.Record)
	if trace.Source = "host"; err == nil {
		err = a.SetTrace(batch, trace)
	}
	if err == nil {
		err = flag(inspect.New(context.Background(), batch, a.secrets()), batch, &a.Record, head.Record, trace)
	}
	if err == nil {
		err = batch.Commit(func(tx *store.Tx) (err error) {
			if step, err = tx.AppendAside(session.ID, store.NewStep{Record: a.Record, Bytes: batch.Bytes()}); err == nil && a.key.Name != "" {
				err = tx.SetKey(a.key, step.ID)
			}
			return err
		})
	}
	if err != nil && len(trace.Files) > 0 {
		return sessions.Step{}, errors.Join(errors.New("the shared files were written, but the step was not recorded"), err)
	} else if err != nil {
		return sessions.Step{}, err
	}
	return step, nil
}
