package app

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

var languages = []string{"sh", "python", "node"}

// Run asks for code, and runs it after a step.
func (e *Env) Run(at sessions.Position) {
	start := ui.Snippet{Lang: cmp.Or(at.Step.Lang, "sh")}
	if len(e.history) > 0 {
		start.Lang = e.history[len(e.history)-1].Lang
	}
	help := fmt.Sprintf("Runs as step %d of %s.", at.Step.Number+1, at.Session.Name)
	if !at.IsHead() {
		help = fmt.Sprintf("Runs on a new branch, %s.", at.BranchName(e.Catalog.taken)) + memoryCaveat(at.Step)
	} else if e.Catalog.WouldHold(at.Session.ID, "") {
		help = fmt.Sprintf("%s is paused, so this runs at once on a throwaway fork, and is not recorded.", at.Session.Name)
	}
	e.askCode("Run at "+at.String(), help, start, at)
}

func (e *Env) amend(at sessions.Position) {
	e.Resolve(at.Session.Ref(at.Step.Number-1), func(before sessions.Position) {
		help := fmt.Sprintf("Runs in place of step %d on a new branch, %s.", at.Step.Number, before.BranchName(e.Catalog.taken))
		start := ui.Snippet{Lang: cmp.Or(at.Step.Lang, "sh"), Code: at.Step.Command}
		e.askCode("Edit "+at.String(), help+memoryCaveat(before.Step), start, before)
	})
}

func (e *Env) askCode(title, help string, start ui.Snippet, at sessions.Position) {
	e.AskCode(ui.CodePrompt{Title: title, Help: help, Start: start, Languages: languages, History: e.history, Accept: func(code ui.Snippet) {
		e.history = append(slices.DeleteFunc(e.history, func(old ui.Snippet) bool { return old == code }), code)
		if session, _ := e.Catalog.Session(at.Session.ID); session.Head == at.Step.ID && e.Catalog.WouldHold(session.ID, code.Code) {
			e.RunAside(session, code)
			return
		}
		e.continueFrom(at, false, func(session sessions.Session) { e.exec(session, code) })
	}})
}

// continueFrom finds a session whose head is a step: its own, or else a new branch.
func (e *Env) continueFrom(at sessions.Position, mustBranch bool, then func(sessions.Session)) {
	// An agent may have moved the head on since the step was selected.
	if session, _ := e.Catalog.Session(at.Session.ID); session.Head == at.Step.ID && !mustBranch {
		e.ShowStep(session.ID, Head)
		then(session)
		return
	}
	name := at.BranchName(e.Catalog.taken)
	e.branchAs(at, name, func() {
		if branch, ok := e.Catalog.Named(name); ok {
			then(branch)
		}
	})
}

// exec runs code with no time limit, since the user is there to interrupt it.
func (e *Env) exec(session sessions.Session, code ui.Snippet) {
	// Events would miss the start of the output if this is what starts the daemon.
	running := &Running{Snippet: code, Number: session.Steps + 1, Started: time.Now(), ours: true}
	e.Catalog.running[session.ID] = running
	e.Catalog.Changed()
	var step jsonview.Step
	e.Attempt("Running "+ui.Summary(code.Code), func(ctx context.Context, listener api.Listener) (err error) {
		listener.Output = func(chunk sessions.Chunk) {
			chunk.Data = slices.Clone(chunk.Data)
			e.Loop.Post(func() { running.add(chunk) })
		}
		step, err = e.Client.Exec(ctx, session.Name, api.NewExec(code.Lang, code.Code, 0), listener)
		return err
	}, func(err error) {
		if e.Catalog.running[session.ID] == running {
			delete(e.Catalog.running, session.ID)
		}
		e.Catalog.Changed()
		if err != nil {
			e.Fail(err)
			return
		}
		e.Say("Recorded " + session.Ref(step.Step))
	})
}
