package importer

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/formats"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

// planned is a run on its way to becoming a session.
type planned struct {
	run     *transcript.Run
	details sessions.Details
	// name is the one that it would like. It must have it if named is set.
	name  string
	named bool

	// caller is the run that started this one, of which it is the nth.
	caller *planned
	nth    int
	// from is the run that this one leaves, if it is a part of trunk that was rewound.
	from, trunk *planned
	// A trunk has branches, and rewound holds their keys.
	branches []*planned
	rewound  map[string]bool

	records []spooledRecord
	session sessions.Session
}

// plan follows the links between runs, and orders them so that each comes before its sub-agents.
func (j *job) plan() []*planned {
	called := j.followLinks()
	var top []*transcript.Run
	for _, run := range j.runs {
		if !called[run] {
			top, called[run] = append(top, run), true
		}
	}
	var plans []*planned
	taken := map[*transcript.Run]bool{}
	var add func(*planned)
	add = func(plan *planned) {
		plans, taken[plan.run] = append(plans, plan), true
		nth := 0
		for _, link := range plan.run.Links {
			if link.Run == nil || taken[link.Run] || link.Optional && link.Run.Len() == 0 {
				continue
			}
			link.Run.Config.WorkDir = cmp.Or(link.Run.Config.WorkDir, plan.run.Config.WorkDir)
			if !link.Continues {
				nth++
			}
			child := &planned{run: link.Run, details: j.details(link.Run), caller: plan, nth: nth}
			child.details.Origin.CallerStep, child.details.Origin.Continues = link.Step, link.Continues
			add(child)
		}
		planOf := map[*transcript.Run]*planned{plan.run: plan}
		for i, run := range plan.run.Branches {
			run.Path, run.Config = plan.run.Path, plan.run.Config
			branch := &planned{run: run, details: j.details(run), from: planOf[run.From], trunk: plan, nth: i + 1}
			branch.details.Labels, branch.details.Origin.Rewound, planOf[run] = plan.details.Labels, true, branch
			plan.branches = append(plan.branches, branch)
			add(branch)
		}
	}
	var tops []*planned
	// Runs that only call one another have no top, and are taken as they come.
	for _, run := range slices.Concat(top, j.runs) {
		if taken[run] {
			continue
		}
		plan := &planned{run: run, details: j.details(run), name: defaultName(run, len(j.byPath[run.Path]) > 1)}
		if plan.named = j.options.Name != "" && len(top) <= 1 && len(plans) == 0; plan.named {
			plan.name = j.options.Name
		} else if j.options.Name != "" {
			plan.name = cleanName(j.options.Name + "-" + plan.name)
		}
		tops = append(tops, plan)
		add(plan)
	}
	if results := j.options.Results; results != nil {
		j.report.Warnings = append(j.report.Warnings, results.apply(tops)...)
	}
	labelBatches(tops)
	return plans
}

// labelBatches labels a benchmark's runs with their folder, if they come from several. Two batches may share a model.
func labelBatches(plans []*planned) {
	batches := map[*planned]string{}
	for _, plan := range plans {
		if instance := plan.details.Labels["instance"]; instance != "" && plan.run.Path != "" {
			dir := filepath.Dir(plan.run.Path)
			if filepath.Base(dir) == "agent" { // of a trial, in a Harbor job
				dir = filepath.Dir(filepath.Dir(dir))
			} else if filepath.Base(dir) == instance {
				dir = filepath.Dir(dir)
			}
			batches[plan] = dir
		}
	}
	dirs := slices.Compact(slices.Sorted(maps.Values(batches)))
	if len(dirs) < 2 {
		return
	}
	common := dirs[0]
	for _, dir := range dirs {
		for common != filepath.Dir(common) && !strings.HasPrefix(dir, common+string(filepath.Separator)) {
			common = filepath.Dir(common)
		}
	}
	for plan, dir := range batches {
		plan.details.Labels["batch"] = cmp.Or(plan.details.Labels["batch"], strings.TrimLeft(filepath.ToSlash(dir[len(common):]), "/"))
	}
}

// followLinks reads the files that links name, and returns the runs that others lead to.
func (j *job) followLinks() map[*transcript.Run]bool {
	called, visited := map[*transcript.Run]bool{}, map[*transcript.Run]bool{}
	for queue := slices.Clone(j.runs); len(queue) > 0; queue = queue[1:] {
		run := queue[0]
		if visited[run] {
			continue
		}
		visited[run] = true
		if run.From != nil {
			run.Path = run.From.Path
		}
		queue = append(queue, run.Branches...)
		missing, example := 0, transcript.Link{}
		for i := range run.Links {
			link := &run.Links[i]
			if link.Run != nil {
				link.Run.Path = run.Path
			} else if path, found := j.locate(run.Path, *link); !found {
				missing++
				if missing == 1 {
					example = *link
				}
			} else if runs := j.readLinked(path); len(runs) > 0 {
				link.Run = runs[0]
			}
			if link.Run != nil && link.Run != run {
				called[link.Run], queue = true, append(queue, link.Run)
			}
		}
		if missing > 0 {
			j.warn(run.Path, "step %d leads to another transcript, %s, which is not beside this one%s", example.Step, example.Files[0], andMore(missing-1))
		}
	}
	return called
}

func andMore(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(" (nor are %d more)", n)
}

func (j *job) details(run *transcript.Run) sessions.Details {
	run.Config.WorkDir = cmp.Or(run.Config.WorkDir, run.EditedDir())
	// SWE-bench's runs are named for their instances, such as django__django-11099.
	if name := stem(run.Path); run.Instance == "" && instanceName.MatchString(name) {
		run.Instance = name
	}
	labels := map[string]string{"agent": cmp.Or(run.Agent, run.Format), "instance": run.Instance, "model": run.Model}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	maps.Copy(labels, j.options.Labels)
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", run.Format, run.ID, run.Task))
	return sessions.Details{
		Config: run.Config, Task: run.Task, Labels: labels, Verdict: run.Verdict, Ending: run.Ending,
		Origin: &sessions.Origin{Format: run.Format, Path: run.Path, Key: fmt.Sprintf("%x", key[:16]), Timeout: run.Timeout},
	}
}

var (
	instanceName = regexp.MustCompile(`^[\w.-]+__[\w.-]+-\d+$`)
	extensions   = regexp.MustCompile(`(?i)(?:\.(?:jsonl?|ndjson|traj|atif|txt|log|md|eval|sh|bash|zsh|gz|zst))+$`)
	// Agents name their files with a UUID, or a date and part of one.
	machineMade = regexp.MustCompile(`(?:^|^rollout-.*-|^\d{4}-.*Z_)([0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$|^session-.*-([0-9a-f]{8})$`)
)

func stem(path string) string {
	if path == "" {
		return ""
	}
	return extensions.ReplaceAllString(filepath.Base(path), "")
}

// defaultName names a run after its file, or after its folder if the file's name says nothing.
func defaultName(run *transcript.Run, oneOfSeveral bool) string {
	if run.Instance != "" && (oneOfSeveral || run.Path == "" || run.Format == formats.Inspect) {
		return cleanName(run.Instance)
	}
	if run.Format == formats.Aider && run.ID != "" {
		return cleanName("aider-" + strings.ReplaceAll(run.ID, ":", ""))
	}
	path := run.Path
	for slices.Contains([]string{"trajectory", "agent", "events"}, stem(path)) {
		path = filepath.Dir(path)
	}
	name := stem(path)
	if match := machineMade.FindStringSubmatch(name); match != nil {
		name = run.Format + "-" + match[1] + match[2]
	}
	return cmp.Or(cleanName(name), run.Format)
}

// cleanName makes a session's name of any text, with room left for a suffix.
func cleanName(text string) string {
	const longest = sessions.MaxNameLength - 32
	words := strings.FieldsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-+", r)
	})
	name := strings.TrimLeft(strings.Join(words, "-"), ".-")
	return strings.ToValidUTF8(name[:min(len(name), longest)], "")
}
