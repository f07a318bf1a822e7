package timeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// finder marks the steps that pass a test, in every unfolded lane, and keeps
// up as they grow. The zero finder is off.
type finder struct {
	test test
	// label and symbol stand for it in the pane's border and on rows.
	label, symbol string
	ink           ui.Ink
	// found, if set, hears when a lane is up to date. Such a finder works unasked, and so shows no progress.
	found func()
	task  ui.Task
	lanes map[string]hits
}

// hits are the steps found in one lane, from first to the step head, whose number is last.
type hits struct {
	numbers     []int
	first, last int
	head        string
}

func (f *finder) set(to finder) {
	f.task.Cancel()
	*f = to
	f.lanes = map[string]hits{}
}

func (f *finder) on() bool { return f.test != nil }

// scan brings one lane up to date, and comes back for the next.
func (f *finder) scan(s *Screen) {
	if !f.on() || f.task.Busy() {
		return
	}
	for id, l := range s.steps.lanes {
		old := f.lanes[id]
		if !l.open || old.head == l.Head && old.first == l.fork+1 {
			continue
		}
		next, accept := hits{first: l.fork + 1, last: l.Steps, head: l.Head}, f.test
		progress := "Marking steps"
		if f.found != nil {
			progress = ""
		}
		ui.Start(s.env.Loop, &f.task, progress, func(ctx context.Context) (hits, error) {
			return find(ctx, s.env.Reader, accept, old, next)
		}, func(found hits, err error) {
			if err != nil {
				f.set(finder{})
				s.env.Fail(err)
				return
			}
			f.lanes[id] = found
			if f.found != nil {
				f.found()
			}
			f.scan(s)
		})
		return
	}
}

// find fills in next, going on from old if the lane has only grown since.
func find(ctx context.Context, r sessions.Reader, accept test, old, next hits) (hits, error) {
	from := next.first
	if joint, err := r.Steps(next.head, old.last, old.last); err != nil {
		return next, err
	} else if len(joint) == 1 && joint[0].ID == old.head && old.first == next.first {
		from, next.numbers = old.last+1, slices.Clone(old.numbers)
	}
	if from > next.last {
		return next, nil
	}
	for step, err := range sessions.Walk(ctx, r, next.head, from, next.last) {
		found := false
		if err == nil {
			found, err = accept(step)
		}
		if err != nil {
			return next, err
		}
		if found {
			next.numbers = append(next.numbers, step.Number)
		}
	}
	return next, nil
}

// mark returns the finder's symbol if a row is a hit, or is a turn that has one.
func (f *finder) mark(r row) string {
	numbers := f.lanes[r.lane.ID].numbers
	if i, _ := slices.BinarySearch(numbers, cmp.Or(r.turn.first, r.number)); i < len(numbers) && numbers[i] <= r.number {
		return f.ink.Paint(f.symbol)
	}
	return ""
}

// summary says what is being found, and how many hits the trunk has.
func (f *finder) summary(s *Screen) string {
	if !f.on() {
		return ""
	}
	found, scanned := f.lanes[s.steps.trunk.ID]
	if !scanned {
		return f.ink.Paint(f.label) + " " + ui.Spinner()
	}
	r, muted := s.steps.current(), s.env.Theme.Muted
	if i, hit := slices.BinarySearch(found.numbers, r.number); hit && r.lane == s.steps.trunk && !r.turn.exists() {
		return f.ink.Paint(f.label) + muted.Paintf(" %d of %d", i+1, len(found.numbers))
	}
	return f.ink.Paint(f.label) + muted.Paintf(" (%d)", len(found.numbers))
}
