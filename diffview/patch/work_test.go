package patch_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/patch"
	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/tree"
)

// work records a step that writes before and one that writes after, where "" deletes. It returns the patch between them, and its paths.
func work(t *testing.T, source *sessions.Source, before, after map[string]string) (text []byte, names []string) {
	var steps []sessionstest.Step
	for _, texts := range []map[string]string{before, after} {
		step := sessionstest.Step{Write: map[string]string{}, Files: map[string]tree.File{}}
		for name, text := range texts {
			if text == "" {
				step.Files["/workspace/"+name] = tree.File{}
			} else {
				step.Write["/workspace/"+name] = text
			}
		}
		steps = append(steps, step)
	}
	s := sessionstest.Open(t)
	sessionstest.Create(t, s, "fix", steps...)
	from, err := sessions.Resolve(s, "fix@1")
	require.NoError(t, err)
	to, err := sessions.Resolve(s, "fix")
	require.NoError(t, err)
	to.Session.Source = source
	state, err := patch.Work(t.Context(), s, files.Reader(s, nil), from, to, diffview.Options{})
	require.NoError(t, err)
	for _, change := range state.Changes {
		names = append(names, strings.TrimPrefix(change.Path, "/workspace/"))
	}
	var out bytes.Buffer
	_, err = patch.WriteBelow(t.Context(), &out, s, "/workspace", patch.Prefix(to.Session), state.Changes)
	require.NoError(t, err)
	return out.Bytes(), names
}

func runGit(t *testing.T, dir string, input []byte, args ...string) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	git := exec.Command("git", args...)
	git.Dir, git.Stdin, git.Env = dir, bytes.NewReader(input), append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	output, err := git.CombinedOutput()
	require.NoError(t, err, string(output))
}

func TestNewFilesThatGitIgnoresAreLeftOut(t *testing.T) {
	_, names := work(t, &sessions.Source{Prefix: "api/", Ignore: []string{"*.tmp", "/api/out/", "/kept"}},
		map[string]string{
			".gitignore": "*.log\r\n.env\r\nbuild/\r\n.venv\r\n", ".git/info/exclude": "private\n", "sub/.gitignore": "!keep.log\n",
			".env": "a", "build/settings": "a", ".venv/old": "a", ".venv/module": "a",
		},
		map[string]string{
			"a.log": "b", "sub/keep.log": "b", "a.tmp": "b", "out/a": "b", "kept": "b", "private": "b", "__pycache__/a.pyc": "b",
			"new/.gitignore": "*\n", "new/a": "b", ".env": "b", "build/settings": "b", "build/a.o": "b", ".venv/old": "", ".venv/module": "b", ".venv/new": "b",
		})
	require.Equal(t, []string{".env", "build/settings", "kept", "sub/keep.log"}, names)
}

func TestWhatGitTracksIsNeverIgnored(t *testing.T) {
	long := "vendor/" + strings.Repeat("n", 200)
	for _, format := range [][2]string{{"sha1", "2"}, {"sha1", "4"}, {"sha256", "2"}, {"sha256", "4"}} {
		dir := t.TempDir()
		runGit(t, dir, nil, "init", "-q", "--object-format="+format[0])
		require.NoError(t, os.Mkdir(filepath.Join(dir, "vendor"), 0o755))
		for _, name := range []string{"a.pyc", long, "vendor/tracked", "vendor/soon"} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o644))
		}
		runGit(t, dir, nil, "add", "--intent-to-add", "vendor/soon")
		runGit(t, dir, nil, "add", "a.pyc", long, "vendor/tracked")
		runGit(t, dir, nil, "update-index", "--index-version", format[1])
		index, err := os.ReadFile(filepath.Join(dir, ".git", "index"))
		require.NoError(t, err)
		_, names := work(t, nil,
			map[string]string{".gitignore": "vendor/\n", ".git/index": string(index), "vendor/tracked": "a", "vendor/built": "a", "a.pyc": "a"},
			map[string]string{"vendor/tracked": "b", "vendor/built": "b", "vendor/soon": "b", "vendor/new": "b", "a.pyc": "b"})
		require.Equal(t, []string{"a.pyc", "vendor/soon", "vendor/tracked"}, names, format)
	}
}

func TestAPatchOfASubfolderAppliesThereAndAtTheTop(t *testing.T) {
	text, _ := work(t, &sessions.Source{Prefix: "services/api/"}, map[string]string{"old": "moved\n"}, map[string]string{"old": "", "new": "moved\n"})
	for _, where := range []string{".", "services/api"} {
		top := t.TempDir()
		runGit(t, top, nil, "init", "-q")
		require.NoError(t, os.MkdirAll(filepath.Join(top, "services/api"), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(top, "services/api/old"), []byte("moved\n"), 0o644))
		runGit(t, filepath.Join(top, where), text, "apply")
		require.FileExists(t, filepath.Join(top, "services/api/new"))
	}
	for _, prefix := range []string{"../", "/etc/", ".git/hooks/", ""} {
		require.Empty(t, patch.Prefix(sessions.Session{Details: sessions.Details{Source: &sessions.Source{Prefix: prefix}}}))
	}
}
