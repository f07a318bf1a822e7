package sessions

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const maxSuggestions = 3

// unknownSession builds the error for a name that no session has.
func unknownSession(r Reader, name string) error {
	all, err := r.Sessions()
	if err != nil {
		return err
	}
	if len(all) == 0 {
		return ReasonNoSession.Mark(Errorf(ErrNotFound, "no session is named %q, and the store is empty: start one with `stepwind new NAME`, or try `stepwind demo`", name))
	}
	if near := nearNames(name, all); len(near) > 0 {
		return ReasonNoSession.Mark(Errorf(ErrNotFound, "no session is named %q: did you mean %s?", name, strings.Join(near, " or ")))
	}
	return ReasonNoSession.Mark(Errorf(ErrNotFound, "no session is named %q: `stepwind list` shows them all", name))
}

func nearNames(name string, all []Session) []string {
	if name == "" || len(name) > MaxNameLength {
		return nil
	}
	name = strings.ToLower(name)
	var near []string
	distances := map[string]int{}
	for _, session := range all {
		other := strings.ToLower(session.Name)
		distance := levenshtein.ComputeDistance(name, other)
		if distance <= max(2, len(name)/3) || strings.Contains(other, name) {
			near = append(near, session.Name)
			distances[session.Name] = distance
		}
	}
	slices.SortStableFunc(near, func(a, b string) int { return cmp.Compare(distances[a], distances[b]) })
	return near[:min(len(near), maxSuggestions)]
}
