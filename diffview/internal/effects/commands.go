package effects

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// readers change nothing, and show that their operands exist.
var readers = []string{
	"cat", "ls", "head", "tail", "nl", "grep", "rg", "find", "wc", "less", "diff", "stat", "file", "tree", "du", "awk", "sort", "cut", "uniq",
}

func (r *reading) calls(calls []Call, depth int) {
	// In a longer script, the failure may have come after the change.
	if r.failed && len(calls) == 1 && slices.Contains([]string{"rm", "mv", "cp", "sed", "git", "patch", "mkdir"}, calls[0].Program()) {
		return
	}
	for _, call := range calls {
		if call.Program() == "mkdir" || call.Program() == "touch" { // a script may clear a place before it makes it
			r.mention(strings.Join(call.Operands(), " "))
		}
	}
	for i, call := range calls {
		r.call(withSearched(call, calls[:i]), depth)
		text := call.Input
		if program := call.Program(); program == "echo" || program == "printf" {
			text = strings.ReplaceAll(strings.Join(call.Operands(), " "), `\n`, "\n")
		}
		writes, appends := call.Writes, call.Appends
		if call.Program() == "tee" && call.Has("a", "--append") {
			appends = slices.Concat(appends, call.paths())
		} else if call.Program() == "tee" {
			writes = slices.Concat(writes, call.paths())
		}
		for _, name := range writes {
			r.add(Change{Op: Wrote, Path: name, In: text})
			r.scripts[name] = text
		}
		for _, name := range appends {
			r.add(Change{Op: Edited, Path: name, In: text})
		}
	}
}

// withSearched spells out an edit in place whose files come from a search, by `find -exec` or through xargs.
// A glob stands for the files. Any other call is returned as it is.
func withSearched(call Call, before []Call) Call {
	search, edit := call, call
	if at := slices.Index(call.Args, "-exec"); at > 0 && call.Program() == "find" {
		edit.Args = slices.DeleteFunc(slices.Clone(call.Args[at+1:]), func(arg string) bool { return arg == "{}" || arg == "+" || arg == ";" })
	} else if len(before) > 0 && len(call.Operands()) == 1 {
		search = before[len(before)-1]
	}
	operands := search.Operands()
	if !edit.editsInPlace() || len(operands) < 2 {
		return call
	}
	root, glob := operands[0], "*"
	if at := slices.Index(search.Args, "-name") + 1; at > 0 && at < len(search.Args) {
		glob = search.Args[at]
	}
	switch search.Program() {
	case "grep", "rg":
		root = operands[len(operands)-1]
	case "find":
	default:
		return call
	}
	edit.Args = append(slices.Clone(edit.Args), path.Join(root, glob))
	return edit
}

func (c Call) editsInPlace() bool {
	return (c.Program() == "sed" || c.Program() == "perl") && c.Has("i", "--in-place")
}

func (c Call) paths() []string {
	names := c.Operands()
	for i, name := range names {
		names[i] = c.Path(name)
	}
	return names
}

func (r *reading) call(call Call, depth int) {
	each := func(op Op, names []string) {
		for _, name := range names {
			r.add(Change{Op: op, Path: name})
		}
	}
	switch program := call.Program(); {
	case program == "rm" || program == "unlink":
		// What is cleared from the top of the workspace along with the run's own files is likely its own too.
		if slices.ContainsFunc(call.paths(), r.own) {
			r.mention(strings.Join(slices.DeleteFunc(call.Operands(), func(name string) bool { return strings.Contains(name, "/") }), " "))
		}
		each(Removed, call.paths())
	case program == "mkdir" || program == "touch":
		for _, name := range call.paths() {
			if r.likelyOwn(name) {
				r.add(Change{Op: Wrote, Path: name})
			}
		}
	case program == "truncate":
		for _, name := range call.paths()[max(len(call.paths())-1, 0):] {
			r.found(name)
			r.add(Change{Op: Wrote, Path: name})
		}
	case program == "cp" || program == "mv":
		r.copy(call)
	case program == "git":
		r.git(call)
	case program == "patch":
		r.patch(call)
	case call.editsInPlace():
		r.sed(call)
	case program == "ed" && call.Input != "":
		r.sed(Call{Args: append([]string{"sed", call.Input}, call.Operands()...), Dir: call.Dir})
	case program == "sed" || slices.Contains(readers, program):
		if !r.failed {
			for _, name := range call.paths() {
				r.found(name)
			}
		}
	case slices.Contains([]string{"", "echo", "printf", "tee", "pwd", "sleep", "true", "which"}, program):
	default:
		r.program(call, depth)
	}
}

// program reads a call of anything else, such as an interpreter.
func (r *reading) program(call Call, depth int) {
	r.step.Unseen = true
	operands := call.Operands()
	runsTests := strings.Contains(call.Program(), "test")
	for _, operand := range operands {
		name, _, _ := strings.Cut(operand, "::")
		isTest := strings.Contains(name, "test") && !strings.ContainsAny(name, " \n")
		if isTest && (runsTests || path.Ext(name) != "") && !r.missing(name) {
			r.found(call.Path(name))
		} else {
			r.mention(operand)
		}
		runsTests = runsTests || isTest
	}
	script := call.Input
	if inline := slices.IndexFunc(call.Args, func(arg string) bool { return arg == "-c" || arg == "-e" }); inline > 0 && inline+1 < len(call.Args) {
		script = call.Args[inline+1]
	} else if len(operands) > 0 {
		script = cmp.Or(r.scripts[call.Path(operands[0])], script)
	}
	switch program := call.Program(); {
	case strings.HasPrefix(program, "python") || program == "node":
		r.code(call, script)
	case depth > 0 && strings.HasSuffix(program, "sh"):
		r.calls(parseCalls(cmp.Or(script, r.scripts[call.Path(program)]), call.Dir, depth-1), depth-1)
	}
}

func (r *reading) copy(call Call) {
	names := call.paths()
	if len(names) < 2 {
		return
	}
	target := names[len(names)-1]
	for _, source := range names[:len(names)-1] {
		to := target
		if len(names) > 2 || strings.HasSuffix(call.Args[len(call.Args)-1], "/") || path.Ext(source) != "" && path.Ext(target) == "" {
			to = path.Join(target, path.Base(source))
		}
		r.found(source)
		if r.scripts[source] == copyOf+to {
			r.add(Change{Op: Restored, Path: to})
			continue
		}
		r.add(Change{Op: Wrote, Path: to, In: r.scripts[source]})
		r.scripts[to] = cmp.Or(r.scripts[source], copyOf+source)
		if call.Program() == "mv" {
			r.add(Change{Op: Removed, Path: source, In: to})
		}
	}
}

// copyOf stands for the contents of a backup, before the path of its original.
const copyOf = "\x00"

func (r *reading) git(call Call) {
	operands := call.Operands()
	if len(operands) == 0 {
		return
	}
	rest := Call{Args: append([]string{operands[0]}, call.Args[slices.Index(call.Args, operands[0])+1:]...), Dir: call.Dir, Input: call.Input}
	switch operands[0] {
	case "rm", "mv":
		if !call.Has("", "--cached") {
			r.call(rest, 0)
		}
	case "apply":
		r.patch(rest)
	case "checkout", "restore":
		for _, name := range rest.paths() {
			r.add(Change{Op: Restored, Path: name})
		}
	case "reset":
		if call.Has("", "--hard") {
			r.add(Change{Op: Restored, Path: r.workspace})
		}
	case "status", "diff", "log", "show", "grep", "blame":
	default:
		r.program(rest, 0)
	}
}

func (r *reading) patch(call Call) {
	r.step.Unseen = true
	text := call.Input
	for _, name := range call.paths() {
		text += r.scripts[name]
	}
	for _, file := range ParsePatch(text) {
		r.add(Change{Op: file.Op, Path: call.Path(file.Path), Out: file.Out, In: file.In})
	}
}
