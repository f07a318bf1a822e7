package rerun

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/replay"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/secret"
	"github.com/stepwind/stepwind/vmm/guest"
)

const (
	// maxArgument is below what Linux takes as one argument of a program.
	maxArgument = 100 << 10
	// profile is what a login shell would have read.
	profile = `for __f in /etc/profile ~/.bashrc; do [ -f "$__f" ] && . "$__f"; done >/dev/null 2>&1; unset __f; `
)

// player makes the steps of one run.
type player struct {
	Runner
	*plan
	session      sessions.Session
	editor       replay.Editor
	needsProfile bool
}

func (p *player) play(ctx context.Context, item item) (Step, error) {
	step := Step{Source: item.String(), Command: secret.Mask(cmp.Or(item.edit, item.Step.Command)), Status: Skipped}
	if item.skipped {
		step.Detail = "left out"
		return step, nil
	}
	action, err := replay.Load(p.Reader, item.Step.Record)
	if err != nil {
		return step, err
	}
	var made jsonview.Step
	switch {
	case item.edit != "":
		step.Status = Edited
		made, err = p.substitute(ctx, item, action)
	case item.Step.Call.Refused:
		step.Detail = "it was refused"
	case action.Skip != "":
		step.Detail = action.Skip
	case item.Step.Kind != sessions.KindExec && action.Code+action.Read == "" && len(action.Edits) == 0:
		step.Detail = "only the agent has this tool"
	default:
		step.Status = Same
		made, err = p.repeat(ctx, item, action)
	}
	if step.Status == Skipped { // it still gets a step, so that the numbers match the source's
		made, err = p.Client.Repeat(ctx, p.session.ID, api.Repeat{Step: item.Step.ID, Notices: []string{"not run: " + step.Detail}}, api.Listener{})
	}
	if err != nil {
		return step, err
	}
	if step.Number, step.ExitCode = made.Step, made.ExitCode; step.Status == Same {
		err = p.judge(&step, item, action, made.ID)
	}
	return step, cmp.Or(err, ctx.Err())
}

// substitute runs an edited step, in the original's place if that was plain code.
func (p *player) substitute(ctx context.Context, item item, action replay.Action) (jsonview.Step, error) {
	if item.Step.Kind != sessions.KindExec || action.Code+action.Skip != "" || len(action.Edits) > 0 {
		return p.Client.Exec(ctx, p.session.ID, api.NewExec(guest.Shell, item.edit, p.timeout()), p.outputOnly())
	}
	original := sessions.Record{Lang: item.Step.Lang, Command: item.edit}
	request := api.Repeat{Step: item.Step.ID, Command: item.edit}
	p.addCode(&request, original, action, p.dir(item, action))
	return p.Client.Repeat(ctx, p.session.ID, request, p.outputOnly())
}

func (p *player) repeat(ctx context.Context, item item, action replay.Action) (jsonview.Step, error) {
	request, dir := api.Repeat{Step: item.Step.ID}, p.dir(item, action)
	var changes []replay.Change
	var failure error
	if len(action.Edits) > 0 || action.Read != "" {
		head, err := sessions.Resolve(p.Reader, p.session.ID)
		if err != nil {
			return jsonview.Step{}, err
		}
		view, err := files.Open(p.Reader, p.Images, head)
		if err != nil {
			return jsonview.Step{}, err
		}
		for i, edit := range action.Edits {
			action.Edits[i].Path, action.Edits[i].MoveTo = p.moved(edit.Path), p.moved(edit.MoveTo)
		}
		if action.Read != "" {
			request.Output, failure = show(view, replay.Resolve(dir, p.moved(action.Read)))
		} else {
			changes, failure = p.editor.Apply(dir, action.Edits, func(name string) (*string, error) { return readText(view, name, replay.MaxFile) })
		}
	}
	switch {
	case failure != nil:
		request.Failure = failure.Error()
	case action.Code != "" || item.Step.Kind == sessions.KindExec && len(action.Edits) == 0:
		p.addCode(&request, item.Step.Record, action, dir)
	}
	if len(changes) > 0 {
		upload, err := p.Client.Upload(ctx, pack(changes, &request))
		if err != nil {
			return jsonview.Step{}, err
		}
		defer p.Client.DeleteUpload(upload)
		request.Upload = upload.ID
	}
	return p.Client.Repeat(ctx, p.session.ID, request, p.outputOnly())
}

// outputOnly leaves out a step's notices, which its Step reports.
func (p *player) outputOnly() api.Listener { return api.Listener{Output: p.Listener.Output} }

// moved returns a path in the source's workspace as one in the run's, should the two differ.
func (p *player) moved(name string) string {
	if rest, inside := strings.CutPrefix(name+"/", p.source.Config.WorkDir+"/"); inside && p.source.Config.WorkDir != "" {
		return replay.Resolve(p.session.Config.WorkDir, "./"+rest)
	}
	return name
}

// dir returns where a call starts.
func (p *player) dir(item item, action replay.Action) string {
	workspace := p.session.Config.WorkDir
	if action.Dir == "" && item.Session.Config.WorkDir != p.source.Config.WorkDir {
		return replay.Resolve(workspace, item.Session.Config.WorkDir)
	}
	return replay.Resolve(workspace, p.moved(action.Dir))
}

// addCode has the request run a step's code by its agent's rules for shells and directories.
func (p *player) addCode(request *api.Repeat, step sessions.Record, action replay.Action, dir string) {
	code, lang := cmp.Or(action.Code, step.Command), cmp.Or(step.Lang, guest.Shell)
	timeout := cmp.Or(p.Timeout, action.Timeout, p.timeout())
	if cutShort(step) && step.Duration > 0 && p.Timeout == 0 {
		timeout = min(timeout, max(step.Duration, time.Second))
	}
	if lang == guest.Shell {
		if action.OwnShell {
			code = p.inOwnShell(code, dir)
		}
		if action.Background {
			// The pause lets a server start listening before the next step calls it.
			code = "( (eval " + guest.Quote(code) + ") & ); sleep 1"
			request.Notices = append(request.Notices, "run in the background, as the agent did not wait for it to end")
		}
		if p.needsProfile {
			code, p.needsProfile = profile+code, false
		}
	}
	if strings.Contains(code, "\x00") || len(code) > sessions.MaxCommand {
		request.Failure = fmt.Sprintf("the code cannot be run: it holds a NUL byte, or is over the limit of %d MiB", sessions.MaxCommand>>20)
		return
	}
	request.Run = new(api.NewExec(lang, code, timeout))
}

func (p *player) inOwnShell(code, dir string) string {
	enter := "cd " + guest.Quote(dir)
	if !strings.HasPrefix(dir+"/", p.session.Config.WorkDir+"/") { // no workspace could have brought it
		enter = "mkdir -p " + guest.Quote(dir) + " && " + enter
	}
	if len(code) > maxArgument {
		return "(" + enter + " && eval " + guest.Quote(code) + ")"
	}
	return "(" + enter + ` && exec "${BASH:-sh}" -c ` + guest.Quote(code) + " bash)"
}

// cutShort reports whether a command was ended by a limit or by Ctrl-C.
func cutShort(step sessions.Record) bool {
	return step.TimedOut || step.Interrupted || step.ExitCode != nil && *step.ExitCode == guest.ExitInterrupted
}
