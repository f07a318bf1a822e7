package main

import (
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/stepwind/stepwind/diffview/tasks"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
)

// tableFlags choose runs by their labels, and arrange them as tasks against groups.
type tableFlags struct {
	where []string
	query tasks.Query
}

func (f *tableFlags) addTableFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.where, "where", nil, "take the sessions with this label, verdict or ending, as `KEY=VALUE`; repeat a KEY for any of several values")
	flags.StringVar(&f.query.PairBy, "pair-by", "", "treat runs with one value of a `LABEL`, such as instance, as attempts at one task")
	flags.StringVar(&f.query.GroupBy, "group-by", "", "sum up the runs for each value of a `LABEL`, such as model")
}

func (f *tableFlags) parseWhere() error {
	f.query.Where = map[string][]string{}
	for _, condition := range f.where {
		pair, err := parsePairs("where", []string{condition})
		if err != nil {
			return err
		}
		for key, value := range pair {
			f.query.Where[key] = append(f.query.Where[key], value)
		}
	}
	return nil
}

// chooseRuns returns the runs that are named, or else those that a query matches.
func (a *app) chooseRuns(refs []string, q tasks.Query) (sessions.Reader, []sessions.Position, error) {
	switch {
	case len(refs) > 0 && len(q.Where) > 0:
		return nil, nil, usagef("--where chooses the sessions, so name none")
	case len(refs) > 0:
		return a.resolveAll(refs)
	case len(q.Where) == 0 && q.PairBy == "":
		return nil, nil, usagef("name the SESSIONs to compare, or choose them with --where KEY=VALUE or --pair-by LABEL")
	}
	reader, err := a.reader()
	if err != nil {
		return nil, nil, err
	}
	all, err := reader.Sessions()
	if err != nil {
		return nil, nil, err
	}
	if !asksForSamples(q.Where) { // they have their session's labels, and would count as attempts at its task
		all = slices.DeleteFunc(slices.Clone(all), sessions.Session.IsSample)
	}
	if err := q.CheckWhere(all); err != nil {
		return nil, nil, err
	}
	runs, parts := q.Select(all)
	if len(runs) == 0 {
		return nil, nil, fmt.Errorf("no run is left to compare among %s", termtext.Count(len(all), "session"))
	}
	if parts > 0 {
		a.sayf("left out %s of other runs: sub-agents, continuations or rewound branches", termtext.Count(parts, "part"))
	}
	return reader, tasks.Heads(runs), nil
}
