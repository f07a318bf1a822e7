package sessionstest

import (
	"testing"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
)

// Transcript writes a session as an import would: with no files, and with the diff that its last step handed in.
func Transcript(t testing.TB, s *store.Store, name string, details sessions.Details, submission string, steps ...Step) (session sessions.Session) {
	t.Helper()
	batch := s.Batch()
	defer batch.Close()
	write := Imported(t, batch, name, details, submission, steps...)
	check(t, batch.Commit(func(tx *store.Tx) (err error) {
		session, err = write(tx)
		return err
	}))
	return session
}

// Imported is Transcript for many sessions at once. It returns what the batch's commit must do.
func Imported(
	t testing.TB, batch *store.Batch, name string, details sessions.Details, submission string, steps ...Step,
) func(*store.Tx) (sessions.Session, error) {
	t.Helper()
	submitted, err := blob.Store(batch, []byte(submission))
	check(t, err)
	records := make([]sessions.Record, len(steps))
	for i, step := range steps {
		records[i] = step.record(t, batch, sessions.Record{})
		if records[i].Tree, records[i].HasFiles = (object.ID{}), false; i == len(steps)-1 && submission != "" {
			records[i].Call.Submitted = &submitted
		}
	}
	details.Config.WorkDir, details.Origin = "/workspace", &sessions.Origin{Format: "test", Key: name}
	return func(tx *store.Tx) (sessions.Session, error) {
		session, err := tx.Create(name, details, store.NewStep{Record: sessions.Record{Call: sessions.Call{ID: name}}})
		head := sessions.Step{ID: session.Head}
		for i := 0; i < len(records) && err == nil; i++ {
			records[i].Parent = head.ID
			head, err = tx.Append(session.ID, store.NewStep{Record: records[i]})
		}
		if err != nil {
			return session, err
		}
		return tx.SetDetails(session.ID, func(d *sessions.Details) { d.Ending.Step = head.ID })
	}
}
