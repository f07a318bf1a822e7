package server

import (
	"net/http"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/relay"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/vmm/image"
)

func (s *Server) routeAfar() {
	register(s, api.ReaderRoute, func(w http.ResponseWriter, request *http.Request) error {
		answer, err := relay.Answer(request.Context(), s.recorder.Store(), request.Body)
		if err == nil {
			w.Header().Set("Content-Type", "application/octet-stream")
			_, _ = w.Write(answer) // fails only if the client has gone
		}
		return err
	})
	handle(s, api.ImageDirRoute, listDir(s.imageOf))
	handleFile(s, api.ImageFileRoute, s.imageOf, serveFile)
	handle(s, api.ImagesRoute, func(call[api.None]) ([]image.Summary, error) {
		all, err := recorder.Images(s.recorder.Store().Dir()).List()
		return jsonview.List(all), err
	})
	handle(s, api.SnapshotsRoute, func(c call[api.Snapshots]) ([]store.SnapshotCost, error) {
		return recorder.SnapshotCosts(c.ctx, s.recorder.Store(), c.body.Sessions)
	})
	handle(s, api.ImportRoute, func(c call[api.Import]) (api.Imported, error) {
		report, err := s.recorder.Import(c.ctx, c.body)
		imported := api.Imported{Warnings: jsonview.List(report.Warnings)}
		for _, one := range report.Sessions {
			imported.Sessions = append(imported.Sessions, api.ImportedSession{Session: jsonview.NewSession(one.Session), Existed: one.Existed, StepsAdded: one.Added})
		}
		return imported, err
	})
}

// imageOf returns a session's image alone, with no recorded files over it.
func (s *Server) imageOf(name string, _ bool) (*files.View, error) {
	session, err := sessions.Find(s.recorder.Store(), name)
	if err != nil {
		return nil, err
	}
	return files.OpenImage(recorder.Images(s.recorder.Store().Dir()), session)
}
