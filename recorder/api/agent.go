package api

import "github.com/stepwind/stepwind/sessions"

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

// AgentInput is one line from an attached client. Every field is optional.
type AgentInput struct {
	// Access counts in the first line only, and only if the agent has to be woken.
	Access ModelAccess `json:"access,omitzero"`
	TerminalInput
	// End closes the standard input of an agent on pipes.
	End bool `json:"end,omitempty"`
	// Signal is sent to the agent, by Linux's number.
	Signal int `json:"signal,omitempty"`
}

// AgentState says where an agent stands.
type AgentState struct {
	// ExitCode is null until it has ended.
	ExitCode *int `json:"exit_code"`
	// Waiting is set if it waits for its user.
	Waiting bool `json:"waiting"`
}
