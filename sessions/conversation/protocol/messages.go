package protocol

import (
	"cmp"
	"fmt"

	"github.com/tidwall/gjson"
)

// messages is Anthropic's protocol. Calls and results are blocks of a message's content.
type messages struct{}

func (messages) list() string { return "messages" }

func (messages) readItem(message gjson.Result) (item Item) {
	role := message.Get("role").Str
	item.FromModel = role == "assistant"
	if role == "system" {
		item.Context = texts(message.Get("content"))
	}
	if role != "user" {
		return item
	}
	item.Said = texts(message.Get("content"))
	for _, block := range message.Get(`content.#(type=="tool_result")#`).Array() {
		item.Results = append(item.Results, Result{block.Get("tool_use_id").Str, text(block.Get("content")), block.Get("is_error").Bool()})
	}
	return item
}

func (messages) userMessage(text string) string {
	return `{"role":"user","content":[{"type":"text","text":` + Quote(text) + `}]}`
}

func (messages) setCall(message string, call Call) string {
	for i, block := range gjson.Get(message, "content").Array() {
		if path := fmt.Sprint("content.", i); block.Get("type").Str == "tool_use" && block.Get("id").Str == call.ID {
			message = setRaw(set(message, path+".name", call.Tool), path+".input", call.Arguments)
		}
	}
	return message
}

func (messages) setResult(message, callID, text string) string {
	for i, block := range gjson.Get(message, "content").Array() {
		if path := fmt.Sprint("content.", i); block.Get("tool_use_id").Str == callID {
			message = setRaw(set(message, path+".content", text), path+".is_error", "true")
		}
	}
	return message
}

func (m messages) readBody(reply *Reply, body gjson.Result) {
	reply.Model, reply.Ended = body.Get("model").Str, body.Get("content").IsArray()
	reply.count(body.Get("usage"))
	for i, block := range body.Get("content").Array() {
		m.readBlock(reply, int64(i), block)
	}
}

func (messages) readBlock(reply *Reply, index int64, block gjson.Result) {
	switch block.Get("type").Str {
	case "text":
		paragraph(&reply.words, block.Get("text").Str)
	case "thinking":
		paragraph(&reply.thinking, block.Get("thinking").Str)
	case "tool_use":
		reply.addCall(Call{block.Get("id").Str, block.Get("name").Str, cmp.Or(block.Get("input").Raw, "{}"), index})
	}
}

func (m messages) readEvent(reply *Reply, data gjson.Result) {
	switch index := data.Get("index").Int(); data.Get("type").Str {
	case "message_start":
		reply.Model = data.Get("message.model").Str
		reply.count(data.Get("message.usage"))
	case "content_block_start":
		m.readBlock(reply, index, data.Get("content_block"))
	case "content_block_delta":
		reply.words.WriteString(data.Get("delta.text").Str)
		reply.thinking.WriteString(data.Get("delta.thinking").Str)
		if call := reply.call(index); call != nil {
			call.pieces.WriteString(data.Get("delta.partial_json").Str)
		}
	case "message_delta":
		reply.count(data.Get("usage"))
	case "message_stop":
		reply.Ended = true
	}
}

func (m messages) editBody(body string, call Call) string { return m.setCall(body, call) }

func (messages) editEvent(event Event, call Call, _ *bool) []Event {
	data := gjson.Parse(event.data)
	if index := data.Get("index"); !index.Exists() || index.Int() != call.slot {
		return []Event{event}
	}
	switch data.Get("type").Str {
	case "content_block_start":
		start := setRaw(set(event.data, "content_block.name", call.Tool), "content_block.input", "{}")
		delta := fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":{"type":"input_json_delta","partial_json":%s}}`, call.slot, Quote(call.Arguments))
		return append(event.with(start), NewEvent("content_block_delta", delta))
	case "content_block_delta":
		return nil
	}
	return []Event{event}
}
