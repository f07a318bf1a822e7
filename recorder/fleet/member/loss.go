package member

import (
	"fmt"
	"log/slog"

	"github.com/stepwind/stepwind/recorder/fleet/internal/cluster"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/sessions/store"
)

// noteLoss says what went with a recorder that never gave a session up: in a note on the head, and to the session's client.
func (m *member) noteLoss(live *remote.Live) error {
	s, session := m.copies.Store, live.Session
	if box := session.Sandbox; box != nil && box.Name == session.Name && box.State == sessions.SandboxKilled {
		return nil // it was uploaded when it ended
	}
	head, err := s.Step(session.Head)
	if err != nil {
		return err
	}
	running, err := head.LoadRunning(s)
	if err != nil {
		return err
	}
	hasMemory := head.Snapshot == sessions.SnapshotFull || head.Snapshot == sessions.SnapshotRemote
	if live.Resume != nil {
		hasMemory = live.Resume.Snapshot != nil
	}
	steps, memory := "any later steps are lost", "what background jobs did since is lost"
	if live.Owner.Durable {
		steps = "no step that was acknowledged is lost"
	}
	if !hasMemory && head.HasFiles {
		memory = "its processes and variables are lost, as only its files had been uploaded"
	}
	loss := fmt.Sprintf("the recorder %s was lost, so %s goes on from step %d, the last that was uploaded: %s, and %s",
		cluster.NameOf(live.Owner.ID), session.Name, session.Steps, steps, memory)
	slog.Warn(loss)
	m.metrics.losses.Inc()
	return s.Update(func(tx *store.Tx) error {
		if !live.Owner.Durable || !hasMemory || len(running.Processes) > 0 {
			if _, err := tx.SetDetails(session.ID, func(d *sessions.Details) { d.Loss = loss }); err != nil {
				return err
			}
		}
		return tx.AddNote(head.ID, loss)
	})
}
