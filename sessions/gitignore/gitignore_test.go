package gitignore_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/gitignore"
)

func write(t *testing.T, dir, name, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
}

func git(t *testing.T, dir string, args ...string) string {
	command := exec.Command("git", args...)
	command.Dir = dir
	output, err := command.Output()
	require.NoError(t, err, args)
	return string(output)
}

func repository(t *testing.T) (home, dir string) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git, which these results are compared with, is not installed")
	}
	home, dir = t.TempDir(), t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(home, ".gitconfig"))
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	git(t, dir, "init", "-q")
	return home, dir
}

// requireSameAsGit walks a folder, and compares what the rules leave with what git does.
func requireSameAsGit(t *testing.T, dir, prefix string, rules gitignore.Rules, message string) {
	var kept []string
	var walk func(below string, rules gitignore.Rules)
	walk = func(below string, rules gitignore.Rules) {
		own, _ := os.ReadFile(filepath.Join(dir, below, ".gitignore"))
		rules = rules.With(prefix+below, own)
		entries, err := os.ReadDir(filepath.Join(dir, below))
		require.NoError(t, err)
		for _, entry := range entries {
			switch name := below + entry.Name(); {
			case name == ".git" || rules.Match(prefix+name, entry.IsDir()):
			case entry.IsDir():
				walk(name+"/", rules)
			default:
				kept = append(kept, name)
			}
		}
	}
	walk("", rules)
	slices.Sort(kept)
	require.Equal(t, strings.TrimSuffix(git(t, dir, "ls-files", "-z", "--others", "--exclude-standard"), "\x00"), strings.Join(kept, "\x00"), message)
}

func TestPatternsMeanWhatTheyDoToGit(t *testing.T) {
	_, dir := repository(t)
	for _, name := range []string{"a.log", "keep.log", "#x", "!x", "sp ", "]", "-", "7", "{a,b}", "build/x", "a/build", "a/b/c.log", "a/b/a/b/d", "a/x/y/b/e", "doc/a.md", "doc/sub/b.md"} {
		write(t, dir, name, "")
	}
	for _, file := range []string{
		"*.log\n!keep.log", "\ufeff*.log\r\nbuild/\r\n", "/*.log", "build", "/build", "#x\n\\!x", "\\#x", "sp\\ \n7  ", "sp ", "doc/*.md", "doc/**", "doc/**\n!doc/a.md",
		"doc/\n!doc/a.md", "**/b", "a/**/b", "a/**/b/d", "**/a/b/*", "a/**/", "a**g", "**", "*\n!*/\n!*.md", "[]-]", "[!a-z]", "[[:digit:]]", "[[:punct:]]", "[a", "{a,b}", "?", "/", "!", "7\\",
	} {
		write(t, dir, ".gitignore", file)
		requireSameAsGit(t, dir, "", gitignore.Rules{}, file)
	}
}

func TestASubfolderOfAWorktreeGetsTheRulesAroundIt(t *testing.T) {
	home, main := repository(t)
	git(t, main, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-q", "--allow-empty", "-m", "start")
	top := filepath.Join(t.TempDir(), "linked")
	git(t, main, "worktree", "add", "-q", top)
	write(t, home, ".gitconfig", "[core]\n\texcludesFile = ~/ignored\n")
	write(t, home, "ignored", "*.swp\n")
	write(t, main, ".git/info/exclude", "private\n")
	write(t, top, ".gitignore", "*.log\n/top\n")
	write(t, top, "s[1]/.gitignore", "dist/\n/api/out\n!keep.log\n")
	dir := filepath.Join(top, "s[1]", "api")
	for _, name := range []string{"a.swp", "private", "a.log", "keep.log", "top", "out", "x/out", "x/dist/a", "dist"} {
		write(t, dir, name, "")
	}
	_, patterns := gitignore.Outside(filepath.Join(dir, "x", "dist"))
	require.Empty(t, patterns)
	prefix, patterns := gitignore.Outside(dir)
	require.Equal(t, "s[1]/api/", prefix)
	requireSameAsGit(t, dir, prefix, gitignore.Rules{}.With("", []byte(strings.Join(patterns, "\n"))), "")
}
