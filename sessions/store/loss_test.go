package store_test

import (
	"bytes"
	"database/sql"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/bundle"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

// using opens the store in dir for a while, and returns its database file afterwards.
func using(t *testing.T, dir string, use func(*store.Store)) (database []byte) {
	t.Helper()
	s, err := store.Open(dir)
	require.NoError(t, err)
	use(s)
	require.NoError(t, s.Close())
	database, err = os.ReadFile(filepath.Join(dir, "stepwind.db"))
	require.NoError(t, err)
	return database
}

func putDatabase(t *testing.T, dir string, database []byte) {
	require.NoError(t, os.WriteFile(filepath.Join(dir, "stepwind.db"), database, 0o600))
}

func execSQL(t *testing.T, dir, statements string) {
	db, err := sql.Open("sqlite", filepath.Join(dir, "stepwind.db"))
	require.NoError(t, err)
	_, err = db.Exec(statements)
	require.NoError(t, err)
	require.NoError(t, db.Close())
}

func TestAStoreWithoutItsDatabaseIsNotTakenForEmpty(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "stepwind.db")
	database := using(t, dir, func(s *store.Store) { record(t, s, "a", 1) })
	refused := func() {
		_, err := store.Open(dir)
		require.ErrorContains(t, err, "stepwind.db, is missing or empty")
	}
	require.NoError(t, os.Remove(path))
	refused()
	require.NoFileExists(t, path)
	putDatabase(t, dir, nil)
	refused()
	execSQL(t, dir, `CREATE TABLE other (x)`)
	refused()
	putDatabase(t, dir, database)
	using(t, dir, func(s *store.Store) { require.Zero(t, collect(t, s, store.CollectOptions{}).Freed) })
}

func TestNothingIsDeletedBesideTheWrongDatabase(t *testing.T) {
	dir, key := t.TempDir(), store.NewSecretsKey()
	empty := using(t, t.TempDir(), func(*store.Store) {})
	older := using(t, dir, func(s *store.Store) { record(t, s, "a", 1) })
	latest := using(t, dir, func(s *store.Store) {
		record(t, s, "b", 1)
		require.NoError(t, s.Update(func(tx *store.Tx) error {
			if _, err := tx.SetDetails("b", func(d *sessions.Details) { d.Config.SecretsKey = key }); err != nil {
				return err
			}
			return s.KeepSecrets(tx, key, map[string]string{"KEY": "a made-up value"})
		}))
	})
	requireRefusals := func(s *store.Store, why string) {
		_, before := packs(t, s)
		_, err := s.Collect(t.Context(), store.CollectOptions{})
		require.ErrorContains(t, err, why)
		_, err = s.Repair(t.Context(), nil)
		require.ErrorContains(t, err, why)
		report, err := s.Check(t.Context(), store.CheckOptions{})
		require.NoError(t, err)
		require.Contains(t, report.Problems[0], why)
		require.NoError(t, s.DropUnusedSecrets())
		_, err = s.Secrets(key)
		require.NoError(t, err)
		_, after := packs(t, s)
		require.Equal(t, before, after)
	}
	for why, database := range map[string][]byte{"is older than the packs": older, "is not the database": empty} {
		putDatabase(t, dir, database)
		using(t, dir, func(s *store.Store) { requireRefusals(s, why) })
	}
	putDatabase(t, dir, latest)
	using(t, dir, func(s *store.Store) { require.Zero(t, collect(t, s, store.CollectOptions{}).Freed) })

	// Recording goes on, and no amount of it makes the older database pass for the latest.
	putDatabase(t, dir, older)
	using(t, dir, func(s *store.Store) {
		record(t, s, "c", 5)
		requireRefusals(s, "is older than the packs")
		require.NoError(t, os.Remove(filepath.Join(dir, "packs", "stamp")))
		require.Positive(t, collect(t, s, store.CollectOptions{}).Freed)
	})
}

func TestAnEmptyDatabaseOfAnEarlierFormatDeletesNothing(t *testing.T) {
	dir := t.TempDir()
	using(t, dir, func(s *store.Store) { record(t, s, "a", 1) })
	require.NoError(t, os.Remove(filepath.Join(dir, "packs", "stamp")))
	schema, err := os.ReadFile("schema.sql")
	require.NoError(t, err)
	putDatabase(t, dir, nil)
	execSQL(t, dir, string(schema)+`PRAGMA user_version = 1`)
	using(t, dir, func(s *store.Store) {
		_, err := s.Collect(t.Context(), store.CollectOptions{})
		require.ErrorContains(t, err, "is not the database")
	})
}

func TestAnObjectThatLostItsRowIsKeptAndFoundAgain(t *testing.T) {
	dir := t.TempDir()
	using(t, dir, func(s *store.Store) { record(t, s, "a", 3) })
	for _, rows := range []string{`class = 0 AND length < 60`, `class = 1`} {
		execSQL(t, dir, `DELETE FROM objects WHERE `+rows)
		using(t, dir, func(s *store.Store) {
			_, err := s.Collect(t.Context(), store.CollectOptions{})
			require.ErrorContains(t, err, "stepwind check")
			_, err = s.Repair(t.Context(), nil)
			require.NoError(t, err)
			collect(t, s, store.CollectOptions{})
			require.Equal(t, []int{1, 2, 3}, withMemory(t, s, "a"))
		})
	}
}

func TestANewStepNeverCountsOnADamagedObject(t *testing.T) {
	for name, spoil := range map[string]func(path string, data []byte) error{
		"changed": func(path string, data []byte) error {
			return os.WriteFile(path, bytes.ReplaceAll(data, []byte{7}, []byte{8}), 0o600)
		},
		"cut short": func(path string, _ []byte) error { return os.Truncate(path, 100) },
		"deleted":   func(path string, _ []byte) error { return os.Remove(path) },
	} {
		t.Run(name, func(t *testing.T) {
			s := sessionstest.Open(t)
			file := sessionstest.Step{Write: map[string]string{"/workspace/data": string(noise(1, 3*blob.BlockSize))}}
			record := func(name string) {
				sessionstest.Create(t, s, name, file)
				m := newMachine(2, 4)
				m.step(t, s, name, time.Now())
				m.step(t, s, name, time.Now())
			}
			record("old")
			paths, _ := packs(t, s)
			for _, path := range paths {
				data, err := os.ReadFile(path)
				require.NoError(t, err)
				require.NoError(t, spoil(path, data))
			}
			record("new")
			remove(t, s, "old")
			collect(t, reopen(t, s), store.CollectOptions{})
		})
	}
}

// twoMemoryPacks records steps whose pages are in one pack, and a step whose page is a delta in another.
func twoMemoryPacks(t *testing.T) (s *store.Store, m *machine, bases string) {
	s = sessionstest.Open(t)
	m = record(t, s, "a", 1)
	paths, _ := packs(t, s)
	m.step(t, reopen(t, s), "a", time.Now())
	return s, m, paths[1]
}

func TestCheckBlamesOnlyThePackThatIsDamaged(t *testing.T) {
	s, _, bases := twoMemoryPacks(t)
	require.NoError(t, os.Truncate(bases, 100))
	report, err := s.Check(t.Context(), store.CheckOptions{})
	require.NoError(t, err)
	require.Len(t, report.Problems, 1)
	require.Contains(t, report.Problems[0], bases)
	require.Len(t, report.Damaged, 2)
}

func TestAWholeDeltaIsNotReusedWithoutItsBase(t *testing.T) {
	s, m, bases := twoMemoryPacks(t)
	require.NoError(t, os.Truncate(bases, 100))
	sessionstest.Create(t, s, "b")
	again := newMachine(0, 0)
	again.memory = m.memory
	again.step(t, s, "b", time.Now())
	data, err := blob.Read(reopen(t, s).Memory(), again.last.Blob, 1<<20)
	require.NoError(t, err)
	require.Equal(t, again.memory, data)
}

func TestAStoreCopiedWithoutModesOrEmptyFoldersWorks(t *testing.T) {
	dir := t.TempDir()
	using(t, dir, func(s *store.Store) { sessionstest.Create(t, s, "a", commands("one")...) })
	require.NoError(t, os.Remove(filepath.Join(dir, "packs", "memory")))
	require.NoError(t, os.Chmod(dir, 0o755))
	using(t, dir, func(s *store.Store) { record(t, s, "b", 1) })
	info, err := os.Stat(dir)
	require.NoError(t, err)
	require.EqualValues(t, 0o700, info.Mode().Perm())
}

func TestAnExportOutlastsItsSessions(t *testing.T) {
	s := sessionstest.Open(t)
	other := reopen(t, s)
	record(t, s, "a", 3)
	record(t, s, "b", 3)
	record(t, s, "unread", 1)
	export, err := transfer.Prepare(t.Context(), s, []string{"a", "b"}, transfer.ExportOptions{WithMemory: true, Screen: func(session sessions.Session, _ []sessions.Step) error {
		if session.Name == "a" {
			remove(t, other, "b")
		}
		return nil
	}})
	require.NoError(t, err)
	require.Equal(t, []int{8, 6}, []int{export.Steps, export.Snapshots})

	remove(t, other, "a")
	remove(t, other, "unread")
	require.Positive(t, collect(t, other, store.CollectOptions{}).Freed, "a collection neither waits nor keeps more than is being read")
	_, err = bundle.Write(t.Context(), new(bytes.Buffer), reopen(t, s), export)
	require.NoError(t, err)

	export.Release()
	require.NoError(t, os.WriteFile(filepath.Join(s.Dir(), "pins", "of a reader that died"), append([]byte{0}, export.Data[0][:]...), 0o600))
	require.Zero(t, collect(t, other, store.CollectOptions{}).Remaining)
}
