package tasks

import (
	"maps"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/sessions"
)

// The labels that imports set.
const (
	InstanceLabel = "instance"
	// ModelLabel falls back on the model that a run's steps name.
	ModelLabel = "model"
)

// Query says which runs a table has, and how it arranges them.
type Query struct {
	// Where holds, for each key, the values of which a session must have one. Keys are those of Session.Matches.
	Where map[string][]string
	// PairBy is the label that names a run's task. Without one, each run is a task of its own.
	PairBy string
	// GroupBy is the label that names a run's group. Without one, all are in one group.
	GroupBy string
}

// Select returns the sessions that match, by name. It leaves out and counts
// those that are only part of another run, unless someone has graded them.
func (q Query) Select(all []sessions.Session) (runs []sessions.Session, parts int) {
	for _, s := range all {
		switch {
		case !q.matches(s):
		case s.Origin != nil && (s.Origin.Caller != "" || s.Origin.Rewound) && s.Verdict == nil:
			parts++
		default:
			runs = append(runs, s)
		}
	}
	slices.SortFunc(runs, func(a, b sessions.Session) int { return strings.Compare(a.Name, b.Name) })
	return runs, parts
}

func (q Query) matches(s sessions.Session) bool {
	for key, values := range q.Where {
		if !slices.ContainsFunc(values, func(value string) bool { return s.Matches(map[string]string{key: value}) }) {
			return false
		}
	}
	return true
}

// CheckWhere refuses a condition that no session meets. Among several values it would otherwise drop a group unnoticed.
func (q Query) CheckWhere(all []sessions.Session) error {
	const listed = 8
	for _, key := range slices.Sorted(maps.Keys(q.Where)) {
		for _, value := range q.Where[key] {
			wanted, known := map[string]string{key: value}, map[string]bool{}
			if slices.ContainsFunc(all, func(s sessions.Session) bool { return s.Matches(wanted) }) {
				continue
			}
			for _, s := range all {
				known[s.Labels[key]] = true
			}
			delete(known, "")
			advice := ""
			if len(known) > 0 && len(known) <= listed {
				advice = ": its values are " + strings.Join(slices.Sorted(maps.Keys(known)), ", ")
			}
			return sessions.Errorf(sessions.ErrNotFound, "no session has %s=%s%s", key, value, advice)
		}
	}
	return nil
}

// Check refuses a label that none of the runs has, which is likely misspelt.
func (q Query) Check(runs []sessions.Position) error {
	known := map[string]string{}
	for _, at := range runs {
		maps.Copy(known, at.Session.Labels)
	}
	for _, label := range [...]string{q.PairBy, q.GroupBy} {
		if _, ok := known[label]; ok || label == "" || label == ModelLabel {
			continue
		}
		advice := "set one with `--label " + label + "=VALUE` on `stepwind new` or `stepwind import`"
		if len(known) > 0 {
			advice = "their labels are " + strings.Join(slices.Sorted(maps.Keys(known)), ", ")
		}
		return sessions.Errorf(sessions.ErrInvalid, "none of these sessions has the label %q: %s", label, advice)
	}
	if q.PairBy != "" && q.PairBy == q.GroupBy {
		return sessions.Errorf(sessions.ErrInvalid, "the label %q cannot name both the tasks and the groups", q.PairBy)
	}
	return nil
}

// Heads returns where the sessions stand. It reads nothing, so each step has only its ID and number.
func Heads(all []sessions.Session) []sessions.Position {
	heads := make([]sessions.Position, len(all))
	for i, s := range all {
		heads[i].Session, heads[i].Step.ID, heads[i].Step.Number = s, s.Head, s.Steps
	}
	return heads
}

// Distinct leaves out a run that is named again, by whatever ref.
func Distinct(positions []sessions.Position) (once []sessions.Position) {
	seen := map[[2]string]bool{}
	once = make([]sessions.Position, 0, len(positions))
	for _, at := range positions {
		if key := [2]string{at.Session.ID, at.Step.ID}; !seen[key] {
			seen[key], once = true, append(once, at)
		}
	}
	return once
}
