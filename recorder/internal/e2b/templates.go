package e2b

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/recorder/internal/catalog"
	"github.com/stepwind/stepwind/sessions"
)

const defaultTag = "default"

// builtIn are the templates that stand for the operator's image.
var builtIn = []string{"base", "code-interpreter-v1"}

func newUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // documented never to fail
	return fmt.Sprintf("%x-%x-4%.3s-a%.3s-%x", b[:4], b[4:6], fmt.Sprintf("%x", b[6:8]), fmt.Sprintf("%x", b[8:10]), b[10:])
}

func splitTag(ref string) (name, tag string) {
	name, tag, _ = strings.Cut(ref, ":")
	return name, tag
}

// entries returns those of the catalog that match, less what has been deleted from the store.
func (s *Service) entries(matches func(catalog.Entry) bool) ([]catalog.Entry, error) {
	entries, err := s.Catalog.All()
	return slices.DeleteFunc(entries, func(e catalog.Entry) bool { return !matches(e) || s.IsDeleted(e) }), err
}

// findTemplate takes a template, a snapshot, a built image or any ref. The operator's image is an Image with no name.
func (s *Service) findTemplate(ref string) (catalog.Entry, error) {
	entries, err := s.Catalog.All()
	if err != nil {
		return catalog.Entry{}, err
	}
	name, tag := splitTag(ref)
	for _, e := range slices.Backward(entries) {
		named := e.Name == name && (slices.Contains(e.Tags, cmp.Or(tag, defaultTag)) || tag != "" && e.BuildID == tag)
		if named || e.Kind == catalog.Snapshot && e.Step == ref || e.Kind == catalog.Image && e.Name == catalog.ImageName(ref) {
			if err := s.Reach(e); !errors.Is(err, sessions.ErrNotFound) {
				return e, err
			}
		}
	}
	if slices.Contains(builtIn, name) {
		return catalog.Entry{Kind: catalog.Image}, nil
	}
	at, err := sessions.Resolve(s.Store, ref)
	if errors.Is(err, sessions.ErrNotFound) || errors.Is(err, sessions.ErrInvalid) {
		err = notFound("template %.200q not found: it does not exist as a template, a snapshot, a built image or a step", ref)
	}
	return catalog.Entry{Step: at.Session.Ref(at.Step.Number)}, err
}

// versions returns the builds of a template.
func (s *Service) versions(name string) ([]catalog.Entry, error) {
	entries, err := s.entries(func(e catalog.Entry) bool { return e.Name == name })
	if err == nil && len(entries) == 0 && !slices.Contains(builtIn, name) {
		err = notFound("template %.200q not found", name)
	}
	return entries, err
}

func (v *server) routeTemplates() {
	v.routeBuilds()
	// One pattern serves both, as "aliases" could be a template's name.
	handle(v.control, "GET /templates/{first}/{second}", func(w http.ResponseWriter, r *http.Request) error {
		switch first, second := r.PathValue("first"), r.PathValue("second"); {
		case first == "aliases":
			name, _ := splitTag(second)
			if _, err := v.versions(name); err != nil {
				return err
			}
			return reply(w, http.StatusOK, object{"templateID": name, "public": false})
		case second == "tags":
			return v.listTags(w, first)
		}
		return unsupported(r.Method + " " + r.URL.Path)
	})
	handleJSON(v.control, "POST /templates/tags", v.assignTags)
	handleJSON(v.control, "DELETE /templates/tags", v.removeTags)
	handle(v.control, "DELETE /templates/{id}", func(w http.ResponseWriter, r *http.Request) error {
		id := r.PathValue("id")
		name, _ := splitTag(id)
		removed, err := v.Catalog.Remove(func(e catalog.Entry) bool {
			return e.Kind != catalog.Image && e.Name == name || e.Kind == catalog.Snapshot && e.Step == id
		})
		if err == nil && len(removed) == 0 {
			err = notFound("template %.200q not found", id)
		}
		return noContent(w, err)
	})
}

func (v *server) listTags(w http.ResponseWriter, name string) error {
	versions, err := v.versions(name)
	if err != nil {
		return err
	}
	tags := []object{}
	for _, e := range versions {
		for _, tag := range e.Tags {
			tags = append(tags, object{"tag": tag, "buildID": e.BuildID, "createdAt": e.Created})
		}
	}
	return reply(w, http.StatusOK, tags)
}

// plainTags takes tags that may be written as NAME:TAG.
func plainTags(given []string) (tags []string, err error) {
	for _, tag := range given {
		colon := strings.LastIndexByte(tag, ':')
		if tag = tag[colon+1:]; colon == 0 || tag == "" || len(tag) > sessions.MaxNameLength {
			return nil, invalid("give a tag of up to %d bytes, as TAG or NAME:TAG", sessions.MaxNameLength)
		}
		tags = append(tags, tag)
	}
	return tags, nil
}

func (v *server) assignTags(w http.ResponseWriter, _ *http.Request, body struct {
	Target string
	Tags   []string
}) error {
	tags, badTag := plainTags(body.Tags)
	entry, err := v.findTemplate(body.Target)
	if err = cmp.Or(badTag, err); err != nil {
		return err
	} else if entry.BuildID == "" {
		return invalid("%.200q is not a template that was built here, so it has no tags", body.Target)
	}
	entry.Tags = slices.Compact(slices.Sorted(slices.Values(slices.Concat(entry.Tags, tags))))
	if err := v.Catalog.Add(entry); err != nil {
		return err
	}
	return reply(w, http.StatusCreated, object{"tags": append([]string{}, tags...), "buildID": entry.BuildID})
}

func (v *server) removeTags(w http.ResponseWriter, _ *http.Request, body struct {
	Name string
	Tags []string
}) error {
	if _, err := v.versions(body.Name); err != nil {
		return err
	}
	return noContent(w, v.Catalog.Update(func(entries []catalog.Entry) []catalog.Entry {
		for i, e := range entries {
			entries[i].Tags = slices.DeleteFunc(e.Tags, func(tag string) bool { return e.Name == body.Name && slices.Contains(body.Tags, tag) })
		}
		return entries
	}))
}
