package gateway

import (
	"cmp"
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	front "github.com/stepwind/stepwind/recorder/e2b"
	"github.com/stepwind/stepwind/recorder/fleet"
	"github.com/stepwind/stepwind/recorder/fleet/internal/protocol"
	"github.com/stepwind/stepwind/recorder/internal/e2b"
	"github.com/stepwind/stepwind/sessions"
)

// e2bAPI is E2B's API as a tcp.Companion.
type e2bAPI struct {
	front.Port
	g *gateway
	// key is the recorders'.
	key     string
	control *http.ServeMux
}

func isE2B(r *http.Request) bool { return r.Header.Get(api.E2BHeader) != "" }

func (g *gateway) newE2B(settings fleet.Settings) *e2bAPI {
	e := &e2bAPI{Port: front.Port(settings.E2B.Domain), g: g, key: protocol.E2BKey(settings.Key), control: http.NewServeMux()}
	add := func(serve handler, patterns ...string) {
		for _, pattern := range patterns {
			e.control.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { e.fail(w, serve(w, r)) })
		}
	}
	for _, prefix := range []string{"", "/v2"} {
		add(g.passOn(e.toNewSandbox), "POST "+prefix+"/sandboxes")
		add(e.list, "GET "+prefix+"/sandboxes")
		add(g.passOn(func(r *http.Request) (chooser, error) { return e.toSandbox(r.PathValue("id")), nil }), prefix+"/sandboxes/{id}", prefix+"/sandboxes/{id}/")
	}
	// A build's requests must all reach the recorder that runs it.
	add(g.passOn(e.toBuild), "POST /v3/templates", "POST /v2/templates/{name}/builds/{build}", "GET /templates/{name}/builds/", "GET /templates/{name}/files/")
	add(g.passOn(func(*http.Request) (chooser, error) { return g.anywhere, nil }), "/")
	return e
}

func (e *e2bAPI) fail(w http.ResponseWriter, err error) {
	if err != nil {
		failure, status := e.g.failure(err)
		e.Refuse(w, status, failure.Message)
	}
}

func (e *e2bAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g := e.g
	r.Header.Set(api.E2BHeader, "true")
	given := []byte(r.Header.Get("X-API-Key"))
	allowed := subtle.ConstantTimeCompare(given, []byte(g.Port.Token))|subtle.ConstantTimeCompare(given, []byte(front.Key(g.Port.Token))) == 1
	// A recorder checks all but the key: a sandbox's tokens, and the signatures in URLs.
	switch name, _ := e2b.Addressee(r, e.Domain()); {
	case name != "":
		e.fail(w, g.forward(w, r, e.toSandbox(name)))
	case r.URL.Path == "/files" && r.URL.Query().Has("signature"):
		all, err := g.Sessions(r.Context())
		if err == nil {
			err = g.forward(w, r, e.toSandbox(e2b.SignedFor(r, e.key, all)))
		}
		e.fail(w, err)
	case strings.HasPrefix(r.URL.Path, e2b.UploadPath):
		e.fail(w, g.forward(w, r, g.always(r.URL.Query().Get("template"))))
	case !allowed:
		e.Refuse(w, http.StatusUnauthorized, "the API key is missing or wrong: set E2B_API_KEY to the gateway's token")
	default:
		r.Header.Set("X-API-Key", e.key)
		e.control.ServeHTTP(w, r)
	}
}

// toSandbox does not let a request that has no key move any other kind of session.
func (e *e2bAPI) toSandbox(name string) chooser {
	if !e2b.IsSandboxName(name) {
		return e.g.anywhere
	}
	return e.g.ownerOf(name)
}

func (e *e2bAPI) toNewSandbox(r *http.Request) (chooser, error) {
	fields, err := peek[struct{ TemplateID string }](r)
	if err != nil {
		return nil, err
	}
	return e.fromRef(r, fields.TemplateID, e.g.withRoom(""))
}

// fromRef allows for a template that is a ref. A recorder finds the others in the catalog.
func (e *e2bAPI) fromRef(r *http.Request, template string, choose chooser) (chooser, error) {
	name, found, err := e.g.resolve(r.Context(), template)
	if found {
		choose = e.g.copying(choose, name)
	}
	return choose, err
}

func (e *e2bAPI) toBuild(r *http.Request) (chooser, error) {
	fields, err := peek[struct{ Name, Alias, FromTemplate string }](r)
	if err != nil {
		return nil, err
	}
	name, _, _ := strings.Cut(cmp.Or(r.PathValue("name"), fields.Name, fields.Alias), ":")
	return e.fromRef(r, fields.FromTemplate, e.g.always(name))
}

func (e *e2bAPI) list(w http.ResponseWriter, r *http.Request) error {
	return e2b.List(w, r, func() ([]sessions.Session, error) { return e.g.Sessions(r.Context()) })
}
