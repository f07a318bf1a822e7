package e2b

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/recorder/internal/build"
	"github.com/stepwind/stepwind/recorder/internal/catalog"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/recorder/internal/uploads"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/image"
)

// readyLimit is how long a template's server has to pass its ready command.
const readyLimit = 10 * time.Minute

// template is a build as the SDKs describe it.
type template struct {
	FromImage, FromTemplate string
	FromImageRegistry       json.RawMessage
	Force                   bool
	Steps                   []instruction
	StartCmd, ReadyCmd      string
}

type instruction struct {
	Type, FilesHash string
	Args            []string
	Force           bool
}

func (i instruction) arg(n int) string {
	if n < len(i.Args) {
		return i.Args[n]
	}
	return ""
}

func (v *server) firstStage(ctx context.Context, b *build.Builder, t template) (stage *build.Stage, err error) {
	from := catalog.Entry{Kind: catalog.Image, Name: t.FromImage}
	if t.FromTemplate != "" {
		if from, err = v.findTemplate(t.FromTemplate); err != nil {
			return nil, err
		}
	}
	if from.Kind != catalog.Image {
		return b.FromStep(from)
	}
	ref, shownAs := from.Name, from.Name
	if name, _ := splitTag(ref); name == "" || name == "e2bdev/base" || name == image.Host && v.Sandbox.ImageName == image.Host {
		ref, shownAs = v.Sandbox.Image, v.Sandbox.ImageName
	} else if ref, err = v.findImage(ctx, ref, b.Listener.Say); err != nil {
		return nil, err
	}
	if stage, err = b.FromImage(ctx, ref, shownAs); err == nil {
		stage.User, stage.Dir = defaultUser, cmp.Or(stage.Dir, defaultHome)
	}
	return stage, err
}

// findImage fetches an image that the store lacks, if the operator allows that. It never takes a name for a path.
func (v *server) findImage(ctx context.Context, ref string, progress func(string)) (string, error) {
	images := storedir.Images(v.Store.Dir())
	if built, err := v.Catalog.Image(ref); built != nil || err != nil || !v.Pull || ref == image.Host {
		return ref, err
	}
	if found, err := images.Find(ref); err == nil {
		return found.ID, nil
	}
	pulled, err := images.Pull(ctx, ref, progress)
	if err != nil {
		return "", err
	}
	return pulled.ID, nil
}

// variable matches what a shell would expand in an ENV's value, and what it would unescape.
var variable = regexp.MustCompile(`\\[$"\\]|\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*(:-[^}]*)?\}`)

func (v *server) carryOut(ctx context.Context, s *build.Stage, i instruction) error {
	switch i.Type {
	case "RUN":
		return s.Run(ctx, i.arg(0), loginShell(s, i.arg(0), i.arg(1)))
	case "USER":
		s.User = i.arg(0)
	case "WORKDIR":
		return s.ChangeDir(ctx, i.arg(0))
	case "ENV", "ARG":
		var set []string
		for pair := range slices.Chunk(i.Args, 2) {
			set = append(set, pair[0]+"="+variable.ReplaceAllStringFunc(pair[len(pair)-1], func(match string) string {
				if match[0] == '\\' {
					return match[1:]
				}
				name, otherwise, _ := strings.Cut(strings.Trim(match, "${}"), ":-")
				return cmp.Or(s.Lookup(name), otherwise)
			}))
		}
		s.Env = slices.Concat(s.Env, set)
	case "COPY":
		return v.copy(ctx, s, i)
	default:
		return unsupported("this instruction")
	}
	return nil
}

// loginShell runs source as E2B does. The image's profile may replace PATH, so the stage's is put back in front.
func loginShell(s *build.Stage, source, user string) guest.Program {
	return guest.Program{Args: []string{"/bin/bash", "-l", "-c", `PATH=` + guest.Quote(s.Lookup("PATH")) + `:$PATH; ` + source}, User: user}
}

func (v *server) openUploaded(hash string) (*uploads.File, error) {
	id, ok := v.uploaded.Load(hash)
	if !ok {
		return nil, notFound("its files have not been uploaded")
	}
	return v.Uploads.Open(id.(string))
}

func (v *server) copy(ctx context.Context, s *build.Stage, i instruction) error {
	file, err := v.openUploaded(i.FilesHash)
	if err != nil {
		return err
	}
	defer file.Close()
	source, err := build.OpenArchive(file)
	if err != nil {
		return err
	}
	what := build.Copy{To: i.arg(1), Owner: cmp.Or(i.arg(2), s.User, defaultUser)}
	if what.Mode, err = build.ParseMode(i.arg(3)); err != nil {
		return err
	}
	// The archive has only what the pattern matched, so all that is below its fixed part is copied.
	from := path.Join("/", i.arg(0))
	if _, err := source.Stat(from); err != nil && strings.ContainsAny(from, "*?[{") {
		from = path.Dir(from[:strings.IndexAny(from, "*?[{")])
	}
	found, err := source.Stat(from)
	if siblings, _ := source.List(path.Dir(from)); err != nil && len(siblings) == 1 && siblings[0].Name == from {
		found, err = siblings[0], nil // a symlink, whose target was not sent
	}
	if err != nil {
		return invalid("%s is not among the uploaded files", i.arg(0))
	}
	what.Items = []build.Item{{Source: source, File: found, Base: path.Base(from)}}
	return s.Copy(ctx, "COPY "+i.arg(0)+" "+i.arg(1), what)
}

// untilReady repeats its argument until that succeeds.
const untilReady = `until said=$(eval "$1" 2>&1); do sleep 0.1; done; printf %s "$said"`

// startServer records a step whose snapshot has the template's start command running and ready.
func startServer(ctx context.Context, s *build.Stage, t template) error {
	if t.StartCmd == "" && t.ReadyCmd == "" {
		return nil
	}
	server, ready := s.Program(loginShell(s, t.StartCmd, "")), s.Program(loginShell(s, untilReady, ""))
	server.ID, server.Followed, ready.Args = programPrefix+rand.Text(), false, append(ready.Args, "ready", cmp.Or(t.ReadyCmd, "true"))
	var c step.Call
	c.Kind, c.Command, c.Inputs = sessions.KindTool, "start "+t.StartCmd, map[string]string{"ready": t.ReadyCmd}
	c.Run = func(ctx context.Context, a *step.Attempt) error {
		client := a.Machine.Guest()
		if _, err := client.StartProgram(ctx, server); err != nil {
			return a.EndFileStep(err)
		}
		waiting, stopWaiting := context.WithTimeout(ctx, readyLimit)
		defer stopWaiting()
		var printed []guest.Output
		output, exited := step.Clipper{Limit: a.Machine.Config.MaxOutput, Emit: func(piece guest.Output) { printed = append(printed, piece) }}, make(chan int)
		go func() {
			// It ends with an error, and a code of zero, if the server is still running.
			code, _ := client.FollowProgram(waiting, server.ID, 0, func(piece guest.ProgramOutput) { output.Add(piece.Output) })
			if code != 0 {
				stopWaiting()
			}
			exited <- code
		}()
		err := build.RunProgram(waiting, a, ready)
		stopWaiting()
		code := <-exited
		output.Flush()
		for _, piece := range printed {
			a.Take(piece)
		}
		if code != 0 {
			a.ExitCode, a.Interrupted = &code, false
		} else if a.Interrupted && ctx.Err() == nil {
			a.Print(sessions.Stderr, fmt.Appendf(nil, "the ready command did not succeed within %s\n", readyLimit))
		}
		return err
	}
	if err := s.Record(ctx, c, false); err != nil {
		return fmt.Errorf("the start command: %w", err)
	}
	return nil
}
