package diffview

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
)

// Options say what counts as a difference.
type Options struct {
	// Strict counts noise and caches too.
	Strict bool
	// Ignore holds globs of paths to leave out. One without a slash matches a
	// name at any depth; any other starts at the root or at the workspace.
	Ignore []string
	// Paths, if there are any, are the only files and directories to look at.
	// They start at the root or at the workspace, and may be globs.
	Paths []string
}

// LeftOut counts the differing files that a State does not list, by reason.
type LeftOut struct {
	Caches int `json:"caches"`
	// Noisy files differ only in times, process IDs, addresses or temporary names.
	Noisy        int `json:"noisy_files"`
	Ignored      int `json:"ignored"`
	OutsidePaths int `json:"outside_paths"`
	// Housekeeping files are those that a resident agent keeps for itself.
	Housekeeping int `json:"housekeeping,omitempty"`
}

// String lists the counts that are not zero.
func (l LeftOut) String() string {
	var parts []string
	add := func(n int, noun, rest string) {
		if n > 0 {
			parts = append(parts, termtext.Count(n, noun)+rest)
		}
	}
	add(l.Noisy, "file", " with only noise")
	add(l.Caches, "cache file", "")
	add(l.Housekeeping, "housekeeping file", " of the agent")
	add(l.Ignored, "ignored file", "")
	add(l.OutsidePaths, "file", " outside the given paths")
	return strings.Join(parts, ", ")
}

// cacheNames are files and directories that tools keep for themselves.
var cacheNames = map[string]bool{
	"__pycache__": true, ".pytest_cache": true, ".mypy_cache": true, ".ruff_cache": true, ".hypothesis": true,
	".ipynb_checkpoints": true, ".coverage": true, ".cache": true, ".npm": true, ".eslintcache": true,
	".parcel-cache": true, ".turbo": true, ".gradle": true, "node-compile-cache": true, ".git": true,
	".bash_history": true, ".python_history": true, ".node_repl_history": true,
}

// IsCache reports whether a path is a tool's cache or bookkeeping, which differs
// between runs without telling anything about them.
func IsCache(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if cacheNames[part] {
			return true
		}
	}
	return strings.HasSuffix(name, ".pyc") || strings.HasSuffix(name, ".tsbuildinfo") || strings.HasPrefix(name, "/var/cache/")
}

// filter holds Options with every glob made absolute.
type filter struct {
	strict        bool
	ignore, paths []string
	configs       []sessions.Config
}

func newFilter(options Options, configs ...sessions.Config) (filter, error) {
	f := filter{strict: options.Strict, configs: configs}
	for _, glob := range slices.Concat(options.Ignore, options.Paths) {
		if glob == "" || !doublestar.ValidatePattern(glob) {
			return f, sessions.Errorf(sessions.ErrInvalid, "%q is not a valid glob: it is empty, or a bracket or brace is not closed", glob)
		}
	}
	anchor := func(glob string) (globs []string) {
		if path.IsAbs(glob) {
			return []string{path.Clean(glob)}
		}
		for _, config := range configs {
			globs = append(globs, path.Join("/", config.WorkDir, glob))
		}
		return globs
	}
	for _, glob := range options.Ignore {
		if name := strings.TrimSuffix(glob, "/"); name != "" && !strings.Contains(name, "/") {
			glob = "/**/" + name
		}
		f.ignore = append(f.ignore, anchor(glob)...)
	}
	for _, glob := range options.Paths {
		f.paths = append(f.paths, anchor(glob)...)
	}
	return f, nil
}

// apply returns the changes that are in view, without the directories that they imply.
func (f filter) apply(changes []Change) State {
	state := State{Known: true}
	var outermost Change
	for i, change := range changes {
		if outermost.Path != "" && outermost.holds(change) {
			change.Within = outermost.Path
		} else {
			outermost = change
		}
		if implied := i+1 < len(changes) && change.holds(changes[i+1]); !implied && f.keep(change.Path, &state.LeftOut) {
			state.Changes = append(state.Changes, change)
		}
	}
	return state
}

// keep reports whether a path is in view, and otherwise counts it.
func (f filter) keep(name string, count *LeftOut) bool {
	switch {
	case len(f.paths) > 0 && !matchesAny(f.paths, name):
		count.OutsidePaths++
	case matchesAny(f.ignore, name):
		count.Ignored++
	case !f.strict && slices.ContainsFunc(f.configs, func(c sessions.Config) bool { return c.IsHousekeeping(name) }):
		count.Housekeeping++
	case !f.strict && IsCache(name):
		count.Caches++
	default:
		return true
	}
	return false
}

// matchesAny matches a path, or any directory above it. A glob also matches
// itself, for names such as [id].tsx.
func matchesAny(globs []string, name string) bool {
	for ; len(globs) > 0; name = path.Dir(name) {
		if slices.ContainsFunc(globs, func(glob string) bool { return glob == name || doublestar.MatchUnvalidated(glob, name) }) {
			return true
		}
		if len(name) <= 1 {
			break
		}
	}
	return false
}
