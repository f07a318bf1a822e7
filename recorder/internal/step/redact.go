package step

import (
	"slices"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/secret"
)

// Print adds to the step's output, with its secrets redacted, and passes that on to the listener.
func (a *Attempt) Print(stream sessions.StreamName, data []byte) {
	a.emit(stream, a.redactor(stream).Take(data))
}

// emit takes output that has been redacted.
func (a *Attempt) emit(stream sessions.StreamName, data []byte) {
	if len(data) > 0 {
		a.output.Write(stream, data)
		a.listener.Print(sessions.Chunk{Stream: stream, Data: data})
	}
}

func (a *Attempt) redactor(stream sessions.StreamName) *secret.Redactor {
	if a.redactors[stream] == nil {
		a.redactors[stream] = &secret.Redactor{Set: a.secrets}
		if stream == sessions.Background {
			a.redactors[stream].Cut() // it goes on from the step before
		}
	}
	return a.redactors[stream]
}

// redact comes once the action is over, since that needs the command as it was given.
func (a *Attempt) redact() {
	// What was held back as the possible start of a secret is passed on. A background job may be in the middle of one.
	a.emit(sessions.Stdout, a.redactor(sessions.Stdout).Flush())
	a.emit(sessions.Stderr, a.redactor(sessions.Stderr).Flush())
	a.emit(sessions.Background, a.redactor(sessions.Background).Cut())
	if a.secrets == nil {
		return
	}
	a.Notices = slices.Clone(a.Notices)
	for _, text := range a.Texts() {
		*text.Text = a.secrets.Redact(*text.Text)
	}
	a.State = []byte(a.secrets.Redact(string(a.State)))
	if len(a.State) > 0 && sessions.CheckState(a.State) != nil {
		a.State, a.Notices = nil, append(a.Notices, "the harness's state was left out, as a secret could not be taken out of it")
	}
}

// secretsHidden masks the secrets of a step that is in no store, and so has no view.
type secretsHidden struct {
	objects object.Getter
	masks   []sessions.Mask
}

func (s secretsHidden) Get(id object.ID) ([]byte, error) {
	data, err := s.objects.Get(id)
	data = slices.Clone(data)
	for _, mask := range s.masks {
		if err == nil && mask.Secret && mask.Block == id {
			secret.Hide(data[mask.Start:mask.End])
		}
	}
	return data, err
}
