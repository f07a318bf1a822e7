// Package toolchain finds what a user's shell runs from outside the system's directories, so that the host
// image can show it. It runs in the client: the recorder only ever hears the ID of the resulting image.
package toolchain

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/vmm/image"
)

// Request says what to look for. The rest comes from this process's environment.
type Request struct {
	// Workspace is the project's folder on the host, with no symlink in its path. It may be empty.
	Workspace string
	// WorkDir is where the sandbox has its copy.
	WorkDir string
	// With names more files and folders to bring.
	With []string
	// OnlyWith leaves out what PATH and the project lead to.
	OnlyWith bool
}

// Found is a toolchain.
type Found struct {
	image.Additions
	// Notices say what was brought, and what was not.
	Notices []string
}

type finder struct {
	Request
	home     string
	managers []manager
	// brought has the folders and files to show, and links the symlinks that lead to them.
	brought, links map[string]bool
	files          map[string]string
	notices        []string
}

// Find returns what to add to the host image. It fails only if something in With cannot be brought.
func Find(ctx context.Context, request Request) (Found, error) {
	home, _ := os.UserHomeDir() // without one, only absolute locations match
	f := &finder{Request: request, home: physical(home), brought: map[string]bool{}, links: map[string]bool{}, files: map[string]string{}}
	f.managers = knownManagers(f.home)
	search := f.searchPath(ctx)
	if !f.OnlyWith {
		for _, dir := range search {
			f.bringFromPath(dir)
		}
		f.bringForProject()
	}
	for _, name := range f.With {
		if err := f.bringNamed(name, search); err != nil {
			return Found{}, fmt.Errorf("--with %s: %w", name, err)
		}
	}
	env := f.environment(search)
	f.report(search)
	paths := outermost(slices.Concat(slices.Collect(maps.Keys(f.brought)), slices.Collect(maps.Keys(f.links))))
	return Found{image.Additions{Paths: paths, Files: f.files, Env: env}, f.notices}, nil
}

// looseTools install themselves as one file, in a folder that holds the user's own scripts too.
var looseTools = []string{"uv", "uvx", "mise", "micromamba"}

// bringFromPath brings the toolchain that a directory of PATH belongs to, and those that its links lead into.
func (f *finder) bringFromPath(dir string) {
	f.bringToolchainOf(dir)
	entries, _ := os.ReadDir(dir) // PATH often names what is not there
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		if entry.Type() == fs.ModeSymlink && f.bringToolchainOf(name) {
			continue
		}
		if slices.Contains(looseTools, entry.Name()) {
			f.bringItself(name)
		}
	}
}

// bringToolchainOf brings the toolchain that a path leads into, and reports whether there is one.
func (f *finder) bringToolchainOf(name string) bool {
	target, links, err := resolve(name)
	if err != nil || image.ShownByHost(target) || f.inWorkspace(target) {
		return false
	}
	folder := f.folderOf(target)
	if folder == "" || f.bring(folder) != nil {
		return false
	}
	f.addLinks(links)
	return true
}

// bringItself brings what a path leads to, if that may be brought.
func (f *finder) bringItself(name string) {
	if target, links, err := resolve(name); err == nil && f.bring(target) == nil {
		f.addLinks(links)
	}
}

// bringNamed brings a folder as it is, or a program with the folder that it is installed in and its interpreter.
func (f *finder) bringNamed(name string, search []string) error {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		name = filepath.Join(f.home, rest) // shells leave "--with=~/x" as it is
	}
	name, err := filepath.Abs(name)
	if err != nil {
		return err
	}
	target, links, err := resolve(name)
	if err != nil {
		return err
	}
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return errors.New("it is not a file or a directory")
	}
	what := target
	if !info.IsDir() && info.Mode()&0o111 != 0 {
		what = cmp.Or(f.folderOf(target), nodePackageOf(target), target)
		if interpreter := interpreterOf(target, search); interpreter != "" && !f.bringToolchainOf(interpreter) {
			f.bringItself(interpreter)
		}
	}
	if err := f.bring(what); err != nil {
		return err
	}
	f.addLinks(links)
	return nil
}

// bring adds a file or a folder whose path holds no symlink, with whatever it cannot run without.
func (f *finder) bring(name string) error {
	if f.brought[name] || image.ShownByHost(name) || f.inWorkspace(name) {
		return nil
	}
	if err := f.check(name); err != nil {
		return err
	}
	f.brought[name] = true
	f.bringBasePython(name)
	for _, m := range f.managers {
		if m.dir == name && m.needs != "" {
			f.bringItself(m.needs)
		}
	}
	return nil
}

func (f *finder) check(name string) error {
	switch {
	case within(f.home, name):
		return errors.New("that would show your whole home folder; name a folder inside it")
	case within(f.Workspace, name) || within(f.WorkDir, name) || within(name, f.WorkDir):
		return errors.New("it would overlap the workspace; name a folder beside it")
	}
	return image.CheckAddition(name)
}

func (f *finder) addLinks(links []string) {
	for _, link := range links {
		if !image.ShownByHost(link) && !f.inWorkspace(link) && !within(link, f.WorkDir) && image.CheckAddition(link) == nil {
			f.links[link] = true
		}
	}
}

func (f *finder) inWorkspace(name string) bool { return within(name, f.Workspace) }

// has says whether the sandbox will have a path that holds no symlink, or at least something inside it.
func (f *finder) has(name string) bool {
	for _, set := range []map[string]bool{f.brought, f.links} {
		for brought := range set {
			if within(name, brought) || path.Dir(brought) == name {
				return true
			}
		}
	}
	return image.ShownByHost(name) || f.inWorkspace(name)
}

func (f *finder) report(search []string) {
	var brought, left []string
	for _, name := range outermost(slices.Collect(maps.Keys(f.brought))) {
		brought = append(brought, f.short(name))
	}
	for _, dir := range search {
		if entries, _ := os.ReadDir(dir); len(entries) > 0 && !f.has(physical(dir)) && !f.OnlyWith {
			left = append(left, f.short(dir))
		}
	}
	if len(brought) > 0 {
		f.notices = append(f.notices, "brought from this machine, read-only: "+strings.Join(brought, ", "))
	}
	if len(left) > 0 {
		f.notices = append(f.notices, "on your PATH but not brought: "+strings.Join(left, ", ")+"; `--with PATH` brings a folder or a program")
	}
}

func (f *finder) short(name string) string {
	if f.home != "/" && within(name, f.home) {
		return "~" + strings.TrimPrefix(name, f.home)
	}
	return name
}

// interpreterOf returns the program on a script's #! line, or "" if it has none.
func interpreterOf(script string, search []string) string {
	file, err := os.Open(script)
	if err != nil {
		return ""
	}
	defer file.Close()
	line, _ := bufio.NewReader(io.LimitReader(file, 512)).ReadString('\n') // it need not end in one
	line, isScript := strings.CutPrefix(line, "#!")
	words := slices.DeleteFunc(strings.Fields(line), func(word string) bool { return word[0] == '-' || strings.Contains(word, "=") })
	if !isScript || len(words) == 0 {
		return ""
	}
	if path.Base(words[0]) != "env" || len(words) == 1 {
		return words[0]
	}
	for _, dir := range search {
		if program := filepath.Join(dir, words[1]); exists(program) {
			return program
		}
	}
	return ""
}
