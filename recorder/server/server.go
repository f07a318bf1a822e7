// Package server serves a recorder's HTTP API.
package server

import (
	"context"
	"net/http"
	"os"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// Server is the API as an http.Handler. It does no authentication.
type Server struct {
	recorder *recorder.Recorder
	mux      *http.ServeMux
	routes   []routeInfo
	requests requestTable
}

// New returns the API of a recorder. A request to shut down calls shutdown.
func New(r *recorder.Recorder, shutdown func()) *Server {
	s := &Server{recorder: r, mux: http.NewServeMux()}
	s.mux.HandleFunc("/", func(w http.ResponseWriter, request *http.Request) {
		reply(w, nil, sessions.Errorf(sessions.ErrNotFound, "this recorder has no route %s %s; if Stepwind was upgraded, run `stepwind daemon stop`", request.Method, request.URL.Path))
	})
	register(s, api.EventsRoute, s.serveEvents)
	register(s, api.TerminalRoute, s.serveTerminal)
	register(s, api.ForwardRoute, s.serveForward)
	register(s, api.UploadRoute, func(w http.ResponseWriter, request *http.Request) error {
		upload, err := r.Upload(request.Body)
		reply(w, upload, err)
		return nil
	})
	handle(s, api.StatusRoute, func(call[api.None]) (api.Status, error) {
		return api.Status{PID: os.Getpid(), Machines: r.Machines()}, nil
	})
	handle(s, api.ShutdownRoute, func(call[api.None]) (api.None, error) {
		shutdown()
		return api.None{}, nil
	})
	handle(s, api.CancelRoute, func(c call[api.None]) (api.None, error) { return api.None{}, s.requests.cancel(c.target) })
	handle(s, api.DeleteUploadRoute, func(c call[api.None]) (api.None, error) { return api.None{}, r.DeleteUpload(c.target) })
	s.routeSessions()
	s.routeRefs()
	s.routeUpkeep()
	s.routeHarness()
	s.routeLooking()
	s.routeAfar()
	s.routeBreakpoints()
	return s
}

func (s *Server) routeSessions() {
	r := s.recorder
	handle(s, api.NewRoute, func(c call[api.NewSession]) (jsonview.Session, error) {
		return sessionView(r.New(c.ctx, c.body, c.listener))
	})
	handle(s, api.RemoveRoute, func(c call[api.None]) (jsonview.Session, error) { return sessionView(r.Remove(c.ctx, c.target)) })
	handle(s, api.StopRoute, func(c call[api.None]) (jsonview.Session, error) { return sessionView(r.Stop(c.ctx, c.target)) })
	handle(s, api.MarkRoute, func(c call[api.Mark]) (jsonview.Session, error) { return sessionView(r.Mark(c.target, c.body)) })
	handle(s, api.ExecRoute, func(c call[api.Exec]) (jsonview.Step, error) {
		return s.stepView(r.Exec(c.ctx, c.target, c.body, c.listener))
	})
	handle(s, api.ReadRoute, func(c call[api.Read]) (jsonview.Step, error) {
		return s.stepView(r.Read(c.ctx, c.target, c.body, c.listener))
	})
	handle(s, api.WriteRoute, func(c call[api.Write]) (jsonview.Step, error) {
		return s.stepView(r.Write(c.ctx, c.target, c.body, c.listener))
	})
	handle(s, api.EditRoute, func(c call[api.Edit]) (jsonview.Step, error) {
		return s.stepView(r.Edit(c.ctx, c.target, c.body, c.listener))
	})
	handle(s, api.ListRoute, func(c call[api.List]) (jsonview.Step, error) {
		return s.stepView(r.List(c.ctx, c.target, c.body, c.listener))
	})
	handle(s, api.PutRoute, func(c call[api.Put]) (jsonview.Step, error) {
		return s.stepView(r.Put(c.ctx, c.target, c.body, c.listener))
	})
	handle(s, api.RepeatRoute, func(c call[api.Repeat]) (jsonview.Step, error) {
		return s.stepView(r.Repeat(c.ctx, c.target, c.body, c.listener))
	})
}

func (s *Server) routeRefs() {
	r := s.recorder
	handle(s, api.RestoreRoute, func(c call[api.Revive]) (api.Restored, error) { return r.Restore(c.ctx, c.target, c.body, c.listener) })
	handle(s, api.TrialRoute, func(c call[api.Trial]) (api.Outcome, error) { return r.Trial(c.ctx, c.target, c.body, c.listener) })
	handle(s, api.PrepareRoute, func(c call[api.None]) (api.Prepared, error) { return r.Prepare(c.ctx, c.target) })
	handle(s, api.BranchRoute, func(c call[api.Branch]) (jsonview.Session, error) {
		branch, err := sessionView(r.Branch(c.ctx, c.target, c.body, c.listener))
		if err == nil {
			branch.State, err = r.State(branch.Head)
		}
		return branch, err
	})
	handle(s, api.TagRoute, func(c call[api.Tag]) (jsonview.Step, error) { return s.maskedStepView(r.Tag(c.target, c.body.Name)) })
	handle(s, api.NoteRoute, func(c call[api.Note]) (jsonview.Step, error) { return s.maskedStepView(r.Note(c.target, c.body.Text)) })
}

func (s *Server) ServeHTTP(w http.ResponseWriter, request *http.Request) { s.mux.ServeHTTP(w, request) }

func sessionView(session sessions.Session, err error) (jsonview.Session, error) {
	session.MaskText()
	return jsonview.NewSession(session), err
}

// stepView answers the call that made a step. Its credentials are as they were printed, but it shows no secret.
func (s *Server) stepView(step sessions.Step, err error) (jsonview.Step, error) {
	if err != nil {
		return jsonview.Step{}, err
	}
	return jsonview.NewStep(s.recorder.Store().Masked(sessions.MaskSecrets), step, jsonview.Page{})
}

// maskedStepView answers a call about an earlier step, which is a look at it.
func (s *Server) maskedStepView(step sessions.Step, err error) (jsonview.Step, error) {
	if err != nil {
		return jsonview.Step{}, err
	}
	step.MaskText()
	return jsonview.NewStep(s.view(), step, jsonview.Page{})
}

func (s *Server) serveEvents(w http.ResponseWriter, request *http.Request) error {
	ctx, cancel := context.WithCancel(request.Context())
	defer cancel()
	lines := newLineWriter(w)
	for event := range s.recorder.Events(ctx) {
		if lines.write(api.Message{Event: &event}) != nil {
			break
		}
	}
	return nil
}
