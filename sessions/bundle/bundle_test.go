package bundle_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/bundle"
	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

func write(t testing.TB, s *store.Store, options transfer.ExportOptions, names ...string) []byte {
	t.Helper()
	export, err := transfer.Prepare(t.Context(), s, names, options)
	require.NoError(t, err)
	defer export.Release()
	var file bytes.Buffer
	size, err := bundle.Write(t.Context(), &file, s, export)
	require.NoError(t, err)
	require.EqualValues(t, file.Len(), size)
	return file.Bytes()
}

func read(t *testing.T, s *store.Store, file []byte) (importer.Report, error) {
	return importer.Import(t.Context(), s, []string{importer.Stdin}, importer.Options{Stdin: bytes.NewReader(file), Archives: []importer.Archive{bundle.Archive{}}})
}

func step(name string) sessionstest.Step {
	return sessionstest.Step{Command: name, Stdout: "ran " + name, Write: map[string]string{"/workspace/" + name: "text of " + name}}
}

func logOf(t *testing.T, s *store.Store, name string) []jsonview.Step {
	t.Helper()
	session, err := s.Session(name)
	require.NoError(t, err)
	log, err := jsonview.NewLog(s, session)
	require.NoError(t, err)
	return log.Steps
}

func TestSessionsArriveWholeAndAlone(t *testing.T) {
	from, to := sessionstest.Open(t), sessionstest.Open(t)
	sessionstest.Create(t, from, "a", step("one"), step("two"))
	sessionstest.Branch(t, from, "a@1", "b", step("three"))
	sessionstest.Branch(t, from, "a@1", "private", step("secret"))
	at, err := sessions.Resolve(from, "a@1")
	require.NoError(t, err)
	require.NoError(t, from.Update(func(tx *store.Tx) error { return errors.Join(tx.Tag(at, "good"), tx.AddNote(at.Step.ID, "look")) }))

	file := write(t, from, transfer.ExportOptions{}, "b", "a", "b")
	source, err := bundle.Open(t.Context(), bytes.NewReader(file))
	require.NoError(t, err)
	_, err = source.Data.Get(object.Sum([]byte("text of secret")))
	require.ErrorContains(t, err, "lacks")

	report, err := read(t, to, file)
	require.NoError(t, err)
	a, b := report.Sessions[0], report.Sessions[1]
	require.Equal(t, []any{"a", "b", a.ID, 1}, []any{a.Name, b.Name, b.Parent, b.Fork})
	for _, name := range []string{"a", "b"} {
		want, got := logOf(t, from, name), logOf(t, to, name)
		require.Len(t, got, 2)
		for i := range want {
			require.Equal(t, []any{want[i].ID, want[i].Stdout, want[i].Trace, want[i].Tags, want[i].Notes}, []any{got[i].ID, got[i].Stdout, got[i].Trace, got[i].Tags, got[i].Notes})
		}
	}
	text, err := to.Get(object.Sum([]byte("text of three")))
	require.NoError(t, err)
	require.Equal(t, "text of three", string(text))

	report, err = read(t, to, file)
	require.NoError(t, err)
	require.True(t, report.Sessions[0].Existed && report.Sessions[1].Existed)
	require.Len(t, logOf(t, to, "a")[0].Notes, 1)

	sessionstest.Append(t, from, "a", step("four"))
	report, err = read(t, to, write(t, from, transfer.ExportOptions{}, "a"))
	require.NoError(t, err)
	later := report.Sessions[0]
	require.Equal(t, []any{"a.1", 3, a.ID, 2}, []any{later.Name, later.Steps, later.Parent, later.Fork}, "a session that went on arrives as a branch")
	require.Contains(t, report.Warnings[0], "is taken")
}

func TestMemoryTravelsOnlyWhenAskedFor(t *testing.T) {
	from, to := sessionstest.Open(t), sessionstest.Open(t)
	head := sessionstest.Create(t, from, "a", step("one")).Head
	batch := from.MemoryBatch()
	defer batch.Close()
	page, err := blob.Store(batch, []byte("a secret in memory"))
	require.NoError(t, err)
	require.NoError(t, batch.CommitSnapshot(head, sessions.Snapshot{Parts: map[string]blob.Blob{"memory": page}}))

	without, with := write(t, from, transfer.ExportOptions{}, "a"), write(t, from, transfer.ExportOptions{WithMemory: true}, "a")
	require.NotContains(t, string(without), "a secret")
	require.Contains(t, string(with), "a secret")
	for i, want := range []string{"files", "full"} {
		_, err = read(t, to, [][]byte{without, with}[i])
		require.NoError(t, err)
		require.EqualValues(t, want, logOf(t, to, "a")[0].Snapshot)
	}

	_, err = read(t, from, with)
	require.NoError(t, err)
	for s, foreign := range map[*store.Store]bool{from: false, to: true} {
		snapshot, err := s.Snapshot(head)
		require.NoError(t, err)
		require.Equal(t, foreign, snapshot.Foreign, "a bundle never replaces a store's own snapshot")
	}
}

func TestScreenRefusesAnExport(t *testing.T) {
	s := sessionstest.Open(t)
	sessionstest.Create(t, s, "a", step("one"))
	_, err := transfer.Prepare(t.Context(), s, []string{"a"}, transfer.ExportOptions{Screen: func(session sessions.Session, steps []sessions.Step) error {
		return errors.New(session.Name + " ran " + steps[1].Command)
	}})
	require.EqualError(t, err, "a ran one")
}

func TestAnyDamageRefusesTheBundle(t *testing.T) {
	from, to := sessionstest.Open(t), sessionstest.Open(t)
	sessionstest.Create(t, from, "a", step("one"))
	file := write(t, from, transfer.ExportOptions{}, "a")
	for i := range file {
		flipped := slices.Clone(file)
		flipped[i] ^= 1 << (i % 8)
		for _, damaged := range [][]byte{flipped, file[:max(i, len("stepwind bundle "))]} {
			_, err := read(t, to, damaged)
			require.Error(t, err, "byte %d", i)
			require.Regexp(t, "bundle is damaged|upgrade Stepwind", err.Error(), "byte %d", i)
		}
	}
	_, err := read(t, to, append(slices.Clone(file), 0))
	require.ErrorContains(t, err, "follows its end")
	_, err = read(t, to, []byte(strings.Replace(string(file), "bundle 1", "bundle 2", 1)))
	require.ErrorContains(t, err, "format 2")
	all, err := to.Sessions()
	require.NoError(t, err)
	require.Empty(t, all)
}

func TestABundleWaitsForTheOtherFiles(t *testing.T) {
	from, to := sessionstest.Open(t), sessionstest.Open(t)
	sessionstest.Create(t, from, "a", step("one"))
	whole, dir := write(t, from, transfer.ExportOptions{}, "a"), t.TempDir()
	for name, data := range map[string][]byte{"whole": whole, "cut": whole[:len(whole)-1], "other": []byte(`{"a": 1}`)} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	besideWhole := func(name string) error {
		paths := []string{filepath.Join(dir, "whole"), filepath.Join(dir, name)}
		_, err := importer.Import(t.Context(), to, paths, importer.Options{Archives: []importer.Archive{bundle.Archive{}}})
		return err
	}
	require.ErrorContains(t, besideWhole("other"), "not a transcript")
	all, err := to.Sessions()
	require.NoError(t, err)
	require.Empty(t, all)
	require.ErrorContains(t, besideWhole("cut"), "already imported, and kept: a")
}

func TestResultsAreRefusedForABundle(t *testing.T) {
	from, to := sessionstest.Open(t), sessionstest.Open(t)
	sessionstest.Create(t, from, "a", step("one"))
	_, err := importer.Import(t.Context(), to, []string{importer.Stdin}, importer.Options{
		Stdin: bytes.NewReader(write(t, from, transfer.ExportOptions{}, "a")), Archives: []importer.Archive{bundle.Archive{}}, Results: &importer.Results{},
	})
	require.ErrorContains(t, err, "--results is for transcripts")
	all, err := to.Sessions()
	require.NoError(t, err)
	require.Empty(t, all)
}
