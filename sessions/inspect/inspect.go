// Package inspect looks through steps for secrets and credentials, and says where they are.
package inspect

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/secret"
)

const (
	// fineMatches is how many matches are kept apart. After that each file's are made one, which bounds a step's masks.
	fineMatches = 10_000
	// What a file held before a step has nearly always been scanned with an earlier one, so little of it is read again.
	earlierFiles, earlierSize = 32, 256 << 10
	// maxWhole bounds the output that is read into memory, to look across its colours and its cut.
	maxWhole = 256 << 20
)

// Inspector scans each content once. It is not safe for concurrent use.
type Inspector struct {
	ctx     context.Context
	objects object.Getter
	scanner secret.Scanner
	scanned map[blob.Blob][]secret.Match
	matches int
	patches map[blob.Blob]patch
	// suspect is nil unless Inherit was called.
	suspect map[object.ID]bool
}

// New returns an Inspector of the steps that are in objects. Secrets may be nil.
func New(ctx context.Context, objects object.Getter, secrets *secret.Set) *Inspector {
	return &Inspector{ctx: ctx, objects: objects, scanner: secret.Scanner{Matcher: secrets.Matcher()}, scanned: map[blob.Blob][]secret.Match{}}
}

// See takes a piece of a file that is on its way to the store, which spares reading it back.
func (in *Inspector) See(offset int64, piece []byte) { in.scanner.Add(offset, piece) }

// Seen names the contents that See has just been given.
func (in *Inspector) Seen(content blob.Blob) {
	in.scanned[content] = in.scanner.Finish()
	in.matches += len(in.scanned[content])
	in.scanner.Coarse = in.matches > fineMatches
}

// Flag gives a record that is otherwise complete its findings and masks.
func (in *Inspector) Flag(record *sessions.Record, trace sessions.Trace) error {
	r := report{Inspector: in}
	r.record(record, trace)
	record.Findings, record.Masks = r.findings, r.masks
	return r.err
}

// Screen finds all that a step would take with it to another store, including what Flag passes over.
func (in *Inspector) Screen(step sessions.Step) ([]sessions.Finding, error) {
	r := report{Inspector: in, thorough: true}
	trace, err := step.LoadTrace(in.objects)
	r.record(&step.Record, trace)
	r.texts(step.Annotations())
	if step.State.Step == step.Number {
		r.blob(sessions.Finding{In: "the harness's state"}, step.State.Data)
	}
	return r.findings, errors.Join(err, r.err)
}

// Text returns the findings in text that is no part of a step.
func (in *Inspector) Text(place string, text []byte) []sessions.Finding {
	r := report{Inspector: in}
	r.flag(sessions.Finding{In: place}, in.scanner.Matcher.Find(text), false)
	return r.findings
}

// report gathers what is found in one step.
type report struct {
	*Inspector
	thorough bool
	findings []sessions.Finding
	masks    []sessions.Mask
	masked   map[sessions.Mask]bool
	err      error
}

func (r *report) record(record *sessions.Record, trace sessions.Trace) {
	r.texts(record.Texts())
	r.stream(sessions.Stdout, record.Output.Stdout)
	r.stream(sessions.Stderr, record.Output.Stderr)
	r.stream(sessions.Background, record.Output.Background)
	r.blob(sessions.Finding{In: "arguments"}, record.Call.Arguments)
	r.blob(sessions.Finding{In: "the submitted diff"}, record.Call.SubmittedBlob())
	written, others := make([]string, 0, len(trace.Files)), []string(nil)
	for _, change := range trace.Files {
		if others = appendTexts(others, change.From, change.Before.Target, change.Program); change.After.Exists() {
			written = appendTexts(written, change.Path, change.After.Target)
		} else {
			others = append(others, change.Path)
		}
	}
	r.encoded(sessions.InName, written, record.Trace)
	r.encoded("", append(others, trace.Read...), record.Trace)
	r.files(trace.Files, r.thorough || !record.HasFiles)

	results, err := record.LoadResults(r.objects)
	r.err = errors.Join(r.err, err)
	r.encoded("result", textsOf(results), record.Results)

	running, err := record.LoadRunning(r.objects)
	r.err = errors.Join(r.err, err)
	r.encoded("process", commands(trace.Started), record.Trace)
	r.encoded("", commands(trace.Ended), record.Trace)
	r.encoded("", commands(running), record.Running)
	r.arguments(record, trace)
	var requests []string
	for _, request := range trace.Requests {
		requests = append(requests, request.Host+request.Path)
	}
	r.encoded("request", requests, record.Trace)
}

// arguments masks what is in the arguments of a step's processes, and flags it unless the step's command already shows it.
func (r *report) arguments(record *sessions.Record, trace sessions.Trace) {
	var typed, others []string
	for _, line := range trace.CommandLines() {
		matches := r.scanner.Matcher.Find([]byte(line))
		if slices.ContainsFunc(matches, func(m secret.Match) bool { return !strings.Contains(record.Command, line[m.Start:m.End]) }) {
			others = append(others, line)
		} else if len(matches) > 0 {
			typed = append(typed, line)
		}
	}
	r.encoded("", typed, record.Trace)
	r.encoded("process", others, record.Trace)
}

func (r *report) texts(texts []sessions.Text) {
	for _, text := range texts {
		r.flag(sessions.Finding{In: text.In}, r.scanner.Matcher.Find([]byte(*text.Text)), false)
	}
}

func (r *report) stream(name sessions.StreamName, stream sessions.Stream) {
	const around = 4 << 10
	place := sessions.Finding{In: name.String()}
	r.blob(place, stream.Data)
	whole, err := blob.Read(r.objects, stream.Data, maxWhole)
	if r.err = errors.Join(r.err, err); err != nil {
		return
	}
	uncoloured := r.scanner.Matcher.FindUncoloured(whole)
	r.flag(place, uncoloured, true)
	r.mask(stream.Data, uncoloured)
	if stream.Cut == 0 || stream.CutAt < 0 || stream.CutAt > int64(len(whole)) {
		return
	}
	head, tail := whole[:stream.CutAt], whole[stream.CutAt:]
	if match, found := r.scanner.Matcher.AtCut(head[max(0, len(head)-around):], tail[:min(len(tail), around)]); found {
		match.Start, match.End = match.Start+stream.CutAt, match.End+stream.CutAt
		r.flag(place, []secret.Match{match}, false)
		r.mask(stream.Data, []secret.Match{match})
	}
}

func (r *report) files(changes []sessions.FileChange, allEarlier bool) {
	readAgain := 0
	earlier := func(path string, content blob.Blob) {
		_, known := r.scanned[content]
		switch {
		case r.thorough && !known:
			r.blob(sessions.Finding{In: "the earlier contents of", Path: path}, content)
		case known || allEarlier:
			r.mask(content, r.scan(content))
		case content.Size > 0 && content.Size <= earlierSize && readAgain < earlierFiles:
			readAgain++
			r.mask(content, r.scan(content))
		}
	}
	for _, change := range changes {
		if after := change.After.Content; after != change.Before.Content && !r.addsNothing(change.Before.Content, after) && !r.wasClean(after) {
			r.blob(sessions.Finding{In: "file", Path: change.Path}, change.After.Content)
		}
		earlier(change.Path, change.Before.Content)
		if change.Replaced != nil {
			earlier(change.Path, change.Replaced.Content)
		}
	}
}

// encoded looks at texts that lie somewhere in an encoded value, where the bytes around them would
// mislead a rule. With no place they are only masked, since an earlier step has been flagged for them.
func (r *report) encoded(place string, texts []string, value blob.Blob) {
	found := map[string]secret.Match{}
	for _, text := range texts {
		matches := r.scanner.Matcher.Find([]byte(text))
		for _, match := range matches {
			found[text[match.Start:match.End]] = match
		}
		if place != "" {
			r.flag(sessions.Finding{In: place}, matches, false)
		}
	}
	if len(found) > 0 {
		data, err := blob.Read(r.objects, value, value.Size)
		r.err = errors.Join(r.err, err)
		r.mask(value, secret.FindAgain(data, found))
	}
}

func (r *report) blob(place sessions.Finding, content blob.Blob) {
	matches := r.scan(content)
	r.flag(place, matches, true)
	r.mask(content, matches)
}

func (r *report) scan(content blob.Blob) []secret.Match {
	if matches, known := r.scanned[content]; known || content.Size == 0 || r.err != nil {
		return matches
	}
	reader := blob.NewReader(r.objects, content)
	for offset := int64(0); r.err == nil; {
		at, data, err := reader.DataFrom(offset)
		if errors.Is(err, io.EOF) {
			break
		}
		if r.err = errors.Join(err, r.ctx.Err()); r.err == nil {
			r.See(at, data)
		}
		offset = at + int64(len(data))
	}
	r.Seen(content)
	return r.scanned[content]
}

// flag adds a finding for the first match of each kind.
func (r *report) flag(place sessions.Finding, matches []secret.Match, withLine bool) {
	for _, match := range matches {
		if len(r.findings) == sessions.MaxFindings {
			return
		}
		finding := sessions.Finding{Kind: match.Kind, Name: match.Name, In: place.In, Path: place.Path}
		if match.Name != "" {
			finding.Kind = "secret"
		}
		if len(r.scanner.Matcher.Find([]byte(place.Path))) > 0 {
			finding.Path = "a file with a credential in its name"
		}
		if !slices.ContainsFunc(r.findings, func(other sessions.Finding) bool { other.Line = 0; return other == finding }) {
			if withLine {
				finding.Line = match.Line
			}
			r.findings = append(r.findings, finding)
		}
	}
}

// mask turns matches, which are in order, into spans of the blocks that hold them.
func (r *report) mask(content blob.Blob, matches []secret.Match) {
	if len(matches) == 0 || r.thorough {
		return
	}
	if r.masked == nil {
		r.masked = map[sessions.Mask]bool{}
	}
	r.err = errors.Join(r.err, blob.Walk(r.objects, content, func(offset int64, part blob.Blob) (bool, error) {
		for len(matches) > 0 && matches[0].End <= offset {
			matches = matches[1:]
		}
		for _, match := range matches {
			if match.Start >= offset+part.Size || part.Depth > 0 {
				return match.Start < offset+part.Size, nil
			}
			mask := sessions.Mask{Block: part.Root, Start: int(max(match.Start-offset, 0)), End: int(min(match.End-offset, part.Size)), Secret: match.Name != ""}
			if !r.masked[mask] && mask.Start < mask.End {
				r.masked[mask], r.masks = true, append(r.masks, mask)
			}
		}
		return false, nil
	}))
}

// appendTexts leaves out empty ones, which are most of a large trace's.
func appendTexts(list []string, texts ...string) []string {
	for _, text := range texts {
		if text != "" {
			list = append(list, text)
		}
	}
	return list
}

func commands(running sessions.Running) (texts []string) {
	for _, process := range running.Processes {
		texts = append(texts, process.Command)
	}
	return texts
}

func textsOf(results []sessions.Result) (texts []string) {
	for _, result := range results {
		for _, kind := range slices.Sorted(maps.Keys(result.Formats)) {
			texts = append(texts, result.Formats[kind])
		}
		if texts = append(texts, result.Text, string(result.JSON)); result.Table != nil {
			texts = append(texts, slices.Concat(append(result.Table.Rows, result.Table.Columns)...)...)
		}
	}
	return texts
}
