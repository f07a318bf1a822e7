package shared

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stepwind/stepwind/sessions"
)

// Limits on a space, whose copy must fit in a sandbox's memory. Old versions do not count.
const (
	MaxFileSize  = 4 << 20
	MaxSpaceSize = 64 << 20
	MaxFiles     = 10_000

	maxPath = 1024
	maxName = 255
)

// Tx changes a space. No other writer can until it ends, so what it reads is current.
type Tx struct {
	Space
	author  string
	version int64
	written time.Time
	changed int
}

// Updated is the version that an update left, and how many files it wrote or deleted.
type Updated struct {
	Version int64 `json:"version"`
	Changed int   `json:"changed"`
}

// Update runs change in a transaction. All that it writes is one new version of the space.
func (db *DB) Update(ctx context.Context, space, author string, change func(*Tx) error) (updated Updated, err error) {
	if err := CheckName(space); err != nil {
		return updated, err
	}
	err = db.transact(ctx, func(q *sql.Tx) error {
		// Writing the row locks it, so versions are committed in the order of their numbers.
		err := q.QueryRowContext(ctx, `INSERT INTO stepwind_spaces VALUES ($1, 0) ON CONFLICT (name) DO UPDATE SET version = stepwind_spaces.version RETURNING version`, space).Scan(&updated.Version)
		if err != nil {
			return err
		}
		tx := &Tx{Space: Space{space, q}, author: author, version: updated.Version + 1, written: time.Now()}
		if err := change(tx); err != nil || tx.changed == 0 {
			return err
		}
		var count, size int64
		if err := q.QueryRowContext(ctx, `SELECT count(*), CAST(coalesce(sum(size), 0) AS BIGINT) FROM stepwind_files WHERE space = $1`, space).Scan(&count, &size); err != nil {
			return err
		}
		if err := checkTotals(count, size); err != nil {
			return err
		}
		updated = Updated{tx.version, tx.changed}
		_, err = q.ExecContext(ctx, `UPDATE stepwind_spaces SET version = $2 WHERE name = $1`, space, tx.version)
		return err
	})
	return updated, err
}

// Put writes each file's Content, or deletes it. One that is so already is left alone.
func (tx *Tx) Put(ctx context.Context, files ...File) (err error) {
	for i := 0; err == nil && i < len(files); i++ {
		err = tx.put(ctx, files[i])
	}
	return err
}

func (tx *Tx) put(ctx context.Context, file File) error {
	if err := file.check(); err != nil {
		return err
	}
	current, err := tx.Read(ctx, file.Path, Latest)
	if err != nil || current.mode() == file.mode() && bytes.Equal(current.Content, file.Content) {
		return err
	}
	if current.Deleted {
		if err := tx.checkPlace(ctx, file.Path); err != nil {
			return err
		}
	}
	tx.changed++
	size := int64(len(file.Content))
	_, err = tx.q.ExecContext(ctx, `INSERT INTO stepwind_versions VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		tx.name, file.Path, tx.version, int64(file.mode()), size, tx.author, tx.written.UnixNano(), file.Content)
	switch {
	case err != nil:
	case file.Deleted:
		_, err = tx.q.ExecContext(ctx, `DELETE FROM stepwind_files WHERE space = $1 AND path = $2`, tx.name, file.Path)
	default:
		_, err = tx.q.ExecContext(ctx, `INSERT INTO stepwind_files VALUES ($1, $2, $3, $4) ON CONFLICT (space, path) DO UPDATE SET version = $3, size = $4`, tx.name, file.Path, tx.version, size)
	}
	return err
}

// Remove deletes a file, or all that is in a directory.
func (tx *Tx) Remove(ctx context.Context, name string) error {
	files, err := tx.Files(ctx, Latest)
	files = slices.DeleteFunc(files, func(f File) bool {
		_, inside := sessions.Below(name, f.Path)
		return !inside
	})
	if err == nil && len(files) == 0 {
		return sessions.Errorf(sessions.ErrNotFound, "%s has no %s", tx.name, name)
	}
	for i := 0; err == nil && i < len(files); i++ {
		err = tx.put(ctx, File{Path: files[i].Path, Deleted: true})
	}
	return err
}

// checkPlace keeps any path from being both a file and a directory.
func (tx *Tx) checkPlace(ctx context.Context, name string) error {
	var other string
	first, end := bounds(name)
	err := tx.q.QueryRowContext(ctx, `SELECT path FROM stepwind_files WHERE space = $1 AND path > $2 AND path < $3 LIMIT 1`, tx.name, first, end).Scan(&other)
	for dir := path.Dir(name); dir != "/" && errors.Is(err, sql.ErrNoRows); dir = path.Dir(dir) {
		err = tx.q.QueryRowContext(ctx, `SELECT path FROM stepwind_files WHERE space = $1 AND path = $2`, tx.name, dir).Scan(&other)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	return clash(tx.name, name, other)
}

func clash(space, name, other string) error {
	return sessions.Errorf(sessions.ErrInvalid, "%s cannot have a file %s, since it has the file %s", space, name, other)
}

func (f File) check() error {
	switch name := f.Path; {
	case !path.IsAbs(name) || name == "/" || path.Clean(name) != name || !utf8.ValidString(name) || strings.Contains(name, "\x00"):
		return sessions.Errorf(sessions.ErrInvalid, "%.200q cannot name a shared file", name)
	case len(name) > maxPath || slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return len(part) > maxName }):
		return sessions.Errorf(sessions.ErrInvalid, "%.100q is too long: a shared file's path has up to %d bytes, and each name in it %d", name, maxPath, maxName)
	case len(f.Content) > MaxFileSize:
		return sessions.Errorf(sessions.ErrInvalid, "%s would be over the limit of %d MiB for a shared file", name, MaxFileSize>>20)
	}
	return nil
}

func checkTotals(count, size int64) error {
	if count > MaxFiles || size > MaxSpaceSize {
		return sessions.Errorf(sessions.ErrInvalid, "that would take the space over its limit of %d files and %d MiB", MaxFiles, MaxSpaceSize>>20)
	}
	return nil
}
