package store

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/reach"
	"github.com/stepwind/stepwind/sessions/object"
)

// A rank numbers the roots in the order they are marked, from 1.
type rank int32

const everyRank rank = math.MaxInt32

// marks notes which root was the first to need each object. So one pass tells
// what each root adds to those before it, and what is freed by cutting at any rank.
type marks struct {
	census *census
	walker reach.Walker
	rank   rank
	owners [2][]rank
	// bytes adds up the marked objects.
	bytes int64
	// outside is what the snapshots need besides objects.
	outside map[need]rank
	// live is set while the roots are those of machines. Their objects may be newer than the census, and so in no pack that it could condemn.
	live bool
}

type need struct {
	tool, backend string
	imageFile     sessions.ImageFile
}

func (c *census) newMarks(ctx context.Context) *marks {
	m := &marks{census: c, rank: 1, outside: map[need]rank{}}
	for class, v := range c.classes {
		m.owners[class] = make([]rank, len(v.items))
	}
	m.walker = reach.Walker{
		Objects: [2]object.Getter{c.store.data, c.store.memory},
		Visit: func(ref reach.Ref) error {
			if i, ok := c.classes[ref.Class].find(ref.ID); ok {
				return m.mark(ref.Class, i)
			}
			if m.live || c.lost[ref.ID] {
				return nil
			}
			// A pack may hold its only copy, which would be taken for spare bytes.
			return fmt.Errorf("object %s is %w", ref.ID, object.ErrMissing)
		},
		// What a repair has given up on has nothing more to lose. Any other damage could hide references.
		Tolerate: func(err error) bool { return errors.As(err, new(notIndexed)) && ctx.Err() == nil },
	}
	return m
}

func (m *marks) mark(class reach.Class, i int) error {
	v := m.census.classes[class]
	if m.owners[class][i] != 0 {
		return nil
	}
	m.owners[class][i] = m.rank
	m.bytes += v.items[i].at.Length
	if base := v.items[i].base; base > 0 {
		return m.mark(class, int(base-1))
	}
	return v.faults[i]
}

// pin keeps an object and its base whatever the cut, and counts them against no budget.
func (m *marks) pin(class reach.Class, id object.ID) {
	v := m.census.classes[class]
	if i, ok := v.find(id); ok {
		m.owners[class][i] = 1
		if base := v.items[i].base; base > 0 {
			m.owners[class][base-1] = 1
		}
	}
}

// needed reports whether a root before the cut needs an item.
func (m *marks) needed(class reach.Class, i int, cut rank) bool {
	return m.owners[class][i] != 0 && m.owners[class][i] < cut
}

// The walker keeps any error that matters, for err to report.

func (m *marks) step(step *countedStep) { _ = m.walker.Step(step.record) }

func (m *marks) snapshot(step *countedStep) {
	if !step.manifest.IsZero() {
		snapshot, _ := m.walker.Manifest(step.manifest)
		m.noteNeeds(snapshot)
	}
}

func (m *marks) point(point *sessions.ResumePoint) {
	if point != nil {
		_ = m.walker.ResumePoint(*point)
		m.noteNeeds(point.Snapshot)
	}
}

func (m *marks) noteNeeds(snapshot *sessions.Snapshot) {
	if snapshot == nil {
		return
	}
	needs := []need{{backend: snapshot.Backend}}
	for _, file := range snapshot.ImageFiles {
		needs = append(needs, need{imageFile: file})
	}
	for _, hash := range snapshot.Tools {
		needs = append(needs, need{tool: hash})
	}
	for _, n := range needs {
		if m.outside[n] == 0 {
			m.outside[n] = m.rank
		}
	}
}

func (m *marks) err() error { return refuseDamage(m.walker.Err()) }

func refuseDamage(err error) error {
	if isDamage(err) {
		return fmt.Errorf("%w; damage hides what is in use, so see `stepwind check` first", err)
	}
	return err
}
