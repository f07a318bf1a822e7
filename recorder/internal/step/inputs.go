package step

import (
	"encoding/json"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/secret"
)

// storeArguments stores a call's named texts, with their secrets hidden.
func storeArguments(objects object.Putter, texts map[string]string, secrets *secret.Set) (blob.Blob, error) {
	if len(texts) == 0 {
		return blob.Blob{}, nil
	}
	kept := map[string]string{}
	for name, text := range texts {
		kept[name] = shortened(secret.Mask(secrets.Redact(text)))
	}
	data, err := json.Marshal(kept)
	if err != nil {
		return blob.Blob{}, err
	}
	return blob.Store(objects, data)
}

// Made reports whether a stored step is this call's action with its inputs, and succeeded within the time that the call allows.
func (c Call) Made(stored sessions.Step, secrets *secret.Set) bool {
	inputs, err := storeArguments(object.Map{}, c.Inputs, secrets)
	return err == nil && stored.Call.Arguments == inputs &&
		stored.Kind == c.Kind && stored.Lang == c.Lang && stored.Command == secrets.Redact(c.Command) && stored.Subshell == c.Subshell &&
		stored.ExitCode != nil && !stored.Failed() && stored.HasFiles && (c.timeout == 0 || stored.Duration <= c.timeout)
}
