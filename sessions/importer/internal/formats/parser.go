package formats

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/stepwind/stepwind/sessions/importer/internal/source"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

var errTooManyRuns = fmt.Errorf("it has more than the limit of %d runs", maxRuns)

// parser is what the readers of all formats share.
type parser struct {
	format string
	file   *source.File
	spool  *transcript.Spool
	// dir is the folder that the file is in, if it is in one.
	dir string
	// runs leaves out the sub-agents, which their callers link to.
	runs, all []*transcript.Run
	// strange holds the unknown types that have been warned of.
	strange map[string]bool
}

func (p *parser) newRun() *transcript.Run {
	run := p.newSubRun()
	p.runs = append(p.runs, run)
	return run
}

func (p *parser) newSubRun() *transcript.Run {
	if len(p.all) == maxRuns {
		p.file.Fail(errTooManyRuns)
	}
	run := transcript.NewRun(p.format, p.spool)
	p.all = append(p.all, run)
	return run
}

// documents calls read for each record that holds a whole run.
func (p *parser) documents(matches func(outline) bool, read func(outline)) {
	for record := range p.file.Records() {
		if root := outlineOf(record); matches(root) {
			read(root)
		} else {
			p.file.Warn(record.Line, "skipped: it is not a run in the %s format", p.format)
		}
	}
}

// find returns the step that a result belongs to. If there is none, it warns and returns 0.
func (p *parser) find(run *transcript.Run, id string, line int) int {
	step := run.Find(id)
	if step == 0 {
		p.file.Warn(line, "skipped a result whose call is not in the file")
	}
	return step
}

// unknown warns of a record that has nothing to identify it in this format.
func (p *parser) unknown(line int) {
	p.file.Warn(line, "skipped: it is not a record of the %s format", p.format)
}

// ignore passes over a record by its type. Unless that is known to be bookkeeping, it warns of the first.
func (p *parser) ignore(line int, kind string, bookkeeping ...string) {
	if kind = transcript.Clip(kind, maxSummary); kind == "" {
		p.unknown(line)
	} else if !slices.Contains(bookkeeping, kind) && !p.strange[kind] {
		p.strange[kind] = true
		p.file.Warn(line, "skipped records of the unknown type %q, from here on", kind)
	}
}

// beside returns up to limit bytes of a regular file under the transcript's folder.
// A transcript is not trusted, so no name or symlink leads out of that folder.
func (p *parser) beside(name string, limit int64) (string, bool) {
	root, err := os.OpenRoot(p.dir)
	if err != nil {
		return "", false
	}
	defer root.Close()
	if info, err := root.Stat(name); err != nil || !info.Mode().IsRegular() {
		return "", false
	}
	file, err := root.Open(name)
	if err != nil {
		return "", false
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit))
	return string(data), err == nil
}

// glob lists the files under the transcript's folder that match a pattern.
func (p *parser) glob(pattern string) []string {
	root, err := os.OpenRoot(p.dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	names, _ := fs.Glob(root.FS(), pattern) // a malformed one matches nothing
	return names
}
