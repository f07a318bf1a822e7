package transcript

import (
	"slices"

	"github.com/stepwind/stepwind/sessions"
)

// Mark is a place in a conversation that it may go back to. The zero Mark is the start.
type Mark struct {
	tip    int
	task   string
	prompt prose
}

// Mark returns the place that the conversation has reached.
func (r *Run) Mark() Mark {
	return Mark{r.tip, r.Task, prose{slices.Clip(r.prompt.text), r.prompt.cut}}
}

// Rewind goes on from an earlier place. The calls that are left behind did run, so they become a branch.
func (r *Run) Rewind(to Mark) {
	if to.tip != r.tip {
		r.endTurn()
		r.SpendOnLast(r.unspent)
		r.unspent = Usage{}
	}
	r.tip, r.Task, r.prompt, r.said, r.Ending = to.tip, to.task, to.prompt, prose{}, sessions.Ending{}
}

// splitBranches leaves the run with the calls that lead to its tip, and gives each other line of calls a run of its own.
func (r *Run) splitBranches() {
	all := r.entries
	depth, owner := make([]int, len(all)+1), make([]*Run, len(all)+1)
	for i, entry := range all {
		depth[i+1] = depth[entry.parent] + 1
	}
	if depth[r.tip] == len(all) {
		return
	}
	// claim gives a run the calls that lead to one and are nobody's yet, and returns the first of them.
	claim := func(run *Run, last int) (first int) {
		run.entries = nil
		for at := last; owner[at] == nil; at = all[at-1].parent {
			run.entries, owner[at], first = append(run.entries, all[at-1]), run, at
		}
		slices.Reverse(run.entries)
		return first
	}
	owner[0] = r
	claim(r, r.tip)
	began := map[*Run]int{}
	for last := len(all); last > 0; last-- {
		if owner[last] != nil {
			continue
		}
		branch := &Run{Format: r.Format, Agent: r.Agent, ID: r.ID, Instance: r.Instance, Task: r.Task, Model: r.Model, Config: r.Config, Timeout: r.Timeout, spool: r.spool}
		began[branch] = claim(branch, last)
		fork, opening := branch.entries[0].parent, r.load(branch.entries[0])
		branch.From, branch.Fork, branch.Started = owner[fork], depth[fork], opening.Call.Time
		if fork == 0 && opening.Agent.Prompt != "" {
			branch.Task = Clip(opening.Agent.Prompt, maxTask)
		}
		r.Branches = append(r.Branches, branch)
	}
	slices.SortFunc(r.Branches, func(a, b *Run) int { return began[a] - began[b] })

	links := r.Links
	r.Links = nil
	for _, link := range links {
		run := owner[link.Step]
		link.Step = depth[link.Step]
		run.Links = append(run.Links, link)
	}
}
