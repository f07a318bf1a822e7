package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/stepwind/stepwind/sessions/importer/internal/formats"
	"github.com/stepwind/stepwind/sessions/importer/internal/source"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

var (
	transcriptName = regexp.MustCompile(`(?i)\.(?:json|jsonl|ndjson|traj|txt|log|md|eval)(?:\.gz|\.zst)?$`)
	eventName      = regexp.MustCompile(`^(?:event-(\d+)-[\w-]+|(\d+))\.json$`)
)

// findIn asks for every file under root.
func (j *job) findIn(root string) error {
	before := len(j.inputs)
	skip := func(path string, err error) { j.ask(&input{path: path, folder: root, read: true, err: err}) }
	// The separator makes the walk follow a root that is a symlink.
	err := filepath.WalkDir(root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		switch path = filepath.Clean(path); {
		case err != nil:
			skip(path, err)
		case entry.IsDir() && path != root && slices.Contains([]string{".git", "node_modules", "event_cache", "llm_completions"}, entry.Name()):
			skip(path, fmt.Errorf("%w: folders of this name are not searched", formats.ErrUnknown))
			return fs.SkipDir
		case entry.IsDir():
			if events := j.readEvents(path); events != nil {
				events.folder = root
				j.ask(events)
			}
		case eventName.MatchString(entry.Name()) && j.asked[filepath.Dir(path)] != nil: // it was read with its folder
		case j.options.Results.cameFrom(path):
			skip(path, fmt.Errorf("%w: it was read for its results", formats.ErrUnknown))
		case j.isTrialLog(root, path):
			skip(path, fmt.Errorf("%w: it is an agent's own log of a trial, whose trajectory.json stands for it", formats.ErrUnknown))
		case transcriptName.MatchString(entry.Name()):
			j.ask(&input{path: path, folder: root})
		case entry.Type()&fs.ModeSymlink != 0 && isDir(path):
			skip(path, errors.New("it is a link to a folder, which is searched only if it is named"))
		default:
			skip(path, fmt.Errorf("%w: its name does not end as a transcript's does", formats.ErrUnknown))
		}
		return j.ctx.Err()
	})
	if err == nil && len(j.inputs) == before && len(j.list(root)) == 0 {
		err = errNoRuns
	}
	return err
}

// isTrialLog reports whether a file lies beside or below the trajectory of one of Harbor's trials. It would count the trial twice.
func (j *job) isTrialLog(root, path string) bool {
	for dir := filepath.Dir(path); len(dir) > len(root); dir = filepath.Dir(dir) {
		if filepath.Base(dir) == "agent" && slices.Contains(j.list(dir), "trajectory.json") {
			return !strings.HasPrefix(filepath.Base(path), "trajectory.")
		}
	}
	return false
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// openRegular refuses the likes of a FIFO, which would block.
func openRegular(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%w: it is not a regular file", formats.ErrUnknown)
	}
	return os.Open(path)
}

// readEvents reads a folder that is an OpenHands event store, with a file for each event.
// It returns nil for any other folder.
func (j *job) readEvents(dir string) *input {
	number := func(name string) int {
		match := eventName.FindStringSubmatch(name)
		n, _ := strconv.Atoi(match[1] + match[2])
		return n
	}
	names := slices.DeleteFunc(slices.Clone(j.list(dir)), func(name string) bool { return !eventName.MatchString(name) })
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(number(a), number(b)) })

	lines := source.NewScratch(j.store.Dir())
	defer lines.Close()
	for _, name := range names {
		event, warnings := j.loadEvent(filepath.Join(dir, name))
		if event == "" && lines.Size() == 0 && len(warnings) == 0 {
			return nil // numbered files of some other kind
		}
		for _, warning := range warnings {
			j.warn(filepath.Join(dir, name), "%s", warning)
		}
		if _, err := io.WriteString(lines, event); err != nil {
			return &input{path: dir, read: true, err: err}
		}
	}
	if lines.Size() == 0 {
		return nil
	}
	events := &input{path: dir}
	j.parse(events, io.NewSectionReader(lines, 0, lines.Size()), formats.OpenHands)
	return events
}

// loadEvent returns a file's event as one line.
func (j *job) loadEvent(path string) (line string, warnings []string) {
	input, err := openRegular(path)
	if err != nil {
		return "", []string{"skipped: " + err.Error()}
	}
	defer input.Close()
	file, err := source.Open(j.ctx, input, j.store.Dir())
	if err != nil {
		return "", []string{"skipped: " + err.Error()}
	}
	defer file.Close()
	for record := range file.Records() {
		if event := record.Load(); event.Get("source").Exists() {
			return event.Get("@ugly").Raw + "\n", nil
		}
	}
	if file.Err() != nil {
		return "", []string{"skipped: " + file.Err().Error()}
	}
	return "", file.Warnings()
}

// list returns the names in a folder. One that cannot be read has none.
func (j *job) list(dir string) []string {
	if _, known := j.listings[dir]; !known {
		entries, _ := os.ReadDir(dir)
		names := make([]string, len(entries))
		for i, entry := range entries {
			names[i] = entry.Name()
		}
		j.listings[dir] = names
	}
	return j.listings[dir]
}

// locate finds the file that a link leads to. A transcript is not trusted, so
// that must be in the transcript's own folder or below it, symlinks resolved.
func (j *job) locate(from string, link transcript.Link) (string, bool) {
	dir := filepath.Dir(from)
	realDir, err := filepath.EvalSymlinks(dir)
	if from == "" || err != nil {
		return "", false
	}
	for _, name := range link.Files {
		if suffix, wild := strings.CutPrefix(name, "*"); wild {
			if at := slices.IndexFunc(j.list(dir), func(name string) bool { return strings.HasSuffix(name, suffix) }); at >= 0 {
				name = j.list(dir)[at]
			}
		} else if !filepath.IsLocal(name) {
			name = filepath.Base(name) // where it was on another machine
		}
		path := filepath.Join(dir, name)
		if target, err := filepath.EvalSymlinks(path); err == nil {
			if inside, err := filepath.Rel(realDir, target); err == nil && filepath.IsLocal(inside) {
				return path, true
			}
		}
	}
	return "", false
}
