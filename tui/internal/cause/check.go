package cause

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/bisect"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/preview"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// conclusion is what a search came to, and the step to select.
type conclusion struct {
	text string
	step int
}

type method func(context.Context, api.Check, api.Listener) (conclusion, error)

func (t *Tools) askBisect(last sessions.Position) {
	if last.Step.Failed() && last.Step.Lang == "sh" && !strings.Contains(last.Step.Command, "\n") {
		t.check = last.Step.Command
	}
	t.askCheck("Bisect "+last.String(), "A command that fails at this step.", func() {
		t.runCheck("bisect", last, api.Revive{}, func(ctx context.Context, check api.Check, listener api.Listener) (conclusion, error) {
			found, err := api.BisectRoute.Call(ctx, t.Env.Client, last.String(), api.Bisect{Check: check}, listener)
			return conclusion{found.Summary, found.FirstBad}, err
		})
	})
}

func (t *Tools) askProbe(session sessions.Session) {
	t.askCheck("Probe "+session.Name, "A command to try after every step that changed something.", func() {
		t.Env.Resolve(session.Name, func(last sessions.Position) {
			t.runCheck("probe", last, api.Revive{}, func(ctx context.Context, check api.Check, listener api.Listener) (conclusion, error) {
				probed, err := api.ProbeRoute.Call(ctx, t.Env.Client, last.String(), api.Probe{Check: check}, listener)
				found := conclusion{probed.Summary, last.Step.Number}
				if turns := slices.Concat(probed.Fixed, probed.Broken); len(turns) > 0 {
					found.step = slices.Max(turns)
				}
				return found, err
			})
		})
	})
}

func (t *Tools) askCheck(title, help string, then func()) {
	help += " It runs from the workspace, in throwaway forks. Exit code 0 passes, and 125 skips a step."
	t.Env.Ask(ui.Prompt{Title: title, Help: help, Value: t.check, Accept: func(command string) error {
		if strings.TrimSpace(command) == "" {
			return errors.New("give a command, such as: make test")
		}
		t.check = command
		then()
		return nil
	}})
}

// checkScreen lists trials as they end, in the order of their steps.
type checkScreen struct {
	*screen
	last   sessions.Position
	course bisect.Course
}

func (t *Tools) runCheck(name string, last sessions.Position, how api.Revive, find method) {
	env, check := t.Env, client.Check{Command: t.check, Timeout: client.DefaultCheckTimeout, Revive: how}
	s := &checkScreen{screen: t.newScreen(name, "$ "+ui.Summary(check.Command)), last: last}
	s.banner = s.strip
	if how.FilesOnly {
		s.title += " (files only)"
	}
	s.failed = func(err error) {
		if !errors.Is(err, api.ReasonNeedsFilesOnly) || how.FilesOnly {
			env.Fail(err)
			return
		}
		env.Confirm("Check files only", "Check each step's files in a fresh machine, with none of its processes?\n\n"+err.Error(), "files only", func() {
			t.runCheck(name, last, api.Revive{FilesOnly: true}, find)
		})
	}
	var found conclusion
	s.work("Checking "+last.Session.Name, func(ctx context.Context, listener api.Listener) error {
		checker, err := env.Client.NewChecker(ctx, check, listener)
		if err != nil {
			return err
		}
		defer checker.Close()
		found, err = find(ctx, checker.Request(), api.Listener{
			Notice: func(notice string) { env.Loop.Post(func() { env.Say(notice) }) },
			Progress: func(progress api.Progress) {
				trial := bisect.TrialOf(progress.Checked)
				if step, err := env.Reader.Step(trial.Step.ID); err == nil { // else it has been deleted, and keeps its number
					trial.Step = step
				}
				listener.Say(bisect.Progress{Trial: trial, Left: progress.Left}.String())
				env.Loop.Post(func() { s.add(trial) })
			},
		})
		return err
	}, func() {
		s.status = ui.Bold.Paint(termtext.Line(found.text))
		s.list.Select(s.rowOf(found.step))
		env.Say(found.text)
	})
}

func (s *checkScreen) rowOf(step int) int {
	row, _ := slices.BinarySearchFunc(s.course, step, func(t bisect.Trial, step int) int { return t.Step.Number - step })
	return row
}

func (s *checkScreen) add(trial bisect.Trial) {
	row := s.rowOf(trial.Step.Number)
	s.course = slices.Insert(s.course, row, trial)
	s.show(slices.Insert(s.findings, row, finding{
		ref: s.last.Session.Ref(trial.Step.Number),
		draw: func(width int) string {
			t := s.env.Theme
			number := t.Muted.Paint(ui.Right(strconv.Itoa(trial.Step.Number), len(strconv.Itoa(s.last.Step.Number))))
			verdict := inkOf(t, trial.Verdict).Paintf("%s %s", trial.Verdict.Sign(), trial.Verdict)
			return ui.Spread(verdict+"  "+number+" "+app.Command(t, trial.Step.Record), app.Counts(t, trial.Step.Counts), width)
		},
		remarks: func(t ui.Theme) ui.Lines {
			const kept = 8 // so that the step stays in view
			output := preview.Output(t, []sessions.Chunk{{Stream: sessions.Stdout, Data: []byte(trial.Stdout)}, {Stream: sessions.Stderr, Data: []byte(trial.Stderr)}})
			heading := fmt.Sprintf("The check after this step: %s (%s)", trial.Verdict, trial.Ending())
			if len(output) > kept {
				heading, output = fmt.Sprintf("%s; the last %d of %d lines", heading, kept, len(output)), output[len(output)-kept:]
			}
			if trial.Unrestorable {
				output = ui.Message(t.Muted, strings.Join(trial.Notices, "\n"))
			}
			return append(ui.Lines{{Text: inkOf(&t, trial.Verdict).Paint(heading)}}, output...)
		},
	}), row)
}

// strip draws the trials along the timeline. In a long session a cell stands for several steps, and shows the last trial among them.
func (s *checkScreen) strip(width int) string {
	t, end := s.env.Theme, strconv.Itoa(s.last.Step.Number)
	steps := s.last.Step.Number + 1
	cells := slices.Repeat([]string{t.Muted.Paint("·")}, max(min(steps, width-len(end)-3), 1))
	for _, trial := range s.course {
		cells[trial.Step.Number*len(cells)/steps] = inkOf(t, trial.Verdict).Paint(trial.Verdict.Sign())
	}
	return t.Muted.Paint("0 ") + strings.Join(cells, "") + t.Muted.Paint(" "+end)
}

func inkOf(t *ui.Theme, verdict bisect.Verdict) ui.Ink {
	return map[bisect.Verdict]ui.Ink{bisect.Pass: t.Good, bisect.Fail: t.Bad, bisect.Skip: t.Warn}[verdict]
}
