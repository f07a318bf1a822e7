package conversation

import (
	"slices"

	"github.com/stepwind/stepwind/sessions/conversation/protocol"
)

// Edits are the user's changes to a conversation. The agent knows nothing
// of them and sends its own version each time, so each request is edited anew.
type Edits struct {
	// Prompt is to be added to the next request of the latest step's conversation.
	Prompt     string      `json:"prompt,omitempty"`
	Insertions []Insertion `json:"insertions,omitempty"`
	// Unshown has been added to the conversation UnshownIn, but is on no step yet.
	Unshown   string    `json:"unshown,omitempty"`
	UnshownIn string    `json:"unshown_in,omitempty"`
	Refusals  []Refusal `json:"refusals,omitempty"`
	// Model replaces that of the main conversation, which was Replaced, wherever that is asked for.
	Model    string `json:"model,omitempty"`
	Replaced string `json:"replaced,omitempty"`
}

// Insertion is a message from the user, and its place.
type Insertion struct {
	Text   string `json:"text"`
	Thread string `json:"thread,omitempty"`
	// The message comes Skip items after the result of the call After, which was at Index.
	// With no such call, Skip counts from the start.
	After string `json:"after,omitempty"`
	Index int    `json:"index,omitempty"`
	Skip  int    `json:"skip,omitempty"`
	// Request identifies the request that it was first added to.
	Request string `json:"request,omitempty"`
}

// Refusal is a call that the agent was given a harmless stand-in for.
type Refusal struct {
	Call    protocol.Call `json:"call"`
	Message string        `json:"message"`
}

// RefusalText is what the model is told of a refused call.
func RefusalText(message string) string {
	return "The user rejected this call, so it was not run: " + message
}

// AddPrompt adds to what the next request is to say in the user's name.
func (s *State) AddPrompt(text string) { s.Prompt = paragraphs(s.Prompt, text) }

// Edit makes the user's changes to a request. With none, it stays as it came.
func (s *State) Edit(t *Turn) {
	if s.Model != "" && !t.Side && t.thread == "" {
		s.Replaced = t.Model
	}
	if s.Model != "" && (t.Model == s.Replaced || s.Replaced == "" && !t.Side) {
		t.SetModel(s.Model)
	}
	for _, refusal := range s.Refusals {
		t.Replace(refusal.Call, RefusalText(refusal.Message))
	}
	if s.Prompt != "" && !t.Side && t.thread == s.Thread {
		s.Insertions = append(s.Insertions, insertionAtEnd(t, s.Prompt))
		s.Unshown, s.UnshownIn, s.Prompt = paragraphs(s.Unshown, s.Prompt), t.thread, ""
	}
	// Every place is found in the agent's own items, and the last is filled first.
	type placed struct {
		index int
		text  string
	}
	var places []placed
	for _, insertion := range s.Insertions {
		if index := insertion.placeIn(t); index >= 0 {
			places = append(places, placed{index, insertion.Text})
		}
	}
	slices.SortStableFunc(places, func(a, b placed) int { return a.index - b.index })
	for _, place := range slices.Backward(places) {
		t.Insert(place.index, place.text)
	}
}

// insertionAtEnd places a message after all that the user and the tools have said. Only instructions may follow it.
func insertionAtEnd(t *Turn, text string) Insertion {
	end := len(t.Items)
	for end > 0 && !t.Items[end-1].FromModel && len(t.Items[end-1].Said)+len(t.Items[end-1].Results) == 0 {
		end--
	}
	for i, item := range slices.Backward(t.Items[:end]) {
		if len(item.Results) > 0 {
			return Insertion{Text: text, Thread: t.thread, Request: t.key, After: item.Results[0].CallID, Index: i, Skip: end - i - 1}
		}
	}
	return Insertion{Text: text, Thread: t.thread, Request: t.key, Skip: end}
}

// placeIn returns the index that the message takes in a request, or -1 if it has no place there.
func (in Insertion) placeIn(t *Turn) int {
	answers := func(item protocol.Item) bool {
		return slices.ContainsFunc(item.Results, func(result protocol.Result) bool { return result.CallID == in.After })
	}
	anchor := slices.IndexFunc(t.Items, answers)
	if in.Index >= 0 && in.Index < len(t.Items) && answers(t.Items[in.Index]) { // some models use an ID twice
		anchor = in.Index
	}
	index := max(in.Skip, 0)
	switch {
	case in.After != "" && anchor >= 0:
		index += anchor + 1
	case t.Side || t.thread != in.Thread || t.Partial && in.Request != t.key:
		return -1
	case in.After != "": // a summary has taken the call's place, and the message follows that
		index = insertionAtEnd(&Turn{Request: &protocol.Request{Items: opening(t.Items)}}, "").Skip
	}
	// Nothing may come between a call and its result.
	for index < len(t.Items) && (len(t.Items[index].Results) > 0 || index > 0 && t.Items[index-1].FromModel) {
		index++
	}
	return min(index, len(t.Items))
}

// opening returns the items before the model's first.
func opening(items []protocol.Item) []protocol.Item {
	if end := slices.IndexFunc(items, func(item protocol.Item) bool { return item.FromModel }); end >= 0 {
		return items[:end]
	}
	return items
}
