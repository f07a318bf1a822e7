package gitignore

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-ini/ini"
)

// Outside finds the repository that holds a folder, given by its real absolute path. It returns the folder's place there, such as
// "services/api/", and the patterns that apply to it from outside it: the user's own, info/exclude, and each .gitignore above it.
// The patterns are written as if at the repository's top. There are none outside a repository, or in a folder that it ignores and so knows nothing of.
func Outside(dir string) (prefix string, patterns []string) {
	top := dir
	for !exists(filepath.Join(top, ".git")) {
		if top == filepath.Dir(top) {
			return "", nil
		}
		top, prefix = filepath.Dir(top), filepath.Base(top)+"/"+prefix
	}
	common := commonDir(top)
	patterns = append(lines(read(excludesFile(common))), lines(read(filepath.Join(common, "info", "exclude")))...)
	above := ""
	for name := range strings.FieldsFuncSeq(prefix, func(r rune) bool { return r == '/' }) {
		for _, line := range lines(read(filepath.Join(top, above, ".gitignore"))) {
			patterns = append(patterns, fromTop(above, line))
		}
		above += name + "/"
		if (Rules{}).With("", []byte(strings.Join(patterns, "\n"))).Match(strings.TrimSuffix(above, "/"), true) {
			return prefix, nil
		}
	}
	return prefix, patterns
}

var literal = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// fromTop rewrites a pattern that was found in dir.
func fromTop(dir, line string) string {
	if dir == "" {
		return line
	}
	p, glob := parse(line)
	if !p.anchored {
		glob = anyDepth + "/" + glob
	}
	line = "/" + literal.Replace(dir) + glob
	if p.negated {
		line = "!" + line
	}
	if p.dirOnly {
		line += "/"
	}
	return line
}

// commonDir follows a submodule's or a linked worktree's .git file to the directory with the repository's settings.
func commonDir(top string) string {
	follow := func(from, to string) string {
		if to = strings.TrimSpace(to); filepath.IsAbs(to) {
			return to
		}
		return filepath.Join(from, to)
	}
	dir := filepath.Join(top, ".git")
	if target, ok := strings.CutPrefix(string(read(dir)), "gitdir:"); ok {
		dir = follow(top, target)
	}
	return follow(dir, string(read(filepath.Join(dir, "commondir"))))
}

// excludesFile returns core.excludesFile, or git's default for it.
func excludesFile(gitDir string) string {
	home, _ := os.UserHomeDir() // with none there are no such files
	settings := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join("/", home, ".config")), "git")
	configs := []string{filepath.Join(settings, "config"), filepath.Join("/", home, ".gitconfig")}
	if chosen := os.Getenv("GIT_CONFIG_GLOBAL"); chosen != "" {
		configs = []string{chosen}
	}
	file := filepath.Join(settings, "ignore")
	for _, config := range append(configs, filepath.Join(gitDir, "config")) {
		if parsed, err := ini.LoadSources(ini.LoadOptions{Insensitive: true, SkipUnrecognizableLines: true}, read(config)); err == nil {
			file = cmp.Or(parsed.Section("core").Key("excludesfile").String(), file)
		}
	}
	if rest, ok := strings.CutPrefix(file, "~/"); ok {
		return filepath.Join(home, rest)
	}
	return file
}

// read gives nothing for a file that is absent or unreadable, which git passes over too.
func read(path string) []byte {
	data, _ := os.ReadFile(path)
	return data
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
