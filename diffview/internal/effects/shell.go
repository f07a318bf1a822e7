package effects

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxScriptBytes is how much of a command is read.
	maxScriptBytes = 64 << 10
	// maxShellDepth is how many `sh -c` deep the reading goes.
	maxShellDepth = 3
)

// Call is one command of a shell script.
type Call struct {
	// Args starts with the program's base name. It is empty for a bare redirection.
	Args []string
	// Dir is where it ran.
	Dir string
	// Input is its here-document.
	Input string
	// Writes and Appends are the files that its output goes to.
	Writes, Appends []string
}

// Program returns the name of what was run, if anything was.
func (c Call) Program() string {
	if len(c.Args) == 0 {
		return ""
	}
	return c.Args[0]
}

// Operands returns the arguments that are not options.
func (c Call) Operands() []string {
	return slices.DeleteFunc(slices.Clone(c.Args[min(1, len(c.Args)):]), func(arg string) bool { return strings.HasPrefix(arg, "-") })
}

// Has reports whether one of the letters is among the short options, or the long option is given.
func (c Call) Has(letters, long string) bool {
	return slices.ContainsFunc(c.Args, func(arg string) bool {
		if strings.HasPrefix(arg, "--") {
			return strings.HasPrefix(arg, long)
		}
		return strings.HasPrefix(arg, "-") && strings.ContainsAny(arg, letters)
	})
}

// Path resolves one of the call's arguments. One that starts with a variable or ~ stays as it is.
func (c Call) Path(name string) string {
	if strings.IndexAny(name, "/~$") == 0 {
		return path.Clean(name)
	}
	return path.Join(c.Dir, name)
}

// parseCalls lists the commands of a script that starts in dir. Parsing keeps
// quoted text and here-documents from being taken for commands.
func parseCalls(script, dir string, depth int) (all []Call) {
	script = strings.ToValidUTF8(script[:min(len(script), maxScriptBytes)], "?")
	w := words{script: script, variables: map[string]string{}}
	for statement, err := range syntax.NewParser().StmtsSeq(strings.NewReader(script)) {
		if err != nil {
			break
		}
		syntax.Walk(statement, func(node syntax.Node) bool {
			if loop, ok := node.(*syntax.WordIter); ok {
				w.enter(loop)
			}
			statement, ok := node.(*syntax.Stmt)
			if !ok {
				return true
			}
			switch call := newCall(statement, dir, w); {
			case call.Program() == "cd" && len(call.Args) > 1:
				dir = call.Path(call.Args[1])
			case len(call.Args) > 2 && strings.HasSuffix(call.Args[0], "sh") && strings.HasSuffix(call.Args[1], "c") && depth > 0:
				all = append(all, parseCalls(call.Args[2], dir, depth-1)...)
			case len(call.Args)+len(call.Writes)+len(call.Appends) > 0:
				all = append(all, call)
			}
			return true
		})
	}
	return all
}

func newCall(statement *syntax.Stmt, dir string, w words) Call {
	call := Call{Dir: dir}
	if expression, ok := statement.Cmd.(*syntax.CallExpr); ok {
		for _, assignment := range expression.Assigns {
			if assignment.Name != nil && assignment.Value != nil {
				w.variables[assignment.Name.Value] = w.text(assignment.Value.Parts, unquoted)
			}
		}
		for _, word := range expression.Args {
			call.Args = append(call.Args, w.each(w.text(word.Parts, unquoted))...)
		}
		call.Args = withoutWrappers(call.Args)
	}
	for _, redirect := range statement.Redirs {
		switch redirect.Op {
		case syntax.Hdoc, syntax.DashHdoc:
			if redirect.Hdoc != nil {
				call.Input = w.text(redirect.Hdoc.Parts, "")
			}
		case syntax.RdrOut, syntax.RdrAll:
			call.Writes = append(call.Writes, call.Path(w.text(redirect.Word.Parts, unquoted)))
		case syntax.AppOut, syntax.AppAll:
			call.Appends = append(call.Appends, call.Path(w.text(redirect.Word.Parts, unquoted)))
		}
	}
	return call
}

// words spells out a script's words. Nothing is run: what only a shell could know stays as it was written.
type words struct {
	script    string
	variables map[string]string
	// loop is the variable of the latest for loop, and items are what it goes through.
	loop  string
	items []string
}

func (w *words) enter(loop *syntax.WordIter) {
	const maxItems = 16
	w.loop, w.items = loop.Name.Value, nil
	for _, item := range loop.Items[:min(len(loop.Items), maxItems)] {
		w.items = append(w.items, w.text(item.Parts, unquoted))
	}
}

// each spells out a word that ends in the loop's variable once for each of its items.
func (w words) each(word string) []string {
	for _, variable := range [...]string{"$" + w.loop, "${" + w.loop + "}"} {
		if start, ends := strings.CutSuffix(word, variable); ends && len(w.items) > 0 {
			all := slices.Clone(w.items)
			for i := range all {
				all[i] = start + all[i]
			}
			return all
		}
	}
	return []string{word}
}

// The characters that a backslash protects.
const (
	unquoted     = " \"'\\$`;(){}*"
	doubleQuoted = "\"\\$`"
)

func (w words) text(parts []syntax.WordPart, escapable string) string {
	const maxVariable = 4096 // so that variables made of variables cannot grow without bound
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			for i := 0; i < len(part.Value); i++ {
				if part.Value[i] == '\\' && i+1 < len(part.Value) && strings.IndexByte(escapable, part.Value[i+1]) >= 0 {
					i++
				}
				text.WriteByte(part.Value[i])
			}
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(w.text(part.Parts, doubleQuoted))
		default:
			source := w.script[min(int(part.Pos().Offset()), len(w.script)):min(int(part.End().Offset()), len(w.script))]
			if value, set := w.variables[strings.Trim(source, "${}")]; set && text.Len()+len(value) < maxVariable {
				source = value
			}
			text.WriteString(source)
		}
	}
	return text.String()
}

func withoutWrappers(args []string) []string {
	for i, arg := range args {
		wrapper := slices.Contains([]string{"sudo", "env", "xargs", "nohup", "nice", "timeout", "command", "exec"}, arg)
		if !wrapper && strings.IndexAny(arg, "-0123456789") != 0 && !strings.Contains(arg, "=") {
			return append([]string{path.Base(arg)}, args[i+1:]...)
		}
	}
	return nil
}
