package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/relay"
	"github.com/stepwind/stepwind/sessions/store"
)

// A handler may fail only before it writes.
type handler func(http.ResponseWriter, *http.Request) error

// routes says how each of the API's requests is served. The context ends when the gateway begins to stop.
func (g *gateway) routes(serving context.Context) http.Handler {
	mux := http.NewServeMux()
	add := func(serve handler, patterns ...string) {
		for _, pattern := range patterns {
			mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
				r.Header.Del("Authorization")
				r.Header.Del(api.E2BHeader)
				if err := serve(w, r); err != nil {
					failure, status := g.failure(err)
					failure.Write(w, status)
				}
			})
		}
	}
	// Any route under a session or a ref is one of these two, unless it is listed below.
	add(g.read, "GET /v1/sessions/{ref}", "GET /v1/sessions/{ref}/{rest...}", "GET /v1/refs/{ref}", "GET /v1/refs/{ref}/{rest...}")
	add(g.passOn(g.toOwner), "/v1/sessions/{ref}", "/v1/sessions/{ref}/{rest...}", "/v1/refs/{ref}/{rest...}")

	add(g.passOn(g.toNewSession), of(api.NewRoute))
	add(g.passOn(g.toBranch), of(api.BranchRoute), of(api.RetryAgentRoute))
	add(g.passOn(g.toFork), of(api.TrialRoute), of(api.PrepareRoute), of(api.BisectRoute), of(api.ProbeRoute), of(api.ForwardRoute))
	add(g.passOn(g.toRepeat), "POST /v1/sessions/{ref}/repeat")
	add(g.passOn(g.toBuild), of(api.BuildRoute))
	add(g.passOn(g.toPull), of(api.PullRoute))
	add(g.passOn(func(*http.Request) (chooser, error) { return g.anywhere, nil }),
		of(api.ImportRoute), of(api.ImagesRoute), of(api.RemoveImageRoute), of(api.SpacesRoute), "/v1/spaces/")

	add(answer(g.status), of(api.StatusRoute))
	add(answer(g.cancel), of(api.CancelRoute))
	add(answer(g.breakpoints), of(api.BreakpointsRoute))
	add(g.streamAll(serving, sessionsChanged, relayEvents), of(api.EventsRoute))
	add(g.streamAll(serving, api.Message{Notice: "attached"}, relayNothing), of(api.AttachRoute))
	add(answer(g.listSessions), of(api.SessionsRoute))
	add(g.answerReader, of(api.ReaderRoute))
	add(answer(g.upload), of(api.UploadRoute))
	add(answer(g.deleteUpload), of(api.DeleteUploadRoute))
	add(func(w http.ResponseWriter, r *http.Request) error {
		promhttp.HandlerFor(g.metrics.registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
		return nil
	}, of(api.MetricsRoute))

	add(refuse("a fleet's recordings are in its bucket, which `stepwind prune` looks after"), of(api.GCRoute), of(api.BudgetRoute), of(api.RepairRoute), of(api.SnapshotsRoute), of(api.DeleteSnapshotRoute))
	add(refuse("Kubernetes starts and stops a fleet's recorders"), of(api.ShutdownRoute))
	add(func(_ http.ResponseWriter, r *http.Request) error {
		return api.ReasonNoRoute.Mark(sessions.Errorf(sessions.ErrNotFound, "this gateway has no route %s %.200s", r.Method, r.URL.Path))
	}, "/")
	return mux
}

func of[Request, Reply any](route api.Route[Request, Reply]) string {
	return route.Method + " " + route.Path
}

// failure counts an error, and returns its wire form and its status.
func (g *gateway) failure(err error) (*api.Error, int) {
	tooLarge, isTooLarge := errors.AsType[*http.MaxBytesError](err)
	if isTooLarge {
		err = sessions.Errorf(sessions.ErrInvalid, "the request is over this server's limit of %d bytes", tooLarge.Limit)
	}
	g.metrics.failed(err)
	failure, status := api.NewError(err)
	switch {
	case isTooLarge:
		status = http.StatusRequestEntityTooLarge
	case failure.Reason == api.ReasonFleetFull:
		status = http.StatusTooManyRequests
	case failure.Reason == api.ReasonNoRecorder:
		status = http.StatusServiceUnavailable
	}
	return failure, status
}

// answer serves a route with the gateway's own JSON, streamed if the client asks for that.
func answer(reply func(*http.Request) (any, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		value, err := reply(r)
		if err != nil {
			return err
		}
		if w.Header().Set("Content-Type", "application/json"); r.Header.Get("Accept") == api.StreamType {
			w.Header().Set("Content-Type", api.StreamType)
			value = map[string]any{"result": value}
		}
		_ = json.NewEncoder(w).Encode(value) // fails only if the client has gone
		return nil
	}
}

func refuse(why string) handler {
	return func(http.ResponseWriter, *http.Request) error {
		return sessions.Errorf(sessions.ErrInvalid, "a gateway cannot do that: %s", why)
	}
}

func (g *gateway) passOn(plan func(*http.Request) (chooser, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		choose, err := plan(r)
		if err != nil {
			return err
		}
		return g.forward(w, r, choose)
	}
}

// sessionOf returns the name of the session that a request's path is about.
func (g *gateway) sessionOf(r *http.Request) (string, error) {
	name, found, err := g.resolve(r.Context(), r.PathValue("ref"))
	if err == nil && !found {
		err = g.unknownSession(r.Context(), name)
	}
	return name, err
}

// unknownSession returns the usual error, with its suggestions from the whole fleet.
func (g *gateway) unknownSession(ctx context.Context, name string) error {
	g.index.doubt(name)
	_, err := sessions.Find(nameList{g.copies.Store, func() ([]sessions.Session, error) { return g.Sessions(ctx) }}, name)
	return err
}

// nameList is a reader that lists sessions, and finds none.
type nameList struct {
	sessions.Reader
	list func() ([]sessions.Session, error)
}

func (l nameList) Sessions() ([]sessions.Session, error) { return l.list() }

func (nameList) Session(string) (sessions.Session, error) {
	return sessions.Session{}, sessions.ErrNotFound
}

func (g *gateway) toOwner(r *http.Request) (chooser, error) {
	name, err := g.sessionOf(r)
	return g.ownerOf(name), err
}

func (g *gateway) toFork(r *http.Request) (chooser, error) {
	name, err := g.sessionOf(r)
	return g.forkOf(name), err
}

func (g *gateway) toNewSession(r *http.Request) (chooser, error) { return g.creating(r, "") }

func (g *gateway) toBranch(r *http.Request) (chooser, error) {
	parent, err := g.sessionOf(r)
	if err != nil {
		return nil, err
	}
	choose, err := g.creating(r, parent)
	return g.copying(choose, parent), err
}

// creating refuses a name that is taken before it waits for room. The recorder gets the name too, in case it has a copy of an earlier session of that name.
func (g *gateway) creating(r *http.Request, near string) (chooser, error) {
	fields, err := peek[struct{ Name string }](r)
	if err != nil || sessions.CheckName(fields.Name) != nil {
		return g.withRoom(near), err
	}
	if taken, err := g.bucket.Taken(r.Context(), fields.Name); err != nil {
		return nil, err
	} else if taken {
		return nil, store.NameTaken(fields.Name)
	}
	return g.copying(g.withRoom(near), fields.Name), nil
}

func (g *gateway) toBuild(r *http.Request) (chooser, error) {
	fields, err := peek[struct{ Name string }](r)
	return g.always(fields.Name), err // where the steps of its last build may still be
}

func (g *gateway) toRepeat(r *http.Request) (chooser, error) {
	owner, err := g.toOwner(r)
	if err != nil {
		return nil, err
	}
	fields, err := peek[struct{ Step string }](r)
	if err != nil || len(fields.Step) < minID {
		return owner, err
	}
	original, err := g.locate(r.Context(), fields.Step)
	return g.copying(owner, original), err
}

// toPull prefers the owner of a session that the pull may move on.
func (g *gateway) toPull(r *http.Request) (chooser, error) {
	pull, err := peek[api.Pull](r)
	names := pull.Names()
	return func(ctx context.Context) (destination, error) {
		for _, name := range names {
			if _, claimed := g.view.Owner(name); claimed {
				return g.ownerOf(name)(ctx)
			}
		}
		return g.anywhere(ctx)
	}, err
}

// read answers from the copies of the sessions that a request names.
func (g *gateway) read(w http.ResponseWriter, r *http.Request) error {
	if _, err := g.sessionOf(r); err != nil {
		return err
	}
	refs := []string{r.PathValue("ref")}
	if slices.Contains([]string{"diff", "report", "patch"}, r.PathValue("rest")) {
		refs = slices.Concat(refs, r.URL.Query()["to"], r.URL.Query()["from"])
	}
	for _, ref := range refs {
		if err := g.FetchSession(r.Context(), ref); err != nil {
			return err
		}
	}
	g.reads.ServeHTTP(w, r)
	return nil
}

func (g *gateway) listSessions(r *http.Request) (any, error) {
	all, err := g.Sessions(r.Context())
	for i := range all {
		all[i].MaskText()
	}
	return jsonview.NewSessions(all), err
}

func (g *gateway) answerReader(w http.ResponseWriter, r *http.Request) error {
	reply, err := relay.AnswerFrom(r.Context(), g.copies.Store, g, r.Body)
	if err == nil {
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(reply) // fails only if the client has gone
	}
	return err
}

// upload puts an archive in the bucket, since nobody knows yet which recorder will need it.
func (g *gateway) upload(r *http.Request) (any, error) {
	upload, err := g.spool.Add(r.Body)
	if err != nil {
		return nil, err
	}
	file, err := g.spool.Open(upload.ID)
	if err != nil {
		return nil, err
	}
	return upload, errors.Join(g.bucket.PutUpload(r.Context(), upload.ID, file.Reader()), file.Close(), g.spool.Delete(upload.ID))
}

func (g *gateway) deleteUpload(r *http.Request) (any, error) {
	askAll[api.None](r.Context(), g, r.Method, r.URL.EscapedPath()) // one that has fetched it would keep it for an hour
	err := g.bucket.DeleteUpload(r.Context(), r.PathValue("upload"))
	if errors.Is(err, fs.ErrNotExist) {
		err = api.ReasonNoUpload.Mark(sessions.Errorf(sessions.ErrNotFound, "there is no upload %q", r.PathValue("upload")))
	}
	return api.None{}, err
}
