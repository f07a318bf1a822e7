package api

import (
	"net/http"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// The routes for an agent that runs inside its session's sandbox.
var (
	// RunAgentRoute starts a session's agent, or lets it go on from the head. Cancelling it stops the machine.
	RunAgentRoute = Route[RunAgent, AgentState]{http.MethodPost, "/v1/sessions/{session}/agent"}
	// RetryAgentRoute branches at a step, and runs the agent on from there.
	RetryAgentRoute = Route[RetryAgent, AgentState]{http.MethodPost, "/v1/refs/{ref}/retry"}
	// AttachAgentRoute joins the agent at a step, on a new branch unless the step is a head. It
	// streams both ways at once: the request is lines of AgentInput, and the reply is lines of
	// Message. Ending the request leaves the agent running.
	AttachAgentRoute = Route[AgentInput, AgentState]{http.MethodPost, "/v1/refs/{ref}/attach"}
)

// NewAgent is the agent of a new session. It starts with the first call to run it or attach to it.
type NewAgent struct {
	sessions.ResidentAgent
	// Files is the ID of an upload with its settings, to unpack in Home.
	Files string `json:"files,omitempty"`
	Home  string `json:"home,omitempty"`
}

// The vendors whose protocols an agent may speak.
const (
	Anthropic = "anthropic"
	OpenAI    = "openai"
)

// ModelAccess lets the recorder call a model for an agent. Its keys stay in the recorder's memory.
type ModelAccess struct {
	// URL replaces the address that the session has, and those in Vendors.
	URL string `json:"url,omitempty"`
	// MaxCalls replaces the session's cap. Zero means none.
	MaxCalls *int `json:"max_calls,omitempty"`
	// Vendors may have the keys anthropic and openai.
	Vendors map[string]Vendor `json:"vendors,omitempty"`
}

// Vendor is how the user reaches one vendor's models.
type Vendor struct {
	BaseURL string `json:"base_url,omitempty"`
	Key     string `json:"key,omitempty"`
	// KeyKind is api_key, the default, or bearer or subscription.
	KeyKind KeyKind           `json:"key_kind,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

// KeyKind says how a key is presented.
type KeyKind string

// The kinds of key.
const (
	APIKey          KeyKind = "api_key"
	BearerToken     KeyKind = "bearer"
	SubscriptionKey KeyKind = "subscription"
)

// RunAgent asks for an agent to work with nobody attached.
type RunAgent struct {
	Access ModelAccess `json:"access,omitzero"`
	// Prompt is a message from the user, which this and every later request of the agent then carries.
	Prompt string `json:"prompt,omitempty"`
	// Model replaces the one that the agent asks for, from now on.
	Model string `json:"model,omitempty"`
	// Detach answers at once. Otherwise the answer comes when the agent has ended or waits for its user.
	Detach bool `json:"detach,omitempty"`
}

// RetryAgent asks for a branch, and for its agent to run.
type RetryAgent struct {
	Branch
	RunAgent
}

// AgentInput is one line from an attached client. Every field is optional.
type AgentInput struct {
	// Access counts in the first line only, and only if the agent has to be woken.
	Access ModelAccess `json:"access,omitzero"`
	// Name and Trust count in the first line only, and ask for a branch even at a head.
	Name  string `json:"name,omitempty"`
	Trust bool   `json:"trust,omitempty"`
	TerminalInput
	// End closes the standard input of an agent on pipes.
	End bool `json:"end,omitempty"`
	// Signal is sent to the agent, by Linux's number.
	Signal int `json:"signal,omitempty"`
}

// AgentState says where an agent stands.
type AgentState struct {
	Session jsonview.Session `json:"session"`
	// ExitCode is null until it has ended.
	ExitCode *int `json:"exit_code"`
	// Waiting is set if it waits for its user.
	Waiting bool `json:"waiting"`
	// ModelFailure says why its last model call got no whole reply, if it got none. OutOfCalls is set if that was the cap on its calls.
	ModelFailure string `json:"model_failure,omitempty"`
	OutOfCalls   bool   `json:"out_of_calls,omitempty"`
}
