// Package watch records Claude Code as it works on the host. Its hooks report
// each tool call, and the workspace is compared with the step before. There is
// no sandbox and no daemon, so the steps have files but no memory.
package watch

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/store"
)

// The events that are hooked.
const (
	promptEvent       = "UserPromptSubmit"
	startEvent        = "PreToolUse"
	successEvent      = "PostToolUse"
	failureEvent      = "PostToolUseFailure"
	stopEvent         = "Stop"
	subAgentStopEvent = "SubagentStop"
)

var events = []string{promptEvent, startEvent, successEvent, failureEvent, stopEvent, subAgentStopEvent}

const (
	maxEvent = 64 << 20
	// A hook stops reading files after readTime, and gives up after hookTime, before Claude Code would.
	readTime, hookTime, claudeTimeout = 8 * time.Second, 20 * time.Second, 30 * time.Second
)

// Options say what to record, and where.
type Options struct {
	// Store is the store's directory.
	Store string
	// Project is the workspace. If it is empty, the directory of the session's first event is.
	Project string
	// Ignored also records the files that git ignores.
	Ignored bool
	// Image is what the steps restore on, if not the host image.
	Image string
}

type event struct {
	Name       string `json:"hook_event_name"`
	Session    string `json:"session_id"`
	Prompt     string `json:"prompt"`
	DurationMS int64  `json:"duration_ms"`
	// Background lists what goes on after a turn. It is nil if the event does not say.
	Background []json.RawMessage `json:"background_tasks"`
	importer.ClaudeCall
}

// Hook records the event that Claude Code wrote to input. It returns in time
// whatever happens, and may then leave work behind: the process should exit.
func Hook(ctx context.Context, input io.Reader, options Options) error {
	ctx, cancel := context.WithTimeoutCause(ctx, hookTime, fmt.Errorf("it took more than %v", hookTime))
	defer cancel()
	done := make(chan error, 1)
	go func() {
		defer func() {
			if fault := recover(); fault != nil {
				done <- fmt.Errorf("internal error: %v", fault)
			}
		}()
		done <- handle(ctx, input, options)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func handle(ctx context.Context, input io.Reader, options Options) (err error) {
	e, err := readEvent(input)
	if err != nil || !slices.Contains(events, e.Name) {
		return err
	}
	s, err := store.Open(options.Store)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	w := &watcher{ctx: ctx, store: s, options: options, readUntil: time.Now().Add(readTime), claudeSession: e.Session}
	unlock, err := w.state.load(ctx, s.Dir(), e.Session)
	if err != nil {
		return err
	}
	defer unlock()
	w.state.Project = cmp.Or(w.state.Project, options.Project, e.Dir)
	w.state.noteWorktree(e.Dir)
	return errors.Join(w.handle(e), w.state.save())
}

func readEvent(input io.Reader) (e event, err error) {
	data, err := io.ReadAll(io.LimitReader(input, maxEvent+1))
	if err != nil {
		return e, err
	}
	if len(data) > maxEvent {
		return e, fmt.Errorf("the event is over the limit of %d MiB", maxEvent>>20)
	}
	if err := json.Unmarshal(data, &e); err != nil {
		return e, fmt.Errorf("the input is not a hook's event: %w", err)
	}
	if e.Name == "" || e.Session == "" {
		return e, errors.New("the event lacks its hook_event_name or its session_id")
	}
	if e.Tool == "" && (e.Name == startEvent || e.Name == successEvent || e.Name == failureEvent) {
		return e, errors.New("the event lacks its tool_name")
	}
	return e, nil
}

func (w *watcher) handle(e event) error {
	switch e.Name {
	case startEvent:
		return w.start(e)
	case successEvent, failureEvent:
		return w.finish(e)
	case subAgentStopEvent:
		return w.settle(func(c call) bool { return c.SubAgent != "" && c.SubAgent == e.SubAgent })
	}
	// Between turns only sub-agents in the background are still at work. Where the
	// event does not list them, a call that is still waiting for one shows that it was not there.
	subAgentsOver := !w.state.Background && slices.ContainsFunc(w.state.Calls, call.delegates)
	if e.Background != nil {
		w.state.Background, subAgentsOver = len(e.Background) > 0, len(e.Background) == 0
	}
	err := w.settle(func(c call) bool { return c.SubAgent == "" || subAgentsOver })
	if e.Name == promptEvent {
		w.state.Prompt = e.Prompt
	}
	return err
}

func (w *watcher) start(e event) error {
	if err := w.settle(nil); err != nil {
		return err
	}
	var err error
	if !slices.ContainsFunc(w.state.Calls, call.writes) {
		err = w.recordOutsideChanges()
	}
	w.take(e.ClaudeCall) // in case the hooks are installed twice
	w.state.Calls = append(w.state.Calls, call{e.ClaudeCall, time.Now()})
	return err
}

func (w *watcher) finish(e event) error {
	ended := call{e.ClaudeCall, w.take(e.ClaudeCall).Started}
	if ended.Started.IsZero() && e.ID != "" && e.ID == w.state.LastCall {
		return nil
	}
	// The time since the call's start includes any wait for the user's permission.
	if took := time.Duration(e.DurationMS) * time.Millisecond; took > 0 || ended.Started.IsZero() {
		ended.Started = time.Now().Add(-max(took, 0))
	}
	if e.Name == failureEvent {
		ended.Error = cmp.Or(ended.Error, new(""))
	} else if ended.Response == nil {
		ended.Response = json.RawMessage(`""`)
	}
	ended.ID = cmp.Or(ended.ID, rand.Text())
	return errors.Join(w.settle(nil), w.recordCall(ended, true))
}

// take removes a call from those under way. Older versions give calls no ID.
func (w *watcher) take(c importer.ClaudeCall) (taken call) {
	if i := slices.IndexFunc(w.state.Calls, func(other call) bool { return other.ID == c.ID && other.Tool == c.Tool }); i >= 0 {
		taken = w.state.Calls[i]
		w.state.Calls = slices.Delete(w.state.Calls, i, i+1)
	}
	return taken
}

// settle records the calls whose end no hook reports: those that the transcript
// shows were refused, and those that are known to be over.
func (w *watcher) settle(over func(call) bool) (err error) {
	for _, c := range slices.Clone(w.state.Calls) {
		if over != nil && over(c) || w.wasRefused(c) {
			w.take(c.ClaudeCall)
			err = errors.Join(err, w.recordCall(c, false))
		}
	}
	return err
}
