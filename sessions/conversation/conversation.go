// Package conversation turns the requests and replies between an agent and its
// model into steps, and makes the user's changes to them. It does no I/O.
package conversation

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/conversation/protocol"
)

const (
	// remembered bounds each list that only serves to recognise something again.
	remembered = 256
	// maxText bounds a step's result, and each of its messages, in bytes.
	maxText = 1 << 20
)

// State is all that is known of a conversation. It is kept in the guest as JSON,
// so that every snapshot has the state that belongs to it. Fields may only be added.
type State struct {
	// Awaited has the model's calls whose results have not come yet.
	Awaited []Step `json:"awaited,omitempty"`
	// Ready has the steps that the next capture records.
	Ready []Step `json:"ready,omitempty"`
	// Shared has the steps of the latest capture, if there were several. The first of them has the number SharedFrom.
	Shared     []Step `json:"shared,omitempty"`
	SharedFrom int    `json:"shared_from,omitempty"`
	// Heard identifies the latest messages from the user, which a retry sends again.
	Heard []string `json:"heard,omitempty"`
	// SubAgents has the task that each sub-agent was given.
	SubAgents []Task `json:"sub_agents,omitempty"`
	// UsesTools is set once a request has offered some. Those without are then on the side.
	UsesTools bool `json:"uses_tools,omitempty"`
	// Working is set from a request of the main conversation until a reply to it calls no tool.
	Working bool `json:"working,omitempty"`
	// Thread is the conversation that goes on from the latest step, and empty for the main one.
	Thread string `json:"thread,omitempty"`
	Edits
}

// Turn is one request, as it was understood.
type Turn struct {
	*protocol.Request
	// Side is set if the request makes no step: it asks for a title or a summary, say.
	Side bool
	// Answers is set if it brought the result of a call.
	Answers bool

	thread, subAgent string
	// key is the same for a retry.
	key string
	// prompt is what the user said, if no step has that yet.
	prompt string
	asked  time.Time
}

// Read takes in a request. Known says that the agent is one that always offers tools for its real work.
func (s *State) Read(request *protocol.Request, header http.Header, path string, known bool, now time.Time) *Turn {
	t := &Turn{Request: request, asked: now, Answers: s.takeResults(request.Tail(), now)}
	t.Side = isSide(request, header, path) || !request.HasTools && (known || s.UsesTools) && !t.Answers
	if t.Side {
		return t
	}
	if request.HasTools && !s.UsesTools {
		s.UsesTools = true
		s.Ready = slices.DeleteFunc(s.Ready, Step.isMessage) // what came before was on the side
	}
	t.thread, t.subAgent = s.threadOf(request, header)
	t.key = digest(t.thread, len(request.Items), request.Tail())
	s.Working = s.Working || t.thread == ""

	said := userSaid(request.Tail())
	if !request.HasTools { // only its reply can tell whether this is the agent's work
		t.prompt = strings.Join(said, "\n\n")
	} else if prompt := s.unheard(t, header, said); prompt != "" {
		s.Ready = append(s.Ready, Step{Agent: sessions.Agent{Prompt: clip(prompt)}, Thread: t.thread, SubAgent: t.subAgent, Started: now})
	}
	return t
}

// takeResults completes the awaited calls that a request answers.
func (s *State) takeResults(tail []protocol.Item, now time.Time) (found bool) {
	results := map[string]protocol.Result{}
	for _, item := range tail {
		for _, result := range item.Results {
			results[result.CallID] = result
		}
	}
	s.Awaited = slices.DeleteFunc(s.Awaited, func(step Step) bool {
		result, answered := results[step.Call.ID]
		if answered {
			step.Result, step.IsError, found = new(clip(result.Text)), result.IsError, true
			s.Ready = append(s.Ready, step)
		}
		return answered
	})
	if found { // of calls made together, nobody knows which took how long
		s.Ready[len(s.Ready)-1].Ended = now
	}
	return found
}

// unheard returns those of the user's messages that no earlier request ended with.
func (s *State) unheard(t *Turn, header http.Header, said []string) string {
	var fresh []string
	for i, text := range said {
		if key := digest(t.thread, contextOf(header), len(t.Items)-len(t.Tail()), t.Field("previous_response_id").Str, i, text); !slices.Contains(s.Heard, key) {
			s.Heard, fresh = latest(append(s.Heard, key)), append(fresh, text)
		}
	}
	return strings.Join(fresh, "\n\n")
}

// Propose returns the steps that a whole reply will lead to: one for each call, or else one for its words.
func (s *State) Propose(t *Turn, reply *protocol.Reply) (steps []Step) {
	calls := reply.Calls()
	if t.Side || len(calls) == 0 && !t.HasTools && s.UsesTools && !t.Answers {
		return nil
	}
	prompt := t.prompt
	if t.thread == s.UnshownIn {
		prompt = paragraphs(prompt, s.Unshown)
	}
	blank := Step{Thread: t.thread, SubAgent: t.subAgent, Request: t.key, Agent: sessions.Agent{Model: cmp.Or(reply.Model, t.Model)}}
	first := blank
	first.Agent.Prompt, first.Agent.InputTokens, first.Agent.OutputTokens = clip(prompt), reply.InputTokens, reply.OutputTokens
	if len(calls) == 0 {
		first.Agent.Reasoning, first.Agent.Reply, first.Started = clip(reply.Thinking()), clip(reply.Words()), t.asked
		return []Step{first}
	}
	first.Agent.Reasoning = clip(paragraphs(reply.Thinking(), reply.Words()))
	for _, call := range calls {
		first.Call = call
		steps, first = append(steps, first), blank
	}
	return steps
}

// Deliver notes that the agent is given the reply that some proposed steps came from.
func (s *State) Deliver(t *Turn, steps []Step, now time.Time) {
	if len(steps) == 0 {
		return
	}
	if t.thread == s.UnshownIn {
		s.Unshown = ""
	}
	// If the agent has asked again, it never had the first reply.
	s.Awaited = slices.DeleteFunc(s.Awaited, func(old Step) bool { return old.Request == t.key })
	if steps[0].isMessage() {
		steps[0].Ended = now
		s.Ready, s.Working = append(s.Ready, steps...), s.Working && t.thread != ""
		return
	}
	for _, step := range steps {
		step.Started = now
		s.Awaited = latest(append(s.Awaited, step))
		s.noteTask(step.Call)
		if step.Decision.Action == sessions.Reject {
			s.Refusals = append(s.Refusals, Refusal{step.Call, step.Decision.Message})
		}
	}
}

// Exit notes that the program has ended, and what it printed last if that explains a failure.
func (s *State) Exit(code int, lastOutput string, now time.Time) {
	s.Ready, s.Awaited, s.Working = append(s.Ready, s.Awaited...), nil, false
	if last := len(s.Ready) - 1; last < 0 || !s.Ready[last].isReply() || s.Ready[last].Thread != "" {
		s.Ready = append(s.Ready, Step{Started: now, Agent: sessions.Agent{Prompt: paragraphs(s.Unshown, s.Prompt)}})
	}
	last := &s.Ready[len(s.Ready)-1]
	last.ExitCode, last.Result = &code, &lastOutput
}

// Revive takes the number of the agent's last step in the session that its machine now belongs to. A session that branched
// between steps with one snapshot has the effects of them all, so the later ones are made ready again. It returns how many.
func (s *State) Revive(last int) int {
	missing := s.Shared[min(max(last+1-s.SharedFrom, 0), len(s.Shared)):]
	s.Ready, s.Shared = slices.Concat(missing, s.Ready), nil
	return len(missing)
}

// Take returns the steps for a capture, which are numbered from next on.
func (s *State) Take(next int) (steps []Step) {
	steps, s.Ready = s.Ready, nil
	if len(steps) > 1 {
		s.Shared, s.SharedFrom = steps, next
	} else if len(steps) == 1 {
		s.Shared = nil
	}
	for _, step := range steps {
		s.Thread = step.Thread
		if step.isReply() { // a sub-agent that has replied asks nothing more
			s.Thread = ""
		}
	}
	return steps
}

func digest(parts ...any) string {
	hash := sha256.New()
	for _, part := range parts {
		if items, ok := part.([]protocol.Item); ok { // not their raw form, in which a retry may move a cache's marks
			for _, item := range items {
				fmt.Fprintln(hash, item.Said, item.Results)
			}
		} else {
			fmt.Fprintln(hash, part)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:12])
}

func latest[T any](list []T) []T { return list[max(len(list)-remembered, 0):] }

func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return fmt.Sprintf("%s\n[stepwind: %d bytes left out]", strings.ToValidUTF8(text[:maxText], ""), len(text)-maxText)
}
