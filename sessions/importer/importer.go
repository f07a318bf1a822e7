// Package importer turns the transcripts of coding agents into sessions, and
// writes any session out again as ATIF. Imported steps have no snapshots; the
// subpackage replay says how to run them again.
package importer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/formats"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
	"github.com/stepwind/stepwind/sessions/store"
)

// Stdin is the path that stands for Options.Stdin.
const Stdin = "-"

// Options adjust an import. The zero value is ready to use.
type Options struct {
	// Name names the session. If there are several, it begins each name.
	Name string
	// Format is one of Formats, or empty to go by the contents.
	Format string
	// Results holds a grader's verdicts, and Labels go on every session.
	Results *Results
	Labels  map[string]string

	// Progress, if set, is told as each stage advances. Its calls do not overlap.
	Progress func(Progress)

	Stdin io.Reader
	// Archives are asked about each file that is named, before it is taken for a transcript.
	Archives []Archive
}

// Archive imports files that hold sessions as they are stored, such as bundles.
type Archive interface {
	// Recognizes looks at a file's first 512 bytes, or all of it if it is shorter.
	Recognizes(head []byte) bool
	Import(ctx context.Context, into *store.Store, file io.Reader, options Options) (Report, error)
}

// Report is the outcome of an import.
type Report struct {
	// Sessions has each run before its sub-agents.
	Sessions []Imported
	// Warnings say what was skipped, and where.
	Warnings []string
	// Files accounts for each file that was named, or found in a folder. Archives are not among them.
	Files []File
}

// File says what became of a file.
type File struct {
	Path   string     `json:"path"`
	Status FileStatus `json:"status"`
	// Reason says why it was not imported, or what part of it was not.
	Reason string `json:"reason,omitempty"`
	// Runs counts those that were imported from it.
	Runs int `json:"runs"`
}

// FileStatus is one of the things that can become of a file.
type FileStatus string

// An empty file holds no text, or a conversation in which nothing was done.
const (
	FileImported FileStatus = "imported"
	FileEmpty    FileStatus = "empty"
	FileSkipped  FileStatus = "skipped"
)

// Imported is a session that an import made, extended or found up to date.
type Imported struct {
	sessions.Session
	// Existed is set if an earlier import made the session. Added counts the steps that are new.
	Existed bool
	Added   int
}

// Formats lists the names that Options.Format takes.
func Formats() []string { return formats.Names() }

// Import reads files and folders of transcripts into a store. It stores
// nothing unless it could read all the files that are named, and then stores
// every session or none, taking each archive by itself. Inside a folder, a file that fails is only a warning.
func Import(ctx context.Context, into *store.Store, paths []string, options Options) (Report, error) {
	if err := options.check(); err != nil {
		return Report{}, err
	}
	j := &job{ctx: ctx, store: into, options: options, spool: transcript.NewSpool(into.Dir()), byPath: map[string][]*transcript.Run{}, listings: map[string][]string{}, asked: map[string]*input{}}
	defer j.close()
	for _, path := range paths {
		if err := j.readPath(path); err != nil {
			return Report{}, j.failure(path, err)
		}
	}
	if err := j.readInputs(); err != nil {
		return Report{}, err
	}
	for _, found := range j.archives {
		report, err := found.Import(ctx, into, found.input, options)
		if err != nil {
			return Report{}, j.failure(found.path, err)
		}
		j.report.Sessions, j.report.Warnings = append(j.report.Sessions, report.Sessions...), append(j.report.Warnings, report.Warnings...)
	}
	if len(j.runs) == 0 {
		return j.report, nil
	}
	if err := j.save(j.plan()); err != nil {
		return Report{}, err
	}
	return j.report, nil
}

func (o Options) check() error {
	if o.Format != "" && !slices.Contains(Formats(), o.Format) {
		return sessions.Errorf(sessions.ErrInvalid, "there is no format %q: the formats are %s", o.Format, strings.Join(Formats(), ", "))
	}
	if o.Name != "" {
		return sessions.CheckName(o.Name)
	}
	return nil
}

// job is one import.
type job struct {
	ctx     context.Context
	store   *store.Store
	options Options
	spool   *transcript.Spool
	report  Report

	// inputs are the files asked for, in order.
	inputs []*input
	asked  map[string]*input
	// runs are those of the files asked for. byPath also has the files that links led to.
	runs     []*transcript.Run
	byPath   map[string][]*transcript.Run
	listings map[string][]string
	// archives wait, with their files open, until all else has been read.
	archives []foundArchive
	held     []*os.File
}

type foundArchive struct {
	Archive
	input io.Reader
	path  string
}

func (j *job) close() {
	j.spool.Close()
	for _, file := range j.held {
		file.Close()
	}
}

// failure names the file at fault, and the sessions that earlier archives have left.
func (j *job) failure(path string, err error) error {
	var kept []string
	for _, session := range j.report.Sessions {
		kept = append(kept, session.Name)
	}
	if len(kept) > 0 {
		err = fmt.Errorf("%w; already imported, and kept: %s", err, strings.Join(kept, ", "))
	}
	return fmt.Errorf("cannot import %s: %w", shortPath(path), err)
}

func (j *job) warn(path, format string, args ...any) {
	j.report.Warnings = append(j.report.Warnings, shortPath(path)+": "+fmt.Sprintf(format, args...))
}

// shortPath names a file in a message.
func shortPath(path string) string {
	if dir, err := os.Getwd(); err == nil {
		path = strings.TrimPrefix(path, dir+string(filepath.Separator))
	}
	if path == Stdin || path == "" {
		return "standard input"
	}
	return path
}

func (j *job) readPath(path string) error {
	if path == Stdin && j.options.Stdin != nil {
		return j.readNamed(bufio.NewReader(j.options.Stdin), "")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return errors.Unwrap(err) // the caller names the path
	}
	defer func(before int) {
		if len(j.archives) > before {
			j.held = append(j.held, file)
		} else {
			file.Close()
		}
	}(len(j.archives))
	switch info, err := file.Stat(); {
	case err != nil:
		return err
	case info.IsDir():
		return j.findIn(path)
	case info.Mode().IsRegular():
		return j.readNamed(file, path)
	}
	return j.readNamed(bufio.NewReader(file), "") // a pipe's name means nothing
}

// readNamed takes a file that the user named. A buffered stream is read now, and a regular file with the rest.
func (j *job) readNamed(reader io.Reader, path string) error {
	head := make([]byte, 512)
	switch input := reader.(type) {
	case *bufio.Reader:
		head, _ = input.Peek(len(head))
	case io.ReaderAt:
		n, _ := input.ReadAt(head, 0)
		head = head[:n]
	}
	for _, archive := range j.options.Archives {
		if archive.Recognizes(head) {
			if j.options.Results != nil {
				return sessions.Errorf(sessions.ErrInvalid, "--results is for transcripts, and a bundle brings its own verdicts: import it without, and change them with `stepwind mark`")
			}
			j.archives = append(j.archives, foundArchive{archive, reader, path})
			return nil
		}
	}
	named := j.ask(&input{path: path, named: true})
	if path == "" {
		j.parse(named, reader, j.options.Format)
	}
	return nil
}
