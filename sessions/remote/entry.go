package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/transfer"
)

const (
	entryDir = "sessions/"
	// first stands for the entry before a name's first.
	first       = "start"
	claimSuffix = ".claim"

	maxEntry = 4 << 20
	// maxPushes bounds the entries of one name, and maxTips those that no other replaces.
	maxPushes = 1 << 20
	maxTips   = 100
)

// entry is what one push said of one session.
type entry struct {
	transfer.Part
	// Replaces is the ID of the entry before it.
	Replaces string `cbor:"Replaces"`
	// Data and Memory name packs that between them hold all that the catalog reaches.
	Data   []string `cbor:"Data"`
	Memory []string `cbor:"Memory,omitzero"`
	// Summary spares a listing the catalog.
	Summary summary `cbor:"Summary"`
	// Only a live entry has an Owner, and a Sealed part.
	Owner  Owner  `cbor:"Owner,omitzero"`
	Sealed []byte `cbor:"Sealed,omitzero"`

	key  string
	size int
}

type summary struct {
	ID        string           `cbor:"ID"`
	Created   time.Time        `cbor:"Created"`
	Pushed    time.Time        `cbor:"Pushed"`
	Details   sessions.Details `cbor:"Details"`
	LastExit  *int             `cbor:"LastExit,omitzero"`
	Snapshots int              `cbor:"Snapshots,omitzero"`
}

// prefixOf starts the keys of a name's entries. They are short enough for any file system, and distinct on one that ignores case.
func prefixOf(name string) string {
	var escaped strings.Builder
	for _, b := range []byte(name) {
		if 'a' <= b && b <= 'z' || '0' <= b && b <= '9' || b == '.' || b == '-' || b == '_' {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, "=%02x", b)
		}
	}
	if escaped.Len() > 168 {
		return entryDir + escaped.String()[:134] + "==" + idOf([]byte(name)) + "@"
	}
	return entryDir + escaped.String() + "@"
}

func idOf(data []byte) string { return object.Sum(data).String()[:32] }

func (e *entry) id() string { return e.key[len(e.key)-32:] }

// linkOf returns the IDs in an entry's key. For any other key, id is empty.
func linkOf(key string) (previous, id string) {
	_, link, _ := strings.Cut(key, "@")
	if previous, id, _ = strings.Cut(link, "-"); len(id) != 32 {
		return "", ""
	}
	return previous, id
}

func (e *entry) keyFor(encoded []byte) string {
	if e.Replaces == liveSuffix {
		return liveKey(e.Name)
	}
	return prefixOf(e.Name) + e.Replaces + "-" + idOf(encoded)
}

func parseEntry(data []byte) (*entry, error) {
	e := new(entry)
	if err := cmp.Or(codec.CheckUntrusted(data), sizeOK(data)); err != nil {
		return nil, err
	}
	if err := codec.Decode(data, e); err != nil {
		return nil, err
	}
	_, unprintable := json.Marshal(e.Summary) // as a score that is no number would be, or a year of five digits
	if unprintable != nil || sessions.CheckName(e.Name) != nil || e.Parent != "" && sessions.CheckName(e.Parent) != nil {
		return nil, damagedf("it describes no session")
	}
	e.key, e.size = e.keyFor(data), len(data)
	return e, nil
}

func sizeOK(data []byte) error {
	if len(data) > maxEntry {
		return damagedf("its labels and its list of packs are over the limit of %d MiB", maxEntry>>20)
	}
	return nil
}

// deleted is the error for an entry that a prune has taken since it was listed.
type deleted struct{ error }

func (d deleted) Unwrap() error { return d.error }

func (r *Remote) readEntry(ctx context.Context, key string) (*entry, error) {
	data, err := r.files.Read(ctx, key, 0, maxEntry+1)
	if errors.Is(err, fs.ErrNotExist) || err == nil && string(data) == removedMark {
		return nil, deleted{damagedf("%s has been deleted", key)}
	} else if err != nil {
		return nil, err
	}
	e, err := parseEntry(data)
	if err != nil || e.key != key {
		return nil, damagedf("%s is damaged: delete it, and push again from a store that has the session", key)
	}
	return e, nil
}

// tipKeys yields, for each name, the keys of the entries that no other replaces. There is one, unless
// two pushes raced on a server that cannot refuse the second. The keys alone say which they are.
func (r *Remote) tipKeys(ctx context.Context, prefix, after string) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		var name string
		var keys []string
		replaced := map[string]bool{}
		flush := func() bool {
			tips := slices.DeleteFunc(keys, func(key string) bool { return !isLive(key) && replaced[key[len(key)-32:]] })
			keys, replaced = nil, map[string]bool{}
			if live := slices.IndexFunc(tips, isLive); live >= 0 {
				tips = tips[live : live+1]
			}
			if len(tips) > maxTips {
				return yield(nil, damagedf("%s* has more than %d rival entries", name, maxTips))
			}
			return len(tips) == 0 || yield(tips, nil)
		}
		for file, err := range r.files.List(ctx, prefix, after) {
			if len(keys) > maxPushes {
				err = fmt.Errorf("%s* has more than %d entries", name, maxPushes)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			owner, _, _ := strings.Cut(file.Key, "@")
			previous, id := linkOf(file.Key)
			if id == "" && !isLive(file.Key) {
				continue // a claim, or none of ours
			}
			if owner != name && !flush() {
				return
			}
			name, keys, replaced[previous] = owner, append(keys, file.Key), true
		}
		flush()
	}
}

// tips returns a name's current entries, the longest session first.
func (r *Remote) tips(ctx context.Context, name string) (tips []*entry, err error) {
	for keys, err := range r.tipKeys(ctx, prefixOf(name), "") {
		for i := 0; err == nil && i < len(keys); i++ {
			var e *entry
			if e, err = r.readEntry(ctx, keys[i]); errors.As(err, new(deleted)) {
				err = nil
			} else {
				tips = append(tips, e)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(tips, func(a, b *entry) int { return cmp.Compare(b.Steps, a.Steps) })
	return tips, nil
}

// publish adds an entry, unless another push has replaced the same one first.
//
// The claim picks one winner wherever the server can. The entry has a key of its own,
// so nothing is lost where it cannot. A loser writes out the winner's entry, in case the winner died.
func (r *Remote) publish(ctx context.Context, e *entry) (won bool, err error) {
	encoded, err := codec.Encode(e)
	if err = cmp.Or(err, sizeOK(encoded)); err != nil {
		return false, err
	}
	e.key = e.keyFor(encoded)
	claim := prefixOf(e.Name) + e.Replaces + claimSuffix
	if err := r.files.Create(ctx, claim, encoded); errors.Is(err, fs.ErrExist) {
		theirs, err := r.files.Read(ctx, claim, 0, maxEntry+1)
		if errors.Is(err, fs.ErrNotExist) { // the name is being pruned
			return false, nil
		} else if err != nil {
			return false, err
		}
		if winner, err := parseEntry(theirs); err == nil && winner.Name == e.Name && winner.Replaces == e.Replaces && winner.key != e.key {
			return false, r.files.Write(ctx, winner.key, theirs)
		}
	} else if err != nil {
		return false, err
	}
	return true, r.files.Write(ctx, e.key, encoded)
}
