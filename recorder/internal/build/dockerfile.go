package build

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/catalog"
	"github.com/stepwind/stepwind/recorder/internal/dockerfile"
	"github.com/stepwind/stepwind/recorder/internal/session"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/image"
)

var validName = regexp.MustCompile(`^\w[\w./:-]{0,199}$`)

// CheckName says why a name cannot be that of an image or a template, if it cannot.
func CheckName(name string) error {
	if !validName.MatchString(name) || catalog.ImageName(name) == image.Host {
		return sessions.Errorf(sessions.ErrInvalid, "%.100q cannot be the name: give up to 200 letters, digits and any of _ . / : -, other than \"host\"", name)
	}
	return nil
}

// Image builds a Dockerfile, and names the result.
func Image(ctx context.Context, m *session.Manager, request api.Build, listener api.Listener) (built api.Built, err error) {
	if err := CheckName(request.Name); err != nil {
		return built, err
	}
	d := &dockerBuild{Builder: &Builder{Sessions: m, Listener: listener, Name: request.Name, Sandbox: request.Sandbox, NoCache: request.NoCache}, request: request}
	if d.file, err = dockerfile.Parse(request.Dockerfile, request.Args, request.Target); err != nil {
		return built, err
	}
	var uploaded io.ReaderAt = strings.NewReader("")
	if request.Context != "" {
		file, err := m.Uploads.Open(request.Context)
		if err != nil {
			return built, err
		}
		defer file.Close()
		uploaded = file
	}
	if d.context, err = OpenArchive(uploaded); err != nil {
		return built, err
	}
	for _, notice := range d.file.Notices {
		listener.Say(notice)
	}
	d.built = map[int]*dockerStage{}
	defer func() { err = errors.Join(err, d.Close()) }()
	last, err := d.stage(ctx, d.file.Target)
	if err != nil {
		return built, err
	}
	entry := last.Entry()
	entry.Kind, entry.Name = catalog.Image, catalog.ImageName(request.Name)
	built = api.Built{Name: entry.Name, Session: last.Session.Name, Head: entry.Step, Steps: append([]api.BuildStep{}, d.Steps...)}
	return built, m.Publish(entry)
}

type dockerBuild struct {
	*Builder
	request api.Build
	file    *dockerfile.File
	context Source
	built   map[int]*dockerStage
}

type dockerStage struct {
	*Stage
	index int
	shell []string
	// args holds the KEY=VALUE pairs of its ARG instructions.
	args []string
}

// stage builds a stage, unless that has been done.
func (d *dockerBuild) stage(ctx context.Context, index int) (*dockerStage, error) {
	if done := d.built[index]; done != nil {
		return done, nil
	}
	parsed := d.file.Stages[index]
	s, err := d.start(ctx, parsed.BaseName, index)
	if err != nil {
		return nil, err
	}
	d.Listener.Say(fmt.Sprintf("FROM %s, recorded as %s", parsed.BaseName, s.Session.Name))
	for _, command := range parsed.Commands {
		shown, _, _ := strings.Cut(fmt.Sprint(command), "\n")
		d.Listener.Say(shown)
		if err := d.carryOut(ctx, s, command, shown); err != nil {
			return nil, fmt.Errorf("line %d, %.100s: %w", command.Location()[0].Start.Line, shown, err)
		}
	}
	d.built[index] = s
	return s, nil
}

// start begins a stage from an earlier one, or from an image.
func (d *dockerBuild) start(ctx context.Context, from string, index int) (s *dockerStage, err error) {
	s = &dockerStage{index: index, shell: []string{"/bin/sh", "-c"}}
	earlier := d.file.StageNamed(from, index)
	if earlier < 0 {
		s.Stage, err = d.FromImage(ctx, cmp.Or(d.request.Images[from], from), from)
		return s, err
	}
	base, err := d.stage(ctx, earlier)
	if err == nil {
		s.shell, s.args = base.shell, slices.Clone(base.args)
		s.Stage, err = d.FromStep(base.Entry())
	}
	return s, err
}

func (d *dockerBuild) carryOut(ctx context.Context, s *dockerStage, command instructions.Command, shown string) error {
	variables := shell.EnvsFromSlice(slices.Concat(s.Variables(), s.args, s.Env))
	if err := d.expand(command, variables); err != nil {
		return err
	}
	switch c := command.(type) {
	case *instructions.EnvCommand:
		for _, pair := range c.Env {
			s.Env = append(slices.Clip(s.Env), pair.Key+"="+pair.Value)
		}
	case *instructions.ArgCommand:
		for _, arg := range c.Args {
			value, known := d.request.Args[arg.Key]
			if !known && arg.Value != nil {
				value, known = *arg.Value, true
			} else if !known {
				value, known = shell.EnvsFromSlice(d.file.Args).Get(arg.Key)
			}
			if known {
				s.args = append(s.args, arg.Key+"="+value)
			}
		}
	case *instructions.UserCommand:
		s.User = c.User
	case *instructions.ShellCommand:
		s.shell = c.Shell
	case *instructions.WorkdirCommand:
		return s.ChangeDir(ctx, c.Path)
	case *instructions.RunCommand:
		source, args := s.commandLine(c)
		return s.Run(ctx, source, guest.Program{Args: args, Env: slices.Concat(s.args, s.Env)})
	case *instructions.AddCommand:
		return d.copy(ctx, s, shown, instructions.CopyCommand{SourcesAndDest: c.SourcesAndDest, Chown: c.Chown, Chmod: c.Chmod}, true)
	case *instructions.CopyCommand:
		return d.copy(ctx, s, shown, *c, false)
	}
	return nil
}

// expand replaces the variables in an instruction. In a here-document, quotes stay as they are.
func (d *dockerBuild) expand(command instructions.Command, variables shell.EnvGetter) error {
	with := func(lex shell.Lex) instructions.SingleWordExpander {
		return func(word string) (string, error) {
			expanded, _, err := lex.ProcessWord(word, variables)
			return expanded, err
		}
	}
	if c, ok := command.(instructions.SupportsSingleWordExpansion); ok {
		if err := c.Expand(with(*d.file.Lex)); err != nil {
			return err
		}
	}
	if c, ok := command.(instructions.SupportsSingleWordExpansionRaw); ok {
		raw := *d.file.Lex
		raw.SkipProcessQuotes = true
		return c.ExpandRaw(with(raw))
	}
	return nil
}

// runScript runs its argument as a file, for the sake of its first line.
const runScript = `f=/tmp/.stepwind-script.$$; printf %s "$1" > "$f" && chmod +x "$f" && "$f"; code=$?; rm -f "$f"; exit $code`

// commandLine returns a RUN as shell source, and the program that carries it out.
func (s *dockerStage) commandLine(c *instructions.RunCommand) (source string, args []string) {
	if !c.PrependShell {
		return guest.Quote(c.CmdLine...), c.CmdLine
	}
	source = strings.Join(c.CmdLine, " ")
	if len(c.Files) > 0 && parser.MustParseHeredoc(source) != nil { // the here-document is the whole script
		if source = c.Files[0].Data; c.Files[0].Chomp {
			source = parser.ChompHeredocContent(source)
		}
		if strings.HasPrefix(source, "#!") {
			return source, []string{"/bin/sh", "-c", runScript, "sh", source}
		}
	} else {
		for _, file := range c.Files {
			source += "\n" + file.Data + file.Name
		}
	}
	return source, append(slices.Clone(s.shell), source)
}

func (d *dockerBuild) copy(ctx context.Context, s *dockerStage, shown string, c instructions.CopyCommand, unpack bool) (err error) {
	what, source, place := Copy{To: c.DestPath, Owner: cmp.Or(c.Chown, "0:0")}, d.context, "the build's folder, or .dockerignore leaves it out"
	if _, err := strconv.Atoi(c.Chown); err == nil {
		what.Owner += ":" + c.Chown
	}
	if c.From != "" {
		if source, err = d.filesOf(ctx, c.From, s.index); err != nil {
			return err
		}
		if place = c.From; c.Chown == "" {
			what.Owner = ""
		}
	}
	if what.Mode, err = ParseMode(c.Chmod); err != nil {
		return err
	}
	for _, pattern := range c.SourcePaths {
		items, err := Match(source, pattern)
		if err != nil {
			return err
		} else if len(items) == 0 && !strings.ContainsAny(pattern, "*?[") {
			return sessions.Errorf(sessions.ErrInvalid, "%s is not in %s", pattern, place)
		}
		what.Items = append(what.Items, items...)
	}
	for i, item := range what.Items {
		if unpack && isArchive(item.File) {
			contents, err := d.unpack(&what.Items[i])
			if err != nil {
				return err
			}
			defer contents.Close()
		}
	}
	for _, text := range c.SourceContents {
		what.Items = append(what.Items, Item{File: Text(text.Path, text.Data), Base: text.Path})
	}
	if len(what.Items) > 1 {
		what.To += "/"
	}
	return s.Copy(ctx, shown, what)
}

func (d *dockerBuild) filesOf(ctx context.Context, name string, before int) (Source, error) {
	build := func() (*dockerStage, error) { return d.start(ctx, name, before) }
	if earlier := d.file.StageNamed(name, before); earlier >= 0 {
		build = func() (*dockerStage, error) { return d.stage(ctx, earlier) }
	}
	s, err := build()
	if err != nil {
		return nil, err
	}
	return s.Files()
}

// isArchive reports whether a file of the build's folder is a tar archive, which ADD unpacks.
func isArchive(file File) bool {
	if file.Typeflag != tar.TypeReg {
		return false
	}
	plain, err := decompress(file)
	if err == nil {
		_, err = tar.NewReader(plain).Next()
	}
	return err == nil
}

func decompress(file File) (io.Reader, error) {
	content, err := file.Open() // one of the build's folder needs no closing
	if err != nil {
		return nil, err
	}
	return Decompressed(content)
}

// unpack replaces an archive with its contents, which can be read until the result is closed.
func (d *dockerBuild) unpack(item *Item) (io.Closer, error) {
	plain, err := decompress(item.File)
	if err != nil {
		return nil, err
	}
	spooled, err := d.Sessions.Uploads.Spool(plain)
	if err != nil {
		return nil, err
	}
	if item.Source, err = OpenArchive(spooled); err == nil {
		item.File, err = item.Source.Stat("/")
	}
	if err != nil {
		return nil, errors.Join(err, spooled.Close())
	}
	return spooled, nil
}
