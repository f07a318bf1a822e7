package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/pack"
	"github.com/stepwind/stepwind/sessions/internal/reach"
	"github.com/stepwind/stepwind/sessions/object"
)

// CheckOptions adjust a check. The zero value is ready to use.
type CheckOptions struct {
	// Needs says why a snapshot could not be restored, for reasons outside the packs.
	Needs func(sessions.Snapshot) error
	// Notify hears why a check is waiting.
	Notify func(string)
}

// Report is the outcome of a check.
type Report struct {
	Sessions  int   `json:"sessions"`
	Steps     int   `json:"steps"`
	Snapshots int   `json:"snapshots"`
	Objects   int   `json:"objects"`
	Bytes     int64 `json:"bytes"`
	// Problems says what is wrong with the store's files, and Damaged what that costs.
	Problems []string `json:"problems"`
	Damaged  []Damage `json:"damaged"`
}

// Damage is a step, or a session's resume point, that cannot be read in full.
type Damage struct {
	// Session names one session that holds the step, and Shared any others.
	Session string   `json:"session"`
	Shared  []string `json:"shared_with,omitempty"`
	Step    int      `json:"step"`
	StepID  string   `json:"id"`
	Part    Part     `json:"part"`
	Cause   string   `json:"cause"`
}

// Part says how much of a step is damaged.
type Part string

// The parts.
const (
	// PartData is some of its output, trace or files.
	PartData Part = "data"
	// PartMemory is its snapshot alone, so that it still restores from its files.
	PartMemory Part = "memory"
	// PartResume is where the session stopped, after this step.
	PartResume Part = "resume"
)

// OK reports whether the check found nothing wrong.
func (r Report) OK() bool { return len(r.Problems)+len(r.Damaged) == 0 }

// Check reads every byte that the store has indexed, and follows every reference. It changes nothing.
func (s *Store) Check(ctx context.Context, options CheckOptions) (report Report, err error) {
	err = s.BetweenCollections(ctx, options.Notify, func() (err error) {
		_, report, err = s.check(ctx, options)
		return err
	})
	return report, err
}

func (s *Store) check(ctx context.Context, options CheckOptions) (*census, Report, error) {
	report := Report{Problems: s.databaseProblems(ctx), Damaged: []Damage{}}
	if err := s.checkStamp(s.reads); errors.Is(err, errWrongDatabase) {
		report.Problems = append(report.Problems, err.Error())
	}
	c, err := s.takeCensus(ctx)
	if err != nil && len(report.Problems) > 0 && ctx.Err() == nil {
		return nil, report, fmt.Errorf("%s, and cannot be read (%w): copy the store aside before you do more with it", report.Problems[0], err)
	} else if err != nil {
		return nil, report, err
	}
	for _, v := range c.classes {
		v.forget() // so that packs are opened afresh
	}
	if err := c.scan(ctx, hashes, nil); err != nil {
		return nil, report, err
	}
	for _, v := range c.classes {
		report.Problems, report.Objects = append(report.Problems, v.packProblems()...), report.Objects+len(v.items)
		for _, size := range v.sizes {
			report.Bytes += size
		}
	}
	report.Sessions, report.Steps = len(c.sessions), len(c.steps)
	err = c.followReferences(ctx, options, &report)
	return c, report, err
}

func (s *Store) databaseProblems(ctx context.Context) []string {
	problems := []string{}
	for _, query := range []string{
		`SELECT integrity_check FROM pragma_integrity_check WHERE integrity_check <> 'ok' LIMIT 10`,
		`SELECT DISTINCT 'a row of ' || "table" || ' refers to nothing' FROM pragma_foreign_key_check`,
		`SELECT 'step ' || id || ' has the wrong kind of snapshot' FROM steps WHERE (snapshot = 'full') <> (manifest IS NOT NULL)
			OR (snapshot = 'remote') <> (id IN (SELECT step FROM remote_snapshots)) LIMIT 10`,
	} {
		if ctx.Err() != nil {
			break
		}
		found, err := collect(s.reads, scanString, query)
		if err != nil {
			found = append(found, err.Error())
		}
		for _, problem := range found {
			problems = append(problems, "the database is damaged: "+problem)
		}
	}
	return problems
}

// packProblems has a line for each damaged pack. Whatever follows a pack's
// last indexed record is no part of the store: a crash may have torn it.
func (v *inventory) packProblems() (problems []string) {
	faulty, ends, spoilt := map[pack.Name]int{}, map[pack.Name]int64{}, map[pack.Name]error{}
	for _, i := range v.inPackOrder(func(int) bool { return true }) {
		at := v.items[i].at
		if v.faults[i] != nil && !v.onlyBaseIsDamaged(i) {
			faulty[at.Pack]++
		}
		if _, begun := ends[at.Pack]; !begun {
			ends[at.Pack], spoilt[at.Pack] = int64(len(pack.Magic)), v.packs.CheckMagic(at.Pack)
		}
		if spoilt[at.Pack] == nil {
			spoilt[at.Pack] = v.packs.CheckRecords(at.Pack, ends[at.Pack], at.Offset)
		}
		ends[at.Pack] = at.Offset + at.Length
	}
	for _, name := range slices.Sorted(maps.Keys(ends)) {
		switch size, exists := v.sizes[name]; {
		case !exists:
			problems = append(problems, fmt.Sprintf("%s is missing, and %d of the store's objects with it", name.Path(v.dir), faulty[name]))
		case size < ends[name]:
			problems = append(problems, fmt.Sprintf("%s is cut short by %d bytes, which spoils %d of its objects", name.Path(v.dir), ends[name]-size, faulty[name]))
		case faulty[name] > 0:
			problems = append(problems, fmt.Sprintf("%s has damage that spoils %d of its objects", name.Path(v.dir), faulty[name]))
		case spoilt[name] != nil:
			problems = append(problems, fmt.Sprintf("%s has damage outside its objects", name.Path(v.dir)))
		}
	}
	return problems
}

// onlyBaseIsDamaged reports whether an unreadable item's own record is whole, so that its pack is not to blame.
func (v *inventory) onlyBaseIsDamaged(i int) bool {
	it := v.items[i]
	return it.delta && (it.base == 0 || v.faults[int(it.base-1)] != nil)
}

func (c *census) followReferences(ctx context.Context, options CheckOptions, report *Report) error {
	walker := reach.Walker{Objects: [2]object.Getter{c.store.data, c.store.memory}, Tolerate: isDamage, Visit: func(ref reach.Ref) error {
		v := c.classes[ref.Class]
		switch i, ok := v.find(ref.ID); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !ok:
			c.unlisted = append(c.unlisted, ref.ID)
			return notIndexed(ref.ID)
		case v.faults[i] != nil:
			return v.faults[i]
		default:
			return ref.CheckSize(int64(v.items[i].size))
		}
	}}
	needs := func(snapshot *sessions.Snapshot, err error) error {
		if err != nil || snapshot == nil || options.Needs == nil {
			return err
		}
		return options.Needs(*snapshot)
	}
	damaged := map[*countedStep][]Damage{}
	note := func(step *countedStep, part Part, err error) {
		if err != nil {
			damaged[step] = append(damaged[step], Damage{Step: step.number, StepID: step.id, Part: part, Cause: err.Error()})
		}
	}
	for _, step := range c.steps {
		if note(step, PartData, step.fault); step.fault == nil {
			note(step, PartData, walker.Step(step.record))
		}
		if !step.manifest.IsZero() {
			report.Snapshots++
			note(step, PartMemory, needs(walker.Manifest(step.manifest)))
		}
	}
	report.Damaged = c.attribute(damaged)
	for _, session := range c.sessions {
		if session.fault != nil {
			report.Problems = append(report.Problems, fmt.Sprintf("the session %s cannot be read: %v", session.Name, session.fault))
		} else if session.resume == nil {
			continue
		} else if err := needs(session.resume.Snapshot, walker.ResumePoint(*session.resume)); err != nil {
			report.Damaged = append(report.Damaged, Damage{Session: session.Name, Step: session.Steps, StepID: session.Head, Part: PartResume, Cause: err.Error()})
		}
	}
	return walker.Err()
}

// attribute names the sessions that hold each damaged step.
func (c *census) attribute(damaged map[*countedStep][]Damage) []Damage {
	owners, others := map[*countedStep]string{}, map[*countedStep][]string{}
	for i := 0; i < len(c.sessions) && len(damaged) > 0; i++ {
		for step := range c.sessions[i].lineage {
			if step.owner == c.sessions[i].ID {
				owners[step] = c.sessions[i].Name
			} else if damaged[step] != nil {
				others[step] = append(others[step], c.sessions[i].Name)
			}
		}
	}
	all := []Damage{}
	for _, step := range c.steps {
		for _, damage := range damaged[step] {
			damage.Session, damage.Shared = owners[step], others[step]
			all = append(all, damage)
		}
	}
	return all
}
