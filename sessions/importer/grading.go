package importer

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

// batch stands for the reports whose paths are the same but for the run's name. A report does not say whose
// run it judged, so where several could be meant, the words of its path are matched with the run's folders and model.
type batch struct{ words []string }

// gradeKey stands for what a batch says of one run.
type gradeKey struct {
	batch *batch
	name  string
}

func (r *Results) batchOf(path, name string) *batch {
	words := pathWords(filepath.Dir(path))
	if !reportName.MatchString(filepath.Base(path)) { // as in MODEL.RUN.json, where either may hold dots
		file := stem(path)
		words = append(words, file)
		for i := range file {
			if file[i] == '.' {
				words = append(words, file[:i], file[i+1:])
			}
		}
	}
	words = slices.DeleteFunc(words, func(word string) bool { return word == name || word == "verifier" })
	slices.Sort(words)
	key := strings.Join(slices.Compact(words), "/")
	if r.batches[key] == nil {
		r.batches[key] = &batch{strings.Split(key, "/")}
	}
	return r.batches[key]
}

func pathWords(path string) []string { return strings.Split(path, string(filepath.Separator)) }

// claim is a run, and the grades that may be its own.
type claim struct {
	*planned
	name   string
	grades []grade
	words  map[string]bool
	// doubt says why none is left, if some were ruled out.
	doubt string
}

func (c *claim) likeness(b *batch) (shared int) {
	for _, word := range b.words {
		if c.words[word] {
			shared++
		}
	}
	return shared
}

func (c *claim) ruleOut(doubt string, out func(grade) bool) {
	if len(c.grades) > 0 {
		c.grades, c.doubt = slices.DeleteFunc(c.grades, out), doubt
	}
}

// nameOf goes by the run's instance, then by the names of its file and folders.
func (r *Results) nameOf(run *transcript.Run) string {
	for _, name := range slices.Backward(append(pathWords(filepath.Dir(run.Path)), stem(run.Path), run.Instance)) {
		if r.byName[name] != nil {
			return name
		}
	}
	return ""
}

// names reports whether there are results, and they judge a run.
func (r *Results) names(run *transcript.Run) bool { return r != nil && r.nameOf(run) != "" }

func (r *Results) claim(plan *planned, alone bool) *claim {
	run := plan.run
	c := &claim{planned: plan, name: r.nameOf(run), words: map[string]bool{}}
	// One verdict and one run belong together, unless their instances say otherwise.
	if c.name == "" && alone && len(r.byName) == 1 && len(r.rest) == 0 {
		for name, grades := range r.byName {
			if other := grades[0].instance; run.Instance == "" || other == "" || other == run.Instance {
				c.name = name
			}
		}
	}
	c.grades = slices.Clone(r.byName[c.name])
	for _, rest := range r.rest {
		if run.Instance != "" && !slices.ContainsFunc(c.grades, func(g grade) bool { return g.path == rest.path }) {
			c.name, c.grades = cmp.Or(c.name, run.Instance), append(c.grades, rest)
		}
	}
	model := plan.details.Labels["model"]
	for _, word := range append(pathWords(filepath.Dir(run.Path)), strings.ReplaceAll(model, "/", "__"), model[strings.LastIndexByte(model, '/')+1:]) {
		c.words[word] = true
	}
	return c
}

// apply gives the runs their verdicts, and returns warnings. A run gets none unless it is clear which is its own.
func (r *Results) apply(plans []*planned) (warnings []string) {
	claims := make([]*claim, len(plans))
	for i, plan := range plans {
		claims[i] = r.claim(plan, len(plans) == 1)
	}
	if r.disagree() {
		r.keepLikestBatches(claims)
	}
	keepLikestRuns(claims)

	problems, used := map[string][]string{}, map[*batch]bool{}
	claimed := map[gradeKey]bool{}
	for _, c := range claims {
		if problem := c.settle(); problem != "" {
			problems[problem] = append(problems[problem], cmp.Or(c.run.Instance, c.name, c.planned.name))
		}
		for _, g := range c.grades {
			used[g.batch], claimed[gradeKey{g.batch, c.name}] = true, true
		}
	}
	for name, grades := range r.byName {
		lost := func(g grade) bool { return used[g.batch] && !claimed[gradeKey{g.batch, name}] }
		if len(plans) > 1 && slices.ContainsFunc(grades, lost) {
			problems[notImported] = append(problems[notImported], name)
		}
	}
	for _, problem := range slices.Sorted(maps.Keys(problems)) {
		warnings = append(warnings, fmt.Sprintf(problem, someOf(problems[problem])))
	}
	return warnings
}

// The warnings, each with a place for the runs' names.
const (
	noVerdict    = "the results have no verdict for %s"
	notImported  = "the results also judge %s, with no transcript here, so the totals differ from the grader's"
	severalRuns  = "no verdict was given to %s: the results judge one run of each task, and there are several. Import each batch with its own results"
	severalFiles = "no verdict was given to %s: the results are of several batches, and which is theirs is not clear from the folders' names. Import each batch with its own results"
	cutName      = "no instance label was given to %s: a trial's name holds only the start of its task's. Give --results the job's folder"
)

func someOf(names []string) string {
	const listed = 3
	slices.Sort(names)
	if len(names) > listed {
		return fmt.Sprintf("%d runs (%s, …)", len(names), strings.Join(names[:listed], ", "))
	}
	return strings.Join(names, ", ")
}

// disagree reports whether the results must be of more than one batch.
func (r *Results) disagree() bool {
	for _, grades := range r.byName {
		if conflict(grades) {
			return true
		}
	}
	return len(r.rest) > 1
}

func conflict(grades []grade) bool {
	says := func(pass bool) bool {
		return slices.ContainsFunc(grades, func(g grade) bool { return g.verdict != nil && g.verdict.Pass == pass })
	}
	return says(true) && says(false)
}

// keepLikestBatches leaves each run the grades of the batches that are most like it, if any stand out.
func (r *Results) keepLikestBatches(claims []*claim) {
	for _, c := range claims {
		most, least := 0, len(c.words)
		for _, b := range r.batches {
			most, least = max(most, c.likeness(b)), min(least, c.likeness(b))
		}
		c.ruleOut(severalFiles, func(g grade) bool { return c.likeness(g.batch) < most || most == least && len(r.batches) > 1 })
	}
}

// keepLikestRuns sees to it that one grade judges one run. Once two runs want the
// same grade, its whole batch is left to the runs that are most like it.
func keepLikestRuns(claims []*claim) {
	wantedTwice := func() map[*batch]bool {
		first, batches := map[gradeKey]*claim{}, map[*batch]bool{}
		for _, c := range claims {
			for _, g := range c.grades {
				k := gradeKey{g.batch, c.name}
				first[k] = cmp.Or(first[k], c)
				// The transcripts in a trial's folder are all of that one trial.
				batches[g.batch] = batches[g.batch] || first[k] != c && c.name == c.run.Instance
			}
		}
		return batches
	}
	contested := wantedTwice()
	most := map[*batch]int{}
	for _, c := range claims {
		for _, g := range c.grades {
			most[g.batch] = max(most[g.batch], c.likeness(g.batch))
		}
	}
	for _, c := range claims {
		c.ruleOut(severalRuns, func(g grade) bool { return contested[g.batch] && c.likeness(g.batch) < most[g.batch] })
	}
	contested = wantedTwice()
	for _, c := range claims {
		c.ruleOut(severalRuns, func(g grade) bool { return contested[g.batch] })
	}
}

// settle puts what the grades say in the run's details. It returns a warning, if there is cause for one.
func (c *claim) settle() (problem string) {
	if len(c.grades) == 0 {
		return cmp.Or(c.doubt, noVerdict)
	}
	if conflict(c.grades) {
		return severalFiles
	}
	var all grade
	for _, g := range c.grades {
		if g.model != "" { // a trial's own result has the task's whole name
			all.instance = g.instance
		}
		all.verdict, all.tests, all.model, all.instance = cmp.Or(all.verdict, g.verdict), cmp.Or(all.tests, g.tests), cmp.Or(all.model, g.model), cmp.Or(all.instance, g.instance)
		all.cutName = all.cutName || g.cutName
		if len(g.ending.Detail) > len(all.ending.Detail) {
			all.ending = g.ending
		}
	}
	details := &c.details
	details.Ending = cmp.Or(all.ending, details.Ending)
	for label, value := range map[string]string{"instance": all.instance, "model": all.model} {
		if details.Labels[label] == "" && value != "" {
			details.Labels[label] = value
		}
	}
	if all.verdict == nil {
		return noVerdict
	}
	details.Verdict = &sessions.Verdict{Pass: all.verdict.Pass, Score: all.verdict.Score, Tests: all.tests}
	if all.cutName && details.Labels["instance"] == "" {
		return cutName
	}
	return ""
}
