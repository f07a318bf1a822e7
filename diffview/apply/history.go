package apply

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/gofrs/flock"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
)

// maxRecords is how many applies to one folder can be undone.
const maxRecords = 20

// record is one apply. It is in the file NUMBER.record, and the contents that it refers to are in NUMBER.files.
type record struct {
	Number  int       `cbor:"Number"`
	Applied time.Time `cbor:"Applied"`
	Dir     string    `cbor:"Dir"`
	Ref     string    `cbor:"Ref"`
	Session string    `cbor:"Session"`
	// Lineage has the IDs of the steps from 0 to the one that was applied.
	Lineage []string `cbor:"Lineage"`
	Edits   []edit   `cbor:"Edits"`
	// Voids has the numbers of earlier records whose changes the user had discarded by then.
	Voids    []int  `cbor:"Voids"`
	Staging  string `cbor:"Staging"`
	Finished bool   `cbor:"Finished"`
}

// The options are fixed, so neither fails. Paths need not be UTF-8.
var (
	encoder, _ = cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC}.EncMode()
	decoder, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: math.MaxInt32}.DecMode()
)

// history is what has been applied to one folder and not undone, the oldest first.
type history struct {
	dir     string
	records []*record
}

func historyDir(store, folder string) string {
	return filepath.Join(store, "applied", fmt.Sprintf("%.16x", sha256.Sum256([]byte(folder))))
}

func readHistory(dir string) (history, error) {
	h := history{dir: dir}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return h, err
	}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".record") {
			continue
		}
		r := new(record)
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err == nil {
			err = decoder.Unmarshal(data, r)
		}
		if err != nil {
			return h, fmt.Errorf("%s, the record of an earlier apply, cannot be read (%w): delete it to go on without", filepath.Join(dir, entry.Name()), err)
		}
		h.records = append(h.records, r)
	}
	return h, nil
}

// LastDir returns the folder for an undo that names none: the nearest one from here upwards
// that anything was ever applied to, or else the one that was applied to last.
func LastDir(store, here string) (string, error) {
	here, _ = filepath.EvalSymlinks(here) // if it is gone, no folder holds it
	for dir := here; len(dir) > 1; dir = filepath.Dir(dir) {
		if _, err := os.Stat(historyDir(store, dir)); err == nil {
			return dir, nil
		}
	}
	var latest record
	folders, _ := os.ReadDir(filepath.Join(store, "applied")) // there are none before the first apply
	for _, folder := range folders {
		h, err := readHistory(filepath.Join(store, "applied", folder.Name()))
		if err != nil {
			return "", err
		}
		if last := h.last(); last != nil && last.Applied.After(latest.Applied) {
			latest = *last
		}
	}
	if latest.Dir == "" {
		return "", sessions.Errorf(sessions.ErrNotFound, "there is no apply to undo")
	}
	return latest.Dir, nil
}

func (h *history) last() *record {
	if len(h.records) == 0 {
		return nil
	}
	return h.records[len(h.records)-1]
}

func (h *history) path(r *record, extension string) string {
	return filepath.Join(h.dir, fmt.Sprintf("%08d.%s", r.Number, extension))
}

// reached returns the number of the last step of a lineage whose work the folder has been given,
// and the records that no longer count since the user has discarded their changes, as with `git checkout .`.
func (h *history) reached(lineage []string, f *folder) (number int, voids []int, err error) {
	var standing []*record
	for _, r := range h.records {
		standing = slices.DeleteFunc(standing, func(earlier *record) bool { return slices.Contains(r.Voids, earlier.Number) })
		if r.Lineage[0] == lineage[0] {
			standing = append(standing, r)
		}
	}
	for i, r := range standing {
		if gone, err := discarded(standing[i:], f); err != nil {
			return 0, nil, err
		} else if gone {
			for _, void := range standing[i:] {
				voids = append(voids, void.Number)
			}
			break
		}
		for number+1 < min(len(lineage), len(r.Lineage)) && r.Lineage[number+1] == lineage[number+1] {
			number++
		}
	}
	return number, voids, nil
}

// discarded reports whether the folder is as it was before some applies. Their new files count only if they changed no others, since git leaves those.
func discarded(records []*record, f *folder) (bool, error) {
	overall := map[string]edit{}
	for _, r := range records {
		for _, e := range r.Edits {
			if first, known := overall[e.Path]; known {
				e.Before, e.Added = first.Before, first.Added
			}
			overall[e.Path] = e
		}
	}
	var changed, added []edit
	for _, e := range overall {
		switch {
		case e.Before.same(e.After) || e.Before.Kind == tree.Dir || e.After.Kind == tree.Dir:
		case e.Added:
			added = append(added, e)
		default:
			changed = append(changed, e)
		}
	}
	if len(changed) == 0 {
		changed = added
	}
	for _, e := range changed {
		if now, err := f.look(e.Path); err != nil || !now.same(e.Before) {
			return false, err
		}
	}
	return len(changed) > 0, nil
}

// lock fails if another apply to the folder is under way, or has happened since the history was read.
func (h *history) lock() (unlock func(), err error) {
	if err := os.MkdirAll(h.dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(h.dir, "lock"))
	unlock = func() { _ = lock.Close() } // nothing was written to the file
	locked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	now, err := readHistory(h.dir)
	if err == nil && (!locked || !slices.EqualFunc(now.records, h.records, func(a, b *record) bool { return a.Applied.Equal(b.Applied) })) {
		err = sessions.Errorf(sessions.ErrConflict, "another apply has come to the same folder meanwhile: try again")
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// add makes a record durable, with all that its edits overwrite. What they write is kept too, if an undo could have to merge with it.
func (h *history) add(r *record) error {
	r.Number, r.Applied = 1, time.Now()
	if last := h.last(); last != nil {
		r.Number = last.Number + 1
	}
	err := writeDurably(h.path(r, "files"), func(w io.Writer) error {
		var offset int64
		for i := range r.Edits {
			e := &r.Edits[i]
			for _, v := range []*version{&e.Before, &e.After} {
				if v.Kind != tree.Regular || v == &e.After && v.Size > maxMerged {
					continue
				}
				if err := v.copyTo(w); err != nil {
					return fmt.Errorf("%s: %w", e.Path, err)
				}
				v.Offset, offset = offset, offset+v.Size
			}
		}
		return nil
	})
	if err == nil {
		err = h.save(r)
	}
	if err == nil {
		h.records = append(h.records, r)
	}
	return err
}

func (h *history) save(r *record) error {
	return writeDurably(h.path(r, "record"), func(w io.Writer) error { return encoder.NewEncoder(w).Encode(r) })
}

// finish notes that the last record's edits have all been made, and forgets the oldest records.
func (h *history) finish() error {
	h.last().Finished = true
	if err := h.save(h.last()); err != nil {
		return err
	}
	for ; len(h.records) > maxRecords; h.records = h.records[1:] {
		_ = h.remove(h.records[0]) // the next apply tries again
	}
	return nil
}

func (h *history) removeLast() error {
	last := h.last()
	h.records = h.records[:len(h.records)-1]
	return h.remove(last)
}

func (h *history) remove(r *record) error {
	return errors.Join(os.Remove(h.path(r, "record")), os.Remove(h.path(r, "files")))
}

// kept lets a version of a record be read.
func (h *history) kept(r *record, v version) version {
	v.open = func() (io.ReadCloser, error) {
		file, err := os.Open(h.path(r, "files"))
		return struct {
			io.Reader
			io.Closer
		}{io.NewSectionReader(file, v.Offset, v.Size), file}, err
	}
	return v
}

func writeDurably(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path+".partial", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	buffer := bufio.NewWriter(file)
	if err = errors.Join(write(buffer), buffer.Flush(), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
