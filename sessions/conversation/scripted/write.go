package scripted

import (
	"crypto/rand"
	"encoding/json"
	"maps"
)

// with returns a copy of an object with some fields changed.
func with(base, changes object) object {
	changed := maps.Clone(base)
	maps.Copy(changed, changes)
	return changed
}

func writeMessages(model string, answer Answer) (body object, events []object) {
	body = object{"id": "msg_" + rand.Text(), "type": "message", "role": "assistant", "model": model, "content": []object{}, "usage": object{"input_tokens": InputTokens, "output_tokens": 1}}
	events = []object{{"type": "message_start", "message": body}}
	blocks, stop := []object{}, "end_turn"
	add := func(block, empty object, kind, field, text string) {
		events = append(events, object{"type": "content_block_start", "index": len(blocks), "content_block": with(block, empty)})
		for _, half := range halves(text) {
			events = append(events, object{"type": "content_block_delta", "index": len(blocks), "delta": object{"type": kind, field: half}})
		}
		events, blocks = append(events, object{"type": "content_block_stop", "index": len(blocks)}), append(blocks, block)
	}
	if answer.Words != "" {
		add(object{"type": "text", "text": answer.Words}, object{"text": ""}, "text_delta", "text", answer.Words)
	}
	for _, call := range answer.Calls {
		block := object{"type": "tool_use", "id": call.ID, "name": call.Tool, "input": json.RawMessage(call.Arguments)}
		add(block, object{"input": object{}}, "input_json_delta", "partial_json", call.Arguments)
		stop = "tool_use"
	}
	events = append(events, object{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": object{"output_tokens": OutputTokens}}, object{"type": "message_stop"})
	return with(body, object{"content": blocks, "stop_reason": stop, "usage": object{"input_tokens": InputTokens, "output_tokens": OutputTokens}}), events
}

func writeResponses(model string, answer Answer) (body object, events []object) {
	items := []object{}
	body = object{"id": "resp_" + rand.Text(), "object": "response", "created_at": 1, "model": model, "status": "in_progress", "output": items}
	events = []object{{"type": "response.created", "response": body}}
	add := func(item, empty object, kind, field, text string) {
		item["id"] = "item_" + rand.Text()
		at := object{"output_index": len(items), "item_id": item["id"], "content_index": 0}
		events = append(events, with(at, object{"type": "response.output_item.added", "item": with(item, empty)}))
		for _, half := range halves(text) {
			events = append(events, with(at, object{"type": kind + ".delta", "delta": half}))
		}
		item["status"] = "completed"
		events = append(events, with(at, object{"type": kind + ".done", field: text}), with(at, object{"type": "response.output_item.done", "item": item}))
		items = append(items, item)
	}
	if answer.Words != "" {
		message := object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": answer.Words, "annotations": []object{}}}}
		add(message, object{"content": []object{}}, "response.output_text", "text", answer.Words)
	}
	for _, call := range answer.Calls {
		item := object{"call_id": call.ID, "name": call.Tool}
		if text := ""; json.Unmarshal([]byte(call.Arguments), &text) == nil {
			add(with(item, object{"type": "custom_tool_call", "input": text}), object{"input": ""}, "response.custom_tool_call_input", "input", text)
		} else {
			add(with(item, object{"type": "function_call", "arguments": call.Arguments}), object{"arguments": ""}, "response.function_call_arguments", "arguments", call.Arguments)
		}
	}
	usage := object{"input_tokens": InputTokens, "output_tokens": OutputTokens, "total_tokens": InputTokens + OutputTokens}
	body = with(body, object{"status": "completed", "output": items, "usage": usage})
	return body, append(events, object{"type": "response.completed", "response": body})
}

func writeChat(model string, answer Answer) (body object, events []object) {
	body = object{"id": "chat_" + rand.Text(), "object": "chat.completion.chunk", "created": 1, "model": model}
	add := func(delta object, stop any) {
		events = append(events, with(body, object{"choices": []object{{"index": 0, "delta": delta, "finish_reason": stop}}}))
	}
	for _, half := range halves(answer.Words) {
		add(object{"role": "assistant", "content": half}, nil)
	}
	message, stop := object{"role": "assistant", "content": answer.Words}, "stop"
	var calls []object
	for i, call := range answer.Calls {
		whole := object{"id": call.ID, "type": "function", "function": object{"name": call.Tool, "arguments": call.Arguments}}
		add(object{"tool_calls": []object{with(whole, object{"index": i, "function": object{"name": call.Tool, "arguments": ""}})}}, nil)
		for _, half := range halves(call.Arguments) {
			add(object{"tool_calls": []object{{"index": i, "function": object{"arguments": half}}}}, nil)
		}
		calls = append(calls, whole)
		message["tool_calls"], stop = calls, "tool_calls"
	}
	add(object{}, stop)
	body["usage"] = object{"prompt_tokens": InputTokens, "completion_tokens": OutputTokens, "total_tokens": InputTokens + OutputTokens}
	events = append(events, with(body, object{"choices": []object{}}))
	return with(body, object{"object": "chat.completion", "choices": []object{{"index": 0, "message": message, "finish_reason": stop}}}), events
}
