package protocol

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// MaxEvent bounds one event of a stream, or a reply that is not streamed, in bytes.
const MaxEvent = 64 << 20

// Reply gathers what a model answers.
type Reply struct {
	Protocol Protocol
	Model    string
	// InputTokens includes those read from a cache.
	InputTokens, OutputTokens int64
	// Ended is set once the reply is whole. One that fails or is cut off never ends.
	Ended bool

	// stopped is set if the model has said why it stopped, though more events may follow.
	stopped         bool
	thinking, words strings.Builder
	calls           []*partialCall
}

// partialCall is a call whose arguments may still be arriving, in pieces.
type partialCall struct {
	Call
	pieces strings.Builder
}

// Event is one server-sent event, or the body of a reply that is not streamed.
type Event struct {
	// Raw is the event as it travels.
	Raw   []byte
	name  string
	data  string
	whole bool
}

// Events reads a reply. It yields each event of a stream as soon as that is complete.
func Events(body io.Reader, streamed bool) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		scanner := bufio.NewScanner(body)
		scanner.Buffer(nil, MaxEvent)
		scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
			end := 0
			if streamed {
				end = eventEnd(data)
			}
			if end == 0 && atEOF {
				end = len(data)
			}
			if end == 0 {
				return 0, nil, nil
			}
			return end, data[:end], nil
		})
		for scanner.Scan() {
			if !yield(parseEvent(bytes.Clone(scanner.Bytes()), streamed), nil) {
				return
			}
		}
		if err := scanner.Err(); err != nil {
			yield(Event{}, err)
		}
	}
}

// eventEnd returns the length up to and including the first blank line, or 0.
func eventEnd(data []byte) (end int) {
	for line := range bytes.Lines(data) {
		end += len(line)
		if string(line) == "\n" || string(line) == "\r\n" {
			return end
		}
	}
	return 0
}

func parseEvent(raw []byte, streamed bool) Event {
	if !streamed {
		return Event{Raw: raw, data: string(raw), whole: true}
	}
	event := Event{Raw: raw}
	var data []string
	for line := range strings.Lines(string(raw)) {
		field, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), ":")
		switch value = strings.TrimPrefix(value, " "); field {
		case "event":
			event.name = value
		case "data":
			data = append(data, value)
		}
	}
	event.data = strings.Join(data, "\n")
	return event
}

// NewEvent makes an event of a stream. Its name may be empty.
func NewEvent(name, data string) Event {
	raw := "data: " + strings.ReplaceAll(data, "\n", "\ndata: ") + "\n\n"
	if name != "" {
		raw = "event: " + name + "\n" + raw
	}
	return Event{Raw: []byte(raw), name: name, data: data}
}

// WithRaw returns the event that some bytes make, in the place of this one.
func (e Event) WithRaw(raw []byte) Event {
	if bytes.Equal(raw, e.Raw) {
		return e
	}
	return parseEvent(raw, !e.whole)
}

// Errors returns those of some events that report a failure.
func Errors(events []Event) []Event {
	return slices.DeleteFunc(slices.Clone(events), func(e Event) bool {
		kind := gjson.Get(e.data, "type").Str
		return kind != "error" && kind != "response.failed" && !gjson.Get(e.data, "error").IsObject()
	})
}

func (e Event) with(data string) []Event {
	if data == e.data {
		return []Event{e}
	}
	return []Event{NewEvent(e.name, data)}
}

// Add takes in the next event. One that is not understood is passed over.
func (r *Reply) Add(event Event) {
	switch {
	case event.data == "[DONE]":
		r.Ended = r.Ended || r.Protocol == Chat
	case !json.Valid([]byte(event.data)):
	case event.whole:
		r.Protocol.readBody(r, gjson.Parse(event.data))
	default:
		r.Protocol.readEvent(r, gjson.Parse(event.data))
	}
}

// Close notes that the stream is over. Some servers of Chat Completions send no last event.
func (r *Reply) Close() { r.Ended = r.Ended || r.stopped }

// Thinking returns the model's reasoning, as far as it is shown.
func (r *Reply) Thinking() string { return strings.TrimSpace(r.thinking.String()) }

// Words returns what the model said.
func (r *Reply) Words() string { return strings.TrimSpace(r.words.String()) }

// HasCalls reports whether the model has begun to call a tool.
func (r *Reply) HasCalls() bool { return len(r.calls) > 0 }

// Calls returns the calls that the agent is to make.
func (r *Reply) Calls() (calls []Call) {
	for _, partial := range r.calls {
		call := partial.Call
		if partial.pieces.Len() > 0 {
			call.Arguments = embedded(partial.pieces.String())
		}
		calls = append(calls, call)
	}
	return calls
}

// call returns the call in a slot, or nil.
func (r *Reply) call(slot int64) *partialCall {
	if i := slices.IndexFunc(r.calls, func(c *partialCall) bool { return c.slot == slot }); i >= 0 {
		return r.calls[i]
	}
	return nil
}

func (r *Reply) addCall(call Call) *partialCall {
	r.calls = append(r.calls, &partialCall{Call: call})
	return r.calls[len(r.calls)-1]
}

// Edit returns events with the tool and the arguments of one of the reply's Calls changed.
func (r *Reply) Edit(events []Event, call Call) (edited []Event) {
	sent := false
	for _, event := range events {
		if event.whole {
			edited = append(edited, parseEvent([]byte(r.Protocol.editBody(event.data, call)), false))
		} else {
			edited = append(edited, r.Protocol.editEvent(event, call, &sent)...)
		}
	}
	return edited
}

// paragraph starts a new paragraph with some text.
func paragraph(prose *strings.Builder, text string) {
	if prose.Len() > 0 {
		prose.WriteString("\n\n")
	}
	prose.WriteString(text)
}

// count reads tokens under either vendor's names. A stream gives running totals.
func (r *Reply) count(usage gjson.Result) {
	sum := func(names ...string) (total int64) {
		for _, name := range names {
			total += min(max(usage.Get(name).Int(), 0), 1<<40)
		}
		return total
	}
	r.InputTokens = max(r.InputTokens, sum("prompt_tokens"), sum("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"))
	r.OutputTokens = max(r.OutputTokens, sum("completion_tokens"), sum("output_tokens"))
}

// once returns a call's arguments the first time, and nothing after.
func once(call Call, sent *bool) string {
	if *sent {
		return ""
	}
	*sent = true
	return spelled(call.Arguments)
}
