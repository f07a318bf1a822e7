package transfer

import (
	"context"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

// Place is how a remote knows a session, which a pull's copy of it does not keep.
type Place struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Parent is the name of the session that it branches from, at step Fork.
	Parent string `json:"parent,omitempty"`
	Fork   int    `json:"fork,omitempty"`
}

// Follow is Pull for a store that cannot reach the remote. The source is an export of sessions that were pulled
// into another store, and places has the Place that the pull gave for each, by its ID there. Any memory comes with it.
func Follow(ctx context.Context, into *store.Store, source Source, places map[string]Place, options PullOptions) ([]Pulled, error) {
	c, err := parseCatalog(source.Catalog)
	if err != nil {
		return nil, err
	}
	p := &puller{into: into, stop: options.Stop}
	p.options, p.ids, p.contents = options.ImportOptions, map[string]string{}, c
	for i := range c.sessions {
		listed := &c.sessions[i]
		place, steps := places[listed.ID], c.byID[listed.Head].Number
		if sessions.CheckName(place.Name) != nil || place.ID == "" || len(place.ID) > sessions.MaxNameLength || place.Fork < 0 || place.Fork > steps {
			return nil, sessions.Errorf(sessions.ErrInvalid, "the session %s has no valid place on its remote", listed.Name)
		}
		listed.ID, listed.Name = place.ID, place.Name
		if origin := listed.Details.Origin; origin != nil {
			origin.Caller = places[origin.Caller].Name
		}
		p.parts = append(p.parts, Incoming{Part: Part{Name: place.Name, Head: listed.Head, Steps: steps, Parent: place.Parent, Fork: place.Fork}})
	}
	for _, step := range c.steps {
		if step.snapshot != nil {
			step.snapshot.Foreign = !options.Trust
		}
	}
	return p.commit(ctx, source)
}
