package session

import (
	"reflect"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

// recordOrReuse records a call, unless it may be cached and the store has its step.
func (t *turn) recordOrReuse(c step.Call, listener api.Listener) (sessions.Step, error) {
	if c.Cache == step.NoCache {
		return t.record(c.Draft, listener)
	}
	stored, err := t.findStored(c, listener)
	if err != nil {
		return sessions.Step{}, err
	} else if stored == nil {
		return t.record(c.Draft, listener)
	}
	if err := t.Store.Update(func(tx *store.Tx) error {
		if err := tx.Reuse(t.id, stored.ID); err != nil || c.Key.Name == "" {
			return err
		}
		return tx.SetKey(c.Key, stored.ID)
	}); err != nil {
		return sessions.Step{}, err
	}
	t.discard() // the next step starts from the stored one's snapshot
	t.session.Head, stored.Cached = stored.ID, true
	if err := t.Confirm(t.session); err != nil {
		return *stored, err
	}
	return t.replay(*stored, listener)
}

// findStored returns a child of the head that the call made in a sandbox like the session's, or nil.
func (t *turn) findStored(c step.Call, listener api.Listener) (*sessions.Step, error) {
	point, err := t.Store.ResumePoint(t.id)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	inUse := t.kept > 0 || t.terminalOn != nil
	t.mu.Unlock()
	why := ""
	switch {
	case len(t.session.Config.Shared) > 0:
		why = "the session has shared paths, whose files may have changed"
	case len(c.State) > 0:
		why = "the call carries a harness's state"
	case inUse:
		why = "a program or a shell is using the session's machine"
	case c.Cache == step.CacheAll && point != nil && point.Snapshot == nil:
		why = "the session's machine is a fresh one, without the earlier processes and variables"
	}
	if why != "" {
		listener.Say("no stored step is reused, as " + why)
		return nil, nil
	}
	children, err := t.Store.Children(t.session.Head)
	if err != nil {
		return nil, err
	}
	for _, child := range children {
		// A notice tells of something lost, such as the shell's variables.
		whole := len(child.Notices) == 0 && (child.Snapshot == sessions.SnapshotFull || child.Snapshot == sessions.SnapshotPending)
		if !c.Made(child, t.Keyring.Of(t.session)) || c.Cache == step.CacheAll && !whole {
			continue
		}
		if owner, err := t.Store.Session(child.Session); err == nil && reflect.DeepEqual(owner.Config, t.session.Config) {
			return &child, nil
		}
	}
	return nil, nil
}
