package service

import (
	"cmp"
	"errors"
	"path"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/shared"
)

const (
	defaultSpaceLog = 100
	maxAuthor       = 256
)

// The operations on spaces. Those that write need no daemon either, since the database orders its writers.
func init() {
	defineOnSpaces(api.SpacesRoute, func(c call, db *shared.DB, _ api.None) ([]shared.Summary, error) { return db.Spaces(c.ctx) })
	defineOnSpaces(api.SpaceFilesRoute, func(c call, db *shared.DB, in api.SpaceVersion) ([]shared.File, error) {
		version, err := c.spaceVersion(db, in.Version)
		if err != nil {
			return nil, err
		}
		return db.Space(c.target).Files(c.ctx, version)
	})
	defineOnSpaces(api.SpaceFileRoute, readSpaceFile)
	defineOnSpaces(api.SpaceLogRoute, func(c call, db *shared.DB, in api.SpaceLog) ([]shared.File, error) {
		if in.Limit < 0 {
			return nil, invalid("the limit must not be negative")
		}
		return db.Space(c.target).History(c.ctx, path.Join("/", in.Path), cmp.Or(in.Limit, defaultSpaceLog))
	})
	defineOnSpaces(api.SpacePutRoute, func(c call, db *shared.DB, in api.SpacePut) (shared.Updated, error) {
		if len(in.Files) > shared.MaxFiles {
			return shared.Updated{}, invalid("a space holds at most %d files", shared.MaxFiles)
		}
		files := make([]shared.File, len(in.Files))
		for i, file := range in.Files {
			files[i] = shared.File{Path: path.Join("/", file.Path), Content: file.Content, Executable: file.Executable}
		}
		return c.updateSpace(db, in.Author, func(tx *shared.Tx) error { return tx.Put(c.ctx, files...) })
	})
	defineOnSpaces(api.SpaceRemoveRoute, func(c call, db *shared.DB, in api.SpaceRemove) (shared.Updated, error) {
		if in.Path == "" {
			return shared.Updated{}, invalid("the path is empty; to delete every file of %s, give /", c.target)
		}
		return c.updateSpace(db, in.Author, func(tx *shared.Tx) error { return tx.Remove(c.ctx, path.Join("/", in.Path)) })
	})
}

// defineOnSpaces defines an operation on the store's shared database, which no request can choose. Its target, if it has one, is a space.
func defineOnSpaces[Request, Reply any](route api.Route[Request, Reply], run func(call, *shared.DB, Request) (Reply, error)) {
	defineRead(route, func(c call, in Request) (reply Reply, err error) {
		location, err := shared.Location(c.store.Dir())
		if err == nil && route.Path != api.SpacesRoute.Path {
			err = shared.CheckName(c.target)
		}
		if err != nil {
			return reply, err
		}
		db, err := shared.Open(c.ctx, c.store.Dir(), location)
		if err != nil {
			return reply, err
		}
		reply, err = run(c, db, in)
		return reply, errors.Join(err, db.Close())
	})
}

// spaceVersion refuses a version that the space has not had, for which the database would give another.
func (c call) spaceVersion(db *shared.DB, asked *int64) (int64, error) {
	if asked == nil {
		return shared.Latest, nil
	} else if *asked < 0 {
		return 0, invalid("a version cannot be negative")
	}
	latest, err := db.Space(c.target).Version(c.ctx)
	if err == nil && *asked > latest {
		err = sessions.Errorf(sessions.ErrNotFound, "%s has no version %d: its latest is %d", c.target, *asked, latest)
	}
	return *asked, err
}

func readSpaceFile(c call, db *shared.DB, in api.SpaceRead) (file api.SpaceFile, err error) {
	version, err := c.spaceVersion(db, in.Version)
	if err == nil {
		file.File, err = db.Space(c.target).Read(c.ctx, path.Join("/", in.Path), version)
	}
	if err == nil && file.Deleted {
		err = api.ReasonNoFile.Mark(sessions.Errorf(sessions.ErrNotFound, "%s has no file %s: `stepwind shared ls %[1]s` shows what there is", c.target, in.Path))
	}
	file.Text, file.Exact = jsonview.Text(string(file.Content))
	return file, err
}

func (c call) updateSpace(db *shared.DB, author string, change func(*shared.Tx) error) (shared.Updated, error) {
	if len(author) > maxAuthor || strings.Contains(author, "\x00") {
		return shared.Updated{}, invalid("an author's name has at most %d bytes, and no NUL", maxAuthor)
	}
	return db.Update(c.ctx, c.target, cmp.Or(author, "the API"), change)
}
