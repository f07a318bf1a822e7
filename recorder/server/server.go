// Package server serves a recorder's HTTP API. Each operation of package
// service gets its route here unaided. Only routes that carry raw bytes or
// stream both ways have handlers of their own.
package server

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/service"
	"github.com/stepwind/stepwind/sessions"
)

// Server is the API as an http.Handler. It does no authentication.
type Server struct {
	recorder *recorder.Recorder
	mux      *http.ServeMux
	// routes are what the OpenAPI file is made from.
	routes []api.Operation
	// cancels has the context.CancelFunc of each request that came with an ID.
	cancels sync.Map
}

// New returns the API of a recorder. A request to shut down calls shutdown.
func New(r *recorder.Recorder, shutdown func()) *Server {
	s := &Server{recorder: r, mux: http.NewServeMux()}
	s.mux.HandleFunc("/", func(w http.ResponseWriter, request *http.Request) {
		s.countFailure(api.ReasonNoRoute)
		writeError(w, api.ReasonNoRoute.Mark(sessions.Errorf(sessions.ErrNotFound,
			"this recorder has no route %s %s; if Stepwind was upgraded, run `stepwind daemon stop`", request.Method, request.URL.Path)))
	})
	operations := service.New(r)
	for _, operation := range service.Operations() {
		s.handle(operation, operations.Perform)
	}
	s.handle(api.CancelRoute.Operation(), s.cancel)
	s.handle(api.ShutdownRoute.Operation(), func(context.Context, api.Call) (json.RawMessage, error) {
		shutdown()
		return json.Marshal(api.None{})
	})
	s.register(api.MetricsRoute.Operation(), s.serveMetrics)
	s.register(api.EventsRoute.Operation(), s.serveEvents)
	s.register(api.AttachRoute.Operation(), s.serveAttach)
	s.register(api.TerminalRoute.Operation(), s.serveTerminal)
	s.register(api.AttachAgentRoute.Operation(), s.serveAgent)
	s.register(api.ForwardRoute.Operation(), s.serveForward)
	s.register(api.UploadRoute.Operation(), s.serveUpload)
	s.register(api.ReaderRoute.Operation(), s.serveReader)
	s.handleFile(api.FileRoute.Operation(), service.FilesAt, serveFile)
	s.handleFile(api.ExportRoute.Operation(), service.FilesAt, serveArchive)
	s.handleFile(api.ImageFileRoute.Operation(), service.ImageFiles, serveFile)
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.Header.Get(api.E2BHeader) != "" {
		s.recorder.E2B().ServeHTTP(w, request)
	} else {
		s.mux.ServeHTTP(w, request)
	}
}

// register adds a route. Its handler may fail only before it writes.
func (s *Server) register(operation api.Operation, serve func(http.ResponseWriter, *http.Request) error) {
	s.routes = append(s.routes, operation)
	s.mux.HandleFunc(operation.Method+" "+operation.Path, func(w http.ResponseWriter, request *http.Request) {
		if err := serve(w, request); err != nil {
			s.countFailure(err)
			writeError(w, err)
		}
	})
}

func (s *Server) serveMetrics(w http.ResponseWriter, request *http.Request) error {
	promhttp.HandlerFor(s.recorder.Metrics(), promhttp.HandlerOpts{}).ServeHTTP(w, request)
	return nil
}

func (s *Server) serveEvents(w http.ResponseWriter, request *http.Request) error {
	ctx, hangUp := context.WithCancel(request.Context())
	defer hangUp()
	lines := newLineWriter(w, hangUp)
	for event := range s.recorder.Events(ctx) {
		lines.write(api.Message{Event: &event})
	}
	return nil
}

func (s *Server) serveAttach(w http.ResponseWriter, request *http.Request) error {
	// However it ends, there is nobody left to tell, or nothing to say but that it has.
	_ = s.recorder.Attach(request.Context(), request.PathValue("owner"), func() { newLineWriter(w, func() {}).write(api.Message{Notice: "attached"}) })
	return nil
}

func writeError(w http.ResponseWriter, err error) {
	failure, status := api.NewError(err)
	failure.Write(w, status)
}

func (s *Server) countFailure(err error) {
	if s.recorder != nil { // a server that only describes or checks requests has none
		s.recorder.CountFailure(err)
	}
}
