package protocol

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Request is a call to a model.
type Request struct {
	Protocol Protocol
	Model    string
	Streamed bool
	HasTools bool
	// Partial is set if the vendor keeps the earlier part of the conversation.
	Partial bool
	Items   []Item

	body string
	// edited is set if Items no longer matches body.
	edited bool
}

// Item is one entry of a conversation.
type Item struct {
	FromModel bool
	// Said holds what came in the user's name, part by part.
	Said []string
	// Context holds the instructions that a program puts between the messages.
	Context []string
	Results []Result

	raw string
}

// ParseRequest reads a request's body.
func ParseRequest(p Protocol, body []byte) (*Request, error) {
	// Unlike gjson, this bounds the nesting.
	if !json.Valid(body) || !gjson.ParseBytes(body).IsObject() {
		return nil, errors.New("the request is not a JSON object")
	}
	r := &Request{Protocol: p, body: string(body)}
	r.Model, r.Streamed = r.Field("model").Str, r.Field("stream").Bool()
	r.HasTools, r.Partial = r.Field("tools.0").Exists(), r.Field("previous_response_id").Str != "" || r.Field("conversation").Type != gjson.Null
	list := r.Field(p.list())
	if list.Type == gjson.String {
		list = gjson.Parse(p.userMessage(list.Str))
	}
	for _, item := range list.Array() {
		r.Items = append(r.Items, r.read(item.Raw))
		r.HasTools = r.HasTools || item.Get("tools.0").Exists()
	}
	return r, nil
}

func (r *Request) read(raw string) Item {
	item := r.Protocol.readItem(gjson.Parse(raw))
	item.raw = raw
	return item
}

// Field returns a part of the request as it arrived.
func (r *Request) Field(path string) gjson.Result { return gjson.Get(r.body, path) }

// Instructions returns the system prompt, wherever the protocol keeps it.
func (r *Request) Instructions() string {
	first := r.Field(r.Protocol.list() + ".0")
	if role := first.Get("role").Str; role == "system" || role == "developer" {
		return cmp.Or(r.Field("instructions").Str, text(first.Get("content")))
	}
	return cmp.Or(r.Field("instructions").Str, text(r.Field("system")))
}

// Tail returns the items that follow the model's last.
func (r *Request) Tail() []Item {
	start := len(r.Items)
	for start > 0 && !r.Items[start-1].FromModel {
		start--
	}
	return r.Items[start:]
}

// Body returns the request, byte for byte as it arrived unless it has been edited.
func (r *Request) Body() []byte {
	if !r.edited {
		return []byte(r.body)
	}
	raws := make([]string, len(r.Items))
	for i, item := range r.Items {
		raws[i] = item.raw
	}
	return []byte(setRaw(r.body, r.Protocol.list(), "["+strings.Join(raws, ",")+"]"))
}

// SetModel asks for another model.
func (r *Request) SetModel(model string) { r.Model, r.body = model, set(r.body, "model", model) }

// Insert adds a message from the user before an item, or after the last.
func (r *Request) Insert(index int, text string) {
	r.Items, r.edited = slices.Insert(r.Items, index, r.read(r.Protocol.userMessage(text))), true
}

// Replace changes the call with the same ID, and says that it failed with a result.
func (r *Request) Replace(call Call, result string) {
	for i, item := range r.Items {
		if strings.Contains(item.raw, call.ID) {
			r.Items[i], r.edited = r.read(r.Protocol.setResult(r.Protocol.setCall(item.raw, call), call.ID, result)), true
		}
	}
}
