package formats

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/source"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

func isOTel(record outline) bool { return record.hasArray("resourceSpans") }

// otelSpan is what it takes to put a span in order. The rest is loaded again in its turn.
type otelSpan struct {
	source.Span
	trace, id, parent, service string
	from, to                   time.Time
}

// otelPlace is where a span's children belong: in a run, and perhaps inside one of its calls.
type otelPlace struct {
	*chat
	step int
}

// readOTel reads OTLP JSON that follows OpenTelemetry's conventions for generative AI.
// Each conversation is a run, and so is each trace that names none.
func readOTel(p *parser) {
	spans, conversations := findSpans(p)
	// Exporters write a span when it ends, so parents come last.
	slices.SortStableFunc(spans, func(a, b otelSpan) int { return cmp.Or(a.from.Compare(b.from), b.to.Compare(a.to)) })
	chats, places := map[string]*chat{}, map[string]otelPlace{}
	endings := map[*transcript.Run]sessions.Ending{}
	for _, span := range spans {
		conversation, generative := conversations[span.trace]
		if _, repeated := places[span.id]; repeated || !generative {
			continue
		}
		conversation = cmp.Or(conversation, span.trace)
		if chats[conversation] == nil {
			chats[conversation] = newChat(p, p.newRun())
			chats[conversation].run.ID, chats[conversation].run.Agent = conversation, span.service
		}
		loaded := span.Load()
		facts, place := attributes(loaded.Get("attributes")), places[span.parent]
		place.chat = cmp.Or(place.chat, chats[conversation])
		problem := ""
		if code := loaded.Get("status.code"); code.Int() == 2 || code.Str == "STATUS_CODE_ERROR" || facts["error.type"].Exists() {
			problem = cmp.Or(loaded.Get("status.message").Str, facts["error.type"].Str, "error")
		}
		switch operation := facts["gen_ai.operation.name"].Str; {
		case operation == "execute_tool" || operation == "" && facts["gen_ai.tool.name"].Exists():
			place.step = place.otelTool(span, facts, problem)
		case operation == "invoke_agent":
			if place.step > 0 {
				child := p.newSubRun()
				place.run.Links = append(place.run.Links, transcript.Link{Step: place.step, Run: child})
				child.ID, place = span.id, otelPlace{chat: newChat(p, child)}
			}
			endings[place.run] = sessions.Ending{Kind: sessions.Submitted}
			if problem != "" {
				endings[place.run] = sessions.Ending{Kind: sessions.Crashed, Detail: problem}
			}
		case place.step == 0: // a model that a tool calls is no part of the conversation
			place.otelInference(span, facts, problem)
		}
		place.run.Began(span.from)
		places[span.id] = place
	}
	for run, ending := range endings {
		run.Ending = sessions.Ending{}
		run.End(ending.Kind, ending.Detail)
	}
}

// findSpans also returns the traces that involve a model, each with its conversation if it names one.
func findSpans(p *parser) (spans []otelSpan, conversations map[string]string) {
	conversations = map[string]string{}
	p.documents(isOTel, func(root outline) {
		for resource := range root.arrays["resourceSpans"].Items() {
			about, scopes := resource.Outline("scopeSpans")
			service := transcript.Clip(attributes(about.Get("resource.attributes"))["service.name"].Str, maxSummary)
			if strings.HasPrefix(service, "unknown_service") { // the SDKs' default
				service = ""
			}
			for scope := range scopes["scopeSpans"].Items() {
				_, lists := scope.Outline("spans")
				for located := range lists["spans"].Items() {
					span := located.Load()
					trace := strings.ToLower(word(span, "traceId"))
					if strings.Contains(span.Get("attributes.#.key").Raw, `"gen_ai.`) {
						id := attributes(span.Get("attributes"))["gen_ai.conversation.id"].Str
						conversations[trace] = cmp.Or(conversations[trace], transcript.Clip(id, maxSummary))
					}
					spans = append(spans, otelSpan{
						located, trace, trace + strings.ToLower(word(span, "spanId")), trace + strings.ToLower(word(span, "parentSpanId")), service,
						epochTime(span.Get("startTimeUnixNano"), time.Nanosecond), epochTime(span.Get("endTimeUnixNano"), time.Nanosecond),
					})
				}
			}
		}
	})
	return spans, conversations
}

func (c *chat) otelInference(span otelSpan, facts map[string]value, problem string) {
	c.run.Model = transcript.Clip(cmp.Or(facts["gen_ai.request.model"].Str, facts["gen_ai.response.model"].Str, c.run.Model), maxSummary)
	c.run.Spend(transcript.Usage{
		Input:  int64(amount(facts["gen_ai.usage.input_tokens"]) + amount(facts["gen_ai.usage.prompt_tokens"])),
		Output: int64(amount(facts["gen_ai.usage.output_tokens"]) + amount(facts["gen_ai.usage.completion_tokens"])),
	})
	// Each request repeats the conversation. Only what follows the model's last reply is new.
	input := otelJSON(facts["gen_ai.input.messages"]).Array()
	if c.run.Task != "" || c.run.Len() > 0 {
		for i, message := range slices.Backward(input) {
			if message.Get("role").Str == "assistant" {
				input = input[i+1:]
				break
			}
		}
	}
	if c.run.Ending.Kind == sessions.Crashed { // a retry
		input = nil
	}
	c.at = span.from
	for _, message := range input {
		c.message(span.Line, message)
	}
	c.at = span.to
	if reply := otelJSON(facts["gen_ai.output.messages"]).Get("0"); reply.Exists() {
		c.message(span.Line, reply)
	}
	if problem != "" {
		c.run.End(sessions.Crashed, problem)
	}
}

func (c *chat) otelTool(span otelSpan, facts map[string]value, problem string) int {
	id, tool := facts["gen_ai.tool.call.id"].Str, transcript.Clip(facts["gen_ai.tool.name"].Str, maxSummary)
	step := c.run.Find(id)
	if id == "" && len(c.unnamed) > 0 {
		step, c.unnamed = c.unnamed[0], c.unnamed[1:]
	}
	if args := cmp.Or(facts["gen_ai.tool.call.arguments"].Raw, facts["tool_arguments"].Raw); step == 0 || c.answered[step] {
		call := transcript.Call{ID: id, Tool: tool, Kind: sessions.KindTool, Command: tool, Notices: []string{"the span was recorded without its contents"}}
		if args != "" {
			call = describe(id, tool, gjson.Parse(args))
		}
		call.Time = span.from
		step = c.run.Add(call)
	}
	c.at = span.to
	result := gjson.Parse(cmp.Or(facts["gen_ai.tool.call.result"].Raw, facts["tool_response"].Raw))
	if result.Exists() {
		c.answer(step, result, value{})
	}
	// Without a result here, the next request may still have it.
	ended := transcript.Result{Time: span.to, Duration: max(span.to.Sub(span.from), 0)}
	if _, kind := c.run.Tool(step); problem != "" {
		failure(&ended, kind)
		ended.Notice = transcript.Clip(problem, maxSummary)
	}
	c.run.Answer(step, ended)
	return step
}

// otelJSON reads an attribute that may be structured, or a string of JSON.
func otelJSON(v value) value {
	if v.Type == gjson.String {
		v, _ = source.Parse(v.Str) // what does not parse holds no messages
	}
	return v
}

func attributes(list value) map[string]value {
	facts := map[string]value{}
	for pair := range items(list) {
		facts[pair.Get("key").Str] = gjson.Parse(plainJSON(pair.Get("value")))
	}
	return facts
}

// plainJSON writes one of OTLP's typed values as the JSON that it stands for.
func plainJSON(v value) string {
	var parts []string
	switch {
	case has(v, "arrayValue"):
		for item := range items(v.Get("arrayValue.values")) {
			parts = append(parts, plainJSON(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case has(v, "kvlistValue"):
		for pair := range items(v.Get("kvlistValue.values")) {
			key, _ := json.Marshal(pair.Get("key").Str) // a string always encodes
			parts = append(parts, string(key)+":"+plainJSON(pair.Get("value")))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case has(v, "intValue"):
		return strconv.FormatInt(v.Get("intValue").Int(), 10)
	}
	return cmp.Or(v.Get("*Value").Raw, "null")
}
