package formats

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
	"github.com/stepwind/stepwind/sessions/importer/replay"
)

// patchStandIn lets a script run once its patches are applied, since no sandbox has the program.
const patchStandIn = "apply_patch() { [ $# -gt 0 ] || cat >/dev/null; }; applypatch() { apply_patch \"$@\"; }\n"

// scriptedPatches finds the patches that a shell command gives to apply_patch, wherever in it they are.
func scriptedPatches(call *transcript.Call) {
	script := call.Command
	if len(script) > maxScript || !containsAny(script, "apply_patch", "applypatch") || !strings.Contains(script, "*** Begin Patch") {
		return
	}
	var dir string
	var read int // the offset after the last patch
	var others, preceded bool
	for statement, err := range syntax.NewParser().StmtsSeq(depthGuard{strings.NewReader(script)}) {
		if err != nil {
			call.Action.Edits = nil
			return
		}
		for _, words := range simpleCommands(script, statement) {
			switch {
			case len(words) == 2 && words[0] == "cd":
				dir = replay.Resolve(dir, words[1])
			case words[0] == "apply_patch" || words[0] == "applypatch":
				read = max(read, min(int(statement.Pos().Offset()), len(script)))
				text := script[read:]
				if len(words) > 1 && strings.Contains(words[1], "*** Begin Patch") {
					text = words[1]
				}
				parsed, err := replay.ParsePatch(text)
				if err != nil {
					call.Action.Edits, call.Action.Skip = nil, err.Error()
					return
				}
				for i, edit := range parsed {
					parsed[i].Path = replay.Resolve(dir, edit.Path)
					if edit.MoveTo != "" {
						parsed[i].MoveTo = replay.Resolve(dir, edit.MoveTo)
					}
				}
				call.Action.Edits, preceded = append(call.Action.Edits, parsed...), others
				read += strings.Index(script[read:], "*** End Patch") + 1
			default:
				others = true
			}
		}
	}
	if others && len(call.Action.Edits) > 0 {
		call.Action.Code = patchStandIn + script
	}
	if preceded {
		call.Notices = append(call.Notices, "a rerun applies this script's patch before all of its commands")
	}
}

// simpleCommands lists the words of a statement's commands, in order and without expansion.
func simpleCommands(script string, statement *syntax.Stmt) (commands [][]string) {
	// A long pipeline leans left, so it is followed with a loop.
	for pending := []*syntax.Stmt{statement}; len(pending) > 0; {
		next := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		var inner []*syntax.Stmt
		switch command := next.Cmd.(type) {
		case *syntax.BinaryCmd:
			inner = []*syntax.Stmt{command.X, command.Y}
		case *syntax.Block:
			inner = command.Stmts
		case *syntax.Subshell:
			inner = command.Stmts
		case *syntax.IfClause:
			inner = slices.Concat(command.Cond, command.Then)
		case *syntax.CallExpr:
			var words []string
			for _, word := range command.Args {
				from, to := min(int(word.Pos().Offset()), len(script)), min(int(word.End().Offset()), len(script))
				words = append(words, strings.Join(splitWords(script[from:max(from, to)]), " "))
			}
			if len(words) > 0 {
				commands = append(commands, words)
			}
		}
		for _, each := range slices.Backward(inner) {
			pending = append(pending, each)
		}
	}
	return commands
}
