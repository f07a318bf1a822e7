// Package dockerfile reads a Dockerfile with BuildKit's parser, and checks that Stepwind can build it.
package dockerfile

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/stepwind/stepwind/sessions"
)

// File is a parsed Dockerfile.
type File struct {
	// Stages have their BaseName expanded. Target is the index of the one to build.
	Stages []instructions.Stage
	Target int
	// Args holds the KEY=VALUE pairs of the ARG instructions before the first FROM.
	Args []string
	Lex  *shell.Lex

	// Images lists what the target needs besides other stages.
	Images []string
	// Notices name the instructions that have no effect.
	Notices []string
}

// Parse reads a Dockerfile. The args give values to its ARG instructions, and an empty target is the last stage.
func Parse(text string, args map[string]string, target string) (*File, error) {
	f, err := parse(text, args, target)
	if err != nil {
		return nil, sessions.Errorf(sessions.ErrInvalid, "Dockerfile: %w", err)
	}
	return f, nil
}

func parse(text string, args map[string]string, target string) (*File, error) {
	parsed, err := parser.Parse(strings.NewReader(strings.ReplaceAll(text, "\r\n", "\n")))
	if err != nil {
		return nil, err
	}
	stages, globals, err := instructions.Parse(parsed.AST, linter.New(&linter.Config{}))
	if err != nil {
		return nil, err
	}
	f := &File{Stages: stages, Target: len(stages) - 1, Lex: shell.NewLex(parsed.EscapeToken)}
	for _, side := range []string{"TARGET", "BUILD"} {
		f.Args = append(f.Args, side+"OS=linux", side+"ARCH="+runtime.GOARCH, side+"PLATFORM="+platform)
	}
	unused := maps.Clone(args)
	for _, global := range globals {
		for _, arg := range global.Args {
			value, given := args[arg.Key]
			if !given && arg.Value != nil {
				if value, err = f.expand(*arg.Value); err != nil {
					return nil, err
				}
			}
			if delete(unused, arg.Key); given || arg.Value != nil {
				f.Args = append(f.Args, arg.Key+"="+value)
			}
		}
	}
	for _, stage := range stages {
		for _, command := range stage.Commands {
			if declared, ok := command.(*instructions.ArgCommand); ok {
				for _, arg := range declared.Args {
					delete(unused, arg.Key)
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		f.Notices = append(f.Notices, fmt.Sprintf("no ARG is named %s, so its value is not used", name))
	}
	if target != "" {
		if f.Target = f.StageNamed(target, len(stages)); f.Target < 0 {
			return nil, fmt.Errorf("it has no stage named %q", target)
		}
	} else if f.Target < 0 {
		return nil, fmt.Errorf("it has no FROM")
	}
	return f, f.check(f.Target, map[int]bool{})
}

const platform = "linux/" + runtime.GOARCH

func (f *File) expand(word string) (string, error) {
	expanded, _, err := f.Lex.ProcessWord(word, shell.EnvsFromSlice(f.Args))
	return expanded, err
}

// StageNamed returns the index of the stage that has a name or a number, among those before another. It is -1 if there is none.
func (f *File) StageNamed(name string, before int) int {
	if number, err := strconv.Atoi(name); err == nil && number >= 0 && number < before {
		return number
	}
	return slices.IndexFunc(f.Stages[:before], func(s instructions.Stage) bool { return s.Name != "" && strings.EqualFold(s.Name, name) })
}

// check goes through a stage and those that it needs.
func (f *File) check(index int, seen map[int]bool) (err error) {
	if seen[index] {
		return nil
	}
	seen[index] = true
	stage := &f.Stages[index]
	needs := func(name string) error {
		if earlier := f.StageNamed(name, index); earlier >= 0 {
			return f.check(earlier, seen)
		}
		if !slices.Contains(f.Images, name) {
			f.Images = append(f.Images, name)
		}
		return nil
	}
	if stage.BaseName, err = f.expand(stage.BaseName); err != nil {
		return err
	}
	if wanted, _ := f.expand(stage.Platform); wanted != "" && !strings.HasPrefix(wanted, platform) {
		return fmt.Errorf("line %d: FROM --platform=%s is not supported, as this machine runs %s", stage.Location[0].Start.Line, wanted, platform)
	}
	if stage.BaseName == "" || stage.BaseName == "scratch" {
		return fmt.Errorf("line %d: FROM %q is not supported, as a sandbox needs an image with a shell", stage.Location[0].Start.Line, stage.BaseName)
	}
	if err := needs(stage.BaseName); err != nil {
		return err
	}
	for _, command := range stage.Commands {
		line, name := command.Location()[0].Start.Line, strings.ToUpper(command.Name())
		if what := unsupported(command); what != "" {
			return fmt.Errorf("line %d: %s is not supported", line, what)
		}
		if name == "CMD" || name == "HEALTHCHECK" {
			f.Notices = append(f.Notices, fmt.Sprintf("line %d: %s is left out, as a sandbox runs only what it is asked to", line, name))
		}
		if copying, ok := command.(*instructions.CopyCommand); ok && copying.From != "" {
			if err := needs(copying.From); err != nil {
				return err
			}
		}
	}
	return nil
}

// unsupported names the part of an instruction that cannot be carried out, if there is one.
func unsupported(command instructions.Command) string {
	switch c := command.(type) {
	case *instructions.OnbuildCommand, *instructions.EntrypointCommand:
		return strings.ToUpper(c.Name())
	case *instructions.AddCommand:
		if slices.ContainsFunc(c.SourcePaths, func(source string) bool { return strings.Contains(source, "://") || strings.HasPrefix(source, "git@") }) {
			return "ADD of a URL (fetch it in a RUN)"
		}
	case *instructions.RunCommand:
		// Without a cache mount, the command only takes longer.
		_ = c.Expand(func(word string) (string, error) { return word, nil }) // a bad mount is reported below
		for _, flag := range c.FlagsUsed {
			mounts := instructions.GetMounts(c)
			if flag != "mount" || slices.ContainsFunc(mounts, func(m *instructions.Mount) bool { return m.Type != instructions.MountTypeCache }) {
				return "RUN --" + flag
			}
		}
	}
	return ""
}
