package mcp

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

const (
	defaultHistory = 30
	maxHistory     = 100
	commandWidth   = 120
)

type checkpointInput struct {
	Name string `json:"name" jsonschema:"one word, such as before-refactor"`
}

type restoreInput struct {
	To ref `json:"to" jsonschema:"a step number (-1 undoes the last step), a checkpoint, a branch, or BRANCH@STEP"`
}

type branchInput struct {
	From ref    `json:"from,omitempty" jsonschema:"a step number, a checkpoint, a branch or BRANCH@STEP; the current step by default"`
	Name string `json:"name,omitempty" jsonschema:"one word; made up by default"`
}

type historyInput struct {
	Until ref `json:"until,omitempty" jsonschema:"the last step or the branch to list; the current step by default"`
	Limit int `json:"limit,omitempty" jsonschema:"how many steps; 30 by default, and at most 100"`
}

type diffInput struct {
	From ref    `json:"from,omitempty" jsonschema:"a step number, a checkpoint, a branch or BRANCH@STEP; step 0 by default"`
	To   ref    `json:"to,omitempty" jsonschema:"likewise; the current step by default"`
	Path string `json:"path,omitempty" jsonschema:"look only at this file or directory"`
}

func (c call) checkpoint(in checkpointInput) (*sdk.CallToolResult, error) {
	here, err := c.scope.here(c.ctx, true, c.listener)
	if err != nil {
		return nil, err
	}
	step, err := c.client.Tag(c.ctx, here.ID, in.Name)
	return textf("Checkpoint %s is step %d of %s.", in.Name, step.Step, here.Name), err
}

// ask puts a move through the breakpoints: the agent's own, and those of any other
// session that it rewinds. It returns the answer for the agent if the move was rejected.
func (c call) ask(command, rewound string) (*sdk.CallToolResult, error) {
	here, err := c.scope.here(c.ctx, true, c.listener)
	if err != nil {
		return nil, err
	}
	decided, err := c.client.Ask(c.ctx, here.ID, api.Ask{Command: command, Caller: here.caller}, c.listener)
	if err == nil && decided.Step == nil && !slices.Contains([]string{"", here.ID, here.caller.Via}, rewound) {
		decided, err = c.client.Ask(c.ctx, rewound, api.Ask{Command: command}, c.listener)
	}
	if err != nil || decided.Step == nil {
		return nil, err
	}
	return c.present(*decided.Step), nil
}

func (c call) restore(in restoreInput) (*sdk.CallToolResult, error) {
	if in.To == "" {
		return nil, errors.New("say which step, checkpoint or branch to restore")
	}
	at, err := c.scope.resolve(c.ctx, string(in.To))
	if err != nil {
		return nil, err
	}
	rewound := at.session.ID
	if string(in.To) == at.session.Name && at.step.ID == at.session.Head {
		rewound = "" // the agent only moves there
	}
	if rejected, err := c.ask("restore "+at.String(), rewound); rejected != nil || err != nil {
		return rejected, err
	}
	if rewound == "" {
		c.scope.moveTo(at.session)
		return textf("Now in %s, at its step %d.", at.session.Name, at.step.Step), nil
	}
	restored, err := c.client.Restore(c.ctx, at.ref(), api.Revive{}, c.listener)
	if err != nil {
		return nil, err
	}
	c.scope.moveTo(at.session)
	message := fmt.Sprintf("%s is back at step %d.", restored.Session, restored.Step)
	if restored.FilesOnly {
		message += " Only its files came back: processes and variables are lost."
	}
	if restored.KeptAs != nil {
		if kept, err := c.client.Session(c.ctx, *restored.KeptAs); err == nil { // else it has been deleted already
			c.scope.learn(kept.ID)
		}
		message += " The later steps are kept as the branch " + *restored.KeptAs + "."
	}
	return textf("%s", message), nil
}

func (c call) branch(in branchInput) (*sdk.CallToolResult, error) {
	if _, err := c.scope.here(c.ctx, true, c.listener); err != nil {
		return nil, err
	}
	at, err := c.scope.resolve(c.ctx, string(in.From))
	if err != nil {
		return nil, err
	}
	if rejected, err := c.ask(strings.TrimSpace(fmt.Sprint("branch ", at, " ", in.Name)), ""); rejected != nil || err != nil {
		return rejected, err
	}
	branch, err := c.client.Branch(c.ctx, at.ref(), api.Branch{Name: in.Name}, c.listener)
	if err != nil {
		return nil, err
	}
	c.scope.moveTo(branch)
	return textf("Now in the new branch %s, forked from %s. Restore %q to return.", branch.Name, at, at.session.Name), nil
}

func (c call) history(in historyInput) (*sdk.CallToolResult, error) {
	at, err := c.scope.resolve(c.ctx, string(in.Until))
	if errors.Is(err, errNoSteps) {
		return textf("There are no steps yet."), nil
	} else if err != nil {
		return nil, err
	}
	count := min(cmp.Or(max(in.Limit, 0), defaultHistory), maxHistory, at.step.Step)
	log, err := api.StepsRoute.Call(c.ctx, c.client, at.session.ID, api.Range{From: at.step.Step - count + 1, Limit: max(count, 1)}, c.listener)
	if err != nil {
		return nil, err
	}
	steps := log.Steps[:min(count, len(log.Steps))]
	if count == at.step.Step {
		start, err := api.SummaryRoute.Call(c.ctx, c.client, at.session.ID+"@0", api.None{}, c.listener)
		if err != nil {
			return nil, err
		}
		steps = append([]jsonview.Summary{start}, steps...)
	}
	lines := []string{fmt.Sprintf("%s has %s:", at.session.Name, termtext.Count(at.session.Steps, "step"))}
	for _, step := range steps {
		lines = append(lines, historyLine(step))
	}
	branches, err := c.scope.sessions(c.ctx)
	for _, branch := range branches[:min(len(branches), maxHistory)] {
		if branch.ID != at.session.ID {
			lines = append(lines, fmt.Sprintf("branch %s has %s", branch.Name, termtext.Count(branch.Steps, "step")))
		}
	}
	return textf("%s", strings.Join(lines, "\n")), err
}

func historyLine(step jsonview.Summary) string {
	line := "0: the start"
	if step.Step > 0 {
		line = fmt.Sprintf("%d: %s [%s]", step.Step, termtext.Fit(termtext.Line(diffview.OneLine(step.Command)), commandWidth), outcome(step))
	}
	for _, tag := range step.Tags {
		line += " (checkpoint " + tag + ")"
	}
	return line
}

func (c call) diff(in diffInput) (*sdk.CallToolResult, error) {
	from, err := c.scope.resolve(c.ctx, string(cmp.Or(in.From, "0")))
	if err != nil {
		return nil, err
	}
	to, err := c.scope.resolve(c.ctx, string(in.To))
	if err != nil {
		return nil, err
	}
	request := api.Diff{To: to.ref()}
	if in.Path != "" {
		request.Paths = []string{in.Path}
	}
	report, err := c.client.Report(c.ctx, from.ref(), request)
	return textf("%s", clip(clean(report.Text), func(int) string { return "give a path to see one file" })), err
}
