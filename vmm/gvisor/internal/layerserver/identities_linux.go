package layerserver

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/layer"
)

// A record is a hash of a path and then its identity: inode number, time of change, links and pages.
const recordSize = 8 + 8 + 8 + 4 + 4

var order = binary.LittleEndian

// identities has the identity of every path in a layer. Its records are a part of each
// snapshot. They stay in place, so the store keeps only the few pages that a step changes.
type identities struct {
	records []byte
	offsets map[uint64]int
	// shared is set while a snapshot has the records, which must then be copied before they change.
	shared bool
	// usage is the size of a layer that is being booted.
	usage control.Reply
}

func keyOf(path string) uint64 {
	sum := sha256.Sum256([]byte(path))
	return order.Uint64(sum[:])
}

// newIdentities numbers the files of a layer that comes without a snapshot.
func newIdentities(tree layer.Tree) (*identities, error) {
	t := &identities{offsets: map[uint64]int{}}
	type group struct {
		identity control.Identity
		paths    []string
	}
	linked := map[uint64]*group{}
	err := tree.Walk(func(entry layer.Entry, stored int64) error {
		if entry.Kind == layer.Deleted {
			return nil
		}
		t.usage.Names++
		if g := linked[entry.Link]; g != nil && entry.Kind == layer.File {
			g.paths = append(g.paths, entry.Path)
			return nil
		}
		pages := min((stored+vmm.PageSize-1)/vmm.PageSize, math.MaxUint32)
		t.usage.Pages += pages
		identity := control.Identity{Number: control.RootNumber + uint64(t.usage.Names), Changed: entry.ModTime, Links: 1, Pages: uint32(pages)}
		if entry.Link != 0 && entry.Kind == layer.File {
			linked[entry.Link] = &group{identity, []string{entry.Path}}
		}
		t.set(keyOf(entry.Path), identity)
		return nil
	})
	for _, g := range linked {
		g.identity.Links = uint32(len(g.paths))
		for _, path := range g.paths {
			t.set(keyOf(path), g.identity)
		}
	}
	return t, err
}

func loadIdentities(records []byte) (*identities, error) {
	if len(records)%recordSize != 0 {
		return nil, errors.New("the snapshot's list of inodes is malformed")
	}
	t := &identities{records: records, offsets: make(map[uint64]int, len(records)/recordSize)}
	for at := 0; at < len(records); at += recordSize {
		t.offsets[order.Uint64(records[at:])] = at
	}
	return t, nil
}

func (t *identities) of(entry layer.Entry) control.Identity {
	key := keyOf(entry.Path)
	at, known := t.offsets[key]
	if !known { // a directory that an imported tree only implies
		return control.Identity{Number: 1<<51 | key>>13, Changed: entry.ModTime, Links: 1}
	}
	record := t.records[at:]
	return control.Identity{Number: order.Uint64(record[8:]), Changed: int64(order.Uint64(record[16:])), Links: order.Uint32(record[24:]), Pages: order.Uint32(record[28:])}
}

// update takes an entry of a capture.
func (t *identities) update(entry layer.Entry, identity control.Identity) {
	if entry.Original {
		return
	}
	if t.shared {
		t.records, t.shared = slices.Clone(t.records), false
	}
	if entry.Kind == layer.Deleted {
		t.remove(keyOf(entry.Path))
	} else {
		t.set(keyOf(entry.Path), identity)
	}
}

func (t *identities) set(key uint64, identity control.Identity) {
	at, known := t.offsets[key]
	if !known {
		at = len(t.records)
		t.records, t.offsets[key] = append(t.records, make([]byte, recordSize)...), at
	}
	record := t.records[at:]
	order.PutUint64(record, key)
	order.PutUint64(record[8:], identity.Number)
	order.PutUint64(record[16:], uint64(identity.Changed))
	order.PutUint32(record[24:], identity.Links)
	order.PutUint32(record[28:], identity.Pages)
}

// remove moves the last record into the gap.
func (t *identities) remove(key uint64) {
	at, known := t.offsets[key]
	last := len(t.records) - recordSize
	if !known || at > last {
		return
	}
	copy(t.records[at:], t.records[last:])
	t.offsets[order.Uint64(t.records[at:])] = at
	t.records = t.records[:last]
	delete(t.offsets, key)
}

// snapshot returns the records, which will not change.
func (t *identities) snapshot() []byte {
	t.shared = true
	return t.records
}
