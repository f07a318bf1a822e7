package service

import (
	"cmp"
	"encoding/json"
	"io"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/patch"
	"github.com/stepwind/stepwind/diffview/provenance"
	"github.com/stepwind/stepwind/diffview/report"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/recorder/internal/storedir"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/store"
)

// The operations that show a step's files, and how they came to be.
func init() {
	defineRead(api.DirRoute, listDir(FilesAt))
	defineRead(api.ImageDirRoute, listDir(ImageFiles))
	defineRead(api.BlameRoute, blame)
	defineRead(api.HistoryRoute, history)
	defineRead(api.PatchRoute, writePatch)
	defineRead(api.DiffRoute, comparing(func(_ call, comparison *diffview.Comparison) (json.RawMessage, error) {
		return json.Marshal(comparison)
	}))
	defineRead(api.ReportRoute, comparing(func(c call, comparison *diffview.Comparison) (api.Report, error) {
		var text strings.Builder
		err := report.Comparison(c.ctx, &text, comparison, report.Options{Layout: textdiff.Layout{Context: textdiff.DefaultContext}, Theme: textdiff.Plain})
		return api.Report{Text: text.String()}, err
	}))
}

// Opener returns the files that a route's target names.
type Opener func(s *store.Store, target string, reveal bool) (*files.View, error)

// FilesAt is the Opener of a step's files. It masks secrets, and leaves credentials as they are.
func FilesAt(s *store.Store, ref string, reveal bool) (*files.View, error) {
	at, err := sessions.Resolve(s, ref)
	if err != nil {
		return nil, err
	}
	return files.Open(s.Masked(unlessRevealed(reveal, sessions.MaskSecrets)), storedir.Images(s.Dir()), at)
}

// ImageFiles is the Opener of a session's image alone, with no recorded files over it.
func ImageFiles(s *store.Store, name string, _ bool) (*files.View, error) {
	session, err := sessions.Find(s, name)
	if err != nil {
		return nil, err
	}
	return files.OpenImage(storedir.Images(s.Dir()), session)
}

func listDir(open Opener) func(call, api.Path) ([]jsonview.Entry, error) {
	return func(c call, in api.Path) ([]jsonview.Entry, error) {
		view, err := open(c.store, c.target, false)
		if err != nil {
			return nil, err
		}
		entries, err := view.Entries(in.Path)
		listed := make([]jsonview.Entry, len(entries))
		for i, entry := range entries {
			listed[i] = entry.JSON()
		}
		return listed, err
	}
}

func blame(c call, in api.Blame) (jsonview.Blame, error) {
	at, err := c.resolve(unlessRevealed(in.Reveal, sessions.MaskAll))
	if err != nil {
		return jsonview.Blame{}, err
	}
	blamed, err := provenance.Blame(c.ctx, at.reader, at.Position, in.Path)
	return blamed.JSON(), err
}

func history(c call, in api.History) (jsonview.History, error) {
	if in.Limit < 0 {
		return jsonview.History{}, invalid("limit must not be negative")
	}
	at, err := c.resolve(unlessRevealed(in.Reveal, sessions.MaskAll))
	if err != nil {
		return jsonview.History{}, err
	}
	touches, err := provenance.History(c.ctx, at.reader, at.Position, in.Path, in.Reads)
	if err != nil {
		return jsonview.History{}, err
	}
	unknown, err := provenance.FindUnknown(c.ctx, at.reader, at.Position, in.Path)
	reply := jsonview.History{UnknownSteps: unknown.Steps, Ref: at.String(), Path: provenance.Locate(at.Session, in.Path), Steps: make([]jsonview.Touch, len(touches))}
	for _, step := range unknown.Mentions {
		reply.Mentions = append(reply.Mentions, jsonview.Summarize(step))
	}
	for i, touch := range touches {
		reply.Steps[i] = touch.JSON(jsonview.Page{Limit: in.Limit})
	}
	return reply, err
}

func comparing[Reply any](present func(call, *diffview.Comparison) (Reply, error)) func(call, api.Diff) (Reply, error) {
	return atStep(func(c call, a view, in api.Diff) (reply Reply, err error) {
		if in.To == "" {
			return reply, invalid("say what to compare %s with, as to=REF", c.target)
		}
		b, err := sessions.Resolve(a.reader, in.To)
		if err != nil {
			return reply, err
		}
		comparison, err := diffview.Compare(c.ctx, a.reader, a.Position, b, diffview.Options{Strict: in.Strict, Ignore: in.Ignore, Paths: in.Paths})
		if err != nil {
			return reply, err
		}
		return present(c, comparison)
	})
}

func writePatch(c call, in api.Patch) (reply api.Patched, err error) {
	masking := sessions.MaskSecrets
	if in.MaskCredentials {
		masking = sessions.MaskAll
	}
	to, err := c.resolve(unlessRevealed(in.Reveal, masking))
	if err != nil {
		return reply, err
	}
	if in.From == "" && !to.Step.HasFiles && to.Step.Call.Submitted != nil {
		return submittedPatch(c, in, to.reader, to.Position)
	}
	from, err := sessions.Resolve(to.reader, cmp.Or(in.From, to.Session.Ref(0)))
	if err != nil {
		return reply, err
	}
	read := files.Reader(to.reader, storedir.Images(c.store.Dir()))
	state, err := patch.Work(c.ctx, to.reader, read, from, to.Position, diffview.Options{Strict: in.Strict, Ignore: in.Ignore, Paths: in.Paths})
	if err != nil {
		return reply, err
	}
	var text strings.Builder
	var out io.Writer = &text
	if in.Stream && c.listener.Output != nil {
		out = outputWriter(c.listener.Output)
	}
	prefix := patch.Prefix(to.Session)
	if in.Relative {
		prefix = ""
	}
	summary, err := patch.WriteBelow(c.ctx, out, to.reader, to.Session.Config.WorkDir, prefix, state.Changes)
	reply = api.Patched{From: from.String(), To: to.String(), Files: summary.Files, Omitted: jsonview.List(summary.Omitted)}
	reply.LeftOut, _ = json.Marshal(state.LeftOut) // it holds only counts
	reply.Patch, reply.PatchBase64 = jsonview.Text(text.String())
	if masked, ok := to.reader.(interface{ HasMasked() bool }); ok {
		reply.Masked = masked.HasMasked()
	}
	return reply, err
}

// outputWriter sends what is written as a call's stdout.
type outputWriter func(sessions.Chunk)

func (send outputWriter) Write(data []byte) (int, error) {
	send(sessions.Chunk{Stream: sessions.Stdout, Data: data})
	return len(data), nil
}
