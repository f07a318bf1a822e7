package patch

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/gitignore"
	"github.com/stepwind/stepwind/sessions/tree"
)

// ReadFile returns the regular file at an absolute path as it was at a step, or nil if there is none.
type ReadFile func(at sessions.Position, name string) ([]byte, error)

// Work lists how the workspace differs between two positions, without what is no part of the work:
// caches, and the files that git would not add. Options.Strict keeps those too.
func Work(ctx context.Context, r sessions.Reader, read ReadFile, from, to sessions.Position, options diffview.Options) (diffview.State, error) {
	everything := options
	everything.Strict = true
	state, err := diffview.WorkspaceChanges(ctx, r, from, to, everything)
	if err != nil || options.Strict {
		return state, err
	}
	root := strings.TrimSuffix(to.Session.Config.WorkDir, "/") + "/"
	var readErr error
	readAt := func(at sessions.Position, name string) []byte {
		data, err := read(at, root+name)
		if err != nil {
			readErr = err
		}
		return data
	}
	rules := newIgnoreRules(to.Session, func(name string) []byte { return readAt(to, name) })

	// An ignored folder that has both gained and lost files was rebuilt, as by an upgrade of its packages.
	ignoredAs, gained, lost := map[string]string{}, map[string]bool{}, map[string]bool{}
	for _, change := range state.Changes {
		name := strings.TrimPrefix(change.Path, root)
		ignored := rules.outermostIgnored(name, change.B.Kind == tree.Dir || !change.B.Exists() && change.A.Kind == tree.Dir)
		ignoredAs[name], gained[ignored], lost[ignored] = ignored, gained[ignored] || !change.A.Exists(), lost[ignored] || !change.B.Exists()
	}
	var tracked map[string]bool
	if len(state.Changes) > 0 {
		tracked = trackedPaths(readAt(from, ".git/index"), readAt(to, ".git/index"))
	}
	state.Changes = slices.DeleteFunc(state.Changes, func(change diffview.Change) bool {
		name := strings.TrimPrefix(change.Path, root)
		switch ignored := ignoredAs[name]; {
		case tracked[name]:
			return false
		case diffview.IsCache(name):
			state.LeftOut.Caches++
			return true
		case ignored == "":
			return false
		// Git could not bring back an ignored file that is deleted, as by `git clean -x`.
		// What changed in an ignored folder goes with its new files, or half of an installation would arrive.
		case !change.A.Exists() || !change.B.Exists() || ignored != name && (tracked != nil || gained[ignored] && lost[ignored]):
			state.LeftOut.Ignored++
			return true
		}
		return false
	})
	return state, readErr
}

// Prefix returns the workspace's place in its repository, which git apply expects every path to start with.
func Prefix(session sessions.Session) string {
	if session.Source == nil || !Writable(strings.TrimSuffix(session.Source.Prefix, "/")) {
		return ""
	}
	return strings.TrimSuffix(session.Source.Prefix, "/") + "/"
}

// ignoreRules reads each folder's .gitignore once. Paths are relative to the workspace.
type ignoreRules struct {
	prefix string
	read   func(name string) []byte
	byDir  map[string]gitignore.Rules
}

func newIgnoreRules(session sessions.Session, read func(name string) []byte) *ignoreRules {
	var top gitignore.Rules
	prefix := Prefix(session)
	if session.Source != nil {
		top = top.With("", []byte(strings.Join(session.Source.Ignore, "\n")))
	}
	top = top.With(prefix, read(".git/info/exclude")).With(prefix, read(".gitignore"))
	return &ignoreRules{prefix, read, map[string]gitignore.Rules{".": top}}
}

// outermostIgnored returns the path if it is ignored, or the folder above it that is, or else "".
func (r *ignoreRules) outermostIgnored(name string, isDir bool) string {
	rules, sofar := r.byDir["."], ""
	for part := range strings.SplitSeq(name, "/") {
		sofar = path.Join(sofar, part)
		if rules.Match(r.prefix+sofar, isDir || sofar != name) {
			return sofar
		}
		if sofar == name {
			break
		}
		if _, known := r.byDir[sofar]; !known {
			r.byDir[sofar] = rules.With(r.prefix+sofar, r.read(sofar+"/.gitignore"))
		}
		rules = r.byDir[sofar]
	}
	return ""
}
