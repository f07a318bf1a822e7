package api

import (
	"net/http"

	"github.com/stepwind/stepwind/sessions/jsonview"
)

// The file steps. A relative path starts at the workspace. If the sandbox's
// file system refuses, the step is recorded with exit code 1 and says why on stderr.
var (
	// ReadRoute reads a file in the sandbox, as a step whose stdout is the contents.
	ReadRoute = Route[Read, jsonview.Step]{http.MethodPost, "/v1/sessions/{session}/read"}
	// WriteRoute creates or replaces a file in the sandbox, as a step.
	WriteRoute = Route[Write, jsonview.Step]{http.MethodPost, "/v1/sessions/{session}/write"}
	// EditRoute replaces text in a file in the sandbox, as a step.
	EditRoute = Route[Edit, jsonview.Step]{http.MethodPost, "/v1/sessions/{session}/edit"}
	// ListRoute lists a directory in the sandbox, as a step whose stdout has a line for each entry.
	ListRoute = Route[List, jsonview.Step]{http.MethodPost, "/v1/sessions/{session}/list"}
)

// Limits on file steps, in bytes. Larger files travel as uploads and exports.
const (
	MaxRead  = 8 << 20
	MaxWrite = 32 << 20
)

// Read asks for a file's contents.
type Read struct {
	Path string `json:"path"`
	// Line is the first line wanted, counting from 1, and Lines is how many. The default is all.
	Line  int `json:"line,omitempty"`
	Lines int `json:"lines,omitempty"`
	Harness
}

// Write gives a file new contents. It makes missing directories, and a file that exists keeps its mode.
type Write struct {
	Path    string `json:"path"`
	Content string `json:"content,omitempty"`
	// ContentBase64 stands in for contents that are not UTF-8.
	ContentBase64 []byte `json:"content_base64,omitempty"`
	Harness
}

// Edit replaces exact text in a file.
type Edit struct {
	Path string `json:"path"`
	// Old must occur exactly once, unless All is set. A line break in it matches any line ending, and the file keeps its own.
	Old string `json:"old"`
	New string `json:"new"`
	All bool   `json:"all,omitempty"`
	Harness
}

// List asks what is in a directory.
type List struct {
	// Path is the workspace if it is empty.
	Path string `json:"path,omitempty"`
	Harness
}
