// Package protocol reads and edits the requests and replies of the three model
// APIs: Anthropic Messages, OpenAI Responses and Chat Completions. Edits are made
// in place, so whatever this package does not know of passes through unchanged.
package protocol

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// Protocol is one model API.
type Protocol interface {
	// list names the field of a request that holds the conversation.
	list() string
	readItem(item gjson.Result) Item
	userMessage(text string) string
	// setCall and setResult change an item of a request, if it holds the call or its result.
	setCall(item string, call Call) string
	setResult(item, callID, text string) string

	// readBody takes in a whole reply, and readEvent one event of a streamed one.
	readBody(reply *Reply, body gjson.Result)
	readEvent(reply *Reply, data gjson.Result)
	editBody(body string, call Call) string
	// editEvent returns the events that take the place of one. Sent says whether the call's arguments have gone out.
	editEvent(event Event, call Call, sent *bool) []Event
}

// The protocols.
var (
	Messages  Protocol = messages{}
	Responses Protocol = responses{}
	Chat      Protocol = chat{}
)

// Call is the model's use of a tool.
type Call struct {
	ID   string `json:"id"`
	Tool string `json:"tool"`
	// Arguments is JSON: an object, or a string for a tool that takes free text.
	Arguments string `json:"arguments"`

	// slot is how the events of a stream refer to the call.
	slot int64
}

// Result is what an agent tells the model of a call.
type Result struct {
	CallID, Text string
	IsError      bool
}

// Quote returns text as JSON.
func Quote(text string) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.TrimSuffix(out.String(), "\n")
}

// setRaw sets a field to some JSON. The paths in this package are all valid.
func setRaw(document, path, raw string) string {
	changed, err := sjson.SetRaw(document, path, raw)
	if err != nil {
		return document
	}
	return changed
}

func set(document, path, text string) string { return setRaw(document, path, Quote(text)) }

// texts returns the words in some content: a string, or a list of parts.
func texts(content gjson.Result) (found []string) {
	for _, part := range content.Array() {
		switch kind := part.Get("type").Str; {
		case part.Type == gjson.String:
			found = append(found, part.Str)
		case part.Get("text").Type == gjson.String:
			found = append(found, part.Get("text").Str)
		case strings.Contains(kind, "image"):
			found = append(found, "[image]")
		}
	}
	return found
}

func text(content gjson.Result) string { return strings.Join(texts(content), "\n") }

// embedded returns the JSON that OpenAI's protocols write inside a string, or that string if it holds none.
func embedded(arguments string) string {
	if strings.HasPrefix(strings.TrimSpace(arguments), "{") && json.Valid([]byte(arguments)) {
		return arguments
	}
	return Quote(arguments)
}

// spelled undoes embedded.
func spelled(arguments string) string {
	if value := gjson.Parse(arguments); value.Type == gjson.String {
		return value.Str
	}
	return arguments
}
