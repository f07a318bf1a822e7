package mcp

import (
	"errors"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/vmm/guest"
)

const outputTool = "read_output"

func tools() []tool {
	return []tool{
		define("shell", runs, "Run a shell command in the sandbox. The directory, variables and background jobs (started with &) persist between calls.",
			func(c call, in shellInput) (*sdk.CallToolResult, error) {
				return c.run(guest.Shell, codeInput{in.Command, in.Timeout})
			}),
		define("python", runs, "Run Python in the sandbox. Variables and imports persist between calls. Returns the output, the last expression's value and any matplotlib figures.",
			func(c call, in codeInput) (*sdk.CallToolResult, error) { return c.run(guest.Python, in) }),
		define("node", runs, "Run JavaScript with Node in the sandbox. Variables persist between calls.",
			func(c call, in codeInput) (*sdk.CallToolResult, error) { return c.run(guest.Node, in) }),
		define("read_file", reads, "Read a text file or an image in the sandbox.", call.readFile),
		define("write_file", changes, "Create or replace a file in the sandbox, and any directories that it needs.", call.writeFile),
		define("edit_file", changes, "Replace exact text in a file in the sandbox. A line break matches any line ending, and the file keeps its own.", call.editFile),
		define("list_files", reads, "List a directory in the sandbox.", call.listFiles),
		define(outputTool, reads, "Read part of an earlier step's output, such as what was left out of a long result. Runs nothing.", call.readOutput),
		define("checkpoint", adds, "Name the current state, so that it is easy to restore. Every step can be restored by number even without one.", call.checkpoint),
		define("restore", changes, "Go back to a step, with its files, variables and running processes, or move to another branch. Nothing is re-run, and the later steps are kept as a branch.", call.restore),
		define("branch", adds, "Fork the sandbox at a step and carry on in the fork, leaving the original as it is. Use restore with a branch's name to move between them.", call.branch),
		define("history", reads, "List the steps so far, with their checkpoints and the branches.", call.history),
		define("diff", reads, "Show how the files and the steps differ between two steps or branches.", call.diff),
	}
}

// ToolNames lists every tool.
func ToolNames() (names []string) {
	for _, t := range tools() {
		names = append(names, t.name)
	}
	return names
}

type shellInput struct {
	Command string  `json:"command" jsonschema:"shell source; it may have several lines"`
	Timeout float64 `json:"timeout,omitempty" jsonschema:"seconds to allow, if the default is too short"`
}

type codeInput struct {
	Code    string  `json:"code" jsonschema:"the source to run"`
	Timeout float64 `json:"timeout,omitempty" jsonschema:"seconds to allow, if the default is too short"`
}

type readInput struct {
	Path  string `json:"path" jsonschema:"absolute, or relative to the workspace"`
	Line  int    `json:"line,omitempty" jsonschema:"the first line to read, counting from 1"`
	Lines int    `json:"lines,omitempty" jsonschema:"how many lines to read; all by default"`
}

type writeInput struct {
	Path    string `json:"path" jsonschema:"absolute, or relative to the workspace"`
	Content string `json:"content" jsonschema:"the whole of the new contents"`
}

type editInput struct {
	Path string `json:"path" jsonschema:"absolute, or relative to the workspace"`
	Old  string `json:"old_text" jsonschema:"the text to replace, which must occur exactly once unless replace_all is set"`
	New  string `json:"new_text" jsonschema:"what to put in its place"`
	All  bool   `json:"replace_all,omitempty" jsonschema:"replace every occurrence"`
}

type listInput struct {
	Path string `json:"path,omitempty" jsonschema:"the directory; the workspace by default"`
}

// step makes a step in the current session, starting that if need be, and presents it.
func (c call) step(record func(session string, harness api.Harness) (jsonview.Step, error)) (*sdk.CallToolResult, error) {
	here, err := c.scope.here(c.ctx, true, c.listener)
	if err != nil {
		return nil, err
	}
	step, err := record(here.ID, api.Harness{Caller: here.caller})
	if err == nil && len(step.Findings) > 0 { // the reply to a call is as it ran, and a look at its step is masked
		step, err = c.client.Step(c.ctx, step.ID, api.Paging{})
	}
	if err != nil {
		return nil, err
	}
	return c.present(step), nil
}

func (c call) run(lang string, in codeInput) (*sdk.CallToolResult, error) {
	timeout := c.options.Timeout
	if in.Timeout < 0 {
		return nil, errors.New("the timeout must be a positive number of seconds")
	} else if in.Timeout > 0 {
		timeout = max(time.Millisecond, time.Duration(min(in.Timeout, 1e9)*float64(time.Second)))
	}
	request := api.NewExec(lang, in.Code, timeout)
	return c.step(func(session string, harness api.Harness) (jsonview.Step, error) {
		request.Caller = harness.Caller
		return c.client.Exec(c.ctx, session, request, c.listener)
	})
}

func (c call) readFile(in readInput) (*sdk.CallToolResult, error) {
	return c.step(func(session string, harness api.Harness) (jsonview.Step, error) {
		return c.client.Read(c.ctx, session, api.Read{Path: in.Path, Line: in.Line, Lines: in.Lines, Harness: harness}, c.listener)
	})
}

func (c call) writeFile(in writeInput) (*sdk.CallToolResult, error) {
	return c.step(func(session string, harness api.Harness) (jsonview.Step, error) {
		return c.client.Write(c.ctx, session, api.Write{Path: in.Path, Content: in.Content, Harness: harness}, c.listener)
	})
}

func (c call) editFile(in editInput) (*sdk.CallToolResult, error) {
	return c.step(func(session string, harness api.Harness) (jsonview.Step, error) {
		return c.client.Edit(c.ctx, session, api.Edit{Path: in.Path, Old: in.Old, New: in.New, All: in.All, Harness: harness}, c.listener)
	})
}

func (c call) listFiles(in listInput) (*sdk.CallToolResult, error) {
	return c.step(func(session string, harness api.Harness) (jsonview.Step, error) {
		return c.client.List(c.ctx, session, api.List{Path: in.Path, Harness: harness}, c.listener)
	})
}
