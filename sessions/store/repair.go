package store

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"

	"github.com/stepwind/stepwind/sessions/internal/pack"
	"github.com/stepwind/stepwind/sessions/object"
)

// Repair takes back what the packs hold but the index has lost, and gives up on
// what is still damaged, so that the store promises only what it has. Damaged objects
// leave the index: whoever next stores the same contents, as an import of a bundle does,
// mends every step that refers to them. Steps with damaged memory keep their files.
// It returns the check that it acted on, and the next Collect replaces the damaged packs.
func (s *Store) Repair(ctx context.Context, notify func(string)) (Report, error) {
	lock := s.upkeepLock()
	defer lock.Close()
	if err := acquire(ctx, lock.TryLock, notify, "waiting for gc or a check to finish"); err != nil {
		return Report{}, err
	}
	if err := s.checkStamp(s.reads); err != nil {
		return Report{}, err
	}
	c, report, err := s.check(ctx, CheckOptions{})
	if err != nil || report.OK() {
		return report, err
	}
	if salvaged, err := c.salvage(ctx); err != nil {
		return report, err
	} else if salvaged {
		if c, report, err = s.check(ctx, CheckOptions{}); err != nil {
			return report, err
		}
	}
	if err := c.noteLost(); err != nil {
		return report, err
	}
	for _, v := range c.classes {
		if err := s.unindex(v, slices.Sorted(maps.Keys(v.faults))); err != nil {
			return report, err
		}
	}
	// A new era has every process forget where those objects were.
	if err := s.condemn(ctx, nil, notify); err != nil {
		return report, err
	}
	return report, s.UpdateToFree(func(tx *Tx) (err error) {
		for _, damage := range report.Damaged {
			switch damage.Part {
			case PartMemory:
				err = errors.Join(err, tx.DropSnapshot(damage.StepID, "its memory was damaged"))
			case PartResume:
				err = errors.Join(err, tx.exec(`UPDATE sessions SET resume = NULL WHERE name = ? AND head = ?`, damage.Session, damage.StepID))
			}
		}
		return err
	})
}

// salvage stores again every whole record that no row points at, in case it is the only good copy.
// The next collection frees those that nothing needs.
func (c *census) salvage(ctx context.Context) (salvaged bool, err error) {
	for _, v := range c.classes {
		batch := c.store.newBatch(v.objects)
		defer batch.Close()
		for _, deltas := range []bool{false, true} { // a delta can be read only once its base is back
			for _, gap := range v.gaps() {
				for record := range v.packs.Records(gap) {
					if record.Codec.IsDelta() != deltas {
						continue
					}
					if data, damage := v.expand(record, nil); damage == nil {
						err = batch.PutAll([]object.Item{{ID: record.ID, Data: data}})
					}
					if err = errors.Join(err, ctx.Err()); err != nil {
						return false, err
					}
				}
			}
			if err := batch.Commit(func(*Tx) error { return nil }); err != nil {
				return false, err
			}
		}
		salvaged = salvaged || batch.Bytes() > 0
	}
	return salvaged, nil
}

// gaps returns the ranges of the packs that no row points into.
func (v *inventory) gaps() (gaps []pack.Location) {
	ends := map[pack.Name]int64{}
	upTo := func(name pack.Name, offset int64) {
		if start := max(ends[name], int64(len(pack.Magic))); start < offset {
			gaps = append(gaps, pack.Location{Pack: name, Offset: start, Length: offset - start})
		}
	}
	for _, i := range v.inPackOrder(func(int) bool { return true }) {
		at := v.items[i].at
		upTo(at.Pack, at.Offset)
		ends[at.Pack] = at.Offset + at.Length
	}
	for name, size := range v.sizes {
		upTo(name, size)
	}
	return gaps
}

// noteLost lets later collections go on without the objects that a check could not read.
func (c *census) noteLost() error {
	lost := slices.Clone(c.unlisted)
	for _, v := range c.classes {
		for i := range v.faults {
			lost = append(lost, v.items[i].id)
		}
	}
	_, err := c.store.updateRows(`INSERT OR IGNORE INTO lost VALUES (?)`, len(lost), func(k int) []any { return []any{lost[k][:]} })
	return err
}

func lostObjects(q querier) (map[object.ID]bool, error) {
	lost := map[object.ID]bool{}
	_, err := collect(q, func(rows *sql.Rows) (id object.ID, err error) {
		var raw sql.RawBytes
		err = rows.Scan(&raw)
		copy(id[:], raw)
		lost[id] = true
		return id, err
	}, `SELECT id FROM lost`)
	return lost, err
}
