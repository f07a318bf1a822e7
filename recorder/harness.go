package recorder

import (
	"context"
	"encoding/json"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
)

// carrying makes an action's step carry a harness's state, which must have been checked.
func carrying(state json.RawMessage, act action) action {
	return func(ctx context.Context, a *attempt) error {
		a.state = state
		return act(ctx, a)
	}
}

// storeState hands the parent's state on if the step brought none, so that finding it never walks the history.
func (a *attempt) storeState(objects object.Putter, parent sessions.Record) (err error) {
	if a.State = parent.State; len(a.state) > 0 && string(a.state) != "null" {
		a.State, err = sessions.StoreState(objects, a.Number, a.state)
	}
	return err
}

// State returns the harness's state as of a step, or nil if there is none.
func (r *Recorder) State(ref string) (*jsonview.State, error) {
	at, err := sessions.Resolve(r.store, ref)
	if err != nil {
		return nil, err
	}
	return jsonview.NewState(r.store, at.Step.Record)
}

// SetShown notes what the model was shown of a step.
func (r *Recorder) SetShown(ref, text string) error {
	_, err := r.annotate(ref, func(tx *store.Tx, at sessions.Position) error {
		return tx.SetShown(at.Step.ID, r.redactorOf(at.Session)(text))
	})
	return err
}
