package toolchain

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// switcher is pyenv, or a tool made after it, whose shims choose a version each time that they run.
type switcher struct{ name, versionFile string }

var switchers = []switcher{{"pyenv", ".python-version"}, {"rbenv", ".ruby-version"}, {"nodenv", ".node-version"}}

func (s switcher) root(home string) string {
	return location(strings.ToUpper(s.name)+"_ROOT", home, "."+s.name)
}

// chosen returns the bin directories of the versions that the shims would run in dir.
func (s switcher) chosen(home, dir string) (bins []string) {
	root := s.root(home)
	names := strings.Split(os.Getenv(strings.ToUpper(s.name)+"_VERSION"), ":")
	if names[0] == "" {
		text, _ := os.ReadFile(cmp.Or(findUp(dir, s.versionFile), filepath.Join(root, "version"))) // with none, it is the system's
		names = strings.Fields(string(text))
	}
	for _, name := range names {
		if name == "system" {
			break
		}
		bin := filepath.Join(root, "versions", newestMatch(filepath.Join(root, "versions"), name), "bin")
		if filepath.IsLocal(name) && exists(bin) {
			bins = append(bins, bin)
		}
	}
	return bins
}

// newestMatch completes a version such as 3.12 to the latest one installed in dir.
func newestMatch(dir, version string) string {
	if exists(filepath.Join(dir, version)) {
		return version
	}
	best, newest := version, -1
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		rest, matches := strings.CutPrefix(entry.Name(), version+".")
		if patch, err := strconv.Atoi(rest); matches && err == nil && patch > newest {
			best, newest = entry.Name(), patch
		}
	}
	return best
}

// searchPath returns PATH, with the versions that shims stand for put before them. Shims are slow in a
// sandbox, and choose by files that it does not have.
func (f *finder) searchPath(ctx context.Context) (search []string) {
	dir := f.Workspace
	if dir == "" {
		dir, _ = os.Getwd() // without it, the global versions count
	}
	add := func(dirs ...string) {
		for _, dir := range dirs {
			if filepath.IsAbs(dir) && !slices.Contains(search, filepath.Clean(dir)) {
				search = append(search, filepath.Clean(dir))
			}
		}
	}
	for _, entry := range filepath.SplitList(os.Getenv("PATH")) {
		if physical(entry) == filepath.Join(miseHome(f.home), "shims") {
			add(f.askMise(ctx, dir)...)
			continue
		}
		for _, switcher := range switchers {
			if physical(entry) == filepath.Join(switcher.root(f.home), "shims") {
				add(switcher.chosen(f.home, dir)...)
			}
		}
		add(entry)
	}
	return search
}

// askMise returns the directories that mise's shims stand for. Its settings stay outside, as they can hold secrets.
func (f *finder) askMise(ctx context.Context, dir string) []string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	command := exec.CommandContext(ctx, "mise", "bin-paths")
	command.Dir, command.Env = dir, append(os.Environ(), "MISE_OFFLINE=1")
	listed, err := command.Output()
	if err != nil {
		f.notices = append(f.notices, fmt.Sprintf("mise's tools were not brought, as `mise bin-paths` failed: %v", err))
	}
	return strings.Split(string(listed), "\n")
}
