package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/sessions/importer/internal/formats"
	"github.com/stepwind/stepwind/sessions/importer/internal/source"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

var (
	errNoRuns  = errors.New("it holds no transcript with a tool call")
	errNothing = errors.New("it holds no prompt and no tool call")
)

// input is a file to import, and what reading it gave.
type input struct {
	// path is empty for a stream.
	path string
	// named is set if the user named the file, and folder if it is in one that they named.
	named  bool
	folder string

	read     bool
	runs     []*transcript.Run
	warnings []string
	err      error
}

// ask adds a file to those that are read, unless it is there already.
func (j *job) ask(in *input) *input {
	if known := j.asked[in.path]; known != nil && in.path != "" {
		if in.named && !known.named {
			*known = input{path: in.path, named: true, folder: known.folder}
		}
		return known
	}
	j.inputs, j.asked[in.path] = append(j.inputs, in), in
	return in
}

// readInputs reads all that was asked for, and accounts for each file.
func (j *job) readInputs() error {
	err := j.inParallel(Reading, len(j.inputs), func(i int) error {
		if in := j.inputs[i]; !in.read {
			j.readFile(in)
		}
		return nil
	})
	if err != nil {
		return err
	}
	var folders []string
	problems := map[string]error{} // of the folders that have given no run
	for _, in := range j.inputs {
		if in.err != nil && in.named {
			return j.failure(in.path, in.err)
		}
		if in.folder != "" && !slices.Contains(folders, in.folder) {
			folders, problems[in.folder] = append(folders, in.folder), errNoRuns
		}
		file := j.take(in)
		j.report.Files = append(j.report.Files, file)
		if file.Runs > 0 {
			delete(problems, in.folder)
		} else if isFault(in.err) && errors.Is(problems[in.folder], errNoRuns) {
			problems[in.folder] = fmt.Errorf("%s: %w", in.path, in.err)
		}
	}
	for _, folder := range folders {
		if problems[folder] != nil {
			return j.failure(folder, problems[folder])
		}
	}
	return nil
}

// isFault tells a transcript that cannot be read from a file that is none, or has nothing in it.
func isFault(err error) bool {
	return err != nil && !errors.Is(err, formats.ErrUnknown) && !errors.Is(err, errNothing)
}

// take adds a file's runs to the import, and says what became of it.
func (j *job) take(in *input) File {
	j.keep(in)
	file := File{Path: cmp.Or(in.path, Stdin), Status: FileImported}
	if in.err != nil {
		file.Status, file.Reason = FileSkipped, in.err.Error()
		if errors.Is(in.err, formats.ErrEmpty) || errors.Is(in.err, errNothing) {
			file.Status = FileEmpty
		}
		return file
	}
	kept := slices.DeleteFunc(slices.Clone(in.runs), j.isIdle)
	switch left := len(in.runs) - len(kept); {
	case len(kept) == 0 && in.named:
		kept = in.runs
	case len(kept) == 0:
		file.Status, file.Reason = FileEmpty, "it holds no tool call"
	case left > 0:
		file.Reason = fmt.Sprintf("left out %d of its %d conversations, which have no tool call", left, len(in.runs))
		j.warn(in.path, "%s", file.Reason)
	}
	j.runs, file.Runs = append(j.runs, kept...), len(kept)
	return file
}

// isIdle reports whether a run is a mere conversation. An attempt at a benchmark's task counts even if it died before its first call.
func (j *job) isIdle(run *transcript.Run) bool {
	return run.Len() == 0 && len(run.Branches) == 0 && formats.Interactive(run.Format) && !instanceName.MatchString(stem(run.Path)) && !j.options.Results.names(run)
}

// keep remembers a file's runs for the links that lead to it, and passes on its warnings.
func (j *job) keep(in *input) {
	j.byPath[in.path] = in.runs
	for _, warning := range in.warnings {
		j.warn(in.path, "%s", warning)
	}
	// A trajectory that cannot be read is a missing run, whatever is wrong with it.
	if isFault(in.err) || in.err != nil && strings.Contains(strings.ToLower(filepath.Base(in.path)), ".traj") {
		j.warn(in.path, "skipped: %v", in.err)
	}
}

// readLinked reads a file that a transcript leads to.
func (j *job) readLinked(path string) []*transcript.Run {
	if _, done := j.byPath[path]; !done {
		in := &input{path: path}
		j.readFile(in)
		j.keep(in)
		if errors.Is(in.err, formats.ErrUnknown) {
			j.warn(path, "skipped: %v", in.err)
		}
	}
	return j.byPath[path]
}

func (j *job) readFile(in *input) {
	file, err := openRegular(in.path)
	if err != nil {
		in.err = err
		return
	}
	defer file.Close()
	format := ""
	if in.named {
		format = j.options.Format
	}
	j.parse(in, file, format)
}

// parse reads one transcript. It changes nothing but its input, so several may run at once.
func (j *job) parse(in *input, reader io.Reader, format string) {
	in.read = true
	file, err := source.Open(j.ctx, reader, j.store.Dir())
	if errors.Is(err, source.ErrBinary) && !strings.EqualFold(filepath.Ext(in.path), ".eval") {
		err = fmt.Errorf("%w: %w", formats.ErrUnknown, err)
	}
	if err != nil {
		in.err = err
		return
	}
	defer file.Close()
	read, dir := formats.Read, ""
	if in.path != "" {
		dir = filepath.Dir(in.path)
	}
	if format == "" {
		read = formats.ReadMixed
		format, in.err = formats.Detect(file, in.path)
		if format == formats.Script && !in.named {
			in.err = fmt.Errorf("%w: a script is imported only if it is named", formats.ErrUnknown)
		}
		if in.err != nil {
			return
		}
	}
	runs, err := read(format, file, j.spool, dir)
	runs = slices.DeleteFunc(runs, func(run *transcript.Run) bool {
		return run.Len() == 0 && run.Task == "" && run.Instance == "" && !run.Ending.Abnormal() && len(run.Links)+len(run.Branches) == 0
	})
	switch warnings := file.Warnings(); {
	case err != nil:
		in.err = err
	case len(runs) == 0 && len(warnings) > 0:
		in.err = fmt.Errorf("read as %s, %s; %s", format, errNothing.Error(), warnings[0])
	case len(runs) == 0:
		in.err = fmt.Errorf("read as %s, %w", format, errNothing)
	default:
		in.runs, in.warnings = runs, warnings
	}
	for _, run := range runs {
		run.Path = in.path
	}
}
