package e2b

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/build"
	"github.com/stepwind/stepwind/recorder/internal/catalog"
	"github.com/stepwind/stepwind/sessions"
)

const maxForks = 100

func (v *server) routeSnapshots() {
	handleSandbox(v, "POST /sandboxes/{id}/snapshots", v.snapshot)
	handleSandbox(v, "POST /sandboxes/{id}/fork", v.fork)
	handle(v.control, "GET /snapshots", func(w http.ResponseWriter, r *http.Request) error {
		query, listed := r.URL.Query(), map[string]object{}
		name, tag := splitTag(query.Get("name"))
		entries, err := v.entries(func(e catalog.Entry) bool {
			return e.Kind == catalog.Snapshot && cmp.Or(query.Get("sandboxID"), e.Sandbox) == e.Sandbox && cmp.Or(name, e.Name) == e.Name && (tag == "" || slices.Contains(e.Tags, tag))
		})
		if err != nil {
			return err
		}
		for _, e := range entries {
			listed[fmt.Sprintf("%020d%s", e.Created.UnixNano(), e.Step)] = snapshotJSON(e)
		}
		return replyWithPage(w, r, listed)
	})
}

// capture records the running sandbox as it is now.
func (sb *sandbox) capture(ctx context.Context, command string) (taken sessions.Step, err error) {
	err = sb.whileRunning(func() error {
		if err := sb.recordRunning(ctx, true); err != nil {
			return err
		}
		taken, err = sb.mark(ctx, command)
		return err
	})
	return taken, err
}

func snapshotJSON(e catalog.Entry) object {
	names := []string{}
	for _, tag := range e.Tags {
		if e.Name != e.Step {
			names = append(names, e.Name+":"+tag)
		}
	}
	return object{"snapshotID": e.Step, "names": names}
}

func (v *server) snapshot(w http.ResponseWriter, r *http.Request, c call, body struct {
	Name string
	keepMemory
}) error {
	name, tag := splitTag(body.Name)
	if err := build.CheckName(cmp.Or(body.Name, "snapshot")); err != nil {
		return err
	}
	taken, err := c.capture(r.Context(), "snapshot")
	if err != nil {
		return err
	}
	entry := catalog.Entry{
		Kind: catalog.Snapshot, Name: cmp.Or(name, taken.ID), Tags: []string{cmp.Or(tag, defaultTag)}, BuildID: newUUID(),
		Step: taken.ID, Session: c.name, Created: time.Now().UTC(), Sandbox: c.name, FilesOnly: !body.wanted(),
	}
	if err := v.Publish(entry); err != nil {
		return err
	}
	return reply(w, http.StatusCreated, snapshotJSON(entry))
}

func (v *server) fork(w http.ResponseWriter, r *http.Request, c call, body struct {
	Count int
	timeout
}) error {
	if body.Count < 0 || body.Count > maxForks {
		return invalid("a fork makes from 1 to %d sandboxes", maxForks)
	}
	taken, err := c.capture(r.Context(), "fork")
	if err != nil {
		return err
	}
	// The sandbox may have been started under a wider grant.
	var changes api.Changes
	for _, host := range c.session.Config.AllowHosts {
		allowed, _ := v.granted.Narrow(host) // it was checked then
		changes.AllowHosts = append(changes.AllowHosts, allowed...)
	}
	forks := make([]object, max(body.Count, 1))
	for i := range forks {
		if made, err := v.start(r.Context(), catalog.Entry{Step: taken.ID}, *c.session.Sandbox, body.duration(), c.session.Labels, changes); err != nil {
			forks[i] = object{"error": failureOf(err)}
		} else {
			forks[i] = object{"sandbox": v.connection(r, made)}
		}
	}
	return reply(w, http.StatusCreated, forks)
}
