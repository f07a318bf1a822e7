package main

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// importProgress tells of an import that takes a while: on one line of a terminal, or now and then in a log.
func (a *app) importProgress() (show func(importer.Progress), done func()) {
	every, onTerminal := 2*time.Second, isTerminal(a.stderr)
	if onTerminal {
		every = 200 * time.Millisecond
	}
	next, shown := time.Now().Add(every), false
	show = func(p importer.Progress) {
		if time.Now().Before(next) {
			return
		}
		next, shown = time.Now().Add(every), true
		unit := "run"
		if p.Stage == importer.Reading {
			unit = "file"
		}
		line := fmt.Sprintf("%s: %d of %s", p.Stage, p.Done, termtext.Count(p.Total, unit))
		if onTerminal {
			fmt.Fprint(a.stderr, "\r\x1b[Kstepwind: "+line)
		} else {
			a.say(line)
			every = min(2*every, 30*time.Second)
		}
	}
	return show, func() {
		if shown && onTerminal {
			fmt.Fprint(a.stderr, "\r\x1b[K")
		}
	}
}

// sayTotals accounts for the files and the verdicts of a batch.
func (a *app) sayTotals(report importer.Report) {
	const reasonsListed = 5
	if len(report.Files) < 2 && (len(report.Files) == 0 || report.Files[0].Runs < 2) {
		return
	}
	statuses, byReason := map[importer.FileStatus]int{}, map[string][]importer.File{}
	for _, file := range report.Files {
		statuses[file.Status]++
		if file.Status != importer.FileImported {
			byReason[file.Reason] = append(byReason[file.Reason], file)
		}
	}
	lines := []string{fmt.Sprintf("%s: %d imported, %d empty, %d skipped", termtext.Count(len(report.Files), "file"),
		statuses[importer.FileImported], statuses[importer.FileEmpty], statuses[importer.FileSkipped])}
	reasons := slices.Sorted(maps.Keys(byReason))
	slices.SortStableFunc(reasons, func(a, b string) int { return len(byReason[b]) - len(byReason[a]) })
	for _, reason := range reasons[:min(len(reasons), reasonsListed)] {
		files := byReason[reason]
		which := filepath.Base(files[0].Path)
		if len(files) > 1 {
			which += fmt.Sprintf(" and %d more", len(files)-1)
		}
		lines = append(lines, fmt.Sprintf("%s %s: %s", files[0].Status, which, strings.TrimPrefix(reason, "not a transcript that Stepwind knows: ")))
	}
	if len(reasons) > 0 {
		lines = append(lines, "--files lists each one")
	}
	a.say(strings.Join(lines, "\n"))

	runs, verdicts, cutShort := 0, map[string]int{}, 0
	for _, s := range report.Sessions {
		if s.Origin == nil || s.Origin.Caller != "" || s.Origin.Rewound {
			continue
		}
		runs++
		if s.Verdict != nil {
			verdicts[s.Verdict.String()]++
		}
		if s.Ended().Abnormal() {
			cutShort++
		}
	}
	a.sayf("%s: %d pass, %d fail, %d ungraded; %d cut short", termtext.Count(runs, "run"), verdicts["pass"], verdicts["fail"], runs-verdicts["pass"]-verdicts["fail"], cutShort)
}

func (a *app) printFiles(files []importer.File) error {
	return a.print(jsonview.List(files), func(p *page) {
		rows := p.headings("FILE", "STATUS", "RUNS", "REASON")
		for _, file := range files {
			rows = append(rows, []string{termtext.Line(file.Path), string(file.Status), fmt.Sprint(file.Runs), termtext.Line(file.Reason)})
		}
		p.table(rows)
	})
}
