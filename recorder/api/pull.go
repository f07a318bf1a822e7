package api

import (
	"net/http"

	"github.com/stepwind/stepwind/sessions/transfer"
)

// PullRoute adds sessions that the client fetched from a remote, and moves on those that have grown there.
var PullRoute = Route[Pull, []PulledSession]{http.MethodPost, "/v1/pulls"}

// Pull names what a client has fetched.
type Pull struct {
	// Upload is the ID of an upload that is a bundle.
	Upload string `json:"upload"`
	// Places says how the remote knows each of the bundle's sessions, by its ID in the bundle.
	Places map[string]transfer.Place `json:"places"`
	// Name names the session. If there are several, it begins each name.
	Name string `json:"name,omitempty"`
	// Trust vouches for the bundle's memory snapshots.
	Trust bool `json:"trust,omitempty"`
}

// Names lists those that the sessions are to have, unless they are taken.
func (p Pull) Names() (names []string) {
	for _, place := range p.Places {
		names = append(names, transfer.NameFor(place.Name, p.Name, len(p.Places)))
	}
	return names
}

// PulledSession is what a pull did to a session.
type PulledSession struct {
	ImportedSession
	// Wanted is the name that it would have had, and Apart says why the session of that name was left as it is.
	Wanted string `json:"wanted,omitempty"`
	Apart  string `json:"apart,omitempty"`
}
