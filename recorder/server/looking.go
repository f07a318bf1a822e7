package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/report"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

func (s *Server) routeLooking() {
	handle(s, api.SessionsRoute, func(call[api.None]) ([]jsonview.Session, error) {
		all, err := s.view().Sessions()
		return jsonview.NewSessions(all), err
	})
	handle(s, api.SessionRoute, func(c call[api.None]) (jsonview.Session, error) {
		return sessionView(sessions.Find(s.view(), c.target))
	})
	handle(s, api.LogRoute, s.log)
	handle(s, api.StepRoute, s.step)
	handle(s, api.DirRoute, listDir(s.filesAt))
	handle(s, api.DiffRoute, s.diff)
	handle(s, api.ReportRoute, s.report)
	handleFile(s, api.FileRoute, s.filesAt, serveFile)
	handleFile(s, api.ExportRoute, s.filesAt, serveArchive)
}

// view is the store with its secrets and credentials masked.
func (s *Server) view() sessions.Reader { return s.recorder.Store().Masked(sessions.MaskAll) }

func (s *Server) log(c call[api.Range]) (jsonview.Log, error) {
	if c.body.From < 0 || c.body.Limit < 0 {
		return jsonview.Log{}, sessions.Errorf(sessions.ErrInvalid, "from and limit must not be negative")
	}
	session, err := sessions.Find(s.view(), c.target)
	if err != nil {
		return jsonview.Log{}, err
	}
	from := min(max(c.body.From, 1), session.Steps+1)
	count := min(cmp.Or(c.body.Limit, session.Steps), session.Steps+1-from)
	return jsonview.NewPartialLog(s.view(), session, from, from+count-1)
}

func (s *Server) step(c call[api.Paging]) (jsonview.Step, error) {
	if c.body.Offset < 0 || c.body.Limit < 0 {
		return jsonview.Step{}, sessions.Errorf(sessions.ErrInvalid, "offset and limit must not be negative")
	}
	at, err := sessions.Resolve(s.view(), c.target)
	if err != nil {
		return jsonview.Step{}, err
	}
	return jsonview.NewStep(s.view(), at.Step, jsonview.Page(c.body))
}

func (s *Server) diff(c call[api.Diff]) (json.RawMessage, error) {
	comparison, err := s.compare(c)
	if err != nil {
		return nil, err
	}
	return json.Marshal(comparison)
}

func (s *Server) report(c call[api.Diff]) (api.Report, error) {
	comparison, err := s.compare(c)
	if err != nil {
		return api.Report{}, err
	}
	var text strings.Builder
	err = report.Comparison(c.ctx, &text, comparison, report.Options{Layout: textdiff.Layout{Context: textdiff.DefaultContext}, Theme: textdiff.Plain})
	return api.Report{Text: text.String()}, err
}

func (s *Server) compare(c call[api.Diff]) (*diffview.Comparison, error) {
	if c.body.To == "" {
		return nil, sessions.Errorf(sessions.ErrInvalid, "say what to compare %s with, as to=REF", c.target)
	}
	store := s.view()
	a, err := sessions.Resolve(store, c.target)
	if err != nil {
		return nil, err
	}
	b, err := sessions.Resolve(store, c.body.To)
	if err != nil {
		return nil, err
	}
	return diffview.Compare(c.ctx, store, a, b, diffview.Options{Strict: c.body.Strict, Ignore: c.body.Ignore, Paths: c.body.Paths})
}

func (s *Server) filesAt(ref string, reveal bool) (*files.View, error) {
	store, masking := s.recorder.Store(), sessions.MaskSecrets
	if reveal {
		masking = sessions.Exact
	}
	at, err := sessions.Resolve(store, ref)
	if err != nil {
		return nil, err
	}
	return files.Open(store.Masked(masking), recorder.Images(store.Dir()), at)
}

// opener returns the files that a route's target names.
type opener func(target string, reveal bool) (*files.View, error)

func listDir(open opener) func(call[api.Path]) ([]jsonview.Entry, error) {
	return func(c call[api.Path]) ([]jsonview.Entry, error) {
		view, err := open(c.target, false)
		if err != nil {
			return nil, err
		}
		entries, err := view.Entries(c.body.Path)
		listed := make([]jsonview.Entry, len(entries))
		for i, entry := range entries {
			listed[i] = entry.JSON()
		}
		return listed, err
	}
}

// handleFile serves a route that answers with bytes. Serve may fail only before it writes.
func handleFile(s *Server, route api.Route[api.Path, api.Bytes], open opener, serve func(http.ResponseWriter, *http.Request, *files.View, files.Entry) error) {
	register(s, route, func(w http.ResponseWriter, request *http.Request) error {
		target, body, err := decode(route, w, request)
		if err != nil {
			return err
		}
		view, err := open(target, body.Reveal)
		if err != nil {
			return err
		}
		entry, err := view.Stat(body.Path)
		if err != nil {
			return err
		}
		// The guest wrote these bytes, so no browser may take them for a page.
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		return serve(w, request, view, entry)
	})
}

func serveFile(w http.ResponseWriter, request *http.Request, view *files.View, entry files.Entry) error {
	content, err := view.Read(entry)
	if err != nil {
		return err
	}
	defer content.Close()
	http.ServeContent(w, request, "", time.Time{}, content)
	return nil
}

func serveArchive(w http.ResponseWriter, request *http.Request, view *files.View, entry files.Entry) error {
	if err := view.Archive(request.Context(), w, entry); errors.Is(err, sessions.ErrInvalid) {
		return err
	} else if err != nil {
		slog.Error("export", "path", entry.Path, "error", err)
		panic(http.ErrAbortHandler) // so that the client cannot take part of an archive for all of it
	}
	return nil
}
