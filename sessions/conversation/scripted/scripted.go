// Package scripted is a model that follows a script, for tests and the demo.
// It serves all three protocols, streamed and not.
package scripted

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/stepwind/stepwind/sessions/conversation/protocol"
)

// The tokens that every answer claims to have used.
const (
	InputTokens  = 120
	OutputTokens = 30
)

// Request is a request as the model received it.
type Request struct {
	*protocol.Request
	Path   string
	Header http.Header
}

// Results returns every tool result in the conversation.
func (r Request) Results() (results []protocol.Result) {
	for _, item := range r.Items {
		results = append(results, item.Results...)
	}
	return results
}

// Told reports whether some text is in a message from the user.
func (r Request) Told(text string) bool {
	return slices.ContainsFunc(r.Items, func(item protocol.Item) bool { return strings.Contains(strings.Join(item.Said, "\n"), text) })
}

// Answer is what the model replies.
type Answer struct {
	Words string
	// Calls are given IDs if they have none.
	Calls []protocol.Call
	// Status makes the answer an error, with Words as its message.
	Status int
}

// Call makes a call. Its arguments are a map, or a string for a tool that takes free text.
func Call(tool string, arguments any) protocol.Call {
	return protocol.Call{Tool: tool, Arguments: encode(arguments)}
}

// Model is an HTTP handler.
type Model struct {
	// Script may be called from several goroutines at once.
	Script func(Request) Answer

	mu       sync.Mutex
	requests []Request
}

// Requests returns all that the model has been asked.
func (m *Model) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

type object = map[string]any

// A writer returns an answer both as a whole body and as a stream.
type writer func(model string, answer Answer) (body object, events []object)

var routes = map[string]struct {
	protocol protocol.Protocol
	write    writer
}{
	"messages":    {protocol.Messages, writeMessages},
	"responses":   {protocol.Responses, writeResponses},
	"completions": {protocol.Chat, writeChat},
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	route, found := routes[path.Base(r.URL.Path)]
	if !found {
		http.NotFound(w, r)
		return
	}
	body, _ := io.ReadAll(r.Body) // one that is cut short does not parse
	parsed, err := protocol.ParseRequest(route.protocol, body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	request := Request{parsed, r.URL.RequestURI(), r.Header}
	m.mu.Lock()
	m.requests = append(m.requests, request)
	m.mu.Unlock()

	answer := m.Script(request)
	answer.Calls = slices.Clone(answer.Calls)
	for i, call := range answer.Calls {
		if call.ID == "" {
			answer.Calls[i].ID = "call_" + rand.Text()
		}
	}
	whole, events := route.write(parsed.Model, answer)
	w.Header().Set("Content-Type", "application/json")
	if answer.Status != 0 {
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(answer.Status)
		whole = object{"type": "error", "error": object{"type": "api_error", "message": answer.Words}}
	}
	if !parsed.Streamed || answer.Status != 0 {
		_, _ = io.WriteString(w, encode(whole)) // the caller may have gone
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		name, _ := event["type"].(string)
		_, _ = w.Write(protocol.NewEvent(name, encode(event)).Raw)
	}
	if route.protocol == protocol.Chat {
		_, _ = w.Write(protocol.NewEvent("", "[DONE]").Raw)
	}
}

func encode(value any) string {
	data, _ := json.Marshal(value) // only strings, numbers, lists and maps
	return string(data)
}

// halves splits text as a stream might.
func halves(text string) []string {
	runes := []rune(text)
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}
