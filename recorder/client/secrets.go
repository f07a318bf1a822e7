package client

import (
	"maps"
	"os"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/secret"
)

// ReadSecrets returns the given secrets together with the named ones, whose values it takes from this process's environment.
func ReadSecrets(names []string, given map[string]string) (map[string]string, error) {
	values := map[string]string{}
	maps.Copy(values, given)
	for _, name := range names {
		if err := secret.CheckName(name); err != nil {
			return nil, sessions.Errorf(sessions.ErrInvalid, "%w", err)
		}
		if values[name] = os.Getenv(name); values[name] == "" {
			return nil, sessions.Errorf(sessions.ErrInvalid, "the secret %s is not set in the environment: export it first", secret.Mask(name))
		}
	}
	if _, err := secret.NewSet(values); err != nil {
		return nil, sessions.Errorf(sessions.ErrInvalid, "%w", err)
	}
	return values, nil
}
