package recorder

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/secret"
	"github.com/stepwind/stepwind/sessions/store"
)

// This file keeps a session's secrets out of all that is stored or sent, other than files and memory.

// keyring holds the secrets that the recorder has been given or has read, by their sessions' SecretsKey.
type keyring struct{ sync.Map }

func (r *Recorder) secretsOf(config sessions.Config) (*secret.Set, error) {
	if set, ok := r.keyring.Load(config.SecretsKey); ok {
		return set.(*secret.Set), nil
	}
	set, err := r.store.Secrets(config.SecretsKey)
	if set != nil {
		r.keyring.Store(config.SecretsKey, set)
	}
	return set, err
}

// redactorOf is for text that has no machine yet. Secrets that cannot be read are reported when it starts.
func (r *Recorder) redactorOf(session sessions.Session) func(string) string {
	set, _ := r.secretsOf(session.Config)
	return set.Redact
}

// takeSecrets gives a new session those of its request, and redacts them from the rest of it.
func (r *Recorder) takeSecrets(request *api.NewSession, config *sessions.Config) error {
	set, err := secret.NewSet(request.Secrets)
	if err != nil {
		return sessions.Errorf(sessions.ErrInvalid, "%w", err)
	} else if set == nil {
		return nil
	}
	for _, pair := range config.Env {
		if name, _, _ := strings.Cut(pair, "="); request.Secrets[name] != "" || set.Redact(pair) != pair {
			return sessions.Errorf(sessions.ErrInvalid, "--env %s would store a secret as it is: pass it only with --secret", set.Redact(name))
		}
	}
	request.Task, request.Labels = set.Redact(request.Task), maps.Clone(request.Labels)
	for key, value := range request.Labels {
		if err := refuseSecret("the label", key, set.Redact); err != nil {
			return err
		}
		request.Labels[key] = set.Redact(value)
	}
	config.Secrets, config.SecretsKey = set.Names(), store.NewSecretsKey()
	r.keyring.Store(config.SecretsKey, set)
	return nil
}

// refuseSecret is for text that must stay as it was typed, and so cannot be redacted.
func refuseSecret(what, text string, redact func(string) string) error {
	if redacted := redact(text); redacted != text {
		return sessions.Errorf(sessions.ErrInvalid, "%s %.200q would store a secret as it is: leave the secret out of it", what, redacted)
	}
	return nil
}

// secretsFor returns the secrets of a machine that is about to start. Memory holds them, so it cannot go on without.
func (r *Recorder) secretsFor(config sessions.Config, from sessions.ResumePoint, listener api.Listener) (*secret.Set, error) {
	set, err := r.secretsOf(config)
	if err != nil && from.Snapshot != nil {
		return nil, &memoryError{err}
	} else if err != nil {
		listener.Say(fmt.Sprintf("%v, so this machine has no %s", err, strings.Join(config.Secrets, " or ")))
	}
	return set, nil
}

// Redacting returns a writer for a log. It takes every secret that the recorder knows out of each write.
func (r *Recorder) Redacting(w io.Writer) io.Writer { return redactingWriter{w, &r.keyring} }

type redactingWriter struct {
	io.Writer
	keyring *keyring
}

func (w redactingWriter) Write(data []byte) (int, error) {
	text := string(data)
	for _, set := range w.keyring.Range {
		text = set.(*secret.Set).Redact(text)
	}
	_, err := io.WriteString(w.Writer, text)
	return len(data), err
}

// secretsHidden masks the secrets of a step that is in no store, and so has no view.
type secretsHidden struct {
	objects object.Getter
	masks   []sessions.Mask
}

func (s secretsHidden) Get(id object.ID) ([]byte, error) {
	data, err := s.objects.Get(id)
	data = slices.Clone(data)
	for _, mask := range s.masks {
		if err == nil && mask.Secret && mask.Block == id {
			secret.Hide(data[mask.Start:mask.End])
		}
	}
	return data, err
}

// flushOutput passes on what was held back as the possible start of a secret. A background job may be in the middle of one.
func (a *attempt) flushOutput() {
	a.emit(sessions.Stdout, a.redactor(sessions.Stdout).Flush())
	a.emit(sessions.Stderr, a.redactor(sessions.Stderr).Flush())
	a.emit(sessions.Background, a.redactor(sessions.Background).Cut())
}

func (a *attempt) redactor(stream sessions.StreamName) *secret.Redactor {
	if a.redactors[stream] == nil {
		if a.redactors[stream] = (&secret.Redactor{Set: a.secrets()}); stream == sessions.Background {
			a.redactors[stream].Cut() // it goes on from the step before
		}
	}
	return a.redactors[stream]
}

func (a *attempt) secrets() *secret.Set {
	if a.sandbox == nil {
		return a.asideSecrets
	}
	return a.sandbox.secrets
}

// redact comes once the action is over, since that needs the command as it was given.
func (a *attempt) redact() {
	a.flushOutput()
	set := a.secrets()
	if set == nil {
		return
	}
	a.Notices = slices.Clone(a.Notices)
	for _, text := range a.Texts() {
		*text.Text = set.Redact(*text.Text)
	}
	if len(a.state) == 0 {
		return
	}
	if a.state = []byte(set.Redact(string(a.state))); sessions.CheckState(a.state) != nil {
		a.state, a.Notices = nil, append(a.Notices, "the harness's state was left out, as a secret could not be taken out of it")
	}
}

func redactResult(set *secret.Set, result *sessions.Result) {
	if result.Text = set.Redact(result.Text); set != nil && result.JSON != nil {
		if result.JSON = []byte(set.Redact(string(result.JSON))); !json.Valid(result.JSON) {
			result.JSON = nil
		}
	}
	if result.Table != nil {
		redactAll(set, result.Table.Columns)
		for _, row := range result.Table.Rows {
			redactAll(set, row)
		}
	}
}

// redact leaves the files alone: their names must be exact, as their contents are.
func (c *captured) redact(set *secret.Set) {
	redactAll(set, c.Read)
	redactAll(set, c.Notices)
	for i := range c.running.Processes {
		c.running.Processes[i].Command = set.Redact(c.running.Processes[i].Command)
	}
	for i := range c.traffic.requests {
		request := &c.traffic.requests[i]
		request.Method, request.Host, request.Path, request.Reason = set.Redact(request.Method), set.Redact(request.Host), set.Redact(request.Path), set.Redact(request.Reason)
	}
}

func redactAll(set *secret.Set, texts []string) {
	for i := range texts {
		texts[i] = set.Redact(texts[i])
	}
}

// redactHeld readies a call for the person who is to decide on it.
func redactHeld(held api.Held, redact func(string) string) api.Held {
	held.Command, held.Text, held.Old = redact(held.Command), redact(held.Text), redact(held.Old)
	held.Agent.Prompt, held.Agent.Reasoning, held.Agent.Reply = redact(held.Agent.Prompt), redact(held.Agent.Reasoning), redact(held.Agent.Reply)
	return held
}

// tellFindings says in one line that a step was flagged.
func tellFindings(findings []sessions.Finding, listener api.Listener) {
	if len(findings) == 1 {
		listener.Say(fmt.Sprint("flagged: ", findings[0]))
	} else if len(findings) > 1 {
		listener.Say(fmt.Sprintf("flagged: %s, and %d more", findings[0], len(findings)-1))
	}
}

// echoDelay is how long a terminal's screen waits to see whether a secret goes on. A typed key must not wait for the next.
const echoDelay = 50 * time.Millisecond

// screen redacts what a terminal draws. None of it is stored.
type screen struct {
	mu       sync.Mutex
	redactor secret.Redactor
	listener api.Listener
	timer    *time.Timer
}

func (s *screen) draw(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.print(s.redactor.Take(data)); s.timer != nil {
		s.timer.Reset(echoDelay)
	} else if s.redactor.Set != nil {
		s.timer = time.AfterFunc(echoDelay, s.flush)
	}
}

func (s *screen) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.print(s.redactor.Flush())
}

func (s *screen) print(data []byte) {
	if len(data) > 0 {
		s.listener.Print(sessions.Chunk{Data: data})
	}
}
