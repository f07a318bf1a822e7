package shared

import (
	"context"
	"database/sql"
	"math"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/sqlrows"
)

// Latest stands for a space's newest version.
const Latest = math.MaxInt64

// File is one version of a file.
type File struct {
	// Path starts with a slash, at the space's root.
	Path string `json:"path"`
	// Version is that of the space when this was written.
	Version int64 `json:"version"`
	Deleted bool  `json:"deleted,omitempty"`
	// Executable is all that is kept of a file's mode.
	Executable bool      `json:"executable,omitempty"`
	Size       int64     `json:"size"`
	Author     string    `json:"author"`
	Written    time.Time `json:"written"`
	// Content is there only where a method says so.
	Content []byte `json:"-"`
}

func (f File) mode() uint32 {
	switch {
	case f.Deleted:
		return 0
	case f.Executable:
		return 0o755
	}
	return 0o644
}

// Summary describes a space as it is now.
type Summary struct {
	Name    string `json:"name"`
	Version int64  `json:"version"`
	Files   int    `json:"files"`
	Size    int64  `json:"size"`
}

// CheckName says why name cannot name a space, if it cannot.
func CheckName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
	if name == "" || len(name) > sessions.MaxNameLength || strings.Trim(name, allowed) != "" || name[0] == '.' || name[0] == '-' {
		return sessions.Errorf(sessions.ErrInvalid, "%.140q cannot name a space: use up to 128 letters, digits, '_', '.' and '-', and start with neither of the last two", name)
	}
	return nil
}

// Spaces lists the spaces that have ever been written, by name.
func (db *DB) Spaces(ctx context.Context) ([]Summary, error) {
	return collect(ctx, db.sql, func(rows *sql.Rows) (s Summary, err error) {
		err = rows.Scan(&s.Name, &s.Version, &s.Files, &s.Size)
		return s, err
	}, `SELECT name, s.version, count(path), CAST(coalesce(sum(size), 0) AS BIGINT) FROM stepwind_spaces s
		LEFT JOIN stepwind_files ON space = name WHERE s.version > 0 GROUP BY name, s.version ORDER BY name`)
}

// Space reads one space. One that was never written is empty, at version 0.
type Space struct {
	name string
	q    querier
}

// Space returns the space with a name.
func (db *DB) Space(name string) Space { return Space{name, db.sql} }

// Version returns the number of the latest version.
func (s Space) Version(ctx context.Context) (version int64, err error) {
	err = s.q.QueryRowContext(ctx, `SELECT coalesce(max(version), 0) FROM stepwind_spaces WHERE name = $1`, s.name).Scan(&version)
	return version, err
}

const (
	// fileColumns is followed by the content, or by NULL to leave that out.
	fileColumns = `SELECT path, version, mode, size, author, written, `
	// lastChanges has each path's last change after version $2 and up to version $3.
	lastChanges = ` FROM stepwind_versions JOIN (
		SELECT space, path, max(version) AS version FROM stepwind_versions WHERE space = $1 AND version > $2 AND version <= $3 GROUP BY space, path
	) AS latest USING (space, path, version)`
)

// Files lists the files of a version, by path.
func (s Space) Files(ctx context.Context, version int64) ([]File, error) {
	return s.files(ctx, fileColumns+`NULL`+lastChanges+` WHERE mode <> 0 ORDER BY path`, 0, version)
}

// Changes lists what has become of each path since a version, with contents. It is one statement, and so one instant.
func (s Space) Changes(ctx context.Context, since int64) ([]File, error) {
	return s.files(ctx, fileColumns+`content`+lastChanges+` ORDER BY version`, since, int64(Latest))
}

// History lists the latest changes to a file, or to all that is in a directory, the newest first.
func (s Space) History(ctx context.Context, name string, limit int) ([]File, error) {
	first, end := bounds(name)
	return s.files(ctx, fileColumns+`NULL FROM stepwind_versions WHERE space = $1 AND (path = $2 OR path > $3 AND path < $4)
		ORDER BY version DESC, path LIMIT $5`, name, first, end, int64(limit))
}

// Read returns a file as it was at a version, with its contents. One that was never there is Deleted, at version 0.
func (s Space) Read(ctx context.Context, name string, version int64) (File, error) {
	found, err := s.files(ctx, fileColumns+`content FROM stepwind_versions WHERE space = $1 AND path = $2 AND version <= $3 ORDER BY version DESC LIMIT 1`, name, version)
	if err != nil || len(found) == 0 {
		return File{Path: name, Deleted: true}, err
	}
	return found[0], nil
}

// has reports whether this space made a version at a certain time. One in another database did not.
func (s Space) has(ctx context.Context, version, written int64) (found bool, err error) {
	err = s.q.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM stepwind_versions WHERE space = $1 AND version = $2 AND written = $3)`, s.name, version, written).Scan(&found)
	return found, err
}

// bounds returns what the paths in a directory lie between, in byte order.
func bounds(dir string) (first, end string) {
	if dir == "/" {
		dir = ""
	}
	return dir + "/", dir + "0"
}

func (s Space) files(ctx context.Context, query string, args ...any) ([]File, error) {
	return collect(ctx, s.q, func(rows *sql.Rows) (f File, err error) {
		var mode, written int64
		err = rows.Scan(&f.Path, &f.Version, &mode, &f.Size, &f.Author, &written, &f.Content)
		f.Deleted, f.Executable, f.Written = mode == 0, mode&0o100 != 0, time.Unix(0, written).UTC()
		return f, err
	}, query, append([]any{s.name}, args...)...)
}

// querier is a database or a transaction.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func collect[T any](ctx context.Context, q querier, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	return sqlrows.Append([]T{}, rows, scan)
}
