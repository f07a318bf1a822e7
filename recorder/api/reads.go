package api

import (
	"encoding/json"
	"net/http"

	"github.com/stepwind/stepwind/sessions/jsonview"
)

// The routes that only read. They start no machine and record nothing.
var (
	// SessionsRoute lists the sessions, the most recently changed first.
	SessionsRoute = readOnly(Route[None, []jsonview.Session]{http.MethodGet, "/v1/sessions"})
	// SessionRoute describes a session.
	SessionRoute = readOnly(Route[None, jsonview.Session]{http.MethodGet, "/v1/sessions/{session}"})
	// StepsRoute summarizes a session's steps, and loads none of their output.
	StepsRoute = readOnly(Route[Range, jsonview.Timeline]{http.MethodGet, "/v1/sessions/{session}/steps"})
	// SummaryRoute summarizes one step.
	SummaryRoute = readOnly(Route[None, jsonview.Summary]{http.MethodGet, "/v1/refs/{ref}/summary"})
	// OutputRoute returns part of what a step printed.
	OutputRoute = readOnly(Route[OutputRange, jsonview.OutputPart]{http.MethodGet, "/v1/refs/{ref}/output"})
	// LogRoute returns a session's steps, with all of their output.
	LogRoute = readOnly(Route[Range, jsonview.Log]{http.MethodGet, "/v1/sessions/{session}/log"})
	// StepRoute returns a step, with one page of each of its file lists.
	StepRoute = readOnly(Route[Paging, jsonview.Step]{http.MethodGet, "/v1/refs/{ref}"})
	// FileRoute returns a file's bytes as they were at a step. It honours Range headers.
	FileRoute = readOnly(Route[Path, Bytes]{http.MethodGet, "/v1/refs/{ref}/file"})
	// DirRoute lists a directory as it was at a step.
	DirRoute = readOnly(Route[Path, []jsonview.Entry]{http.MethodGet, "/v1/refs/{ref}/dir"})
	// ExportRoute returns a tar archive of a file or a directory as it was at a
	// step. Like an upload's, its root entry is ".".
	ExportRoute = readOnly(Route[Path, Bytes]{http.MethodGet, "/v1/refs/{ref}/export"})
	// DiffRoute compares the runs that lead to two steps, and returns what `stepwind diff --json` prints.
	DiffRoute = readOnly(Route[Diff, json.RawMessage]{http.MethodGet, "/v1/refs/{ref}/diff"})
	// ReportRoute returns that comparison as text, with the contents that differ.
	ReportRoute = readOnly(Route[Diff, Report]{http.MethodGet, "/v1/refs/{ref}/report"})
)

// Range selects steps by number.
type Range struct {
	// From is the first step wanted, 1 by default.
	From int `json:"from,omitempty"`
	// Limit is how many are wanted, all by default.
	Limit int `json:"limit,omitempty"`
}

// OutputRange selects bytes of one of a step's streams.
type OutputRange struct {
	// Stream is stdout, stderr or background. The default is stdout.
	Stream string `json:"stream,omitempty"`
	// Offset counts from the end if it is negative.
	Offset int64 `json:"offset,omitempty"`
	// Limit is 1 MiB by default, and at most 8 MiB.
	Limit int64 `json:"limit,omitempty"`
}

// Paging selects the same part of each of a trace's file lists.
type Paging struct {
	Offset int `json:"offset,omitempty"`
	// Limit is 1000 by default.
	Limit int `json:"limit,omitempty"`
}

// Path names a file at a step.
type Path struct {
	// Path may be relative to the workspace, which is the default.
	Path string `json:"path,omitempty"`
	// Reveal asks for a file's exact bytes, with no secret masked. An export always has those.
	Reveal bool `json:"reveal,omitempty"`
}

// Diff says what to compare a step with.
type Diff struct {
	// To is the ref of the other side, b.
	To string `json:"to"`
	// Strict counts noise and caches too.
	Strict bool `json:"strict,omitempty"`
	// Ignore holds globs of paths to leave out.
	Ignore []string `json:"ignore,omitempty"`
	// Paths, if there are any, are the only files and directories to look at.
	Paths []string `json:"path,omitempty"`
}

// Report is what `stepwind diff` prints.
type Report struct {
	Text string `json:"text"`
}

// Daemon says where a store's daemon listens.
type Daemon struct {
	PID    int    `json:"pid"`
	Socket string `json:"socket"`
	Store  string `json:"store"`
}
