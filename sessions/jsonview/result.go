package jsonview

import (
	"encoding/json"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
)

// Result is the JSON form of a figure, or of a step's last value.
type Result struct {
	// Type is value, table or image.
	Type sessions.ResultType `json:"type"`
	Text string              `json:"text"`
	// JSON is there for a value that is plain data.
	JSON   json.RawMessage `json:"json,omitempty"`
	Table  *sessions.Table `json:"table,omitempty"`
	PNG    []byte          `json:"png_base64,omitempty"`
	Width  int             `json:"width,omitempty"`
	Height int             `json:"height,omitempty"`
	// Formats has the other forms of a notebook's result by media type, such as text/html. Binary ones are in base64.
	Formats map[string]string `json:"formats,omitempty"`
}

func newResults(objects object.Getter, step sessions.Record) ([]Result, error) {
	results, err := step.LoadResults(objects)
	views := make([]Result, len(results))
	for i, r := range results {
		views[i] = Result{Type: r.Type, Text: r.Text, JSON: r.JSON, Table: r.Table, PNG: r.PNG, Formats: r.Formats}
		views[i].Width, views[i].Height = r.ImageSize()
	}
	return views, err
}
