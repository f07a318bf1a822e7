package workspace

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// sh runs a script in dir, with a git that has no settings but a name.
func sh(t *testing.T, dir, script string) string {
	t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = dir
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, output)
	return string(output)
}

func newHost(t *testing.T, script string) string {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	dir, err := Locate(t.TempDir())
	require.NoError(t, err)
	config := filepath.Join(t.TempDir(), "gitconfig")
	require.NoError(t, os.WriteFile(config, []byte("[user]\nname=T\nemail=t@example.com\n[init]\ndefaultBranch=main\n[protocol]\nallow=always\n"), 0o644))
	t.Setenv("GIT_CONFIG_GLOBAL", config)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	sh(t, dir, script)
	return dir
}

// copyOf returns a folder that holds the copy, and what was said.
func copyOf(t *testing.T, dir string, options Options) (copied, said string) {
	t.Helper()
	options.Notify = func(notice string) { said += notice + "\n" }
	if options.Disk == 0 {
		options.Disk = 1 << 30
	}
	files, err := Plan(t.Context(), dir, options)
	require.NoError(t, err)
	var archive bytes.Buffer
	require.NoError(t, files.WriteTar(&archive))
	require.NoError(t, files.Close())
	copied = t.TempDir()
	unpack := exec.Command("tar", "-xf", "-", "-C", copied)
	unpack.Stdin = &archive
	output, err := unpack.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return copied, said
}

const listFiles = `find . -name .git -prune -o -type f -print | LC_ALL=C sort | tr '\n' ' '`

func TestEveryKindOfCheckoutHasAGitOfItsOwn(t *testing.T) {
	const repository = `git init -q repo; cd repo; echo 1 >a; git add a; git commit -qm first; git tag -am v v1; echo 2 >a; git commit -qam second; cd ..;`
	for name, script := range map[string]string{
		"worktree":          `git -C repo worktree add -q ../work`,
		"of a bare one":     `git clone -q --bare repo bare; git -C bare worktree add -q --detach ../work`,
		"submodule":         `git init -q top; git -C top submodule -q add ../repo sub; ln -s top/sub work`,
		"borrowed objects":  `git clone -q --shared repo work`,
		"separate git dir":  `git clone -q --separate-git-dir=elsewhere repo work`,
		"symlink for a dir": `git clone -q repo work; mv work/.git elsewhere; ln -s ../elsewhere work/.git`,
	} {
		t.Run(name, func(t *testing.T) {
			host := newHost(t, repository+script+"; cd work; echo 3 >staged; git add staged; echo 4 >a")
			const look = "git status --short --branch; git log --format='%H %s'; git describe"
			dir, err := Locate(host + "/work")
			require.NoError(t, err)
			want := sh(t, dir, look)
			copied, _ := copyOf(t, dir, Options{})
			require.NoError(t, os.RemoveAll(host))
			require.Equal(t, want, sh(t, copied, look))
			sh(t, copied, "git commit -qam third; git fsck")
		})
	}
}

func TestAWorktreesSubmoduleWorks(t *testing.T) {
	host := newHost(t, `git init -q lib; git -C lib commit -q --allow-empty -m inner
		git init -q repo; cd repo; git submodule -q add ../lib; git commit -qm outer; git worktree add -q ../work; git -C ../work submodule -q update --init`)
	copied, _ := copyOf(t, host+"/work", Options{})
	require.NoError(t, os.RemoveAll(host))
	require.Equal(t, "inner\n", sh(t, copied, "git status --short; git -C lib log --format=%s"))
}

func TestASubfolderGetsItsOwnHistoryAndNoMore(t *testing.T) {
	host := newHost(t, `git init -q repo; cd repo; printf '*.log\n/pkg/*/build/\n/top\n' >.gitignore; echo SECRET >other; git add .; git commit -qm before
		mkdir -p 'pkg/my api'; echo 1 >'pkg/my api/a'; git add .; git commit -qm first; git tag -am v v1
		git checkout -qb side; echo 2 >'pkg/my api/b'; git add .; git commit -qm side; git checkout -q main
		echo SECRET2 >other; git commit -qam elsewhere; git merge -q --no-edit side
		git worktree add -q ../work; cd '../work/pkg/my api'; mkdir build; touch build/x x.log top; echo 3 >a; echo 4 >staged; git add staged`)
	const look = "git status --short --branch; git log --format='%s %an %ad' --graph; git describe --abbrev=0; git diff --relative --stat v1 side"
	dir := host + "/work/pkg/my api"
	want, before := sh(t, dir, look), sh(t, host, "ls -lR repo/.git")
	copied, said := copyOf(t, dir, Options{})
	require.Equal(t, before, sh(t, host, "ls -lR repo/.git"))
	require.Contains(t, said, "only pkg/my api/ of each commit")
	require.Equal(t, want, sh(t, copied, look))
	require.NotContains(t, sh(t, copied, "git fsck; git cat-file --batch-all-objects --batch"), "SECRET")

	sh(t, dir, "git checkout -q --detach")
	copied, _ = copyOf(t, dir, Options{})
	require.Equal(t, "HEAD\nMerge branch 'side'\n", sh(t, copied, "git rev-parse --abbrev-ref HEAD; git log -1 --format=%s"))

	copied, _ = copyOf(t, dir, Options{Exclude: []string{".git"}})
	require.NoDirExists(t, copied+"/.git")
	copied, _ = copyOf(t, dir+"/build", Options{})
	require.NoDirExists(t, copied+"/.git", "git tracks nothing there")
}

func TestPatternsLeaveFilesOutButNeverPartOfGit(t *testing.T) {
	host := newHost(t, `git init -q .; git commit -q --allow-empty -m one; mkdir -p logs a/data data; echo .env >.gitignore
		touch .env logs/x a/data/x a/y.tmp a/keep.tmp a/z data/x
		printf '\357\273\277/data/\r\n\r\n*.tmp\r\n' >.stepwindignore; echo /z >a/.stepwindignore`)
	copied, _ := copyOf(t, host, Options{Exclude: []string{"logs", "!keep.tmp"}})
	require.Equal(t, "./.env ./.gitignore ./.stepwindignore ./a/.stepwindignore ./a/data/x ./a/keep.tmp ", sh(t, copied, listFiles))
	require.DirExists(t, copied+"/.git/logs")
}

func TestWhatGitIgnoresGivesWayLargestFirst(t *testing.T) {
	host := newHost(t, `git init -q .; mkdir target .venv .cache; echo /target >.gitignore; echo '*' | tee .venv/.gitignore >.cache/.gitignore
		fill() { dd if=/dev/zero of=$1 bs=1048576 count=$2 2>/dev/null; }
		fill target/big 9; fill .cache/big 8; fill .venv/lib 2; fill source 1; touch target/committed; git add -f target/committed`)
	copied, said := copyOf(t, host, Options{Disk: 8 << 20})
	require.Equal(t, "./.gitignore ./.venv/.gitignore ./.venv/lib ./source ./target/committed ", sh(t, copied, listFiles))
	require.Contains(t, said, "left out target (9.0 MiB), which git ignores and which would not fit; `--disk 26M` brings it\nleft out .cache ")

	_, said = copyOf(t, host, Options{Disk: 26 << 20})
	require.Empty(t, said)
	_, err := Plan(t.Context(), host, Options{Disk: 1 << 20})
	require.ErrorContains(t, err, "--exclude; its largest parts are source (1.0 MiB)")
}

func TestALongCopySaysHowFarItIs(t *testing.T) {
	defer func(usual time.Duration) { meterInterval = usual }(meterInterval)
	meterInterval = 0
	_, said := copyOf(t, newHost(t, "echo 1 >a; echo 2 >b"), Options{})
	require.True(t, strings.HasSuffix(said, "reading the workspace: 2 B of 4 B\nreading the workspace: 4 B of 4 B\n"), said)
}

func TestAModelsKeyIsOverwrittenInTheCopy(t *testing.T) {
	const key = "made-up-key-0123456789"
	// In the large file, the key lies across two reads.
	dir := newHost(t, `printf 'A=1\r\nKEY=`+key+`' > .env; { head -c 262140 /dev/zero; echo `+key+`; } > large; echo made-up > other`)
	copied, said := copyOf(t, dir, Options{Keys: []string{"another-key", key}})
	blank := strings.Repeat("x", len(key))
	require.Equal(t, "A=1\r\nKEY="+blank+blank+"\nmade-up\n", sh(t, copied, `cat .env; tr -d '\0' < large; cat other`))
	require.Equal(t, 2, strings.Count(said, "holds the model's key"))
}
