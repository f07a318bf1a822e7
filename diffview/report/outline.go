package report

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
)

// This file decides what a report of a comparison lists, whatever its format.

const (
	// A run of more matching steps than this is folded, but for its ends.
	foldSteps = 8
	// A directory that only one run has is folded if it holds more files than this.
	foldFiles = 20
)

// stepItem is a row of a comparison, or a note that stands for several.
type stepItem struct {
	diffview.Row
	Index int
	Note  string
}

func outlineSteps(c *diffview.Comparison, full bool) (items []stepItem) {
	for from := 0; from < len(c.Rows); {
		first, to := c.Rows[from], from+1
		for !full && first.Status == diffview.Same && to < len(c.Rows) && c.Rows[to].Status == diffview.Same && c.Rows[to].Shared == first.Shared {
			to++
		}
		row := func(i int) stepItem { return stepItem{Row: c.Rows[i], Index: i} }
		switch {
		case first.Shared && to-from > 1:
			items = append(items, stepItem{Note: fmt.Sprintf("... steps 1-%d shared", to)})
		case to-from > foldSteps:
			items = append(items, row(from), stepItem{Note: fmt.Sprintf("... %d matching steps", to-from-2)}, row(to-1))
		default:
			for i := from; i < to; i++ {
				items = append(items, row(i))
			}
		}
		from = to
	}
	return items
}

// effect sums up a step: how it failed, or else how many files it changed.
func effect(step *sessions.Step, showExit bool) string {
	if exit := diffview.Exit(step.Record); exit != "" && (showExit || step.Failed()) {
		return exit
	}
	var parts []string
	for i, n := range [...]int{step.Counts.Created, step.Counts.Modified + step.Counts.Renamed, step.Counts.Deleted} {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%c%d", "+~-"[i], n))
		}
	}
	return strings.Join(parts, " ")
}

// fileItem is a file that differs, or a directory that stands for Files of them.
type fileItem struct {
	diffview.Change
	Files int
	// Name is safe to show.
	Name string
}

func outlineFiles(c *diffview.Comparison, full bool) (items []fileItem) {
	name := func(change diffview.Change, path string) string {
		if !change.A.Exists() {
			return termtext.Line(c.B.Relative(path))
		}
		return termtext.Line(c.A.Relative(path))
	}
	for rest := c.Files.Changes; len(rest) > 0; {
		first, n := rest[0], 1
		for !full && first.Within != "" && n < len(rest) && rest[n].Within == first.Within {
			n++
		}
		if n > foldFiles {
			items = append(items, fileItem{first, n, name(first, first.Within) + "/"})
		} else {
			for _, change := range rest[:n] {
				items = append(items, fileItem{Change: change, Name: name(change, change.Path)})
			}
		}
		rest = rest[n:]
	}
	return items
}

// size says how much of a file differs.
func (f fileItem) size(ctx context.Context, c *diffview.Comparison) (string, error) {
	if f.Files > 0 {
		return termtext.Count(f.Files, "file"), nil
	}
	d, err := c.FileLines(ctx, f.Change)
	if err != nil {
		return "", err
	}
	parts := d.Notes
	if lines := termtext.Count(d.Added+d.Deleted, "line"); d.Added+d.Deleted > 0 {
		if f.A.Exists() && f.B.Exists() {
			lines = fmt.Sprintf("+%d -%d", d.Added, d.Deleted)
		}
		parts = append([]string{lines}, parts...)
	}
	return strings.Join(parts, "; "), nil
}

// detail is a titled diff. Loading it may be slow.
type detail struct {
	title string
	load  func(context.Context) (*textdiff.Diff, error)
}

// outlineDetails lists the patches that transcripts handed in, the commands too long for the table of steps, the
// output of paired steps that differ, and then the files.
func outlineDetails(c *diffview.Comparison, files []fileItem, commandWidth int) (details []detail) {
	for _, name := range c.DifferingPatches() {
		title := "Their final patches to " + termtext.Line(name)
		details = append(details, detail{title, func(ctx context.Context) (*textdiff.Diff, error) { return c.PatchDiff(ctx, name) }})
	}
	for i, row := range c.Rows {
		if row.A == nil || row.B == nil || row.Status == diffview.Same {
			continue
		}
		widest := max(termtext.Width(diffview.OneLine(row.A.Command)), termtext.Width(diffview.OneLine(row.B.Command)))
		if row.Status == diffview.OtherCommand && (widest > commandWidth || strings.Contains(strings.TrimSpace(row.A.Command+row.B.Command), "\n")) {
			details = append(details, detail{"Command at " + row.Where(), func(ctx context.Context) (*textdiff.Diff, error) { return c.CommandDiff(ctx, i) }})
		}
		if row.Status == diffview.OtherCommand || row.OtherOutput {
			details = append(details, detail{"Output at " + row.Where(), func(ctx context.Context) (*textdiff.Diff, error) { return c.OutputDiff(ctx, i) }})
		}
	}
	for _, file := range files {
		if file.Files == 0 {
			title := file.Name + " (" + file.Label() + ")"
			details = append(details, detail{title, func(ctx context.Context) (*textdiff.Diff, error) { return c.FileDiff(ctx, file.Change) }})
		}
	}
	return details
}

func isEmpty(d *textdiff.Diff) bool { return d.Added+d.Deleted+len(d.Notes) == 0 }

func runName(run diffview.Run) string { return termtext.Line(run.Name()) }

// duration shows no time at all as unknown, which it is for some transcripts.
func duration(d time.Duration) string {
	if d == 0 {
		return "-"
	}
	return termtext.Duration(d)
}

// orDash marks a value that is not known.
func orDash(text string) string { return cmp.Or(text, "-") }
