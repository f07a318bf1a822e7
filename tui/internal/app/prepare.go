package app

import (
	"context"
	"time"

	"github.com/stepwind/stepwind/sessions"
)

// restTime tells a cursor that has come to rest from one that is passing through.
const restTime = 400 * time.Millisecond

// preparation is the step whose machine the recorder was last asked to get ready.
type preparation struct {
	stepID string
	cancel context.CancelFunc
}

// RestOn tells of the step under the cursor. If it stays there, and a recorder
// is running anyway, the step's machine is made ready for a restore.
func (e *Env) RestOn(at sessions.Position) {
	if at.Step.ID == e.preparation.stepID {
		return
	}
	if e.preparation.cancel != nil {
		e.preparation.cancel()
	}
	moved, cancel := context.WithCancel(context.Background())
	e.preparation = preparation{at.Step.ID, cancel}
	// Whoever follows a live session rests on each new head, and means nothing by it.
	if e.Client == nil || at.Step.Snapshot != sessions.SnapshotFull || at.Step.ID == at.Session.Head {
		return
	}
	e.Loop.Background(func(ctx context.Context) {
		defer context.AfterFunc(ctx, cancel)()
		select {
		case <-time.After(restTime):
			if status, _ := e.Client.Status(moved); status.PID != 0 {
				_, _ = e.Client.Prepare(moved, at.String()) // the restore itself reports any failure
			}
		case <-moved.Done():
		}
	})
}

// prepare gets a step's machine ready while the user answers a question about it.
func (e *Env) prepare(at sessions.Position) {
	if e.Client != nil && at.Step.Snapshot == sessions.SnapshotFull {
		e.Loop.Background(func(ctx context.Context) { _, _ = e.Client.Prepare(ctx, at.String()) }) // likewise
	}
}
