package importer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"github.com/tidwall/gjson"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/formats"
	"github.com/stepwind/stepwind/sessions/importer/internal/source"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
	"github.com/stepwind/stepwind/sessions/object"
)

// recentBytes is how far back in a live transcript a call is looked for.
const recentBytes = 512 << 10

// ClaudeCall is a tool call as Claude Code tells its hooks of it. Until it
// has ended, it has neither a Response nor an Error.
type ClaudeCall struct {
	ID    string          `json:"tool_use_id"`
	Tool  string          `json:"tool_name"`
	Input json.RawMessage `json:"tool_input"`
	Dir   string          `json:"cwd"`

	Response    json.RawMessage `json:"tool_response,omitempty"`
	Error       *string         `json:"error,omitempty"`
	Interrupted bool            `json:"is_interrupt,omitempty"`

	// Transcript is the session's file. It adds the model's reasoning and tokens, and
	// the result of a call that was refused. It does not hold the calls of a SubAgent.
	Transcript string `json:"transcript_path"`
	SubAgent   string `json:"agent_id,omitempty"`
}

// Record returns the call as an import would have it, by reading it as the
// last lines of its transcript. Large calls overflow into scratchDir.
func (c ClaudeCall) Record(ctx context.Context, objects object.GetPutter, workDir, scratchDir string) (sessions.Record, error) {
	lines, err := c.lines()
	if err != nil {
		return sessions.Record{}, err
	}
	step, err := c.find(ctx, append(c.recentLines(), lines...), scratchDir)
	if err != nil { // whatever is wrong with the transcript, the call can do without it
		if step, err = c.find(ctx, lines, scratchDir); err != nil {
			return sessions.Record{}, err
		}
	}
	result := &step.Result
	if c.Error != nil && step.Call.Kind == sessions.KindExec && result.Refused {
		result.Refused, result.Failed = false, true // hooks hear only of failures of calls that ran
	}
	result.Interrupted = result.Interrupted || c.Interrupted
	return newRecord(ctx, step, workDir, objects, newKnownFiles(objects))
}

func (c ClaudeCall) find(ctx context.Context, lines []byte, scratchDir string) (transcript.Step, error) {
	file, err := source.Open(ctx, bytes.NewReader(lines), scratchDir)
	if err != nil {
		return transcript.Step{}, err
	}
	defer file.Close()
	spool := transcript.NewSpool(scratchDir)
	defer spool.Close()
	runs, err := formats.Read(formats.ClaudeCode, file, spool, filepath.Dir(c.Transcript))
	for _, run := range runs {
		for step := range run.Steps() {
			if step.Call.ID == c.ID {
				return step, nil
			}
		}
	}
	return transcript.Step{}, errors.Join(errors.New("the tool call could not be read"), err)
}

// recentLines returns the last whole lines of the transcript, if it can be read.
func (c ClaudeCall) recentLines() []byte {
	info, err := os.Stat(c.Transcript)
	if err != nil || !info.Mode().IsRegular() || c.SubAgent != "" {
		return nil
	}
	file, err := os.Open(c.Transcript)
	if err != nil {
		return nil
	}
	defer file.Close()
	lines, _ := io.ReadAll(io.NewSectionReader(file, max(info.Size()-recentBytes, 0), recentBytes)) // any part will do
	if info.Size() > recentBytes {
		_, lines, _ = bytes.Cut(lines, []byte{'\n'})
	}
	return lines[:bytes.LastIndexByte(lines, '\n')+1]
}

// Hooks may word an exit code differently from transcripts.
var hookExit = regexp.MustCompile(`^Command (?:exited with non-zero status|failed with exit) code (\d+)\.?(?::? |\n|$)`)

// lines writes the call, and its result if it has one, as a transcript would.
func (c ClaudeCall) lines() ([]byte, error) {
	type fields = map[string]any
	line := func(role string, block fields) fields {
		return fields{"type": role, "cwd": c.Dir, "toolUseResult": c.Response, "message": fields{"content": []fields{block}}}
	}
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(line("assistant", fields{"type": "tool_use", "id": c.ID, "name": c.Tool, "input": c.Input})); err != nil {
		return nil, err
	}
	var content any
	switch response := gjson.ParseBytes(c.Response); {
	case c.Error != nil:
		content = hookExit.ReplaceAllString(*c.Error, "Exit code $1\n")
	case c.Response == nil:
		return lines.Bytes(), nil
	case !response.IsObject():
		content = c.Response
	case response.Get("file").Exists():
		content = response.Get("file.content").Str
	case response.Get("content").IsArray():
		content = json.RawMessage(response.Get("content").Raw)
	case !response.Get("filePath").Exists(): // an edit's response only repeats the file
		content = response.Raw
	}
	err := encoder.Encode(line("user", fields{"type": "tool_result", "tool_use_id": c.ID, "content": content, "is_error": c.Error != nil}))
	return lines.Bytes(), err
}
