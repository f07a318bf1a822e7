package protocol

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// responses is OpenAI's newer protocol. Each call and each result is an item of its own.
type responses struct{}

func (responses) list() string { return "input" }

func (responses) readItem(item gjson.Result) Item {
	switch kind, role := item.Get("type").Str, item.Get("role").Str; {
	case role == "user":
		return Item{Said: texts(item.Get("content"))}
	case strings.HasSuffix(kind, "_output"):
		return Item{Results: []Result{{CallID: cmp.Or(item.Get("call_id").Str, item.Get("id").Str), Text: text(item.Get("output"))}}}
	default:
		return Item{FromModel: role == "assistant" || kind == "reasoning" || kind == "compaction" || kind == "item_reference" || strings.HasSuffix(kind, "_call")}
	}
}

func (responses) userMessage(text string) string {
	return `{"type":"message","role":"user","content":[{"type":"input_text","text":` + Quote(text) + `}]}`
}

// isCall reports whether an item is a call for the agent to make. Those that the vendor makes have no call_id.
func isCall(item gjson.Result) bool {
	return strings.HasSuffix(item.Get("type").Str, "_call") && item.Get("call_id").Str != ""
}

// serverOf returns the prefix that names an MCP server's tool as other protocols do, so that it is not taken for a built-in one.
func serverOf(item gjson.Result) string {
	if namespace := item.Get("namespace").Str; strings.HasPrefix(namespace, "mcp__") {
		return strings.TrimSuffix(namespace, "__") + "__"
	}
	return ""
}

// argumentsField names where a call keeps its arguments, which depends on the kind of tool.
func argumentsField(item gjson.Result) string {
	for _, field := range []string{"input", "action", "operation"} {
		if item.Get(field).Exists() {
			return field
		}
	}
	return "arguments"
}

func (responses) setCall(item string, call Call) string {
	old := gjson.Parse(item)
	if !isCall(old) || old.Get("call_id").Str != call.ID {
		return item
	}
	if old.Get("name").Exists() {
		item = set(item, "name", strings.TrimPrefix(call.Tool, serverOf(old)))
	}
	if field := argumentsField(old); old.Get(field).IsObject() {
		return setRaw(item, field, call.Arguments)
	}
	return set(item, argumentsField(old), spelled(call.Arguments))
}

func (responses) setResult(item, callID, text string) string {
	if gjson.Get(item, "call_id").Str != callID || !gjson.Get(item, "output").Exists() {
		return item
	}
	return set(item, "output", text)
}

func (r responses) readBody(reply *Reply, body gjson.Result) {
	reply.Model, reply.Ended = cmp.Or(body.Get("model").Str, reply.Model), body.Get("status").Str != "failed" && !body.Get("error").IsObject()
	reply.count(body.Get("usage"))
	if body.Get("output.0").Exists() { // a stream need not repeat its items at the end
		reply.words.Reset()
		reply.thinking.Reset()
	}
	for i, item := range body.Get("output").Array() {
		r.readOutput(reply, int64(i), item)
	}
}

func (r responses) readOutput(reply *Reply, index int64, item gjson.Result) {
	switch item.Get("type").Str {
	case "message":
		paragraph(&reply.words, text(item.Get("content")))
	case "reasoning":
		paragraph(&reply.thinking, cmp.Or(text(item.Get("summary")), text(item.Get("content"))))
	default:
		r.readCall(reply, index, item)
	}
}

// readCall takes in a call each time that a stream shows it, as the last is the whole one.
func (responses) readCall(reply *Reply, index int64, item gjson.Result) {
	if !isCall(item) {
		return
	}
	field := argumentsField(item)
	call := Call{item.Get("call_id").Str, serverOf(item) + cmp.Or(item.Get("name").Str, strings.TrimSuffix(item.Get("type").Str, "_call")), item.Get(field).Raw, index}
	if field == "arguments" && !item.Get(field).IsObject() {
		call.Arguments = embedded(item.Get(field).Str)
	}
	for _, known := range reply.calls {
		if known.ID == call.ID {
			known.Tool, known.Arguments = call.Tool, call.Arguments
			return
		}
	}
	reply.addCall(call)
}

func (r responses) readEvent(reply *Reply, data gjson.Result) {
	switch index := data.Get("output_index").Int(); data.Get("type").Str {
	case "response.created":
		reply.Model = data.Get("response.model").Str
	case "response.output_item.added":
		r.readCall(reply, index, data.Get("item"))
	case "response.output_item.done":
		r.readOutput(reply, index, data.Get("item"))
	case "response.completed", "response.incomplete":
		r.readBody(reply, data.Get("response"))
	}
}

func (r responses) editBody(body string, call Call) string {
	for i, item := range gjson.Get(body, "output").Array() {
		body = setRaw(body, fmt.Sprint("output.", i), r.setCall(item.Raw, call))
	}
	return body
}

func (r responses) editEvent(event Event, call Call, sent *bool) []Event {
	data := gjson.Parse(event.data)
	item, ours := data.Get("item"), data.Get("output_index").Int() == call.slot
	switch kind := data.Get("type").Str; {
	case kind == "response.output_item.added":
		if item.Get(argumentsField(item)).Raw == `""` { // the deltas will bring them
			call.Arguments = `""`
		}
		return event.with(setRaw(event.data, "item", r.setCall(item.Raw, call)))
	case kind == "response.output_item.done":
		return event.with(setRaw(event.data, "item", r.setCall(item.Raw, call)))
	case data.Get("response").IsObject():
		return event.with(setRaw(event.data, "response", r.editBody(data.Get("response").Raw, call)))
	case ours && (kind == "response.function_call_arguments.delta" || kind == "response.custom_tool_call_input.delta"):
		return event.with(set(event.data, "delta", once(call, sent)))
	case ours && (kind == "response.function_call_arguments.done" || kind == "response.custom_tool_call_input.done"):
		return event.with(set(event.data, argumentsField(data), spelled(call.Arguments)))
	}
	return []Event{event}
}
