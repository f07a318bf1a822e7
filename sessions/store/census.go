package store

import (
	"context"
	"database/sql"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/internal/pack"
	"github.com/stepwind/stepwind/sessions/internal/reach"
	"github.com/stepwind/stepwind/sessions/object"
)

// census is everything in a store at one moment: its roots, and its objects.
type census struct {
	store    *Store
	sessions []*countedSession // the most recently changed first
	steps    []*countedStep    // each after its parent
	classes  [2]*inventory
	// lost has the objects that a repair gave up on.
	lost map[object.ID]bool
	// unlisted is filled by a check, with the objects that are needed and have no row.
	unlisted []object.ID
}

type countedSession struct {
	sessions.Session
	head   *countedStep // nil only in a damaged store
	resume *sessions.ResumePoint
	fault  error
}

type countedStep struct {
	id, owner string
	number    int
	// record lacks its text, which refers to nothing.
	record   sessions.Record
	parent   *countedStep
	manifest object.ID
	tagged   bool
	fault    error
}

// takeCensus reads the database. The caller holds the upkeep lock, and goes on to scan the packs.
func (s *Store) takeCensus(ctx context.Context) (*census, error) {
	tx, err := s.reads.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = tx.Rollback() }() // only read from
	c := &census{store: s}
	if c.steps, err = collect(tx, scanCountedStep, `
		SELECT id, session, number, record, manifest, EXISTS (SELECT 1 FROM tags WHERE step = id) FROM steps`); err != nil {
		return nil, err
	}
	if c.sessions, err = collect(tx, scanCountedSession, `
		SELECT id, name, head, parent, fork, updated, details, resume FROM sessions ORDER BY updated DESC`); err != nil {
		return nil, err
	}
	c.link()
	if c.lost, err = lostObjects(tx); err != nil {
		return nil, err
	}
	for class, o := range []*objects{reach.Data: s.data, reach.Memory: s.memory} {
		if c.classes[class], err = takeInventory(tx, o); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func scanCountedStep(rows *sql.Rows) (*countedStep, error) {
	step := new(countedStep)
	var record, manifest sql.RawBytes
	if err := rows.Scan(&step.id, &step.owner, &step.number, &record, &manifest, &step.tagged); err != nil {
		return nil, err
	}
	copy(step.manifest[:], manifest)
	if step.fault = codec.Decode(record, &step.record); sessions.StepID(record) != step.id {
		step.fault = fmt.Errorf("its record is %w: it does not match the step's id", object.ErrDamaged)
	}
	r := &step.record
	r.Command, r.Agent.Prompt, r.Agent.Reasoning, r.Agent.Reply = "", "", "", ""
	return step, nil
}

func scanCountedSession(rows *sql.Rows) (*countedSession, error) {
	s := new(countedSession)
	var updated int64
	var details, resume sql.RawBytes
	if err := rows.Scan(&s.ID, &s.Name, &s.Head, &s.Parent, &s.Fork, &updated, &details, &resume); err != nil {
		return nil, err
	}
	s.Updated = unixNano(updated)
	if s.fault = codec.Decode(details, &s.Details); s.fault == nil && resume != nil {
		s.resume = new(sessions.ResumePoint)
		s.fault = codec.Decode(resume, s.resume)
	}
	return s, nil
}

func (c *census) link() {
	slices.SortStableFunc(c.steps, func(a, b *countedStep) int { return a.number - b.number })
	byID := make(map[string]*countedStep, len(c.steps))
	for _, step := range c.steps {
		step.parent = byID[step.record.Parent]
		byID[step.id] = step
		follows := step.number == 0 || step.parent != nil && step.parent.number == step.number-1
		if step.fault == nil && (!follows || step.number != step.record.Number) {
			step.fault = fmt.Errorf("the step before it is %w", object.ErrMissing)
		}
	}
	for _, session := range c.sessions {
		if session.head = byID[session.Head]; session.head == nil {
			session.fault = fmt.Errorf("its head is %w", object.ErrMissing)
		} else {
			session.Steps = session.head.number
		}
	}
}

// lineage yields a session's steps, from its head backwards.
func (s *countedSession) lineage(yield func(*countedStep) bool) {
	for step := s.head; step != nil && yield(step); step = step.parent {
	}
}

// refs names each step as its owner sees it.
func (c *census) refs() func(*countedStep) string {
	owners := map[string]sessions.Session{}
	for _, session := range c.sessions {
		owners[session.ID] = session.Session
	}
	return func(step *countedStep) string {
		if owner, ok := owners[step.owner]; ok {
			return owner.Ref(step.number)
		}
		return step.id
	}
}

// inventory is one class of objects, at about 70 bytes of memory for each.
type inventory struct {
	*objects
	items []item // in order of ID
	// starts has, for each value of an ID's first bits, the index of the first item that is not less. IDs are hashes, so few share one.
	starts []int32
	// sizes has the length of every pack, with or without objects in it.
	sizes map[pack.Name]int64
	// faults has, by index, the items that a scan could not read.
	faults map[int]error
}

type item struct {
	id object.ID
	at pack.Location
	// base is one more than the index of a delta's base. Size is the object's own, once it is verified.
	base, size     int32
	scanned, delta bool
}

func takeInventory(tx *sql.Tx, o *objects) (v *inventory, err error) {
	v = &inventory{objects: o, faults: map[int]error{}}
	v.items, err = collect(tx, func(rows *sql.Rows) (it item, err error) {
		var id sql.RawBytes
		var name int64
		err = rows.Scan(&id, &name, &it.at.Offset, &it.at.Length)
		copy(it.id[:], id)
		it.at.Pack = pack.Name(name)
		return it, err
	}, `SELECT id, pack, offset, length FROM objects WHERE class = ? ORDER BY id`, int64(o.index.class))
	if err != nil {
		return nil, err
	}
	v.starts = make([]int32, 1<<bits.Len(uint(len(v.items)/2))+1)
	for _, it := range v.items {
		v.starts[v.slot(it.id)+1]++
	}
	for i := 1; i < len(v.starts); i++ {
		v.starts[i] += v.starts[i-1]
	}
	v.sizes, err = pack.List(o.dir)
	return v, err
}

func (v *inventory) find(id object.ID) (int, bool) {
	slot := v.slot(id)
	for i := v.starts[slot]; i < v.starts[slot+1]; i++ {
		if v.items[i].id == id {
			return int(i), true
		}
	}
	return 0, false
}

func (v *inventory) slot(id object.ID) uint64 {
	return uint64(binary.BigEndian.Uint32(id[:])) * uint64(len(v.starts)-1) >> 32
}
