package importer_test

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

// batchRun is a trajectory of mini-swe-agent's.
func batchRun(instance, model, status string, commands ...string) string {
	var text strings.Builder
	fmt.Fprintf(&text, `{"instance_id":%q,"info":{"exit_status":%q,"submission":"","config":{"model":{"model_name":%q}}},"messages":[{"role":"user","content":"Fix %[1]s"}`, instance, status, model)
	for _, command := range commands {
		fmt.Fprintf(&text, `,{"role":"assistant","content":"Next.","extra":{"actions":[{"command":%q}]}},{"role":"user","extra":{"raw_output":"","returncode":0}}`, command)
	}
	return text.String() + "]}"
}

func importGraded(t *testing.T, runs, results string) (verdicts []string, report importer.Report) {
	read, err := importer.ReadResults(t.Context(), results)
	require.NoError(t, err)
	report = mustImport(t, sessionstest.Open(t), runs, importer.Options{Results: read})
	for _, session := range report.Sessions {
		if session.Verdict == nil {
			verdicts = append(verdicts, "none")
		} else {
			verdicts = append(verdicts, session.Verdict.String())
		}
	}
	return verdicts, report
}

func TestABatchAccountsForEveryFile(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a__b-1.traj.json": batchRun("a__b-1", "m", "Submitted", "ls"),
		"a__b-2.TRAJ.JSON": batchRun("a__b-2", "m", "Timeout"),
		"a__b-3.traj.json": "",
		"chat.jsonl":       `{"type":"user","sessionId":"s","message":{"content":"Hello"}}`,
		"draft.json":       `{"schema_version":"ATIF-v2.0"}`,
		"guide.md":         "An example:\n" + batchRun("a__b-4", "m", "Submitted", "ls"),
		"photo.png":        "x",
		"summary.json":     `{"total_instances":3,"resolved_ids":["a__b-1"],"empty_patch_ids":["a__b-2","a__b-3"]}`,
	} {
		writeFile(t, dir, name, text)
	}
	verdicts, report := importGraded(t, dir, dir)
	require.Equal(t, []string{"pass", "fail"}, verdicts)
	require.Equal(t, sessions.Crashed, report.Sessions[1].Ended().Kind)
	var statuses []importer.FileStatus
	for _, file := range report.Files {
		statuses = append(statuses, file.Status)
		require.Equal(t, file.Status == importer.FileImported, file.Reason == "", file)
	}
	require.Equal(t, []importer.FileStatus{"imported", "imported", "empty", "empty", "skipped", "skipped", "skipped", "skipped"}, statuses)
	require.Regexp(t, `a__b-3.traj.json: skipped.*\n.*draft.json: skipped: it is ATIF-v2.0.*\n.*also judge a__b-3`, strings.Join(report.Warnings, "\n"))

	last := map[importer.Stage]importer.Progress{}
	mustImport(t, sessionstest.Open(t), dir, importer.Options{Progress: func(p importer.Progress) { last[p.Stage] = p }})
	require.Equal(t, []int{8, 2, 2}, []int{last[importer.Reading].Done, last[importer.Storing].Done, last[importer.Indexing].Total})
}

func TestReportsThatOnlyTheirFoldersName(t *testing.T) {
	dir := t.TempDir()
	failed := writeFile(t, dir, "runs/a__b-1.traj.json", batchRun("a__b-1", "m", "Submitted", "ls"))
	writeFile(t, dir, "runs/a__b-2.traj.json", batchRun("a__b-2", "m", "Submitted", "ls"))
	writeFile(t, dir, "logs/a__b-1/report.json", `{"resolved":false,"tests_status":{"FAIL_TO_PASS":{"failure":["test_new"]},"PASS_TO_PASS":{"success":["test_ok"],"failure":["test_old"]}}}`)
	passed := writeFile(t, dir, "logs/a__b-2/report.json", `{"resolved":true}`)

	verdicts, report := importGraded(t, filepath.Join(dir, "runs"), filepath.Join(dir, "logs"))
	require.Equal(t, []string{"fail", "pass"}, verdicts)
	require.Equal(t, []string{"test_new", "test_old"}, report.Sessions[0].FailingTests())
	verdicts, _ = importGraded(t, failed, filepath.Join(dir, "logs"))
	require.Equal(t, []string{"fail"}, verdicts)
	verdicts, _ = importGraded(t, failed, passed)
	require.Equal(t, []string{"none"}, verdicts, "the report is another instance's")
}

func TestEachBatchGetsItsOwnResults(t *testing.T) {
	dir := t.TempDir()
	for _, batch := range []string{"big", "other", "small"} {
		for _, instance := range []string{"a__b-1", "a__b-2"} {
			writeFile(t, dir, "runs/"+batch+"/"+instance+".traj.json", batchRun(instance, "maker/v1.5", "Submitted", "ls"))
		}
	}
	big := writeFile(t, dir, "maker__v1.5.big.json", `{"resolved_ids":["a__b-1","a__b-2"]}`)
	writeFile(t, dir, "maker__v1.5.small.json", `{"resolved_ids":["a__b-1"],"unresolved_ids":["a__b-2"]}`)
	runs := filepath.Join(dir, "runs")

	verdicts, report := importGraded(t, runs, dir)
	require.Equal(t, []string{"pass", "pass", "none", "none", "pass", "fail"}, verdicts)
	require.Equal(t, "small", report.Sessions[5].Labels["batch"])
	require.Contains(t, report.Warnings[0], "several batches")
	verdicts, _ = importGraded(t, runs, big)
	require.Equal(t, []string{"pass", "pass", "none", "none", "none", "none"}, verdicts)
	verdicts, report = importGraded(t, runs, writeFile(t, t.TempDir(), "results.json", `{"resolved_ids":["a__b-1","a__b-2"]}`))
	require.NotContains(t, verdicts, "pass")
	require.Contains(t, report.Warnings[0], "one run of each task, and there are several")

	s := sessionstest.Open(t)
	mustImport(t, s, filepath.Join(runs, "big"), importer.Options{})
	require.False(t, mustImport(t, s, filepath.Join(runs, "small"), importer.Options{}).Sessions[0].Existed, "two attempts may be alike in every step")
}

func TestAHarborJob(t *testing.T) {
	const task = "a-task-with-a-name-that-is-too-long-one"
	dir, trial := t.TempDir(), task[:32]+"__x1"
	writeFile(t, dir, trial+"/agent/trajectory.json", fixture(t, "atif.json"))
	writeFile(t, dir, trial+"/agent/sessions/rollout.jsonl", fixture(t, "codex.jsonl"))
	job := writeFile(t, dir, "result.json", `{"stats":{"evals":{"e":{"reward_stats":{"reward":{"0.0":["`+trial+`"]}}}}}}`)
	_, report := importGraded(t, dir, job)
	require.Empty(t, report.Sessions[0].Labels["instance"])
	require.Contains(t, report.Warnings[0], "only the start of its task's")

	writeFile(t, dir, trial+"/result.json", `{"trial_name":"`+trial+`","task_name":"`+task+`","verifier_result":{"rewards":{"reward":0}},"exception_info":{"exception_type":"AgentTimeoutError"}}`)
	writeFile(t, dir, trial+"/verifier/ctrf.json", `{"results":{"tests":[{"name":"test_a","status":"passed"},{"name":"test_b","status":"failed"}]}}`)
	for _, results := range []string{job, dir} {
		_, report = importGraded(t, dir, results)
		require.Len(t, report.Sessions, 2, "the trajectory and its sub-agent, but not the agent's own log")
		session := report.Sessions[0]
		require.Equal(t, []any{task, sessions.HitLimit, []string{"test_b"}}, []any{session.Labels["instance"], session.Ended().Kind, session.FailingTests()})
		require.Empty(t, report.Warnings)
	}
}

// BenchmarkImportBatch imports 5,000 runs: 500 tasks by 10 models, each of 40 steps and 190 kB. It reports the
// most memory that the process held, and how many cores were busy on average.
func BenchmarkImportBatch(b *testing.B) {
	const models, tasks, steps = 10, 500, 40
	dir := b.TempDir()
	for run := range models * tasks {
		model, instance := fmt.Sprint("model-", run/tasks), fmt.Sprint("acme__lib-", run%tasks)
		var text strings.Builder
		fmt.Fprintf(&text, `{"instance_id":%q,"info":{"exit_status":"Submitted","config":{"model":{"model_name":%q}}},"messages":[{"role":"user","content":"%[1]s%[3]s"}`,
			instance, model, strings.Repeat(" The totals are off by one.", 300))
		for step := range steps {
			fmt.Fprintf(&text, `,{"role":"assistant","content":%q,"extra":{"actions":[{"command":"cat src/%d/%d.py"}]}},{"role":"user","extra":{"returncode":0,"raw_output":"`, strings.Repeat("Let me look. ", 40), run, step)
			for line := range 100 {
				fmt.Fprintf(&text, `    total_%d = add(rows[%d], %d)\n`, line, step, run*line)
			}
			text.WriteString(`"}}`)
		}
		writeFile(b, dir, filepath.Join(model, instance+".traj.json"), text.String()+"]}")
	}
	usage := func() (seconds float64, peak int64) {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		peak = usage.Maxrss
		if runtime.GOOS != "darwin" { // which counts bytes, and not KiB
			peak <<= 10
		}
		return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9, peak
	}
	before, _ := usage()
	for b.Loop() {
		require.Len(b, mustImport(b, sessionstest.Open(b), dir, importer.Options{}).Sessions, models*tasks)
	}
	after, peak := usage()
	b.ReportMetric(float64(peak>>20), "peak-MiB")
	b.ReportMetric((after-before)/b.Elapsed().Seconds(), "cores")
	require.Less(b, peak, int64(1<<30))
}
