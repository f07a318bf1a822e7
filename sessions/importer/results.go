package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/formats"
	"github.com/stepwind/stepwind/sessions/importer/internal/source"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

// Results are graders' verdicts on runs, from one batch of them or several.
type Results struct {
	// byName is keyed by SWE-bench's instance or Harbor's trial, or else by the folder of a report that names neither.
	byName map[string][]grade
	// rest fails the instances that a report leaves out, if it lists only what passed.
	rest    []grade
	batches map[string]*batch
	// paths holds the files that gave grades, and have no runs in them.
	paths map[string]bool
}

// grade is what one file says of one run. It may lack a verdict, and only add to another's.
type grade struct {
	verdict         *sessions.Verdict
	tests           *sessions.Tests
	ending          sessions.Ending
	instance, model string
	// cutName is set if the trial's name holds only the start of its task's.
	cutName bool

	path  string
	batch *batch
}

// ReadResults reads a report of SWE-bench or Harbor, or all of those in a folder.
func ReadResults(ctx context.Context, path string) (*Results, error) {
	results := &Results{byName: map[string][]grade{}, batches: map[string]*batch{}, paths: map[string]bool{}}
	root, err := filepath.Abs(path)
	if err == nil && isDir(root) {
		err = filepath.WalkDir(root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || !isReport(path) {
				return err
			}
			if err := results.readFile(ctx, path, false); err != nil {
				return fmt.Errorf("%s: %w", strings.TrimPrefix(path, root+string(filepath.Separator)), err)
			}
			return nil
		})
	} else if err == nil {
		err = results.readFile(ctx, root, true)
	}
	if err == nil && len(results.byName)+len(results.rest) == 0 {
		err = errors.New("there is no verdict in it: expected SWE-bench's report, or Harbor's result.json, reward.json or reward.txt")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the results in %s: %w", path, err)
	}
	return results, nil
}

var (
	reportName  = regexp.MustCompile(`(?i)^(?:(?:report|results?|reward|ctrf)\.json|reward\.txt)$`)
	summaryKeys = regexp.MustCompile(`"(?:total_instances|resolved_ids|ids_resolved|resolved_instances)"\s*:`)
)

// isReport goes by a file's name. A batch's summary is named for its model, and is known by how it starts.
func isReport(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	if !reportName.MatchString(name) && (!strings.HasSuffix(name, ".json") || strings.HasSuffix(name, ".traj.json")) {
		return false
	}
	file, err := openRegular(path)
	if err != nil {
		return reportName.MatchString(name) && !errors.Is(err, formats.ErrUnknown) // reading it will say what is wrong
	}
	defer file.Close()
	head := make([]byte, 4096)
	n, _ := file.Read(head) // a file that cannot be read starts as no summary does
	return reportName.MatchString(name) || summaryKeys.MatchString(strings.ReplaceAll(string(head[:n]), "\x00", ""))
}

// reportFile reads one file into Results.
type reportFile struct {
	*Results
	path string
	// trials lists those that a job's result names.
	trials []string
	graded bool
}

// readFile reads a report. With followTrials set, it also reads those of the trials beside a job's.
func (r *Results) readFile(ctx context.Context, path string, followTrials bool) error {
	input, err := os.Open(path)
	if err != nil {
		return err
	}
	defer input.Close()
	file, err := source.Open(ctx, input, "")
	if err != nil {
		return err
	}
	defer file.Close()
	report := reportFile{Results: r, path: path}
	if verdict := rewarded(strings.TrimSpace(file.Head(64))); verdict != nil {
		report.add("", grade{verdict: verdict})
		return nil
	}
	holdsRuns := false
	for _, value := range file.Values() {
		holdsRuns = holdsRuns || value.Get("history").Exists() || value.Get("messages").Exists()
		report.readSWEBench(value)
		report.readHarbor(value)
	}
	if warnings := file.Warnings(); len(warnings) > 0 { // a missing verdict would read as a fact about the run
		return errors.New(strings.Replace(warnings[0], "skipped: ", "", 1))
	}
	r.paths[path] = report.graded && !holdsRuns
	for _, trial := range report.trials {
		for _, name := range []string{"result.json", "verifier/ctrf.json"} {
			own := filepath.Join(filepath.Dir(path), trial, name)
			if info, err := os.Stat(own); followTrials && filepath.IsLocal(trial) && err == nil && info.Mode().IsRegular() {
				if err := r.readFile(ctx, own, false); err != nil {
					return fmt.Errorf("%s: %w", filepath.Join(trial, name), err)
				}
			}
		}
	}
	return file.Err()
}

// add files a grade under a run's name. Without one, the report's folder names the run.
func (f *reportFile) add(name string, g grade) {
	if name == "" {
		dir := filepath.Dir(f.path)
		if filepath.Base(dir) == "verifier" {
			dir = filepath.Dir(dir)
		}
		if name = filepath.Base(dir); instanceName.MatchString(stem(f.path)) {
			name = stem(f.path)
		}
		if instanceName.MatchString(name) || strings.Contains(name, "__") && filepath.Base(f.path) == "report.json" {
			g.instance = cmp.Or(g.instance, name)
		}
	}
	name, g.instance, g.model = strings.Clone(name), strings.Clone(g.instance), strings.Clone(g.model)
	g.path, g.batch, f.graded = f.path, f.batchOf(f.path, name), true
	f.byName[name] = append(f.byName[name], g)
}

// cameFrom reports whether there are results, and a file holds some of them and nothing else.
func (r *Results) cameFrom(path string) bool { return r != nil && r.paths[path] }

func (f *reportFile) readSWEBench(report gjson.Result) {
	listed := map[string]bool{}
	for _, list := range []string{"resolved_ids", "ids_resolved", "resolved", "unresolved_ids", "ids_unresolved", "error_ids", "failed_ids", "empty_patch_ids"} {
		instances := report.Get(list)
		if !instances.IsArray() {
			continue
		}
		for _, instance := range instances.Array() {
			if name := instance.Str; name != "" && !listed[name] {
				listed[name] = true
				f.add(name, grade{verdict: &sessions.Verdict{Pass: strings.Contains(list, "resolved") && !strings.Contains(list, "unresolved")}, instance: name})
			}
		}
		if list == "resolved" {
			f.rest = append(f.rest, grade{verdict: &sessions.Verdict{}, path: f.path, batch: f.batchOf(f.path, "")})
		}
	}
	one := func(instance string, detail gjson.Result) {
		if resolved := detail.Get("resolved"); resolved.IsBool() {
			failing := slices.Concat(detail.Get("tests_status.FAIL_TO_PASS.failure").Array(), detail.Get("tests_status.PASS_TO_PASS.failure").Array())
			f.add(instance, grade{verdict: &sessions.Verdict{Pass: resolved.Bool()}, tests: testsNamed(failing), instance: instance})
		}
	}
	for _, field := range []string{"@this", "report", "test_result.report"} {
		one(report.Get("instance_id").Str, report.Get(field))
	}
	report.ForEach(func(instance, detail gjson.Result) bool {
		if instance.Str != "report" && detail.IsObject() {
			one(instance.Str, detail)
		}
		return true
	})
}

func testsNamed(names []gjson.Result) *sessions.Tests {
	const longest = 300
	if len(names) == 0 {
		return nil
	}
	tests := &sessions.Tests{Failed: len(names)}
	for _, name := range names[:min(len(names), sessions.MaxFailingTests)] {
		tests.Failing = append(tests.Failing, transcript.Clip(name.String(), longest))
	}
	return tests
}

func (f *reportFile) readHarbor(report gjson.Result) {
	// A trial's name is up to 32 characters of its task's, less any dashes at their end, then a random part.
	const surelyWhole = 29
	report.Get("stats.evals").ForEach(func(_, eval gjson.Result) bool {
		mainReward(eval.Get("reward_stats")).ForEach(func(reward, trials gjson.Result) bool {
			for _, trial := range trials.Array() {
				g := grade{verdict: rewarded(reward.Str), instance: trial.Str[:max(strings.LastIndex(trial.Str, "__"), 0)]}
				if len(g.instance) > surelyWhole {
					g.instance, g.cutName = "", true
				}
				f.add(trial.Str, g)
				f.trials = append(f.trials, trial.Str)
			}
			return true
		})
		eval.Get("exception_stats").ForEach(func(exception, trials gjson.Result) bool {
			for _, trial := range trials.Array() {
				f.add(trial.Str, grade{ending: harborEnding(exception.Str, "")})
				f.trials = append(f.trials, trial.Str)
			}
			return true
		})
		return true
	})
	for _, trial := range append(report.Get("trial_results").Array(), report) {
		g := grade{
			verdict:  rewarded(cmp.Or(mainReward(trial.Get("verifier_result.rewards")).Raw, trial.Get("reward").Raw)),
			instance: trial.Get("task_name").Str, model: trial.Get("agent_info.model_info.name").Str,
		}
		if problem := trial.Get("exception_info"); problem.IsObject() { // Harbor counts a trial with no reward as 0
			g.verdict = cmp.Or(g.verdict, &sessions.Verdict{})
			g.ending = harborEnding(problem.Get("exception_type").Str, problem.Get("exception_message").Str)
		}
		if g.verdict != nil {
			f.add(trial.Get("trial_name").Str, g)
		}
	}
	if tests := testsNamed(report.Get(`results.tests.#(status=="failed")#.name`).Array()); tests != nil { // the verifier's ctrf.json
		f.add("", grade{tests: tests})
	}
}

// harborEnding reads a trial's exception, unless it was the grader's and so came after the run.
func harborEnding(exception, message string) sessions.Ending {
	if exception == "" || strings.Contains(exception, "Verifier") || strings.HasPrefix(exception, "Reward") || strings.HasPrefix(exception, "AddTests") {
		return sessions.Ending{}
	}
	var run transcript.Run
	run.End(formats.EndingOf(exception), strings.TrimSuffix(exception+": "+message, ": "))
	return run.Ending
}

// mainReward returns the entry named reward, or else the first.
func mainReward(rewards gjson.Result) gjson.Result {
	if reward := rewards.Get("reward"); reward.Exists() {
		return reward
	}
	return rewards.Get("*")
}

// rewarded reads a reward, if it is one. It takes the full one to pass.
func rewarded(reward string) *sessions.Verdict {
	score, err := strconv.ParseFloat(reward, 64)
	if err != nil || math.IsNaN(score) || math.IsInf(score, 0) {
		return nil
	}
	return &sessions.Verdict{Pass: score >= 1, Score: &score}
}
