// Package demo records a small agent in a real sandbox, against a scripted model. It fails because
// of something it did several steps earlier, and passes when it is retried from before that.
// An experiment then finds that step by experiment.
package demo

import (
	"archive/tar"
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/why"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/vmm/guest"
)

//go:embed project
var project embed.FS

//go:embed agent.py
var agentSource string

// stepTimeout is long enough for an emulated machine.
const stepTimeout = 5 * time.Minute

// Recorded names what the demo made.
type Recorded struct {
	Failed string `json:"failed"`
	Passed string `json:"passed"`
	// Mistake is the step of Failed that doomed it.
	Mistake int `json:"mistake"`
	// Why is what the experiment found, if there was one.
	Why *why.Result `json:"why,omitempty"`
}

// Progress hears the demo as it happens. No field may be nil.
type Progress struct {
	Notice func(string)
	Story  func(string)
	// Step is told whether the step's output is part of the story.
	Step func(step jsonview.Step, showOutput bool)
}

type director struct {
	client   *client.Client
	progress Progress
	listener api.Listener
}

// Record makes the two sessions. The request and local say what to run on.
func Record(ctx context.Context, c *client.Client, local client.Local, request api.NewSession, progress Progress) (Recorded, error) {
	return record(ctx, c, local, request, progress, false)
}

// RecordAndExplain is Record, and then a search for the step that doomed the first session.
func RecordAndExplain(ctx context.Context, c *client.Client, local client.Local, request api.NewSession, progress Progress) (Recorded, error) {
	return record(ctx, c, local, request, progress, true)
}

func record(ctx context.Context, c *client.Client, local client.Local, request api.NewSession, progress Progress, explain bool) (recorded Recorded, err error) {
	d := director{c, progress, api.Listener{Notice: progress.Notice}}
	url, stopModel, err := serveModel()
	if err != nil {
		return recorded, err
	}
	defer stopModel()
	progress.Story("An agent gets a sandbox and a task: " + task)
	failed, err := d.start(ctx, local, request, url)
	if err != nil {
		return recorded, err
	}
	outcome, err := c.Trial(ctx, failed.ID, api.Trial{Exec: api.NewExec("", "command -v python3", stepTimeout)}, d.listener)
	if err != nil {
		return recorded, err
	}
	m, play, fork := pythonMemory, player(d.playInside), 1 // the task is the agent's first step
	if outcome.Stdout == "" {
		m = shellMemory
	}
	var outside func(from int) []move
	if outcome.Stdout == "" || c.Remote() {
		progress.Notice("the demo's agent needs Python in the image and its model on the same host, so its calls are made from outside")
		play, fork = d.playOutside, 0
		outside = func(from int) []move { return slices.Concat(opening(m), rest(m, from < recorded.Mistake))[from:] }
	}
	fork += len(opening(m))
	recorded.Failed, recorded.Mistake = failed.Name, fork+2
	if err := d.finish(ctx, failed, "fail", play(ctx, failed, slices.Concat(opening(m), rest(m, false)), false)); err != nil {
		return recorded, err
	}
	if _, err := c.Note(ctx, fmt.Sprint(failed.Name, "@", recorded.Mistake), "This throws away two real orders."); err != nil {
		return recorded, err
	}

	progress.Story(fmt.Sprintf("It failed because of step %d. Bring it back at step %d, memory and all, and tell it: %s", recorded.Mistake, fork, hint))
	passed, err := d.branch(ctx, failed.Name, fork)
	if err != nil {
		return recorded, err
	}
	recorded.Passed = passed.Name
	if err = d.finish(ctx, passed, "pass", play(ctx, passed, rest(m, true), true)); err == nil && explain {
		recorded.Why, err = d.explain(ctx, recorded, outside)
	}
	return recorded, err
}

func (d director) start(ctx context.Context, local client.Local, request api.NewSession, modelURL string) (none jsonview.Session, err error) {
	archive, err := projectArchive()
	if err != nil {
		return none, err
	}
	upload, err := d.client.Upload(ctx, bytes.NewReader(archive))
	if err != nil {
		return none, err
	}
	defer d.client.DeleteUpload(upload)
	request.Name, request.NamePrefix, request.Task, request.Workspace, local.NoToolchain = "demo", "demo", task, upload.ID, true
	request.Agent = &api.NewAgent{ResidentAgent: sessions.ResidentAgent{
		Args: []string{"python3", "-B", "-c", `import os; exec(os.environ.pop("AGENT"))`, task}, OneShot: true, ModelURL: modelURL,
		Env: []string{"ANTHROPIC_BASE_URL=http://" + guest.ModelAddress, "AGENT=" + agentSource},
	}}
	session, err := d.client.NewFrom(ctx, local, request, d.listener)
	if errors.Is(err, sessions.ErrConflict) {
		request.Name = ""
		session, err = d.client.NewFrom(ctx, local, request, d.listener)
	}
	return session, err
}

func (d director) branch(ctx context.Context, from string, step int) (jsonview.Session, error) {
	before := fmt.Sprint(from, "@", step)
	session, err := d.client.Branch(ctx, before, api.Branch{Name: from + "-fixed"}, d.listener)
	if errors.Is(err, sessions.ErrConflict) {
		session, err = d.client.Branch(ctx, before, api.Branch{}, d.listener)
	}
	return session, err
}

// finish gives a session that was played without a failure its verdict, and stops its machine.
func (d director) finish(ctx context.Context, session jsonview.Session, verdict string, err error) error {
	if err == nil {
		_, err = d.client.Mark(ctx, session.ID, api.Mark{Verdict: verdict})
	}
	if err == nil {
		_, err = d.client.Stop(ctx, session.ID)
	}
	return err
}

func projectArchive() ([]byte, error) {
	files, err := fs.Sub(project, "project")
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	// Not AddFS, which would keep the read-only modes of embedded files.
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(files, name)
		if err == nil {
			err = w.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))})
		}
		if err == nil {
			_, err = w.Write(content)
		}
		return err
	})
	err = errors.Join(err, w.Close())
	return archive.Bytes(), err
}
