package store

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/stepwind/stepwind/sessions"
)

// Policy says what to give up, besides what nothing refers to. It never gives
// up a tagged step, or the memory of a head or of a step that a branch leaves from.
type Policy struct {
	// OlderThan drops the memory snapshots of steps that are older. With Thin, it thins only those.
	OlderThan time.Duration
	// Thin keeps each session's latest snapshots, and ever fewer of the earlier ones.
	Thin bool
	// MaxSize drops snapshots until the objects fit in that many bytes: first those that Thin would, the oldest first.
	MaxSize int64
	// Sessions lets OlderThan and MaxSize delete whole sessions, if they hold no tag.
	Sessions bool
}

// denseSteps is how many of a session's latest snapshots thinning leaves alone.
const denseSteps = 16

// Why a snapshot is kept whatever the policy.
const (
	keptTagged = "tagged"
	keptHead   = "head"
	keptFork   = "branch point"
)

// plan is what a policy comes to.
type plan struct {
	*marks
	// cut is the rank of the first root that is given up.
	cut       rank
	sessions  []*countedSession
	snapshots []*countedStep
}

// protections says why the snapshots that must stay must.
func (c *census) protections() map[*countedStep]string {
	why := map[*countedStep]string{}
	continued := map[*countedStep]bool{}
	for _, step := range c.steps {
		if step.parent != nil && continued[step.parent] {
			why[step.parent] = keptFork
		}
		continued[step.parent] = true
	}
	for _, session := range c.sessions {
		why[session.head] = keptHead
	}
	for _, step := range c.steps {
		if step.tagged {
			why[step] = keptTagged
		}
	}
	return why
}

// planner marks roots from the most valuable to the least, so that a budget is a cut.
type planner struct {
	plan
	policy    Policy
	protected map[*countedStep]string
	// behind has, for each step that stays, how far it is from the nearest head.
	behind map[*countedStep]int
}

func (c *census) plan(ctx context.Context, policy Policy, live Live) (*plan, error) {
	if err := c.firstFault(); err != nil {
		return nil, refuseDamage(err)
	}
	p := planner{plan{marks: c.newMarks(ctx), cut: everyRank}, policy, c.protections(), map[*countedStep]int{}}
	p.live = true
	for _, point := range live.Points {
		p.point(&point)
	}
	p.live = false
	var optional []*countedSession
	for _, session := range c.sessions {
		if policy.Sessions && !slices.Contains(live.Sessions, session.ID) && !session.holdsTag() {
			optional = append(optional, session)
		} else {
			p.keep(ctx, session)
		}
	}
	for _, session := range optional {
		if policy.OlderThan > 0 && time.Since(session.Updated) > policy.OlderThan || !p.fits(func() { p.markSession(ctx, session) }) {
			p.sessions = append(p.sessions, session)
		} else {
			p.keep(ctx, session)
		}
	}
	for _, step := range p.optionalSnapshots() {
		if ctx.Err() != nil || p.unwanted(step) || !p.fits(func() { p.snapshot(step) }) {
			p.snapshots = append(p.snapshots, step)
		}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return &p.plan, p.err()
}

func (c *census) firstFault() error {
	for _, session := range c.sessions {
		if session.fault != nil {
			return fmt.Errorf("%s: %w", session.Name, session.fault)
		}
	}
	for _, step := range c.steps {
		if step.fault != nil {
			return fmt.Errorf("%s: %w", c.refs()(step), step.fault)
		}
	}
	return nil
}

func (s *countedSession) holdsTag() bool {
	for step := range s.lineage {
		if step.tagged {
			return true
		}
	}
	return false
}

func (p *planner) keep(ctx context.Context, session *countedSession) {
	p.markSession(ctx, session)
	for step := range session.lineage {
		distance := session.Steps - step.number
		if known, ok := p.behind[step]; ok && known <= distance {
			break
		}
		p.behind[step] = distance
	}
}

func (p *planner) markSession(ctx context.Context, session *countedSession) {
	p.point(session.resume)
	for step := range session.lineage {
		if _, marked := p.behind[step]; marked || ctx.Err() != nil {
			break
		}
		if p.step(step); p.protected[step] != "" {
			p.snapshot(step)
		}
	}
}

// fits marks one more root, and reports whether it and all before it are within the budget.
func (p *planner) fits(mark func()) bool {
	if p.cut != everyRank {
		return false
	}
	p.rank++
	if mark(); p.policy.MaxSize > 0 && p.bytes > p.policy.MaxSize {
		p.cut = p.rank
	}
	return p.cut == everyRank
}

func (p *planner) optionalSnapshots() (steps []*countedStep) {
	for _, step := range p.census.steps {
		if _, stays := p.behind[step]; stays && !step.manifest.IsZero() && p.protected[step] == "" {
			steps = append(steps, step)
		}
	}
	slices.SortStableFunc(steps, func(a, b *countedStep) int {
		switch sparseA, sparseB := p.thinsOut(a), p.thinsOut(b); {
		case sparseA == sparseB:
			return b.record.Started.Compare(a.record.Started)
		case sparseA:
			return 1
		}
		return -1
	})
	return steps
}

// thinsOut keeps every second step of the next 16, every fourth of the next 32, and so on.
// Going by step numbers means that thinning again, however much later, keeps a subset.
func (p *planner) thinsOut(step *countedStep) bool {
	return step.number%(1<<bits.Len(uint(p.behind[step]/denseSteps))) != 0
}

func (p *planner) unwanted(step *countedStep) bool {
	old := time.Since(step.record.Started) > p.policy.OlderThan
	if p.policy.Thin {
		return p.thinsOut(step) && (old || p.policy.OlderThan == 0)
	}
	return p.policy.OlderThan > 0 && old
}

// Live is what running machines need, which the database may no longer refer to.
type Live struct {
	// Sessions has the IDs of those with a machine.
	Sessions []string
	Points   []sessions.ResumePoint
}
