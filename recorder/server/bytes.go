package server

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/recorder/service"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/relay"
)

func (s *Server) serveUpload(w http.ResponseWriter, request *http.Request) error {
	upload, err := s.recorder.Upload(request.Body)
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(upload) // fails only if the client has gone
	}
	return err
}

func (s *Server) serveReader(w http.ResponseWriter, request *http.Request) error {
	answer, err := relay.Answer(request.Context(), s.recorder.Store(), request.Body)
	if err == nil {
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(answer) // fails only if the client has gone
	}
	return err
}

// handleFile serves a route that answers with a file's bytes. Serve may fail only before it writes.
func (s *Server) handleFile(operation api.Operation, open service.Opener, serve func(http.ResponseWriter, *http.Request, *files.View, files.Entry) error) {
	s.register(operation, func(w http.ResponseWriter, request *http.Request) error {
		call, err := decode(operation, w, request)
		if err != nil {
			return err
		}
		path := call.Request.(api.Path)
		view, err := open(s.recorder.Store(), call.Target, path.Reveal)
		if err != nil {
			return err
		}
		entry, err := view.Stat(path.Path)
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
