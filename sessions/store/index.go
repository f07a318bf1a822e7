package store

import (
	"database/sql"
	"sync"

	"github.com/stepwind/stepwind/sessions/internal/pack"
	"github.com/stepwind/stepwind/sessions/internal/reach"
	"github.com/stepwind/stepwind/sessions/object"
)

// cachedLocations bounds each of the cache's two generations, at about 10 MB.
const cachedLocations = 100_000

// index finds objects in the packs, through a cache of recent answers.
type index struct {
	db    *sql.DB
	class reach.Class

	prepare sync.Once
	query   *sql.Stmt
	err     error

	mu            sync.Mutex
	recent, older map[object.ID]pack.Location
	// The cache is emptied whenever a collection starts or ends. Flushes counts the times.
	era        int64
	collecting bool
	flushes    int
}

// enter empties the cache, unless it is of this very era.
func (x *index) enter(e era) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.era != e.number || x.collecting != e.collecting() {
		x.era, x.collecting = e.number, e.collecting()
		x.flushLocked()
	}
}

func (x *index) flush() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.flushLocked()
}

func (x *index) flushLocked() {
	x.recent, x.older = nil, nil
	x.flushes++
}

// The IDs arrive joined in one parameter, which is far quicker to bind than many.
const locateQuery = `
	WITH RECURSIVE wanted(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM wanted WHERE (i + 1) * 32 < length(?2))
	SELECT i, pack, offset, length FROM wanted CROSS JOIN objects
	ON class = ?1 AND id = substr(?2, i * 32 + 1, 32)`

// locate returns each object's location, or a zero one where it is not stored.
func (x *index) locate(ids []object.ID) ([]pack.Location, error) {
	locations := make([]pack.Location, len(ids))
	var unknown []int
	x.mu.Lock()
	flushes := x.flushes
	for i, id := range ids {
		var ok bool
		if locations[i], ok = x.recent[id]; ok {
			continue
		}
		if locations[i], ok = x.older[id]; ok {
			x.rememberLocked(id, locations[i])
		} else {
			unknown = append(unknown, i)
		}
	}
	x.mu.Unlock()

	// The query copies its parameter for every row, so it stays short.
	const perQuery = 256
	for len(unknown) > 0 {
		n := min(len(unknown), perQuery)
		if err := x.lookUp(ids, unknown[:n], locations); err != nil {
			return nil, err
		}
		x.mu.Lock()
		for _, i := range unknown[:n] {
			if locations[i].Length > 0 && x.flushes == flushes { // else the answer may be from before the flush
				x.rememberLocked(ids[i], locations[i])
			}
		}
		x.mu.Unlock()
		unknown = unknown[n:]
	}
	return locations, nil
}

func (x *index) lookUp(ids []object.ID, which []int, locations []pack.Location) error {
	x.prepare.Do(func() { x.query, x.err = x.db.Prepare(locateQuery) })
	if x.err != nil {
		return x.err
	}
	joined := make([]byte, 0, len(which)*len(object.ID{}))
	for _, i := range which {
		joined = append(joined, ids[i][:]...)
	}
	rows, err := x.query.Query(int64(x.class), joined)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var i, name int64
		var at pack.Location
		if err := rows.Scan(&i, &name, &at.Offset, &at.Length); err != nil {
			return err
		}
		at.Pack = pack.Name(name)
		locations[which[i]] = at
	}
	return rows.Err()
}

// insert records new objects. Where another writer got there first, its copy
// stays and ours is dropped from added, unless ours is to outlast a collection.
func (x *index) insert(tx *Tx, e era, added map[object.ID]pack.Location, sorted []object.ID) error {
	onConflict := `NOTHING`
	if e.collecting() {
		onConflict = `UPDATE SET pack = ?3, offset = ?4, length = ?5 WHERE pack IN condemned`
	}
	statement, err := tx.sql.Prepare(`INSERT INTO objects VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO ` + onConflict)
	if err != nil {
		return err
	}
	defer statement.Close()
	for _, id := range sorted {
		at := added[id]
		result, err := statement.Exec(int64(x.class), id[:], int64(at.Pack), at.Offset, at.Length)
		if err != nil {
			return err
		}
		if n, err := result.RowsAffected(); err != nil || n == 0 {
			delete(added, id)
		}
	}
	return nil
}

// dropReplaced deletes the rows of damaged objects that are about to be inserted again, unless another writer has replaced them.
func (x *index) dropReplaced(tx *Tx, damaged, added map[object.ID]pack.Location) error {
	for id, at := range damaged {
		if _, written := added[id]; !written {
			continue
		}
		if err := tx.exec(`DELETE FROM objects WHERE class = ? AND id = ? AND pack = ? AND offset = ?`, int64(x.class), id[:], int64(at.Pack), at.Offset); err != nil {
			return err
		}
	}
	return nil
}

func (x *index) remember(id object.ID, at pack.Location) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.rememberLocked(id, at)
}

func (x *index) rememberLocked(id object.ID, at pack.Location) {
	if x.recent == nil || len(x.recent) == cachedLocations {
		x.older, x.recent = x.recent, map[object.ID]pack.Location{}
	}
	x.recent[id] = at
}
