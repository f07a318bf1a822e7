package step

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/secret"
	"github.com/stepwind/stepwind/sessions/store"
)

// Call is an agent's request for a step. Unlike a bare Draft, it can be held at a breakpoint and edited.
// Its Run is nil if the client only asks for leave to do something itself.
type Call struct {
	Draft
	api.Caller
	// Invalid is why the call cannot run. It is reported only after the idempotency
	// key has been looked up, since a repeated request may name an upload that has gone.
	Invalid error

	// Text is what a person may change, and Edited returns the call with that changed.
	Text   string
	Edited func(text string) Call
	// Old is the text that a file edit takes out.
	Old string
	// Begin stands in for Run in a call that goes on outside the session's queue, and is recorded later.
	// It gets the call as it is after any breakpoint.
	Begin func(Call, *machine.Machine) error
	// Cache says whether a stored step may stand in for the call.
	Cache Cache
	// options spells out the rest of the request, for its key.
	options string
	timeout time.Duration
}

// Cache says what a stored step must have kept, for a call to reuse it.
type Cache int

// The kinds of Cache.
const (
	NoCache Cache = iota
	// CacheAll needs the step's memory too.
	CacheAll
	// CacheFiles is for builds, in which only files matter.
	CacheFiles
)

func invalid(format string, args ...any) error {
	return sessions.Errorf(sessions.ErrInvalid, format, args...)
}

// from adds what the harness sent.
func (c Call) from(harness api.Harness) Call {
	c.Caller, c.State, c.Agent = harness.Caller, harness.State, sessions.Agent(harness.Agent)
	if c.Invalid == nil && len(c.State) > 0 {
		c.Invalid = sessions.CheckState(c.State)
	}
	return c
}

// KeyIn covers all of a request but the agent's own words, as a retry may word them anew.
func (c Call) KeyIn(sessionID string, secrets *secret.Set) store.Key {
	if c.IdempotencyKey == "" {
		return store.Key{}
	}
	digest := sha256.New()
	for _, part := range []string{string(c.Kind), c.Lang, c.Command, c.Text, c.Old, c.options, c.Via, string(c.State)} {
		part = secrets.Redact(part) // a digest would let a weak secret be guessed
		fmt.Fprintf(digest, "%d:%s", len(part), part)
	}
	return store.Key{Session: sessionID, Name: secrets.Redact(c.IdempotencyKey), Digest: fmt.Sprintf("%x", digest.Sum(nil))}
}

// WithText returns the call with a person's edit, if that changes anything.
func (c Call) WithText(text string) Call {
	if text == c.Text {
		return c
	}
	edited := c.Edited(text)
	edited.Key = c.Key
	return edited
}

// Decided returns the call that is to be made after a decision at a breakpoint.
func (c Call) Decided(decision sessions.Decision, text string) Call {
	c = c.WithText(text)
	c.Decision = decision
	if decision.Action == sessions.Reject {
		c.Call.Refused = true
		c.Run = func(_ context.Context, a *Attempt) error {
			a.fail(api.ExitRejected, "The user rejected this call, so it was not run: "+decision.Message)
			return nil
		}
	}
	return c
}

func (a *Attempt) fail(code int, reason string) {
	a.ExitCode = &code
	a.Print(sessions.Stderr, []byte(reason+"\n"))
}

// Ask is a call that is not a step, such as an agent's own restore. It becomes one only if it is rejected.
func Ask(request api.Ask) (c Call) {
	c.Caller, c.Kind, c.Command = request.Caller, sessions.KindTool, request.Command
	if request.Command == "" || len(request.Command) > sessions.MaxCommand {
		c.Invalid = invalid("the command must describe the call, in at most %d MiB", sessions.MaxCommand>>20)
	}
	return c
}
