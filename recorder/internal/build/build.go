// Package build runs the instructions of a Dockerfile or of an E2B template as recorded
// steps. Each stage is a session, and reuses the steps that earlier builds have stored.
package build

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/catalog"
	"github.com/stepwind/stepwind/recorder/internal/session"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/image"
)

// The labels of a build's sessions: what is being built, and a digest of its settings and of what its step 0 was made from.
const (
	nameLabel = "build"
	baseLabel = "build.base"
)

// Builder makes the stages of one build. Close it when that has ended.
type Builder struct {
	Sessions *session.Manager
	Listener api.Listener
	Name     string
	// Sandbox gives the stages' backend, limits and hosts.
	Sandbox api.NewSession
	// NoCache runs instructions even if their steps are stored. It may be set part of the way through.
	NoCache bool

	// Steps lists those that have been made or reused.
	Steps  []api.BuildStep
	stages []*Stage
}

// Stage is a session, with the settings that its next instruction gets.
type Stage struct {
	Session sessions.Session
	// Env holds the KEY=VALUE pairs that the build has set. User and Dir are empty until something sets them.
	Env       []string
	User, Dir string

	builder *Builder
	// imageEnv is what its commands get besides Env.
	imageEnv []string
}

var notInName = regexp.MustCompile(`[^\w.-]+`)

func (b *Builder) namePrefix() string {
	return fmt.Sprintf("build-%.100s", notInName.ReplaceAllString(b.Name, "-"))
}

func digest(parts ...any) string {
	data, _ := json.Marshal(parts) // all are plain data
	return fmt.Sprintf("%.16x", sha256.Sum256(data))
}

// FromImage starts a stage on an image that the store has. If an earlier build started the same way, the stage shares its step 0.
func (b *Builder) FromImage(ctx context.Context, ref, shownAs string) (*Stage, error) {
	s := b.Sessions.Store
	built, err := b.Sessions.Catalog.Image(ref)
	if err != nil {
		return nil, err
	}
	request := b.Sandbox
	request.Image, request.ImageName, request.Secrets, request.Labels, request.Task = ref, shownAs, nil, nil, ""
	// A name may come to mean another image.
	meaning := ref
	if built != nil {
		meaning = digest(built.Step, built.Env, built.User, built.Dir)
	} else if found, err := storedir.Images(s.Dir()).Find(ref); err == nil {
		meaning = found.ID
	}
	labels := func(config sessions.Config) map[string]string {
		return map[string]string{nameLabel: b.Name, baseLabel: digest(request, meaning, config)}
	}
	// The label alone proves nothing. A branch inherits it with other hosts or limits, and a bundle or a client of E2B's API can bring any.
	startedAlike := func(old sessions.Session) bool {
		base := old.Labels[baseLabel]
		return base != "" && old.SharedAs == "" && old.Sandbox == nil && base == labels(old.Config)[baseLabel]
	}
	all, err := s.Sessions()
	if err != nil {
		return nil, err
	}
	var started sessions.Session
	if i := slices.IndexFunc(all, startedAlike); i >= 0 && !b.NoCache {
		started, err = b.branch(all[i].ID+"@0", labels(all[i].Config), all[i].Config.AllowHosts)
	} else {
		named := request
		named.Name, named.NamePrefix = "", b.namePrefix()
		started, err = b.Sessions.NewWith(ctx, named, b.Listener, func(d *sessions.Details) { d.Labels = labels(d.Config) })
	}
	if err != nil {
		return nil, err
	}
	stage, img, err := b.newStage(started)
	if err != nil {
		return nil, err
	}
	stage.User, stage.Dir = img.User, img.WorkDir
	if built != nil {
		stage.Env, stage.User, stage.Dir = built.Env, built.User, built.Dir
	}
	return stage, nil
}

// FromStep starts a stage where another stage or a template ended.
func (b *Builder) FromStep(from catalog.Entry) (*Stage, error) {
	started, err := b.branch(from.Step, map[string]string{nameLabel: b.Name}, b.Sandbox.AllowHosts)
	if err != nil {
		return nil, err
	}
	stage, _, err := b.newStage(started)
	stage.Env, stage.User, stage.Dir = slices.Clone(from.Env), from.User, from.Dir
	return stage, err
}

// branch starts no machine, since every step of the stage may turn out to be stored.
func (b *Builder) branch(ref string, labels map[string]string, hosts []string) (branch sessions.Session, err error) {
	at, err := sessions.Resolve(b.Sessions.Store, ref)
	if err != nil {
		return branch, err
	}
	at.Session.Labels, at.Session.Sandbox = labels, nil
	if config := &at.Session.Config; !slices.Equal(config.AllowHosts, hosts) {
		config.AllowHosts, config.Revised = hosts, true
	}
	err = b.Sessions.Store.Update(func(tx *store.Tx) error {
		name, err := tx.FreeName(b.namePrefix())
		if err == nil {
			branch, err = tx.Branch(at, name)
		}
		return err
	})
	b.Sessions.Events.SessionsChanged(branch.ID)
	return branch, err
}

func (b *Builder) newStage(started sessions.Session) (*Stage, *image.Image, error) {
	stage := &Stage{Session: started, builder: b}
	b.stages = append(b.stages, stage)
	img, err := storedir.Images(b.Sessions.Store.Dir()).Open(started.Config.ImageID)
	if err == nil {
		stage.imageEnv = slices.Concat([]string{"PATH=" + image.SystemPath}, img.Env, started.Config.Env)
	}
	return stage, img, err
}

// Close frees the stages' machines.
func (b *Builder) Close() (err error) {
	for _, stage := range b.stages {
		err = errors.Join(err, b.Sessions.Discard(context.Background(), stage.Session.ID))
	}
	return err
}

// Entry describes the stage as it is now.
func (s *Stage) Entry() catalog.Entry {
	return catalog.Entry{Step: s.Session.Head, Session: s.Session.Name, Created: time.Now().UTC(), Env: s.Env, User: s.User, Dir: s.Dir}
}

// Variables returns all the KEY=VALUE pairs that the stage's commands get. Later ones win.
func (s *Stage) Variables() []string { return slices.Concat(s.imageEnv, s.Env) }

// Lookup returns a variable's value.
func (s *Stage) Lookup(name string) string {
	for _, pair := range slices.Backward(s.Variables()) {
		if value, found := strings.CutPrefix(pair, name+"="); found {
			return value
		}
	}
	return ""
}

// Program fills in what the stage gives to a program. Its own Env wins.
func (s *Stage) Program(program guest.Program) guest.Program {
	program.Env, program.Dir, program.User = slices.Concat(s.Env, program.Env), cmp.Or(s.Dir, "/"), cmp.Or(program.User, s.User, "root")
	program.NoInput, program.Followed = true, true
	return program
}

// Run records a program as a step. The command is what the step shows.
func (s *Stage) Run(ctx context.Context, command string, program guest.Program) error {
	program = s.Program(program)
	var c step.Call
	c.Kind, c.Lang, c.Command, c.Subshell = sessions.KindExec, guest.Shell, command, true
	c.Inputs = map[string]string{"user": program.User, "cwd": program.Dir, "digest": digest(program.Args, program.Env)}
	c.Run = func(ctx context.Context, a *step.Attempt) error {
		a.Dir = program.Dir
		return RunProgram(ctx, a, program)
	}
	return s.Record(ctx, c, true)
}

// RunProgram runs a program to its end within a step, and kills it if the context ends.
func RunProgram(ctx context.Context, a *step.Attempt, program guest.Program) error {
	const kill = 9
	client, life := a.Machine.Guest(), context.WithoutCancel(ctx)
	program.ID = rand.Text()
	if _, err := client.StartProgram(life, program); err != nil {
		return a.EndFileStep(err)
	}
	defer context.AfterFunc(ctx, func() { _ = client.SignalProgram(life, program.ID, kill) })() // a failure shows in the following
	output := step.Clipper{Limit: a.Machine.Config.MaxOutput, Emit: a.Take}
	code, err := client.FollowProgram(life, program.ID, 0, func(piece guest.ProgramOutput) { output.Add(piece.Output) })
	output.Flush()
	if err != nil {
		return err
	}
	a.ExitCode, a.Interrupted, a.Duration = &code, ctx.Err() != nil, time.Since(a.Started)
	return client.ForgetProgram(life, program.ID)
}

// Record adds a step to the stage. One that fails ends the build.
func (s *Stage) Record(ctx context.Context, c step.Call, reusable bool) error {
	b := s.builder
	if reusable && !b.NoCache {
		c.Cache = step.CacheFiles
	}
	made, err := b.Sessions.Perform(ctx, s.Session.ID, c, b.Listener)
	if err != nil {
		return err
	}
	s.Session.Head = made.ID
	ref := s.Session.Ref(made.Number)
	b.Steps = append(b.Steps, api.BuildStep{Ref: ref, ID: made.ID, Command: made.Command, Cached: made.Cached})
	if made.Cached {
		b.Listener.Say("reused as " + ref)
	}
	if !made.Failed() {
		return nil
	}
	how := "it was interrupted"
	if made.ExitCode != nil && !made.Interrupted {
		how = fmt.Sprint("it ended with exit code ", *made.ExitCode)
	}
	if stderr, _ := made.Output.Stderr.Read(b.Sessions.Store); len(stderr) > 0 { // the step has it all
		text := strings.TrimSpace(string(stderr))
		how += fmt.Sprintf(" (%.300q)", text[strings.LastIndexByte(text, '\n')+1:])
	}
	return sessions.Errorf(sessions.ErrInvalid, "%s; `stepwind open %s` shows the build at that step", how, ref)
}
