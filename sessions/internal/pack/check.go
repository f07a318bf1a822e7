package pack

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	"github.com/stepwind/stepwind/sessions/object"
)

// List returns the length of each pack in dir. Other files are none of its business.
func List(dir string) (map[Name]int64, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	sizes := map[Name]int64{}
	for _, entry := range entries {
		var name Name
		if _, err := fmt.Sscanf(entry.Name(), "%x.pack", &name); err != nil || name.Path(dir) != filepath.Join(dir, entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err == nil {
			sizes[name] = info.Size()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return sizes, nil
}

// CheckMagic says whether a pack starts as it should.
func (r *Reader) CheckMagic(name Name) error {
	start, err := r.Read(Location{name, 0, int64(len(Magic))})
	if err == nil && string(start) != Magic {
		return fmt.Errorf("the start of pack %s is %w", name.Path(r.dir), object.ErrDamaged)
	}
	return err
}

// CheckRecords says whether a range of a pack is made of whole, undamaged records.
func (r *Reader) CheckRecords(name Name, from, to int64) error {
	for from < to {
		_, length, err := r.recordAt(name, from, to)
		if err != nil {
			return err
		}
		from += length
	}
	return nil
}

// Records yields the records in a range of a pack, as far as the first that is not whole.
func (r *Reader) Records(in Location) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for from, to := in.Offset, in.Offset+in.Length; from < to; {
			record, length, err := r.recordAt(in.Pack, from, to)
			if err != nil || !yield(record) {
				return
			}
			from += length
		}
	}
}

func (r *Reader) recordAt(name Name, from, limit int64) (Record, int64, error) {
	raw, err := r.Read(Location{name, from, HeadSize})
	if err != nil {
		return Record{}, 0, err
	}
	length, err := Measure(raw)
	if err == nil {
		raw, err = r.Read(Location{name, from, min(int64(length), limit-from)})
	}
	if err != nil {
		return Record{}, 0, err
	}
	record, _, err := Parse(raw)
	return record, int64(length), err
}
