package jsonview

import "github.com/stepwind/stepwind/sessions"

// ResidentAgent is the JSON form of the agent in a session's sandbox.
type ResidentAgent struct {
	Program string `json:"program"`
	// Kind is claude or codex for the programs that Stepwind knows.
	Kind     string `json:"kind,omitempty"`
	Terminal bool   `json:"terminal"`
	// OneShot is set if it is known never to wait for its user.
	OneShot bool `json:"one_shot"`
}

func newResidentAgent(agent *sessions.ResidentAgent) *ResidentAgent {
	if agent == nil || len(agent.Args) == 0 {
		return nil
	}
	return &ResidentAgent{Program: agent.Args[0], Kind: agent.Kind, Terminal: agent.Terminal, OneShot: agent.OneShot}
}
