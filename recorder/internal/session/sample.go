package session

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

var experimentID = regexp.MustCompile(`^[0-9a-z-]{1,64}$`)

// prepareSample keeps a sample from writing to shared spaces, and returns what its name starts with.
func prepareSample(at *sessions.Position, experiment string) (prefix string, err error) {
	if !experimentID.MatchString(experiment) {
		return "", sessions.Errorf(sessions.ErrInvalid, "an experiment is named by up to 64 small letters, digits and dashes")
	}
	for i, p := range at.Session.Config.Shared {
		if p.Mode == "" {
			at.Session.Config.Shared[i].Mode = sessions.SharedPrivate
		}
	}
	const roomForNumbers = 32
	name := at.Session.Name
	name = strings.ToValidUTF8(name[:min(len(name), sessions.MaxNameLength-roomForNumbers)], "")
	return fmt.Sprintf("%s.from%d", name, at.Step.Number), nil
}

func labelSample(tx *store.Tx, sessionID string, from sessions.Position, experiment string) error {
	_, err := tx.SetDetails(sessionID, func(d *sessions.Details) {
		if d.Labels == nil {
			d.Labels = map[string]string{}
		}
		d.Labels[sessions.SampleOf], d.Labels[sessions.SampleFrom], d.Labels[sessions.SampleExperiment] = from.Session.Name, from.Step.ID, experiment
	})
	return err
}
