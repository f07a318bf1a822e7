package mcp

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/secret"
)

// Bounds on what one result puts in a model's context. Sizes are in bytes.
const (
	maxText   = 24_000
	maxImages = 8
	maxImage  = 3 << 20
)

func textf(format string, args ...any) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprintf(format, args...)}}}
}

// present is what the agent gets for a step. Code that ran is never an error, however it ended.
func (c call) present(step jsonview.Step) *sdk.CallToolResult {
	images, notices := imagesOf(step)
	var parts []string
	for _, stream := range []string{"stdout", "stderr", "background"} {
		text := clip(streamText(step, stream), func(offset int) string {
			if !c.offers(outputTool) {
				return "ask for less at a time"
			}
			c.scope.learn(step.ID)
			return fmt.Sprintf("%s with step %q, stream %q and offset %d reads on", outputTool, step.ID, stream, offset)
		})
		if text == "" {
			continue
		}
		if stream != "stdout" {
			text = "[" + stream + "]\n" + text
		}
		parts = append(parts, strings.TrimSuffix(text, "\n"))
	}
	if len(step.Findings) > 0 {
		notices = append(notices, fmt.Sprintf("this step is flagged for credentials, the first being: %s. Replies show them as stars; the sandbox has them as they are", sessions.Finding(step.Findings[0])))
	}
	for _, notice := range slices.Concat(step.Notices, notices) {
		parts = append(parts, "[notice: "+clean(notice)+"]")
	}
	result := textf("%s", strings.Join(append(parts, fmt.Sprintf("[step %d: %s]", step.Step, outcome(step.Summary()))), "\n"))
	result.Content = append(result.Content, images...)
	result.IsError = step.Refused || step.ExitCode == nil || step.Kind != string(sessions.KindExec) && *step.ExitCode != 0
	return result
}

func outcome(step jsonview.Summary) string {
	var text string
	switch {
	case step.Refused:
		text = "rejected"
	case step.TimedOut:
		text = "timed out; pass a longer timeout, or run it in the background"
	case step.Interrupted || step.ExitCode == nil:
		text = "interrupted"
	case step.Kind == string(sessions.KindExec):
		text = fmt.Sprint("exit ", *step.ExitCode)
	case *step.ExitCode == 0:
		text = "done"
	default:
		text = "failed"
	}
	counts := step.Totals
	for op, count := range []int{counts.Created, counts.Modified, counts.Deleted, counts.Renamed} {
		if count > 0 {
			text += fmt.Sprintf(", %s %s", termtext.Count(count, "path"), sessions.Op(op))
		}
	}
	return text
}

// binaryFile returns the contents that a step read, if they are not text.
func binaryFile(step jsonview.Step) []byte {
	data := step.StdoutBase64
	if data == nil {
		data = []byte(step.Stdout)
	}
	if step.Kind != string(sessions.KindRead) || !textdiff.IsBinary(data) {
		return nil
	}
	return data
}

func imagesOf(step jsonview.Step) (images []sdk.Content, notices []string) {
	candidates := [][]byte{binaryFile(step)}
	for _, result := range step.Results {
		candidates = append(candidates, result.PNG)
	}
	for _, data := range candidates {
		switch kind := http.DetectContentType(data); {
		case len(data) == 0:
		case !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind):
			notices = append(notices, "this is a binary file, so it is not shown")
		case len(data) > maxImage || len(images) == maxImages:
			notices = append(notices, fmt.Sprintf("an image was left out: a result holds %d, of up to %s each", maxImages, termtext.Bytes(maxImage)))
		default:
			images = append(images, &sdk.ImageContent{Data: data, MIMEType: kind})
		}
	}
	return images, slices.Compact(notices)
}

// streamText is one of a step's streams as the agent sees it. Offsets count its bytes.
func streamText(step jsonview.Step, stream string) string {
	switch {
	case stream == "stderr":
		return clean(step.Stderr)
	case stream == "background":
		return clean(step.Background)
	case step.Kind != string(sessions.KindRead):
		return clean(step.Stdout)
	case binaryFile(step) != nil:
		return ""
	}
	// A file keeps its line endings, or the agent could not quote it in an edit.
	lines := strings.Split(step.Stdout, "\r\n")
	for i, line := range lines {
		lines[i] = stripControls(line)
	}
	return strings.Join(lines, "\r\n")
}

// clean drops escape sequences and control characters, and keeps only the last state of a line that redraws itself.
func clean(text string) string {
	var plain strings.Builder
	w := termtext.NewWriter(&plain, false)
	_, _ = w.Write([]byte(text)) // a Builder never fails
	_ = w.Close()
	lines := strings.Split(plain.String(), "\n")
	for i, line := range lines {
		line = strings.TrimRight(line, "\r")
		lines[i] = line[strings.LastIndexByte(line, '\r')+1:]
	}
	return secret.Mask(stripControls(strings.Join(lines, "\n"))) // which colour may have split until now
}

func stripControls(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

// clip keeps the head and the tail of a long text. The hint says how to get what starts at an offset.
func clip(text string, hint func(offset int) string) string {
	if len(text) <= maxText {
		return text
	}
	head, tail := breakBefore(text, maxText/2), breakBefore(text, len(text)-maxText/2)
	return fmt.Sprintf("%s\n[%d of %d bytes left out; %s]\n%s", strings.TrimSuffix(text[:head], "\n"), tail-head, len(text), hint(head), text[tail:])
}

// breakBefore moves an offset back to the start of its line if that is near, and else of its character.
func breakBefore(text string, offset int) int {
	const near = 400
	if start := strings.LastIndexByte(text[:offset], '\n') + 1; start > 0 && offset-start < near {
		return start
	}
	return runeStart(text, offset)
}

func runeStart(text string, offset int) int {
	for offset > 0 && offset < len(text) && !utf8.RuneStart(text[offset]) {
		offset--
	}
	return offset
}

type outputInput struct {
	Step   ref    `json:"step" jsonschema:"the step as a long result names it, or a step number"`
	Stream string `json:"stream,omitempty" jsonschema:"stdout (the default), stderr or background"`
	Offset int    `json:"offset,omitempty" jsonschema:"the byte to start at"`
}

func (c call) readOutput(in outputInput) (*sdk.CallToolResult, error) {
	if !slices.Contains([]string{"", "stdout", "stderr", "background"}, in.Stream) {
		return nil, fmt.Errorf("there is no stream %q: choose stdout, stderr or background", in.Stream)
	}
	id := string(in.Step)
	if !c.scope.knows(id) {
		at, err := c.scope.resolve(c.ctx, id)
		if err != nil {
			return nil, err
		}
		id = at.ref()
	}
	step, err := c.client.Step(c.ctx, id, api.Paging{Limit: 1})
	if err != nil {
		return nil, err
	}
	text := streamText(step, in.Stream)
	if in.Offset < 0 || in.Offset > len(text) {
		return nil, fmt.Errorf("the offset must be from 0 to %d", len(text))
	}
	start := runeStart(text, in.Offset)
	if len(text)-start <= maxText {
		return textf("%s\n[the end]", text[start:]), nil
	}
	end := breakBefore(text, start+maxText)
	return textf("%s\n[%d bytes remain, from offset %d]", text[start:end], len(text)-end, end), nil
}
