package apply_test

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/diffview/apply"
	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/tree"
)

// state maps each path of a folder to its text. "->" starts a symlink's target, "#!" an executable, and "/" is an empty folder.
type state map[string]string

// with returns a changed copy, in which "" deletes.
func (s state) with(changes state) state {
	next := maps.Clone(s)
	maps.Copy(next, changes)
	maps.DeleteFunc(next, func(_, text string) bool { return text == "" })
	return next
}

func modeOf(text string) uint32 {
	if strings.HasPrefix(text, "#!") {
		return 0o755
	}
	return 0o644
}

// project is a folder, and a session named fix that started from it.
type project struct {
	*testing.T
	store *store.Store
	dir   string
}

func newProject(t *testing.T, start state, steps ...state) project {
	p := project{t, sessionstest.Open(t), t.TempDir()}
	first := store.NewStep{Record: sessions.Record{Tree: p.tree(start), HasFiles: true}, Snapshot: sessions.SnapshotFiles}
	require.NoError(t, p.store.Update(func(tx *store.Tx) error {
		_, err := tx.Create("fix", sessions.Details{Config: sessions.Config{WorkDir: "/workspace"}}, first)
		return err
	}))
	for _, step := range steps {
		sessionstest.Append(t, p.store, "fix", p.step(p.tree(step)))
	}
	p.write(start)
	return p
}

func (p project) step(root object.ID) sessionstest.Step {
	return sessionstest.Step{Edit: func(r *sessions.Record) { r.Tree = root }}
}

func (p project) tree(s state, extra ...tree.Entry) object.ID {
	batch := p.store.Batch()
	defer batch.Close()
	folder := tree.File{Kind: tree.Dir, Mode: 0o755}
	all := map[string]tree.File{"/workspace": folder}
	for name := range s {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			all["/workspace/"+dir] = folder
		}
	}
	for name, text := range s {
		content, err := blob.Store(batch, []byte(text))
		require.NoError(p, err)
		file := tree.File{Kind: tree.Regular, Mode: modeOf(text), Content: content}
		if target, ok := strings.CutPrefix(text, "->"); ok {
			file = tree.File{Kind: tree.Symlink, Mode: 0o777, Target: target}
		} else if text == "/" {
			file = folder
		}
		all["/workspace/"+name] = file
	}
	var entries []tree.Entry
	for name, file := range all {
		entries = append(entries, tree.Entry{Path: name, File: file})
	}
	root, err := tree.Apply(batch, object.ID{}, entries)
	if err == nil && len(extra) > 0 {
		root, err = tree.Apply(batch, root, extra)
	}
	require.NoError(p, err)
	require.NoError(p, batch.Commit(func(*store.Tx) error { return nil }))
	return root
}

// write edits the folder as its user would.
func (p project) write(changes state) {
	for name, text := range changes {
		name = filepath.Join(p.dir, name)
		require.NoError(p, os.RemoveAll(name))
		require.NoError(p, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, ok := strings.CutPrefix(text, "->"); ok {
			require.NoError(p, os.Symlink(target, name))
		} else if text == "/" {
			require.NoError(p, os.Mkdir(name, 0o755))
		} else if text != "" {
			require.NoError(p, os.WriteFile(name, []byte(text), 0o600))
			require.NoError(p, os.Chmod(name, fs.FileMode(modeOf(text))))
		}
	}
}

func (p project) requireHas(want state) {
	p.Helper()
	got := state{}
	require.NoError(p, filepath.WalkDir(p.dir, func(full string, entry fs.DirEntry, err error) error {
		require.NoError(p, err)
		name := strings.TrimPrefix(full, p.dir+"/")
		if target, err := os.Readlink(full); err == nil {
			got[name] = "->" + target
		} else if text, err := os.ReadFile(full); err == nil {
			info, _ := entry.Info()
			require.EqualValues(p, modeOf(string(text)), info.Mode(), name)
			got[name] = string(text)
		} else if inside, _ := os.ReadDir(full); len(inside) == 0 && full != p.dir {
			got[name] = "/"
		}
		return nil
	}))
	require.Equal(p, want, got)
}

func (p project) plan(ref string) *apply.Plan {
	p.Helper()
	at, err := sessions.Resolve(p.store, ref)
	require.NoError(p, err)
	reader := p.store.Masked(sessions.MaskAll)
	plan, err := apply.Prepare(p.Context(), reader, files.Reader(reader, nil), at, apply.Options{Dir: p.dir, Store: p.store.Dir()})
	require.NoError(p, err)
	return plan
}

func (p project) apply(ref string) *apply.Plan {
	p.Helper()
	plan := p.plan(ref)
	require.NoError(p, plan.Run(p.Context()), "%+v", plan.Conflicts)
	return plan
}

func (p project) undo() error {
	plan, err := apply.PrepareUndo(p.Context(), "", apply.Options{Dir: p.dir, Store: p.store.Dir()})
	if err != nil {
		return err
	}
	return plan.Run(p.Context())
}

func conflicts(plan *apply.Plan) (paths []string) {
	for _, c := range plan.Conflicts {
		paths = append(paths, c.Path)
	}
	return paths
}
