package sessions

import (
	"slices"
	"time"

	"github.com/stepwind/stepwind/sessions/blob"
)

// MaxArguments bounds a call's arguments, in bytes.
const MaxArguments = 128 << 20

// Call is the tool call behind a step that came from a transcript.
type Call struct {
	// ID and Tool are the agent's own names for the call and for its tool.
	ID   string `cbor:"ID,omitzero"`
	Tool string `cbor:"Tool,omitzero"`
	// Arguments holds the tool's input, as JSON.
	Arguments blob.Blob `cbor:"Arguments,omitzero"`
	// Replay holds a replay.Action: how to make the call again.
	Replay blob.Blob `cbor:"Replay,omitzero"`
	// Submitted holds the diff that the run handed in after this call: see Submission.
	// It is a pointer because a zero Blob is not left out, and would change the ID of every step.
	Submitted *blob.Blob `cbor:"Submitted,omitzero"`

	// Refused is set if the call never took effect: it was denied, invalid, or an edit that did not apply.
	Refused bool `cbor:"Refused,omitzero"`
	// Failed is set if the tool ran and reported an error, with or without an exit code.
	Failed bool `cbor:"Failed,omitzero"`
	// Unfinished is set if the transcript does not show the call ending.
	Unfinished bool `cbor:"Unfinished,omitzero"`
	// SubAgent names the sub-agent of a resident agent that the step belongs to, if it does to one.
	SubAgent string `cbor:"SubAgent,omitzero"`
}

// SubmittedBlob returns Submitted, or the empty blob.
func (c Call) SubmittedBlob() blob.Blob {
	if c.Submitted == nil {
		return blob.Blob{}
	}
	return *c.Submitted
}

// Origin says where an imported session came from.
type Origin struct {
	// Format names the kind of transcript, and Path the file, if it was one.
	Format string `cbor:"Format"`
	Path   string `cbor:"Path,omitzero"`
	// Key recognises the run when it is imported again.
	Key string `cbor:"Key"`
	// Timeout is the agent's limit on each command, if the transcript names one.
	Timeout time.Duration `cbor:"Timeout,omitzero"`

	// Caller is the ID of the session that started this sub-agent, at its step CallerStep.
	Caller     string `cbor:"Caller,omitzero"`
	CallerStep int    `cbor:"CallerStep,omitzero"`
	// Continues is set if this is no sub-agent, but the rest of the caller's own run.
	Continues bool `cbor:"Continues,omitzero"`
	// Rewound is set on a branch that holds a part of the conversation that the user took back.
	Rewound bool `cbor:"Rewound,omitzero"`
}

// SubAgents finds the sessions that an imported one started, by the number of the step that did.
func SubAgents(r Reader, caller Session) (map[int][]Session, error) {
	if caller.Origin == nil {
		return nil, nil
	}
	all, err := r.Sessions()
	slices.SortFunc(all, func(a, b Session) int { return a.Created.Compare(b.Created) })
	called := map[int][]Session{}
	for _, session := range all {
		if origin := session.Origin; origin != nil && origin.Caller == caller.ID && session.Parent == "" {
			called[origin.CallerStep] = append(called[origin.CallerStep], session)
		}
	}
	return called, err
}
