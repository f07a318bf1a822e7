package cause

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/rerun"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

func (t *Tools) askRerun(at sessions.Position) {
	session, number := at.Session, at.Step.Number
	choices := []ui.Choice{{Key: "a", Label: "all", Do: func() { t.askWhere(at, rerun.Options{}) }}}
	question := "Run all of its steps again in a sandbox, as a new session."
	if number > 0 {
		question += fmt.Sprintf(" Or see what happens if step %d is changed.", number)
		choices = append(choices, ui.Choice{Key: "s", Label: fmt.Sprint("skip ", number), Do: func() { t.askWhere(at, rerun.Options{Skips: []int{number}}) }})
	}
	if at.Step.Kind == sessions.KindExec {
		choices = append(choices, ui.Choice{Key: "e", Label: fmt.Sprint("edit ", number), Do: func() {
			t.Env.AskCode(ui.CodePrompt{
				Title: "Edit " + at.String(), Help: "Runs in place of this step, and the later steps follow.",
				Start: ui.Snippet{Lang: at.Step.Lang, Code: at.Step.Command}, Languages: []string{at.Step.Lang},
				Accept: func(code ui.Snippet) { t.askWhere(at, rerun.Options{Edits: map[int]string{number: code.Code}}) },
			})
		}})
	}
	t.Env.Choose("Rerun "+session.Name, question, choices...)
}

// askWhere asks for the new session's name and, for a transcript, for what its sandbox starts with.
func (t *Tools) askWhere(at sessions.Position, options rerun.Options) {
	env, session := t.Env, at.Session
	ask := func(help, value string, take func(string) error, then func()) func() {
		return func() {
			env.Ask(ui.Prompt{Title: "Rerun " + session.Name, Help: help, Value: value, Accept: func(text string) error {
				err := take(strings.TrimSpace(text))
				if err == nil {
					then()
				}
				return err
			}})
		}
	}
	next := func() { t.rerun(session, options) }
	if !at.Step.HasFiles && session.Config.Image != "" {
		next = ask("The image to run on: the transcript's, or another such as host.", session.Config.Image, func(image string) error {
			if image != session.Config.Image { // a transcript's own may not be taken for a local path
				options.Local.Image = image
			}
			return nil
		}, next)
	}
	if !at.Step.HasFiles {
		next = ask("A directory with the project as it was before the run. Leave it empty for none.", "", func(dir string) (err error) {
			dir = env.ExpandHome(dir)
			if options.Local.Workspace = dir; dir != "" {
				_, err = os.Stat(dir)
			}
			return err
		}, next)
	}
	ask("The name of the new session.", t.freeName(session.Name+"-rerun"), func(name string) error {
		options.Name = name
		return env.Catalog.CheckFree(name)
	}, next)()
}

func (t *Tools) freeName(base string) string {
	for n, name := 2, base; ; n, name = n+1, fmt.Sprint(base, n) {
		if _, taken := t.Env.Catalog.Named(name); !taken {
			return name
		}
	}
}

func (t *Tools) rerun(source sessions.Session, options rerun.Options) {
	env, s := t.Env, t.newScreen("rerun", termtext.Line(source.Name+" as "+options.Name))
	options.OnStart = func(setup rerun.Setup) {
		text := termtext.Line(ui.Join(" · ", setup.Backend, "image "+setup.Image, setup.WorkDir, strings.Join(setup.Env, " ")))
		env.Loop.Post(func() { s.banner = func(int) string { return env.Theme.Muted.Paint(text) } })
	}
	options.OnStep = func(step rerun.Step) {
		env.Loop.Post(func() {
			cursor := s.list.Cursor()
			if cursor == len(s.findings)-1 {
				cursor++
			}
			s.show(append(s.findings, rerunFinding(env.Theme, options.Name, step)), cursor)
		})
	}
	var report rerun.Report
	s.work("Rerunning "+source.Name, func(ctx context.Context, listener api.Listener) (err error) {
		options.Listener = listener
		report, err = rerun.Runner{Reader: env.Reader, Client: env.Client, Images: env.Images}.Run(ctx, source.Name, options)
		return err
	}, func() {
		run := report.Runs[0]
		s.status = env.Theme.Good.Paint("no step departed")
		if first := slices.IndexFunc(run.Steps, func(step rerun.Step) bool { return step.Status == rerun.Departed }); first >= 0 {
			s.status = env.Theme.Warn.Paint(termtext.Count(run.Count(rerun.Departed), "step") + " departed")
			s.list.Select(first)
		}
		if options.IsWhatIf() {
			env.Resolve(source.Name, func(before sessions.Position) {
				env.Resolve(options.Name, func(after sessions.Position) { env.ShowComparison(before, after) })
			})
		}
	})
}

func rerunFinding(theme *ui.Theme, session string, step rerun.Step) finding {
	ref, number := step.Source, "-"
	if step.Number > 0 {
		ref, number = fmt.Sprint(session, "@", step.Number), fmt.Sprint(step.Number)
	}
	return finding{
		ref: ref,
		draw: func(int) string {
			ink := map[rerun.Status]ui.Ink{
				rerun.Same: theme.Good, rerun.Departed: theme.Bad, rerun.OtherOutput: theme.Warn, rerun.Skipped: theme.Muted, rerun.Edited: theme.Note,
			}[step.Status]
			return ink.Paint(termtext.Pad(string(step.Status), len(rerun.Departed))) + " " + theme.Muted.Paint(ui.Right(number, 3)) + " " + ui.Summary(step.Command)
		},
		remarks: func(t ui.Theme) (lines ui.Lines) {
			for _, remark := range append([]string{step.Detail}, step.Notices...) {
				lines.Field("", t.Warn, remark)
			}
			return lines
		},
	}
}
