package recorder

import (
	"context"
	"errors"

	"github.com/stepwind/stepwind/recorder/internal/catalog"
	"github.com/stepwind/stepwind/recorder/internal/session"
)

// Fleet is the other recorders that a recorder shares its sessions with. Package fleet/member has the one implementation.
type Fleet = session.Fleet

// InUse reports whether a session has a machine or a request.
func (r *Recorder) InUse(sessionID string) bool { return r.sessions.InUse(sessionID) }

// Vacate stops a session's machine with a resume point, and forgets all that is only in memory, so that another recorder can go on.
func (r *Recorder) Vacate(ctx context.Context, name string) error {
	return r.parts.Work.Do(ctx, func(ctx context.Context) error {
		_, interruptErr := r.sessions.Interrupt(ctx, name)
		recordErr := r.e2b.Vacate(ctx, name)
		_, err := r.sessions.Stop(ctx, name)
		return errors.Join(interruptErr, recordErr, err, r.sessions.PassOnLoss(name))
	})
}

// Catalog returns the names of the built images, templates and snapshots.
func (r *Recorder) Catalog() catalog.Catalog { return r.parts.Catalog }
