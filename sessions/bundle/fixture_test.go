package bundle_test

import (
	"archive/zip"
	"bytes"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/blockmap"
	"github.com/stepwind/stepwind/sessions/bundle"
	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/internal/pack"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
	"github.com/stepwind/stepwind/sessions/tree"
)

var writeFixtures = flag.Bool("write-fixtures", false, "write the fixtures of the current formats, which must not have been released yet")

// What the fixtures hold. Released ones depend on these, so add to them and change nothing.
var (
	longText = strings.Repeat("one line of many\n", 10_000)
	original = "the image's own\n"
)

func memoryAt(step int) []byte {
	var memory []byte
	for i := range 32 {
		sum := object.Sum([]byte{byte(i)})
		memory = append(memory, sum[:]...)
	}
	memory = append(bytes.Repeat(memory, 4), make([]byte, 2*blockmap.PageSize)...)
	memory[0] = byte(step)
	return memory
}

// stateAt is two blocks that shift from step to step, as a runtime's encoded state does. Stores have it from format 2.
func stateAt(step int) []byte {
	state := bytes.Repeat([]byte("shift"), step)
	for len(state) <= blob.BlockSize {
		state = append(state, memoryAt(0)[:blockmap.PageSize]...)
	}
	return state
}

// TestEveryFixtureOpens keeps the promise of docs/format.md.
func TestEveryFixtureOpens(t *testing.T) {
	if *writeFixtures {
		generateFixtures(t)
	}
	for version := 1; version <= store.FormatVersion; version++ {
		archive, err := zip.OpenReader(fmt.Sprintf("testdata/store-%d.zip", version))
		require.NoError(t, err)
		dir := t.TempDir()
		require.NoError(t, errors.Join(os.CopyFS(dir, archive), archive.Close()))
		codecs := codecsIn(t, dir)
		s, err := store.Open(dir)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, s.Close()) })
		require.Equal(t, schemaOf(t, sessionstest.Open(t)), schemaOf(t, s),
			"opening a store must bring its schema up to date; if this format is not released yet, run `make fixtures`")
		fix, err := s.Session("fix")
		require.NoError(t, err)
		point, err := s.ResumePoint(fix.ID)
		require.NoError(t, err)
		requireMemory(t, s, point.Snapshot, 3)
		requireFixture(t, s)
		if version >= 2 {
			require.ElementsMatch(t, []pack.Codec{pack.Raw, pack.Zstd, pack.ZstdXOR, pack.ZstdDictionary}, codecs)
			requireState(t, s, "fix@2", 2)
			other := sessionstest.Open(t)
			_, err = read(t, other, write(t, s, transfer.ExportOptions{WithMemory: true}, "fix"))
			require.NoError(t, err)
			requireState(t, other, "fix@2", 2)
		}
	}
	for version := 1; version <= bundle.FormatVersion; version++ {
		file, err := os.ReadFile(fmt.Sprintf("testdata/bundle-%d.stepwind", version))
		require.NoError(t, err)
		s := sessionstest.Open(t)
		_, err = read(t, s, file)
		require.NoError(t, err)
		requireFixture(t, s)
	}
}

func codecsIn(t *testing.T, dir string) (codecs []pack.Codec) {
	packs, err := filepath.Glob(filepath.Join(dir, "packs", "*", "*.pack"))
	require.NoError(t, err)
	for _, name := range packs {
		data, err := os.ReadFile(name)
		require.NoError(t, err)
		for data = data[len(pack.Magic):]; len(data) > 0; {
			record, length, err := pack.Parse(data)
			require.NoError(t, err)
			if data = data[length:]; !slices.Contains(codecs, record.Codec) {
				codecs = append(codecs, record.Codec)
			}
		}
	}
	return codecs
}

func requireState(t *testing.T, s *store.Store, ref string, step int) {
	at, err := sessions.Resolve(s, ref)
	require.NoError(t, err)
	snapshot, err := s.Snapshot(at.Step.ID)
	require.NoError(t, err)
	_, err = blockmap.Load(s.Memory(), snapshot.Parts["state"])
	require.NoError(t, err)
	state, err := blob.Read(s.Memory(), snapshot.Parts["state"], 1<<20)
	require.NoError(t, err)
	require.Equal(t, stateAt(step), state)
}

func schemaOf(t *testing.T, s *store.Store) (schema string) {
	db, err := sql.Open("sqlite", filepath.Join(s.Dir(), "stepwind.db"))
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, db.QueryRow(`
		SELECT group_concat(s.name || ' ' || coalesce(c.name, ''), char(10) ORDER BY s.name, c.name)
		FROM sqlite_schema s LEFT JOIN pragma_table_info(s.name) c`).Scan(&schema))
	return schema
}

func requireMemory(t *testing.T, s *store.Store, snapshot *sessions.Snapshot, step int) {
	memory, err := blob.Read(s.Memory(), snapshot.Parts["memory"], 1<<20)
	require.NoError(t, err)
	require.Equal(t, memoryAt(step), memory)
}

// requireFixture reads it all, both before and after it is collected, and then adds to it.
func requireFixture(t *testing.T, s *store.Store) {
	for range 2 {
		report, err := s.Check(t.Context(), store.CheckOptions{})
		require.NoError(t, err)
		require.True(t, report.OK(), "%+v", report)
		requireContents(t, s)
		_, err = s.Collect(t.Context(), store.CollectOptions{})
		require.NoError(t, err)
	}
	require.Equal(t, 3, sessionstest.Append(t, s, "fix", step("later")).Steps)
	write(t, s, transfer.ExportOptions{WithMemory: true}, "fix", "script")
}

func requireContents(t *testing.T, s *store.Store) {
	text := func(file tree.File) string {
		data, err := blob.Read(s, file.Content, 1<<20)
		require.NoError(t, err)
		return string(data)
	}
	good, err := sessions.Resolve(s, "fix@good")
	require.NoError(t, err)
	require.Equal(t, []any{1, "a task", "model", true}, []any{good.Step.Number, good.Session.Task, good.Session.Labels["by"], good.Session.Verdict.Pass})
	require.Equal(t, []string{"a note", "a reason"}, []string{good.Step.Notes[0].Text, good.Step.Agent.Reasoning})
	files := tree.Open(s, good.Step.Tree)
	entries, err := files.List("/workspace")
	require.NoError(t, err)
	require.Len(t, entries, 72)
	for path, want := range map[string][2]string{"/workspace/long": {"", longText}, "/workspace/\xff": {"", "odd"}, "/etc/motd": {original, ""}} {
		entry, _, err := files.Lookup(path)
		require.NoError(t, err)
		require.Equal(t, want, [2]string{text(entry.Before()), text(entry.File)}, path)
	}

	log := logOf(t, s, "fix")
	require.Equal(t, []any{"build", "out\n", "err\n", 3}, []any{log[1].Command, log[1].Stdout, log[1].Stderr, *log[1].ExitCode})
	for i, step := range log {
		snapshot, err := s.Snapshot(step.ID)
		require.NoError(t, err)
		requireMemory(t, s, snapshot, i+1)
	}
	other, err := s.Session("other")
	require.NoError(t, err)
	require.Equal(t, []any{good.Session.ID, 1, "ran other"}, []any{other.Parent, other.Fork, logOf(t, s, "other")[1].Stdout})
	require.Equal(t, "echo two", logOf(t, s, "script")[1].Command)
}

func generateFixtures(t *testing.T) {
	s, err := store.Open(t.TempDir())
	require.NoError(t, err)
	fillFixture(t, s)
	require.NoError(t, os.MkdirAll("testdata", 0o755))
	shared := write(t, s, transfer.ExportOptions{WithMemory: true}, "fix", "other", "script")
	// The two formats rise apart, so the bundle's may have been released already. Delete its fixture to write it anew.
	name := fmt.Sprintf("testdata/bundle-%d.stepwind", bundle.FormatVersion)
	if _, err := os.Stat(name); err != nil {
		require.NoError(t, os.WriteFile(name, shared, 0o644))
	}
	require.NoError(t, s.Close())

	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	require.NoError(t, errors.Join(archive.AddFS(os.DirFS(s.Dir())), archive.Close()))
	require.NoError(t, os.WriteFile(fmt.Sprintf("testdata/store-%d.zip", store.FormatVersion), file.Bytes(), 0o644))
}

// fillFixture uses every codec, and blobs and trees of more than one level.
func fillFixture(t *testing.T, s *store.Store) {
	files := map[string]string{"/workspace/long": longText, "/workspace/\xff": "odd"}
	for i := range 70 {
		files[fmt.Sprint("/workspace/f", i)] = "same"
	}
	data, memory := s.Batch(), s.MemoryBatch()
	defer data.Close()
	defer memory.Close()
	content, err := blob.Store(data, []byte(original))
	require.NoError(t, err)
	base, err := tree.Apply(data, object.ID{}, []tree.Entry{{Path: "/etc/motd", Original: &tree.File{Kind: tree.Regular, Content: content}}})
	require.NoError(t, err)
	details := sessions.Details{
		Config: sessions.Config{Backend: "gvisor", Image: "host", WorkDir: "/workspace"},
		Task:   "a task", Labels: map[string]string{"by": "model"}, Verdict: &sessions.Verdict{Pass: true},
	}
	require.NoError(t, data.Commit(func(tx *store.Tx) error {
		_, err := tx.Create("fix", details, store.NewStep{Record: sessions.Record{Tree: base, HasFiles: true}, Snapshot: sessions.SnapshotFiles})
		return err
	}))
	fix := sessionstest.Append(t, s, "fix",
		sessionstest.Step{Command: "generate", Write: files, Edit: func(r *sessions.Record) { r.Agent.Reasoning = "a reason" }},
		sessionstest.Step{Command: "build", Stdout: "out\n", Stderr: "err\n", Exit: 3})
	sessionstest.Branch(t, s, "fix@1", "other", step("other"))

	next := func(m *blockmap.Map, data []byte, stream bool) *blockmap.Map {
		size := int64(len(data))
		m, err := m.Next(t.Context(), memory, blockmap.Source{Size: size, Data: bytes.NewReader(data), Extents: []blockmap.Extent{{Length: size}}, Stream: stream})
		require.NoError(t, err)
		return m
	}
	pages, state := &blockmap.Map{}, &blockmap.Map{}
	snapshot := func(step int) sessions.Snapshot {
		pages, state = next(pages, memoryAt(step), false), next(state, stateAt(step), true)
		return sessions.Snapshot{Parts: map[string]blob.Blob{"memory": pages.Blob, "state": state.Blob}, Backend: "gvisor"}
	}
	good, err := sessions.Resolve(s, "fix@1")
	require.NoError(t, err)
	require.NoError(t, memory.CommitSnapshot(good.Step.ID, snapshot(1)))
	require.NoError(t, memory.CommitSnapshot(fix.Head, snapshot(2)))
	point := &sessions.ResumePoint{Tree: good.Step.Tree, Snapshot: new(snapshot(3))}
	require.NoError(t, memory.Commit(func(tx *store.Tx) error {
		return errors.Join(tx.SetResumePoint(fix.ID, point), tx.Tag(good, "good"), tx.AddNote(good.Step.ID, "a note"))
	}))

	_, err = importer.Import(t.Context(), s, []string{importer.Stdin}, importer.Options{Name: "script", Stdin: strings.NewReader("#!/bin/sh\necho one\necho two\n")})
	require.NoError(t, err)
}
