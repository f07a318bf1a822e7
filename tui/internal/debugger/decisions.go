package debugger

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/tui/internal/keys"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

func (s *Screen) pause() {
	s.env.Change("Pausing", func(ctx context.Context, _ api.Listener) error {
		owner, err := s.env.Owner()
		if err == nil {
			_, err = s.env.Client.Pause(ctx, s.session.ID, api.Pause{Owner: owner})
		}
		return err
	}, func() {})
}

func (s *Screen) resume() {
	request := api.Decide{Continue: true}
	if s.set.Held != nil {
		request.Try = api.Try{Call: s.set.Held.ID, Edit: s.draft}
	}
	s.decide(request)
}

// decide needs no answer, since the step that comes of it is the new head.
func (s *Screen) decide(request api.Decide) {
	s.env.Change("Running the call", func(ctx context.Context, _ api.Listener) error {
		_, err := s.env.Client.Decide(ctx, s.session.ID, request)
		return err
	}, func() {})
}

func (s *Screen) try(held api.Held) {
	var step jsonview.Step
	request := api.Try{Call: held.ID, Edit: s.draft}
	s.env.Change("Trying the call on a fork", func(ctx context.Context, listener api.Listener) (err error) {
		step, err = s.env.Client.Try(ctx, s.session.ID, request, listener)
		return err
	}, func() { s.showTrial("Tried on a throwaway fork", step) })
}

// RunAside runs the user's own code on a throwaway fork, where no breakpoint holds it.
func (s *Screen) RunAside(code ui.Snippet) {
	var outcome api.Outcome
	session := s.target()
	ref := session.Ref(session.Steps)
	s.env.Change("Running "+ui.Summary(code.Code)+" on a fork", func(ctx context.Context, listener api.Listener) (err error) {
		outcome, err = s.env.Client.Trial(ctx, ref, api.Trial{Exec: api.NewExec(code.Lang, code.Code, 0)}, listener)
		return err
	}, func() {
		s.showTrial("Your code, on a throwaway fork", jsonview.Step{
			Lang: code.Lang, Command: code.Code, ExitCode: outcome.ExitCode, Stdout: outcome.Stdout, Stderr: outcome.Stderr, Notices: outcome.Notices,
		})
		verb := "Ran"
		if outcome.Interrupted {
			verb = "Interrupted"
		}
		s.env.Say(verb + " on a throwaway fork of " + ref + ": nothing is recorded")
	})
}

func (s *Screen) edit(held api.Held) {
	original := ui.Snippet{Lang: held.Lang, Code: held.Text}
	start := original
	if s.draft != nil {
		start.Code = *s.draft
	}
	s.env.AskCode(ui.CodePrompt{
		Title: "Edit the held call", Start: start, History: []ui.Snippet{original}, Languages: []string{held.Lang},
		Help:   fmt.Sprintf("%s runs it in the call's place, and the history keeps both. %s tries it on a fork first.", keys.Accept, keys.TryInput),
		Accept: func(code ui.Snippet) { s.decide(api.Decide{Try: api.Try{Call: held.ID, Edit: &code.Code}}) },
		Try: func(code ui.Snippet) {
			if s.set.Held == nil || s.set.Held.ID != held.ID {
				s.env.Refuse("That call is no longer held")
				return
			}
			s.draft = &code.Code
			s.showCall()
			s.try(held)
		},
	})
}

func (s *Screen) reject(held api.Held) {
	s.env.Ask(ui.Prompt{Title: "Reject the held call", Help: "The agent gets this message in place of a result.", Accept: func(message string) error {
		s.decide(api.Decide{Try: api.Try{Call: held.ID}, Reject: &message})
		return nil
	}})
}

func (s *Screen) addCondition() {
	add := func(condition sessions.Condition) {
		s.env.Change("Adding the condition", func(ctx context.Context, _ api.Listener) (err error) {
			if condition.Owner, err = s.env.Owner(); err == nil {
				_, err = s.env.Client.Break(ctx, s.session.ID, condition)
			}
			return err
		}, func() {})
	}
	ask := func(on sessions.Trigger, help string) func() {
		return func() {
			s.env.Ask(ui.Prompt{Title: "Pause on a " + string(on), Help: help, Accept: func(pattern string) error {
				add(sessions.Condition{On: on, Pattern: pattern})
				return nil
			}})
		}
	}
	s.env.Choose("Add a condition", "Pause on what? It lasts until you quit.",
		ui.Choice{Key: "c", Label: "a command", Do: ask(sessions.OnCommand, "A regular expression, such as: rm -rf|git push")},
		ui.Choice{Key: "f", Label: "a failed step", Do: func() { add(sessions.Condition{On: sessions.OnFailure}) }},
		ui.Choice{Key: "p", Label: "a changed path", Do: ask(sessions.OnPath, "A file, a directory or a glob, such as: tests/**")})
}

func (s *Screen) deleteCondition() {
	last := s.set.Conditions[len(s.set.Conditions)-1].ID
	s.env.Ask(ui.Prompt{Title: "Delete a condition", Help: "Its number.", Value: strconv.Itoa(last), Accept: func(text string) error {
		id, err := strconv.Atoi(text)
		if err != nil {
			return errors.New("give the condition's number")
		}
		s.env.Change("Deleting the condition", func(ctx context.Context, _ api.Listener) error {
			_, err := s.env.Client.Clear(ctx, s.session.ID, id)
			return err
		}, func() {})
		return nil
	}})
}
