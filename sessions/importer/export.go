package importer

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/importer/internal/formats"
	"github.com/stepwind/stepwind/sessions/importer/replay"
)

const atifVersion = "ATIF-v1.7"

type fields = map[string]any

type atifStep struct {
	ID          int       `json:"step_id"`
	Time        time.Time `json:"timestamp,omitzero"`
	Source      string    `json:"source"`
	Model       string    `json:"model_name,omitzero"`
	Message     string    `json:"message"`
	Reasoning   string    `json:"reasoning_content,omitzero"`
	Calls       []fields  `json:"tool_calls,omitzero"`
	Observation fields    `json:"observation,omitzero"`
	Metrics     fields    `json:"metrics,omitzero"`
	Extra       fields    `json:"extra,omitzero"`
}

// ExportATIF writes a session, with its sub-agents, in Harbor's Agent Trajectory
// Interchange Format. Importing the result gives the same steps, without snapshots.
func ExportATIF(w io.Writer, r sessions.Reader, session sessions.Session) error {
	e := exporter{out: bufio.NewWriter(w), reader: r, exported: map[string]bool{}}
	if err := e.trajectory(session); err != nil {
		return err
	}
	e.print("\n")
	return e.out.Flush()
}

// exporter writes a step at a time. The writer keeps its first error for Flush.
type exporter struct {
	out      *bufio.Writer
	reader   sessions.Reader
	exported map[string]bool
}

func (e exporter) print(text string) { _, _ = e.out.WriteString(text) }

func (e exporter) value(before string, value any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("  ", "  ")
	err := encoder.Encode(value)
	e.print(before + string(bytes.TrimSpace(text.Bytes())))
	return err
}

func (e exporter) trajectory(session sessions.Session) error {
	e.exported[session.ID] = true
	called, err := sessions.SubAgents(e.reader, session)
	if err != nil {
		return err
	}
	e.print(fmt.Sprintf("{\n  \"schema_version\": %q,\n  \"session_id\": %q,\n  \"trajectory_id\": %[2]q,\n", atifVersion, session.ID))
	if err := e.value(`  "agent": `, atifAgent(session)); err != nil {
		return err
	}
	totals, err := e.steps(session, called)
	if err != nil {
		return err
	}
	if err := e.value("],\n  \"final_metrics\": ", totals); err != nil {
		return err
	}
	separator, closer := ",\n  \"subagent_trajectories\": [", ""
	for number := range session.Steps + 1 {
		for _, child := range called[number] {
			if e.exported[child.ID] {
				continue
			}
			e.print(separator)
			if err := e.trajectory(child); err != nil {
				return err
			}
			separator, closer = ", ", "]"
		}
	}
	e.print(closer + "\n}")
	return nil
}

func atifAgent(session sessions.Session) fields {
	own := fields{"name": session.Name, "image": session.Config.Image, "env": session.Config.Env, "labels": session.Labels}
	if session.Verdict != nil && session.JudgedStep() == session.Steps {
		own["verdict"] = session.Verdict.String()
	}
	if ending := session.Ended(); ending.Kind != "" {
		own["ending"], own["ending_detail"] = ending.Kind, ending.Detail
	}
	if session.Origin != nil {
		own["timeout_ms"] = session.Origin.Timeout.Milliseconds()
	}
	agent := fields{"name": cmp.Or(session.Labels["agent"], "stepwind"), "version": "unknown", "extra": fields{"cwd": session.Config.WorkDir, "stepwind": own}}
	if model := session.Labels["model"]; model != "" {
		agent["model_name"] = model
	}
	return agent
}

func (e exporter) steps(session sessions.Session, called map[int][]sessions.Session) (totals fields, err error) {
	const page = 256
	written, separator := 0, ",\n  \"steps\": ["
	write := func(step atifStep) {
		if written++; err == nil {
			step.ID = written
			err = e.value(separator, step)
		}
		separator = ", "
	}
	var sum sessions.Agent
	for from := 1; from <= session.Steps && err == nil; from += page {
		steps, err := e.reader.Steps(session.Head, from, from+page-1)
		if err != nil {
			return nil, err
		}
		for _, step := range steps {
			agent := step.Agent
			if step.Number == 1 {
				agent.Prompt = cmp.Or(agent.Prompt, session.Task)
			}
			if agent.Prompt != "" {
				write(atifStep{Source: "user", Message: agent.Prompt})
			}
			call, err := e.call(step, called[step.Number])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", session.Ref(step.Number), err)
			}
			if write(call); agent.Reply != "" {
				write(atifStep{Source: "agent", Message: agent.Reply})
			}
			sum.InputTokens, sum.OutputTokens, sum.CostUSD = sum.InputTokens+agent.InputTokens, sum.OutputTokens+agent.OutputTokens, sum.CostUSD+agent.CostUSD
		}
	}
	if written == 0 { // a trajectory must have a step
		write(atifStep{Source: "user", Message: session.Task})
	}
	return fields{"total_prompt_tokens": sum.InputTokens, "total_completion_tokens": sum.OutputTokens, "total_cost_usd": sum.CostUSD, "total_steps": written}, err
}

func (e exporter) call(step sessions.Step, called []sessions.Session) (atifStep, error) {
	stdout, errOut := step.Output.Stdout.Read(e.reader)
	stderr, errErr := step.Output.Stderr.Read(e.reader)
	arguments, errArguments := blob.Read(e.reader, step.Call.Arguments, sessions.MaxArguments)
	action, errAction := e.action(step)
	if err := cmp.Or(errOut, errErr, errArguments, errAction); err != nil {
		return atifStep{}, err
	}
	stderr = bytes.ToValidUTF8(stderr, []byte("\ufffd"))

	id, tool := cmp.Or(step.Call.ID, step.ID), cmp.Or(step.Call.Tool, string(step.Kind))
	if step.Call.Tool == "" && step.Kind == sessions.KindExec {
		tool = cmp.Or(map[string]string{"sh": "bash"}[step.Lang], step.Lang)
	}
	call := fields{"tool_call_id": id, "function_name": tool, "arguments": fields{"command": step.Command}}
	if json.Valid(arguments) && arguments[0] == '{' {
		call["arguments"] = json.RawMessage(arguments)
	} else if json.Valid(arguments) {
		call["arguments"] = fields{"input": json.RawMessage(arguments)}
	}
	result := fields{"source_call_id": id, "content": string(slices.Concat(stdout, stderr))}
	var refs []fields
	for _, child := range called {
		refs = append(refs, fields{"trajectory_id": child.ID})
		result["subagent_trajectory_ref"] = refs
	}

	agent := step.Agent
	exported := atifStep{
		Time: step.Started.UTC(), Source: "agent", Model: agent.Model, Reasoning: agent.Reasoning,
		Calls: []fields{call}, Observation: fields{"results": []fields{result}},
		Extra: fields{"stepwind": formats.Extra{
			Kind: step.Kind, Lang: step.Lang, Command: step.Command, Dir: step.Dir, ExitCode: step.ExitCode, DurationMS: step.Duration.Milliseconds(),
			StderrBytes: len(stderr), TimedOut: step.TimedOut, Interrupted: step.Interrupted,
			Refused: step.Call.Refused, Failed: step.Call.Failed, Unfinished: step.Call.Unfinished, Replay: action,
		}},
	}
	if agent.InputTokens+agent.OutputTokens > 0 || agent.CostUSD > 0 {
		exported.Metrics = fields{"prompt_tokens": agent.InputTokens, "completion_tokens": agent.OutputTokens, "cost_usd": agent.CostUSD}
	}
	return exported, nil
}

// action returns how to make a step again, unless that takes bytes that JSON cannot hold.
func (e exporter) action(step sessions.Step) (replay.Action, error) {
	action, err := replay.Load(e.reader, step.Record)
	if slices.ContainsFunc(action.Edits, func(edit replay.Edit) bool { return !utf8.ValidString(edit.New) }) {
		action = replay.Action{Skip: "it wrote a binary file, which ATIF does not carry"}
	}
	return action, err
}
