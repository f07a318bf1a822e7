package jsonview

import "github.com/stepwind/stepwind/sessions"

// Shared is a path under a shared one, with the version of it that a step saw or wrote.
type Shared struct {
	Path    string `json:"path"`
	Space   string `json:"space"`
	Version int64  `json:"version"`
	Wrote   bool   `json:"wrote,omitempty"`
	// Private is set if the session has a copy of its own, which started from the version.
	Private bool `json:"private,omitempty"`
}

func newSharedViews(views []sessions.SharedView) (all []Shared) {
	for _, view := range views {
		all = append(all, Shared(view.Use()))
	}
	return all
}
