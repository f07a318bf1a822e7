package protocol_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/stepwind/stepwind/sessions/conversation/protocol"
	"github.com/stepwind/stepwind/sessions/conversation/scripted"
)

var protocols = map[string]protocol.Protocol{"messages": protocol.Messages, "responses": protocol.Responses, "completions": protocol.Chat}

func read(t *testing.T, p protocol.Protocol, body []byte, streamed bool) (*protocol.Reply, []protocol.Event) {
	reply := &protocol.Reply{Protocol: p}
	var events []protocol.Event
	for event, err := range protocol.Events(iotest.OneByteReader(bytes.NewReader(body)), streamed) {
		require.NoError(t, err)
		reply.Add(event)
		events = append(events, event)
	}
	require.Equal(t, body, join(events))
	return reply, events
}

func join(events []protocol.Event) (raw []byte) {
	for _, event := range events {
		raw = append(raw, event.Raw...)
	}
	return raw
}

func spell(calls []protocol.Call) (spelled []string) {
	for _, call := range calls {
		spelled = append(spelled, call.ID+" "+call.Tool+" "+call.Arguments)
	}
	return spelled
}

func TestEveryReplyIsReadAndEdited(t *testing.T) {
	model := &scripted.Model{Script: func(scripted.Request) scripted.Answer {
		return scripted.Answer{Words: "Two calls, é.", Calls: []protocol.Call{{ID: "a", Tool: "sh", Arguments: `{"cmd":"ls"}`}, {ID: "b", Tool: "sh", Arguments: `{"cmd":"original"}`}}}
	}}
	for route, p := range protocols {
		for _, streamed := range []bool{false, true} {
			t.Run(fmt.Sprint(route, streamed), func(t *testing.T) {
				response := httptest.NewRecorder()
				model.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/"+route, strings.NewReader(fmt.Sprintf(`{"model":"m","stream":%v}`, streamed))))
				reply, events := read(t, p, bytes.ReplaceAll(response.Body.Bytes(), []byte("\n"), []byte("\r\n")), streamed)
				require.True(t, reply.Ended)
				require.Equal(t, []any{"m", "Two calls, é.", int64(scripted.InputTokens), int64(scripted.OutputTokens)}, []any{reply.Model, reply.Words(), reply.InputTokens, reply.OutputTokens})
				require.Equal(t, []string{`a sh {"cmd":"ls"}`, `b sh {"cmd":"original"}`}, spell(reply.Calls()))

				call := reply.Calls()[1]
				call.Tool, call.Arguments = "other", `{"cmd":"a <b> \"c\""}`
				raw := join(reply.Edit(events, call))
				require.NotContains(t, string(raw), "inal")
				again, _ := read(t, p, raw, streamed)
				require.Equal(t, []string{`a sh {"cmd":"ls"}`, `b other ` + call.Arguments}, spell(again.Calls()))
				require.Equal(t, reply.Words(), again.Words())
			})
		}
	}
}

func TestAStreamOfOnlyFinishedItemsIsRead(t *testing.T) {
	const stream = `data: {"type":"response.output_item.done","item":{"type":"reasoning","summary":[{"text":"Hm."}]}}

data: {"type":"response.output_item.done","item":{"type":"custom_tool_call","call_id":"a","name":"apply_patch","input":"*** Begin"}}

: a comment

data: {"type":"response.output_item.done","item":{"type":"local_shell_call","call_id":"b","action":{"command":["ls"]}}}

data: {"type":"response.output_item.done","item":{"type":"web_search_call","id":"c"}}

data: {"type":"response.completed","response":{"id":"r"}}`
	reply, events := read(t, protocol.Responses, []byte(stream), true)
	require.True(t, reply.Ended)
	require.Equal(t, "Hm.", reply.Thinking())
	require.Equal(t, []string{`a apply_patch "*** Begin"`, `b local_shell {"command":["ls"]}`}, spell(reply.Calls()))

	call := reply.Calls()[0]
	call.Arguments = `"new\ntext"`
	again, _ := read(t, protocol.Responses, join(reply.Edit(events, call)), true)
	require.Equal(t, []string{`a apply_patch "new\ntext"`, `b local_shell {"command":["ls"]}`}, spell(again.Calls()))
}

func TestAFailedOrBrokenReplyNeverEnds(t *testing.T) {
	const failure = "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}\n\n"
	for _, p := range protocols {
		reply, events := read(t, p, []byte("data: {broken\n\n"+failure), true)
		reply.Close()
		require.False(t, reply.Ended)
		require.Equal(t, failure, string(join(protocol.Errors(events))))
		reply, _ = read(t, p, []byte(`{"error":{"message":"no"}}`), false)
		require.False(t, reply.Ended)
	}
}

func TestEveryRequestIsReadAndEdited(t *testing.T) {
	for route, body := range map[string]string{
		"messages": `{"model":"m", "unknown":1.50, "tools":[{}], "messages":[{"role":"user","content":"hi"},
			{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"x","input":{}}]},{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":[{"type":"text","text":"out"}]}]}]}`,
		"responses": `{"model":"m", "unknown":1.50, "tools":[{}], "input":[{"role":"user","content":[{"type":"input_text","text":"hi"}]},
			{"type":"function_call","call_id":"a","name":"x","arguments":"{}"},{"type":"function_call_output","call_id":"a","output":"out"}]}`,
		"completions": `{"model":"m", "unknown":1.50, "tools":[{}], "messages":[{"role":"user","content":"hi"},
			{"role":"assistant","tool_calls":[{"id":"a","function":{"name":"x","arguments":"{}"}}]},{"role":"tool","tool_call_id":"a","content":"out"}]}`,
	} {
		request, err := protocol.ParseRequest(protocols[route], []byte(body))
		require.NoError(t, err)
		require.True(t, request.HasTools)
		require.False(t, request.Partial)
		require.Equal(t, []string{"hi"}, request.Items[0].Said)
		require.Len(t, request.Tail(), 1)
		require.Equal(t, []protocol.Result{{CallID: "a", Text: "out"}}, request.Tail()[0].Results)
		require.Equal(t, body, string(request.Body()))

		request.SetModel("other")
		request.Insert(3, "more")
		request.Replace(protocol.Call{ID: "a", Tool: "real", Arguments: `{"n":7}`}, "refused")
		again, err := protocol.ParseRequest(protocols[route], request.Body())
		require.NoError(t, err)
		require.Equal(t, "other", again.Model)
		require.Equal(t, "refused", again.Items[2].Results[0].Text)
		require.Equal(t, []string{"more"}, again.Items[3].Said)
		require.Regexp(t, `"name":"real".*n\\?":7`, string(again.Body()))
		require.Equal(t, "1.50", gjson.GetBytes(again.Body(), "unknown").Raw)
	}
	for _, body := range []string{"", "[]", "{", strings.Repeat(`{"a":`, 20_000) + "1" + strings.Repeat("}", 20_000)} {
		_, err := protocol.ParseRequest(protocol.Chat, []byte(body))
		require.ErrorContains(t, err, "not a JSON object")
	}
}
