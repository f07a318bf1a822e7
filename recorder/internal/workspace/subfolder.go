package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A subfolder of a repository gets a repository of its own, with the same commits, branches and tags, each
// cut down to the subfolder. The rest of the host's repository stays out of the sandbox.

// histories are tried in turn, since HEAD may be older than the limit, and a partial clone lacks old files.
var histories = [][]string{{"--max-count=2000", "HEAD", "--branches"}, {"--max-count=2000", "HEAD"}, {"--max-count=1", "HEAD"}}

func (c *Copy) addSubfolderRepository(ctx context.Context) (err error) {
	top, _ := os.ReadFile(filepath.Join(c.Source.Dir, IgnoreFile)) // read without error once already, if it exists
	if !c.remakeGit || c.excludes(rules{}.listed.With("", top)).Match(".git", true) {
		return nil
	}
	index, err := hostGit(ctx, c.Source.Dir, "ls-files", "--stage", "-z")
	if err == nil && index == "" {
		return nil // it only happens to lie inside a repository
	}
	if err == nil {
		err = c.makeRepository(ctx, index)
	}
	if err != nil {
		c.options.Notify(fmt.Sprintf("git will not work in the copy, as the folder's history could not be read: %v", err))
		return ctx.Err()
	}
	if c.Source.Prefix != "" {
		c.options.Notify("the workspace is a subfolder, so its git has only " + c.Source.Prefix + " of each commit, under other hashes")
	}
	files := gitFiles{}
	if err := files.add(".", c.scratch); err != nil {
		return err
	}
	c.addGitFiles(entry{name: ".git"}, files)
	return nil
}

func (c *Copy) makeRepository(ctx context.Context, index string) (err error) {
	facts, err := hostGit(ctx, c.Source.Dir, "rev-parse", "--show-object-format", "--git-path", "objects")
	if err != nil {
		return err
	}
	format, objects, _ := strings.Cut(facts, "\n")
	s := subfolder{dir: c.Source.Dir, prefix: c.Source.Prefix, format: format, objects: relativeTo(c.Source.Dir, objects), index: index}
	s.head, _ = hostGit(ctx, s.dir, "rev-parse", "--verify", "--quiet", "HEAD") // there is none before the first commit
	s.branch, _ = hostGit(ctx, s.dir, "symbolic-ref", "--quiet", "HEAD")        // nor when HEAD is detached
	s.head = strings.TrimSpace(s.head)
	for _, history := range histories {
		if err := c.Close(); err != nil {
			return err
		}
		if c.scratch, err = os.MkdirTemp("", "stepwind-git-"); err != nil {
			return err
		}
		s.gitDir = c.scratch
		if err = s.build(ctx, history); err == nil {
			return errors.Join(os.Chmod(c.scratch, 0o755), s.write("info/exclude", rebased(c.Source.Ignore, c.Source.Prefix)))
		}
	}
	return err
}

type subfolder struct {
	// These describe the host's repository.
	dir, prefix, format, objects, index, head, branch string
	// gitDir is the new one.
	gitDir string
}

func (s subfolder) build(ctx context.Context, history []string) error {
	if _, err := s.git(ctx, "", "init", "--quiet", "--bare", "--template=", "--object-format="+s.format); err != nil {
		return err
	}
	if err := s.write(alternatesFile, s.objects+"\n"); err != nil {
		return err
	}
	head := "ref: " + s.branch
	if s.head != "" {
		script, err := s.importScript(ctx, history)
		if err != nil {
			return err
		}
		hash, err := s.git(ctx, script, "fast-import", "--quiet", "--date-format=raw-permissive")
		if err != nil {
			return err
		}
		if s.branch == "" {
			head = hash
		}
	}
	if err := s.write("HEAD", head); err != nil {
		return err
	}
	if _, err := s.git(ctx, s.index, "update-index", "-z", "--index-info"); err != nil {
		return err
	}
	// This takes from the host's repository exactly the objects that are needed.
	if _, err := s.git(ctx, "", "repack", "-a", "-d", "-n", "--quiet", "--no-write-bitmap-index"); err != nil {
		return err
	}
	if _, err := s.git(ctx, "", "config", "core.bare", "false"); err != nil {
		return err
	}
	return os.Remove(filepath.Join(s.gitDir, alternatesFile))
}

type commit struct{ hash, parents, author, committer, message string }

func (s subfolder) commits(ctx context.Context, history []string) (commits []commit, err error) {
	listed, err := hostGit(ctx, s.dir, slices.Concat([]string{
		"log", "-z", "--reverse", "--date-order", "--date=raw", "--encoding=UTF-8", "--no-show-signature", "--format=%H%n%P%n%an <%ae> %ad%n%cn <%ce> %cd%n%B",
	}, history, []string{"--"})...)
	for record := range strings.SplitSeq(listed, "\x00") {
		if lines := strings.SplitN(record, "\n", 5); len(lines) == 5 {
			commits = append(commits, commit{lines[0], lines[1], lines[2], lines[3], lines[4]})
		}
	}
	return commits, err
}

// importScript returns the input to `git fast-import` that makes the commits, and prints the new hash of HEAD.
func (s subfolder) importScript(ctx context.Context, history []string) (string, error) {
	commits, err := s.commits(ctx, history)
	if err != nil {
		return "", err
	}
	var questions strings.Builder
	for _, c := range commits {
		fmt.Fprintf(&questions, "%s:%s\n", c.hash, strings.TrimSuffix(s.prefix, "/"))
	}
	answers, err := s.git(ctx, questions.String(), "cat-file", "--batch-check=%(objecttype) %(objectname)")
	if err != nil {
		return "", err
	}
	trees := strings.Split(answers, "\n")
	if len(trees) != len(commits)+1 {
		return "", errors.New("the folder's name holds a line break")
	}

	const scratchRef = "refs/stepwind"
	var script strings.Builder
	marks := map[string]int{}
	for i, c := range commits {
		marks[c.hash] = i + 1
		fmt.Fprintf(&script, "reset %s\ncommit %[1]s\nmark :%d\nauthor %s\ncommitter %s\ndata %d\n%s\n", scratchRef, i+1, c.author, c.committer, len(c.message), c.message)
		verb := "from"
		for parent := range strings.FieldsSeq(c.parents) {
			if marks[parent] != 0 {
				fmt.Fprintf(&script, "%s :%d\n", verb, marks[parent])
				verb = "merge"
			}
		}
		script.WriteString("deleteall\n")
		if tree, found := strings.CutPrefix(trees[i], "tree "); found {
			fmt.Fprintf(&script, "M 040000 %s \"\"\n", tree)
		}
	}
	if marks[s.head] == 0 {
		return "", errors.New("HEAD is not among the latest commits")
	}
	fmt.Fprintf(&script, "reset %s\n\nget-mark :%d\n", scratchRef, marks[s.head])

	refs, err := hostGit(ctx, s.dir, "for-each-ref", "--format=%(refname) %(objectname) %(*objectname)", "refs/heads", "refs/tags", "refs/remotes")
	for line := range strings.Lines(refs) {
		ref := strings.Fields(line)
		mark := marks[ref[len(ref)-1]]
		if tag, isTag := strings.CutPrefix(ref[0], "refs/tags/"); mark != 0 && isTag && len(ref) == 3 {
			fmt.Fprintf(&script, "tag %s\nfrom :%d\ntagger %s\ndata 0\n", tag, mark, commits[mark-1].committer)
		} else if mark != 0 {
			fmt.Fprintf(&script, "reset %s\nfrom :%d\n", ref[0], mark)
		}
	}
	return script.String(), err
}

func (s subfolder) write(name, text string) error {
	file := filepath.Join(s.gitDir, name)
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	return os.WriteFile(file, []byte(text), 0o644)
}

// git runs in the new repository, with none of the user's settings.
func (s subfolder) git(ctx context.Context, input string, args ...string) (string, error) {
	return runGit(ctx, s.gitDir, []string{"GIT_DIR=" + s.gitDir, "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}, input, args)
}

// hostGit asks about the repository that holds dir. It writes nothing there, fetches nothing and runs no hook.
func hostGit(ctx context.Context, dir string, args ...string) (string, error) {
	return runGit(ctx, dir, []string{"GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1"}, "", args)
}

func runGit(ctx context.Context, dir string, env []string, input string, args []string) (string, error) {
	command := exec.CommandContext(ctx, "git", append([]string{"-c", "core.fsmonitor="}, args...)...)
	// Under a git hook, these would point at the hook's own repository.
	inherited := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "GIT_") && !strings.HasPrefix(pair, "GIT_CONFIG_") && !strings.HasPrefix(pair, "GIT_EXEC_PATH=")
	})
	var stderr bytes.Buffer
	command.Dir, command.Env, command.Stdin, command.Stderr = dir, append(inherited, env...), strings.NewReader(input), &stderr
	output, err := command.Output()
	if err != nil {
		said, _, _ := strings.Cut(stderr.String(), "\n")
		return "", fmt.Errorf("git %s: %s", args[0], cmp.Or(said, err.Error()))
	}
	return string(output), nil
}

// rebased rewrites ignore patterns from the top of a repository as they would be written in its subfolder.
func rebased(patterns []string, prefix string) string {
	var text strings.Builder
	for _, pattern := range patterns {
		body, negated := strings.CutPrefix(pattern, "!")
		below := []string{body}
		if strings.Contains(strings.TrimSuffix(body, "/"), "/") {
			below = remainders(strings.TrimPrefix(body, "/"), prefix)
		}
		for _, rest := range below {
			if negated {
				text.WriteString("!")
			}
			text.WriteString(rest + "\n")
		}
	}
	return text.String()
}

// remainders returns what can be left of a pattern once its start has matched the directories of prefix.
func remainders(pattern, prefix string) []string {
	if pattern == "" {
		return nil
	}
	if prefix == "" {
		return []string{"/" + pattern}
	}
	first, rest, _ := strings.Cut(pattern, "/")
	dir, deeper, _ := strings.Cut(prefix, "/")
	if first == "**" {
		return append(remainders(pattern, deeper), remainders(rest, prefix)...)
	}
	if matched, _ := path.Match(first, dir); matched {
		return remainders(rest, deeper)
	}
	return nil
}
