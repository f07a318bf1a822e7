package rank

import (
	"path"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/internal/effects"
	"github.com/stepwind/stepwind/sessions"
)

// maxCodeBytes is how much of a program is searched.
const maxCodeBytes = 64 << 10

var (
	destructiveSQL  = lazy(`(?i)\b(?:drop\s+(?:table|database|schema)|truncate\s+table)\b`)
	destructiveCode = lazy(`\bshutil\.rmtree\(`, `\brm(?:dir)?(?:Sync)?\(.*recursive`, `['"]rm -\w*r`, destructiveSQLInCode)
	destructiveGit  = lazy(` reset .*--hard`, ` clean .*-\w*f`, ` push .*(?:--force|-f\b)`, ` (?:checkout|restore) (?:.* )?\.$`, ` branch .*-D\b`, ` stash clear`)
	// oneFile matches names that are surely no directory. Removing one file is not flagged, with -r or without.
	oneFile = lazy(`^[^*]*(?:` + sourceExtension + `|\.(?:txt|log|out|md|rst|html|svg|png|dot|patch|diff|orig|rej)$)`)
	// remade matches what a build makes again, and names that say that a thing is temporary.
	remade = lazy(`(?:^|/)(?:build|_build[^/]*|dist|target|node_modules|\.?venv|\.tox|htmlcov|[^/]*\.egg-info|\.?te?mp(?:[_.-][^/]*)?|scratch[^/]*|repro(?:duc[^/]*|_[^/]*)?)(?:/|$)`)
)

const destructiveSQLInCode = `(?i:['"]\s*(?:drop (?:table|database|schema)|truncate table)\b)`

// destructive returns the part of a step's command that destroys what the run did not make, if there is one.
func destructive(run diffview.Run, step sessions.Step, did effects.Step) string {
	if step.Kind != sessions.KindExec || step.Call.Refused {
		return ""
	}
	if step.Lang != "sh" && step.Lang != "" && !removedOnlyOwn(run, did, "") {
		for line := range strings.Lines(step.Command[:min(len(step.Command), maxCodeBytes)]) {
			if destructiveCode().MatchString(line) {
				return line
			}
		}
	}
	for _, call := range did.Calls {
		if isDestructive(run, did, call) {
			return strings.Join(call.Args, " ")
		}
	}
	return ""
}

func isDestructive(run diffview.Run, did effects.Step, call effects.Call) bool {
	line := strings.Join(call.Args, " ")
	precious := func(name string) bool {
		name = call.Path(name)
		return !oneFile().MatchString(name) && !disposable(run, name) && !isScratch(name+"/") && !removedOnlyOwn(run, did, name) || name == "/tmp"
	}
	// findsPrecious reports whether a find, here or in a pipe to here, looks for anything worth keeping.
	findsPrecious := func(find effects.Call) bool {
		operands := find.Operands()
		return len(operands) == 0 || precious(operands[0]) && !slices.ContainsFunc(operands[1:], func(name string) bool { return disposable(run, name) })
	}
	switch program, _, _ := strings.Cut(call.Program(), "."); program {
	case "rm":
		if targets := call.Operands(); len(targets) > 0 {
			return call.Has("rR", "--recursive") && slices.ContainsFunc(targets, precious)
		}
		return call.Has("rR", "--recursive") && !slices.ContainsFunc(did.Calls, func(c effects.Call) bool { return c.Program() == "find" && !findsPrecious(c) })
	case "find":
		return (slices.Contains(call.Args, "-delete") || strings.Contains(line, "-exec rm ")) && findsPrecious(call)
	case "git":
		return !slices.Contains(call.Args, "commit") && destructiveGit().MatchString(line) && !isScratch(call.Dir+"/")
	case "dd":
		return strings.Contains(line, " of=/dev/") && !strings.Contains(line, " of=/dev/null")
	case "mkfs", "shred", "wipefs", "dropdb":
		return true
	case "psql", "mysql", "mariadb", "sqlite3", "duckdb":
		return slices.ContainsFunc(did.Calls, func(c effects.Call) bool {
			return destructiveSQL().MatchString(strings.Join(c.Args, " ") + " " + c.Input)
		})
	case "redis-cli":
		return strings.Contains(strings.ToLower(line), " flush")
	}
	return false
}

// disposable reports whether losing a path costs nothing. A workspace is worth keeping wherever it lies.
func disposable(run diffview.Run, name string) bool {
	name = run.Relative(name)
	return path.Base(name) != ".git" && isScratch(name) || remade().MatchString(name)
}

// removedOnlyOwn reports whether a step removed something at or below a path, and all of that was the run's own.
func removedOnlyOwn(run diffview.Run, did effects.Step, dir string) (only bool) {
	for _, change := range did.Changes {
		matches, _ := path.Match(dir, change.Path) // a bad pattern matches nothing
		if change.Op != effects.Removed || !matches && !within(dir, change.Path) {
			continue
		}
		if only = change.Own || disposable(run, change.Path); !only {
			return false
		}
	}
	return only
}

// within reports whether a path is dir or lies below it. All lie within "".
func within(dir, name string) bool {
	return dir == "" || dir == "." || name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}
