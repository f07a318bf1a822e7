package api

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/stepwind/stepwind/sessions"
)

// Reason is a stable code for the cause of an error. Mark an error with
// ReasonX.Mark(err), and test for it with errors.Is(err, ReasonX), on either side of HTTP.
type Reason = sessions.Reason

// The reasons. An error need not have one, and later versions may add more.
const (
	ReasonNoSession = sessions.ReasonNoSession
	ReasonNoStep    = sessions.ReasonNoStep
	ReasonNameTaken = sessions.ReasonNameTaken
	ReasonKeyReused = sessions.ReasonKeyReused

	// ReasonNeedsFilesOnly means that a step's memory cannot be loaded, or there is none, and that its files can.
	ReasonNeedsFilesOnly Reason = "needs_files_only"
	// ReasonNeedsRerun means that a step was not recorded in a sandbox, so it has no files either.
	ReasonNeedsRerun Reason = "needs_rerun"
	// ReasonNoBackend means that the backend cannot run on the recorder's host.
	ReasonNoBackend Reason = "no_backend"
	// ReasonNoImage means that the store lacks the image.
	ReasonNoImage Reason = "no_image"
	// ReasonImageInUse means that a session or a machine needs the image.
	ReasonImageInUse Reason = "image_in_use"
	// ReasonNoFile means that the path does not exist at that step.
	ReasonNoFile Reason = "no_file"
	// ReasonNoProgram means that the sandbox could not start an agent's program.
	ReasonNoProgram Reason = "no_program"
	// ReasonNoUpload means that the upload was deleted or has expired.
	ReasonNoUpload Reason = "no_upload"
	// ReasonUnfitBase means that a workspace's base is gone or damaged, lacks a kept file, or has another image, user or secrets.
	ReasonUnfitBase Reason = "unfit_base"
	// ReasonNotHeld means that the session holds no call at a breakpoint, or not the one that was named.
	ReasonNotHeld Reason = "not_held"
	// ReasonNoFirstBad means that a bisect's check does not fail at the end, or was not seen to pass before it.
	ReasonNoFirstBad Reason = "no_first_bad"
	// ReasonInternal means a bug in Stepwind.
	ReasonInternal Reason = "internal"
	// ReasonShuttingDown means that the recorder is stopping. Another will start for the next request.
	ReasonShuttingDown Reason = "shutting_down"
	// ReasonFleetFull means that no recorder of a fleet had room for a new session in the time that its gateway waits.
	ReasonFleetFull Reason = "fleet_full"
	// ReasonNoRecorder means that no recorder of a fleet would take the request, which was not carried out.
	ReasonNoRecorder Reason = "no_recorder"
	// ReasonNoRoute means that the recorder is older than the client.
	ReasonNoRoute Reason = "no_route"
	// ReasonDisconnected means that the connection broke after the request was sent, so it may have been carried out.
	ReasonDisconnected Reason = "disconnected"
)

// Error is a failure as it travels. It keeps its class and its reason, for errors.Is.
type Error struct {
	// Code is not_found, conflict, invalid or failed, and over TCP also unauthorized or forbidden.
	Code    string `json:"code"`
	Message string `json:"message"`
	// Reason names the cause, such as no_session or needs_files_only, where a program could act on it.
	Reason Reason `json:"reason,omitempty"`
}

var classes = []struct {
	code   string
	class  error
	status int
}{
	{"not_found", sessions.ErrNotFound, http.StatusNotFound},
	{"conflict", sessions.ErrConflict, http.StatusConflict},
	{"invalid", sessions.ErrInvalid, http.StatusBadRequest},
}

// NewError returns an error's wire form and its HTTP status.
func NewError(err error) (*Error, int) {
	wire := &Error{Code: "failed", Message: err.Error(), Reason: sessions.ReasonOf(err)}
	for _, c := range classes {
		if errors.Is(err, c.class) {
			wire.Code = c.code
			return wire, c.status
		}
	}
	return wire, http.StatusInternalServerError
}

// Write answers a request with the failure and a status.
func (e *Error) Write(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(Message{Error: e}) // fails only if the client has gone
}

func (e *Error) Error() string { return e.Message }

// Is lets errors.Is find the reason.
func (e *Error) Is(target error) bool { return e.Reason != "" && errors.Is(e.Reason, target) }

// As lets sessions.ReasonOf find the reason.
func (e *Error) As(target any) bool { return e.Reason != "" && errors.As(e.Reason, target) }

// Unwrap returns the class.
func (e *Error) Unwrap() error {
	for _, c := range classes {
		if c.code == e.Code {
			return c.class
		}
	}
	return nil
}
