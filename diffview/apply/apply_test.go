package apply_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/diffview/apply"
	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/tree"
)

func lines(words string) string { return strings.ReplaceAll(words, " ", "\n") + "\n" }

func TestYourOwnEditsStay(t *testing.T) {
	start := state{"both": lines("a b c d e"), "old": lines("1 2 3 4 5 6"), "mine": "m", "gone/deep/f": "g", "gone/keep/f": "k", "run": "echo", "logo": "\x00a"}
	work := state{"both": lines("A b c d e"), "old": "", "src/new": lines("1 2 3 4 5 six"), "gone/deep/f": "", "gone/keep/f": "", "run": "#!echo", "logo": "\x00b", "link": "->both", "odd\xff\n": "o"}
	edits := state{"both": lines("a b c d E"), "old": lines("one 2 3 4 5 6"), "mine": "edited", "gone/keep/notes": "n"}
	p := newProject(t, start, start.with(work))
	p.write(edits)
	plan := p.plan("fix")
	p.requireHas(start.with(edits))
	require.Contains(t, fmt.Sprint(plan.Changes), "{src/new renamed old true")

	merged := start.with(edits).with(work).with(state{"both": lines("A b c d E"), "src/new": lines("one 2 3 4 5 six")})
	p.apply("fix")
	p.requireHas(merged)
	require.Empty(t, p.apply("fix").Changes)

	p.write(state{"both": lines("A b C d E")})
	require.NoError(t, p.undo())
	p.requireHas(start.with(edits).with(state{"both": lines("a b C d E")}))
	require.ErrorIs(t, p.undo(), sessions.ErrNotFound)
}

func TestAnyTreeBecomesAnyOtherAndGoesBack(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	var fill func(s state, dir string) state
	fill = func(s state, dir string) state {
		for _, name := range []string{dir + "a", dir + "b", dir + "a.b"} {
			choices := []string{"", "", "/", "text", "#!text", name + "\n", "->a", "->../b"}
			if len(dir) < 4 && random.IntN(3) == 0 {
				fill(s, name+"/")
			} else if text := choices[random.IntN(len(choices))]; text != "" {
				s[name] = text
			}
		}
		return s
	}
	for range 10 {
		var states []state
		for range 5 {
			states = append(states, fill(state{}, ""))
		}
		p := newProject(t, states[0], states[1:]...)
		for i := 1; i < len(states); i++ {
			p.apply(fmt.Sprint("fix@", i))
			p.requireHas(states[i])
		}
		for i := len(states) - 2; i >= 0; i-- {
			require.NoError(t, p.undo())
			p.requireHas(states[i])
		}
	}
}

func TestALaterStepBringsOnlyTheRest(t *testing.T) {
	start := state{"f": lines("a b c d e"), "g": "g", ".gitignore": "late\n"}
	first := start.with(state{"f": lines("A b c d e"), "g": "G", "scratch/x": "x", "unwanted": "u", "late": "l"})
	p := newProject(t, start, first, first.with(state{"f": lines("AA b c d e"), "scratch/x": "", ".gitignore": ""}))
	p.apply("fix@1")
	edits := state{"f": lines("A b c d E"), "g": "g", "unwanted": ""}
	p.write(edits)
	require.Empty(t, p.apply("fix@1").Changes)
	require.Equal(t, 1, p.apply("fix@2").Since)
	done := state{"f": lines("AA b c d E"), "g": "g", "late": "l"}
	p.requireHas(done)
	require.Empty(t, p.apply("fix@1").Changes)

	// A branch brings what it did after the step that the two share.
	sessionstest.Branch(t, p.store, "fix@1", "other", p.step(p.tree(first.with(state{"h": "h"}))))
	p.apply("other")
	p.requireHas(done.with(state{"h": "h"}))
}

func TestWorkThatWasDiscardedCanBeAppliedAgain(t *testing.T) {
	start := state{"f": "0"}
	steps := []state{{"f": "1", "new": "1"}, {"f": "2", "new": "2"}}
	p := newProject(t, start, steps...)
	p.apply("fix@1")
	p.write(start) // as `git checkout .` does, which leaves the new file
	p.apply("fix@2")
	p.requireHas(steps[1])
	p.write(state{"f": "0", "new": ""})
	p.apply("fix@1")
	p.requireHas(steps[0])
	p.apply("fix@2")
	p.requireHas(steps[1])
}

func TestAConflictChangesNothingUnlessMarkersAreAskedFor(t *testing.T) {
	start := state{"text": lines("a b c"), "binary": "\x00a", "deleted here": "a", "deleted there": "a", "clean": "a"}
	work := state{"text": lines("a theirs c"), "binary": "\x00t", "deleted here": "t", "deleted there": "", "clean": "t", "added": "t\n"}
	edits := state{"text": lines("a ours c"), "binary": "\x00o", "deleted here": "", "deleted there": "o", "added": "o\n"}
	p := newProject(t, start, start.with(work))
	p.write(edits)
	plan := p.plan("fix")
	require.Equal(t, []string{"added", "binary", "deleted here", "deleted there", "text"}, conflicts(plan))
	require.ErrorIs(t, plan.Run(t.Context()), sessions.ErrConflict)
	p.requireHas(start.with(edits))

	plan.AllowMarkers()
	require.NoError(t, plan.Run(t.Context()))
	marked := state{
		"text": "a\n<<<<<<< yours\nours\n=======\ntheirs\n>>>>>>> fix@1\nc\n", "added": "<<<<<<< yours\no\n=======\nt\n>>>>>>> fix@1\n",
		"binary": "\x00o", "deleted here": "t", "deleted there": "o", "clean": "t",
	}
	p.requireHas(marked)
	require.Empty(t, p.apply("fix").Changes)

	p.write(state{"clean": "edited since"})
	require.ErrorIs(t, p.undo(), sessions.ErrConflict)
	p.requireHas(marked.with(state{"clean": "edited since"}))
	p.write(state{"clean": "t"})
	require.NoError(t, p.undo())
	p.requireHas(start.with(edits))
}

func TestModesAreMergedAndGrantNothingDangerous(t *testing.T) {
	start := state{"f": "a"}
	p := newProject(t, start)
	file := func(name string, mode uint32) tree.Entry {
		return tree.Entry{Path: "/workspace/" + name, File: tree.File{Kind: tree.Regular, Mode: mode}}
	}
	sessionstest.Append(t, p.store, "fix", p.step(p.tree(start, file("f", 0o744), file("open", 0o6777), file("private", 0o600))))
	require.NoError(t, os.Chmod(filepath.Join(p.dir, "f"), 0o660))
	p.apply("fix")
	for name, want := range map[string]os.FileMode{"f": 0o760, "open": 0o755, "private": 0o600} {
		info, err := os.Stat(filepath.Join(p.dir, name))
		require.NoError(t, err)
		require.Equal(t, want, info.Mode(), name)
	}
}

func TestNothingIsWrittenThroughASymlinkOrInsideGit(t *testing.T) {
	outside := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(outside, "f"), []byte("a"), 0o644))
	start := state{"out/f": "a", "in/f": "a", "real/f": "a", "file": "a", ".git/config": "a"}
	p := newProject(t, start,
		start.with(state{".git/config": "b", ".git/hooks/pre-commit": "#!b", "sub/.git": "b", ".GIT/x": "b", ".g\u200cit./x": "b", "fine": "b"}),
		start.with(state{"fine": "b", "out/f": "b", "out/new": "b", "in/f": "b", "file": "b"}))
	links := state{"out": "->" + outside, "in": "->real", "file": "->" + outside + "/f"}
	p.write(links)
	want := start.with(links).with(state{"out/f": "", "in/f": "", "fine": "b"})
	p.apply("fix@1")
	p.requireHas(want)

	plan := p.plan("fix@2")
	require.Equal(t, []string{"file", "in/f", "out/f", "out/new"}, conflicts(plan))
	plan.AllowMarkers()
	require.ErrorIs(t, plan.Run(t.Context()), sessions.ErrConflict)
	p.requireHas(want)

	// A guest can report a file below what it also says is a symlink.
	below := tree.Entry{Path: "/workspace/trap/f", File: tree.File{Kind: tree.Regular, Mode: 0o644}}
	sessionstest.Branch(t, p.store, "fix@0", "both", p.step(p.tree(start.with(state{"trap": "->" + outside}), below)))
	p.apply("both")
	require.DirExists(t, filepath.Join(p.dir, "trap"))
	project{T: t, dir: outside}.requireHas(state{"f": "a"})

	_, err := apply.PrepareUndo(t.Context(), "", apply.Options{Dir: filepath.Join(p.dir, ".git"), Store: p.store.Dir()})
	require.ErrorContains(t, err, "inside a .git")
}

func TestARepositoryUnderAnotherNameIsNotWritten(t *testing.T) {
	start := state{".git": "gitdir: .bare", ".bare/HEAD": "a", ".bare/objects/a": "a", ".bare/refs/main": "moved", "f": "a"}
	outside := state{"f": "b", "main": "moved"}
	p := newProject(t, start, start.with(outside).with(state{".bare/HEAD": "b", ".bare/hooks/pre-commit": "#!b", ".bare/refs/main": ""}))
	require.Subset(t, p.apply("fix").Omitted, []string{".bare/HEAD", ".bare/hooks/pre-commit", ".bare/refs/main"})
	p.requireHas(start.with(outside))
}

func TestAFileThatGitCouldNotBringBackIsNotDeleted(t *testing.T) {
	start := state{".gitignore": ".env*\n*.db\n", ".env": "a", "old/notes.db": "a", "old/code": "a"}
	p := newProject(t, start, state{".gitignore": start[".gitignore"], ".env.saved": "a"})
	p.apply("fix")
	p.requireHas(start.with(state{"old/code": ""}))
}

func TestAHugeSparseFileIsRefusedAtOnce(t *testing.T) {
	p := newProject(t, state{})
	sessionstest.Append(t, p.store, "fix", sessionstest.Step{Files: map[string]tree.File{"/workspace/hole": {Kind: tree.Regular, Content: blob.Blob{Size: 1 << 40}}}})
	at, err := sessions.Resolve(p.store, "fix")
	require.NoError(t, err)
	_, err = apply.Prepare(t.Context(), p.store, files.Reader(p.store, nil), at, apply.Options{Dir: p.dir, Store: p.store.Dir()})
	require.ErrorContains(t, err, "up to hole are over 1 GiB larger")
}

func TestAFolderThatChangesUnderAPlanIsLeftAsItIs(t *testing.T) {
	start := state{"a": "a", "dir/f": "f"}
	for _, meanwhile := range []state{{"a": "edited"}, {"z": "made here"}, {"dir/more": "m"}} {
		p := newProject(t, start, state{"a": "b", "b/new": "n", "z": "z"})
		plan := p.plan("fix")
		p.write(meanwhile)
		require.Error(t, plan.Run(t.Context()))
		p.requireHas(start.with(meanwhile))
		require.ErrorIs(t, p.undo(), sessions.ErrNotFound)
	}
}

func TestAnApplyThatWasCutShortCanBeUndone(t *testing.T) {
	start := state{"a": "a", "b": "b", "c": "c"}
	p := newProject(t, start, state{"a": "A", "b": "B", "c": "C", "new": "n"})
	p.apply("fix")
	records, err := filepath.Glob(filepath.Join(p.store.Dir(), "applied", "*", "*.record"))
	require.NoError(t, err)
	record, err := os.ReadFile(records[0])
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(records[0], []byte(strings.Replace(string(record), "Finished\xf5", "Finished\xf4", 1)), 0o600))
	p.write(state{"b": "", "c": "c", "new": ""})

	at, err := sessions.Resolve(p.store, "fix")
	require.NoError(t, err)
	_, err = apply.Prepare(t.Context(), p.store, files.Reader(p.store, nil), at, apply.Options{Dir: p.dir, Store: p.store.Dir()})
	require.ErrorContains(t, err, "was cut short")
	require.NoError(t, p.undo())
	p.requireHas(start)
}

func TestOnlyThisStoreChoosesTheFolder(t *testing.T) {
	session := sessions.Session{Name: "fix", Details: sessions.Details{Source: &sessions.Source{Dir: "/project"}}}
	dir, err := apply.DefaultDir(session, true)
	require.NoError(t, err)
	require.Equal(t, "/project", dir)
	_, err = apply.DefaultDir(session, false)
	require.ErrorContains(t, err, "on a server")
	session.SharedAs = "another id"
	_, err = apply.DefaultDir(session, true)
	require.ErrorContains(t, err, "another store")
}
