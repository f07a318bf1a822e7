package formats

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/source"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
	"github.com/stepwind/stepwind/sessions/importer/replay"
)

// maxEmbedding bounds how deep trajectories may hold one another.
const maxEmbedding = 16

func isATIF(record outline) bool {
	return strings.HasPrefix(first(record.value, "schema_version", "meta.schema_version").Str, "ATIF-") ||
		has(record.value, "schema_version", "agent") && record.hasArray("steps")
}

// Extra is what Stepwind adds to the steps that it exports, since ATIF has no fields for it.
type Extra struct {
	Kind        sessions.Kind `json:"kind"`
	Lang        string        `json:"lang,omitzero"`
	Command     string        `json:"command"`
	Dir         string        `json:"cwd,omitzero"`
	ExitCode    *int          `json:"exit_code"`
	DurationMS  int64         `json:"duration_ms,omitzero"`
	StderrBytes int           `json:"stderr_bytes,omitzero"` // the end of the content
	TimedOut    bool          `json:"timed_out,omitzero"`
	Interrupted bool          `json:"interrupted,omitzero"`
	Refused     bool          `json:"refused,omitzero"`
	Failed      bool          `json:"failed,omitzero"`
	Unfinished  bool          `json:"unfinished,omitzero"`
	Replay      replay.Action `json:"replay,omitzero"`
}

// atif reads one trajectory in Harbor's Agent Trajectory Interchange Format.
type atif struct {
	*parser
	run       *transcript.Run
	processes processes
	// embedded holds the sub-agents in the same file that no step has named yet.
	embedded map[string]*transcript.Run
}

func readATIF(p *parser) {
	p.documents(isATIF, func(root outline) {
		if version := word(root.value, "schema_version", "meta.schema_version"); !hasAnyPrefix(version, "ATIF-v1", "1.") {
			p.file.Fail(errors.New("it is " + version + ", and Stepwind reads ATIF-v1: convert it first"))
			return
		}
		readTrajectory(p, p.newRun(), root, 0)
	})
}

func readTrajectory(p *parser, run *transcript.Run, root outline, depth int) {
	a := atif{p, run, processes{}, map[string]*transcript.Run{}}
	run.ID, run.Model = word(root.value, "trajectory_id", "session_id"), word(root.value, "agent.model_name")
	run.Agent = word(root.value, "agent.name")
	extra, totals := root.Get("agent.extra"), root.Get("final_metrics")
	run.Config = sessions.Config{WorkDir: word(extra, "cwd", "cwds.0"), Image: word(extra, "stepwind.image"), Env: stringsOf(extra.Get("stepwind.env"))}
	run.Instance, run.Timeout = word(extra, "stepwind.labels.instance"), duration(extra.Get("stepwind.timeout_ms"), time.Millisecond)
	run.Total = transcript.Usage{Input: int64(amount(totals.Get("total_prompt_tokens"))), Output: int64(amount(totals.Get("total_completion_tokens"))), Cost: amount(totals.Get("total_cost_usd"))}
	if verdict := word(extra, "stepwind.verdict"); verdict != "" {
		run.Verdict = &sessions.Verdict{Pass: verdict == "pass"}
	}

	var children []*transcript.Run
	for child := range root.arrays["subagent_trajectories"].Items() {
		if depth == maxEmbedding {
			p.file.Warn(child.Line, "skipped: sub-agents nest deeper than the limit of %d", maxEmbedding)
			break
		}
		sub := p.newSubRun()
		readTrajectory(p, sub, outlineOf(child), depth+1)
		a.embedded[sub.ID], children = sub, append(children, sub)
	}
	for line, step := range root.arrays["steps"].Values() {
		if !step.Get("is_copied_context").Bool() {
			a.step(line, step)
		}
	}
	if kind := sessions.EndingKind(word(extra, "stepwind.ending")); slices.Contains(endingKinds, kind) {
		run.End(kind, extra.Get("stepwind.ending_detail").Str)
	}
	for _, child := range children {
		if a.embedded[child.ID] != nil {
			run.Links = append(run.Links, transcript.Link{Step: run.Len(), Run: child})
		}
	}
	if next := word(root.value, "continued_trajectory_ref"); next != "" {
		run.Links = append(run.Links, transcript.Link{Step: run.Len(), Continues: true, Files: []string{next}})
	}
}

func (a *atif) step(line int, step value) {
	said, before := text(step.Get("message")), a.run.Len()
	a.run.Began(timestamp(step.Get("timestamp")))
	switch speaker := step.Get("source").Str; speaker {
	case "user":
		if !isCodexContext(said) {
			a.run.Prompt(withoutContext(said, "session_context", "hook_context"))
		}
	case "agent":
		a.run.Model = cmp.Or(word(step, "model_name"), a.run.Model)
		a.run.Spend(usage(step.Get("metrics")).Plus(cost(step.Get("metrics.cost_usd"))))
		a.run.Say(step.Get("reasoning_content").Str)
		if raw := step.Get("extra.stepwind"); raw.IsObject() {
			a.exported(line, step, raw)
			return
		}
		a.calls(step, said)
		if seen := text(step.Get("observation.results.0.content")); a.run.Len() == before && seen != "" && !nothingRan(seen) && !has(step, "observation.results.0.source_call_id") {
			a.file.Warn(line, "skipped a result whose call could not be read from the agent's message")
		}
	default:
		a.ignore(line, speaker, "system")
	}

	// A result that names no call is the whole step's. It goes to the last call, after which it was taken.
	answered := map[int]bool{}
	for result := range items(step.Get("observation.results")) {
		target := a.run.Find(word(result, "source_call_id"))
		if target == 0 && a.run.Len() > before {
			target = a.run.Len()
		}
		a.result(target, result, answered[target])
		answered[target] = true
		a.link(cmp.Or(target, a.run.Len()), result)
	}
	for call := before + 1; call <= a.run.Len(); call++ {
		if tool, _ := a.run.Tool(call); !answered[call] && (len(answered) > 0 || tool == "finish") {
			a.run.Answer(call, transcript.Result{Refused: nothingRan(text(step.Get("observation.results.0.content")))})
		}
	}
}

func (a *atif) calls(step value, said string) {
	add := func(id, tool string, args value) {
		call := describe(id, tool, args)
		call.Time = timestamp(step.Get("timestamp"))
		a.processes.called(a.run.Add(call), tool, args)
		if tool == "finish" || tool == "mark_task_complete" {
			a.run.End(sessions.Submitted, "")
		}
	}
	calls := step.Get("tool_calls").Array()
	if raw, _ := source.Parse(said); len(calls) == 0 && raw.Get("commands").IsArray() { // Terminus, unparsed
		a.run.Say(raw.Get("analysis").Str)
		a.run.Say(raw.Get("plan").Str)
		for command := range items(raw.Get("commands")) {
			add("", "bash_command", command)
		}
		return
	}
	var written []textCall
	if len(calls) == 0 {
		said, written = textCalls(said, has(step, "observation.results.0"))
	}
	a.run.Say(said)
	for _, call := range written {
		add("", call.tool, call.args)
	}
	for _, call := range calls {
		add(word(call, "tool_call_id", "id"), word(call, "function_name", "name"), first(call, "arguments", "input"))
	}
}

var terminalPrompt = regexp.MustCompile(`(?m)^\S+@\S+:(/[^#$\n]*)[#$] `)

func nothingRan(said string) bool {
	return strings.HasPrefix(said, "Previous response had parsing errors")
}

func (a *atif) result(step int, raw value, more bool) {
	said := text(raw.Get("content"))
	result, process := outcome(a.run, step, said), ""
	switch tool, kind := a.run.Tool(step); tool {
	case "exec_command", "write_stdin":
		result, process = codexOutcome(kind, said)
	case "bash_command":
		if strings.HasPrefix(said, "<returncode>") || has(embeddedText(said), "returncode") {
			result = miniOutcome(said)
		} else if _, screen, ok := strings.Cut(said, "New Terminal Output:\n"); ok {
			result.Stdout = strings.TrimLeft(screen, "\n")
		}
		if prompt := terminalPrompt.FindStringSubmatch(said); prompt != nil && a.run.Config.WorkDir == "" {
			a.run.Config.WorkDir = transcript.Clip(prompt[1], maxWord)
		}
		result.Refused = result.Refused || nothingRan(said)
	}
	result.More = more
	a.processes.answer(a.run, step, result, process)
}

func (a *atif) link(step int, result value) {
	for ref := range items(result.Get("subagent_trajectory_ref")) {
		if id := word(ref, "trajectory_id", "session_id"); a.embedded[id] != nil {
			a.run.Links = append(a.run.Links, transcript.Link{Step: step, Run: a.embedded[id]})
			delete(a.embedded, id)
		} else if file := word(ref, "trajectory_path"); file != "" {
			a.run.Links = append(a.run.Links, transcript.Link{Step: step, Files: []string{file}})
		}
	}
}

// exported reads back a step that Stepwind wrote, which leaves nothing to infer.
func (a *atif) exported(line int, step, raw value) {
	var extra Extra
	err := json.Unmarshal([]byte(raw.Raw), &extra)
	if known := extra.Kind == sessions.KindExec || extra.Kind == sessions.KindRead || extra.Kind == sessions.KindTool || changesFiles(extra.Kind); err != nil || !known {
		a.file.Warn(line, "skipped: its extra.stepwind is malformed")
		return
	}
	made, result := step.Get("tool_calls.0"), step.Get("observation.results.0")
	number := a.run.Add(transcript.Call{
		ID: word(made, "tool_call_id"), Tool: word(made, "function_name"), Arguments: made.Get("arguments|@ugly").Raw,
		Kind: extra.Kind, Lang: extra.Lang, Command: extra.Command, Action: extra.Replay, Time: timestamp(step.Get("timestamp")),
	})
	output := text(result.Get("content"))
	split := len(output) - min(max(extra.StderrBytes, 0), len(output))
	a.run.Answer(number, transcript.Result{
		Stdout: output[:split], Stderr: output[split:], Exit: extra.ExitCode, Dir: extra.Dir, Duration: duration(raw.Get("duration_ms"), time.Millisecond),
		TimedOut: extra.TimedOut, Interrupted: extra.Interrupted, Refused: extra.Refused, Failed: extra.Failed, Running: extra.Unfinished,
	})
	a.link(number, result)
}

// terminusKeys describes keystrokes for a terminal. Only a whole line is a command.
func terminusKeys(call *transcript.Call, args value) {
	keys := args.Get("keystrokes")
	if !keys.Exists() { // mini-swe-agent's tool can have the same name
		shell(call, args.Get("command").Str)
		call.Action.OwnShell = true
		return
	}
	line, entered := strings.CutSuffix(keys.Str, "\n")
	if shell(call, line); !entered || strings.TrimSpace(line) == "" {
		call.Action.Skip = skipKeys
	}
}
