package protocol

import (
	"cmp"
	"fmt"

	"github.com/tidwall/gjson"
)

// chat is OpenAI's Chat Completions. Of several choices, only the first is read.
type chat struct{}

func (chat) list() string { return "messages" }

func (chat) readItem(message gjson.Result) Item {
	switch role := message.Get("role").Str; role {
	case "user":
		return Item{Said: texts(message.Get("content"))}
	case "tool":
		return Item{Results: []Result{{CallID: message.Get("tool_call_id").Str, Text: text(message.Get("content"))}}}
	default:
		return Item{FromModel: role == "assistant"}
	}
}

func (chat) userMessage(text string) string { return `{"role":"user","content":` + Quote(text) + `}` }

func (chat) setCall(message string, call Call) string {
	for i, old := range gjson.Get(message, "tool_calls").Array() {
		if path := fmt.Sprint("tool_calls.", i, ".function"); old.Get("id").Str == call.ID {
			message = set(set(message, path+".name", call.Tool), path+".arguments", spelled(call.Arguments))
		}
	}
	return message
}

func (chat) setResult(message, callID, text string) string {
	if gjson.Get(message, "tool_call_id").Str != callID {
		return message
	}
	return set(message, "content", text)
}

func (c chat) readBody(reply *Reply, body gjson.Result) {
	c.read(reply, body, "message")
	reply.Ended = body.Get("choices.0").Exists()
}

// readEvent leaves the reply open, since its usage may follow its last words.
func (c chat) readEvent(reply *Reply, data gjson.Result) {
	if data.Get("choices.0.index").Int() == 0 {
		c.read(reply, data, "delta")
	}
	reply.stopped = reply.stopped || data.Get("choices.0.finish_reason").Str != ""
}

func (chat) read(reply *Reply, data gjson.Result, field string) {
	reply.Model = cmp.Or(data.Get("model").Str, reply.Model)
	reply.count(data.Get("usage"))
	message := data.Get("choices.0." + field)
	reply.words.WriteString(text(message.Get("content")))
	reply.thinking.WriteString(cmp.Or(message.Get("reasoning_content").Str, message.Get("reasoning").Str))
	for i, piece := range message.Get("tool_calls").Array() {
		call := reply.call(slotOf(piece, i))
		if call == nil {
			call = reply.addCall(Call{Arguments: "{}", slot: slotOf(piece, i)})
		}
		call.ID, call.Tool = cmp.Or(call.ID, piece.Get("id").Str), cmp.Or(call.Tool, piece.Get("function.name").Str)
		call.pieces.WriteString(piece.Get("function.arguments").Str)
	}
}

func slotOf(piece gjson.Result, position int) int64 {
	if index := piece.Get("index"); index.Exists() {
		return index.Int()
	}
	return int64(position)
}

func (c chat) editBody(body string, call Call) string {
	const path = "choices.0.message"
	return setRaw(body, path, c.setCall(gjson.Get(body, path).Raw, call))
}

func (chat) editEvent(event Event, call Call, sent *bool) []Event {
	data := event.data
	for i, piece := range gjson.Get(data, "choices.0.delta.tool_calls").Array() {
		if slotOf(piece, i) != call.slot || gjson.Get(data, "choices.0.index").Int() != 0 {
			continue
		}
		path := fmt.Sprint("choices.0.delta.tool_calls.", i, ".function")
		if piece.Get("function.name").Str != "" {
			data = set(data, path+".name", call.Tool)
		}
		data = set(data, path+".arguments", once(call, sent))
	}
	return event.with(data)
}
