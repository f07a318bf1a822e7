package timeline

import (
	"slices"

	"github.com/stepwind/stepwind/sessions"
)

// lane is one session's line in the graph. The session that was opened is
// the trunk, and each relative leaves a host lane after step fork.
type lane struct {
	sessions.Session
	host     *lane
	fork     int
	branches []*lane
	open     bool
}

// own counts the steps that the lane does not share with its host.
func (l *lane) own() int { return max(l.Steps-l.fork, 0) }

// holder returns the lane that draws one of this lane's steps.
func (l *lane) holder(number int) *lane {
	for l.host != nil && number <= l.fork {
		l = l.host
	}
	return l
}

// relatives is the part of the catalogue that the graph needs.
type relatives interface {
	Session(id string) (sessions.Session, bool)
	Branches(id string) []sessions.Session
}

// family returns the lanes of a session and all of its relatives, by ID.
// Seen from a branch, the rest of its parent is one more branch.
func family(all relatives, trunk sessions.Session) map[string]*lane {
	lanes := map[string]*lane{trunk.ID: {Session: trunk, fork: -1, open: true}}
	for queue := []*lane{lanes[trunk.ID]}; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		attach := func(session sessions.Session, fork int) {
			if lanes[session.ID] == nil {
				fork = max(min(fork, from.Steps, session.Steps), 0)
				l := &lane{Session: session, host: from.holder(fork), fork: fork}
				lanes[session.ID], l.host.branches, queue = l, append(l.host.branches, l), append(queue, l)
			}
		}
		if parent, ok := all.Session(from.Parent); ok {
			attach(parent, from.Fork)
		}
		for _, branch := range all.Branches(from.ID) {
			attach(branch, branch.Fork)
		}
	}
	for _, l := range lanes {
		slices.SortStableFunc(l.branches, func(a, b *lane) int { return a.fork - b.fork })
	}
	return lanes
}

// row is a step, the heading of a branch, or the message that starts a turn. The last two stand for their last step.
type row struct {
	lane    *lane
	number  int
	heading bool
	turn    turn
	// rails are the lines of other lanes that pass on the left.
	rails string
}

// layOut lists the rows again.
func (p *stepsPane) layOut() { p.rows = p.addRows(p.rows[:0], p.trunk, "") }

func (p *stepsPane) addRows(rows []row, l *lane, rails string) []row {
	branches, turns, end := l.branches, p.turnsOf(l), p.last(l)
	var current turn
	for number := l.fork + 1; number <= end; number++ {
		if len(turns) > 0 && turns[0].first == number {
			current, turns = turns[0], turns[1:]
			rows = append(rows, row{lane: l, number: current.last, turn: current, rails: rails})
		}
		if current.open || !current.holds(number) {
			rows = append(rows, row{lane: l, number: number, rails: rails})
		}
		for ; len(branches) > 0 && branches[0].fork == number; branches = branches[1:] {
			branch, joint, rail := branches[0], "├─", "│ "
			if number == end && len(branches) == 1 {
				joint, rail = "╰─", "  "
			}
			rows = append(rows, row{lane: branch, number: branch.Steps, heading: true, rails: rails + joint})
			if branch.open {
				rows = p.addRows(rows, branch, rails+rail)
			}
		}
	}
	return rows
}
