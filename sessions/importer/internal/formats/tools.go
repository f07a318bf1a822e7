package formats

import (
	"cmp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
	"github.com/stepwind/stepwind/sessions/importer/replay"
)

// maxSummary bounds the description of a call that is not code.
const maxSummary = 200

// describe works out what a call does from its tool's name. The agents' names
// do not clash, and ATIF files hold all of them, so one table serves every format.
func describe(id, tool string, args value) transcript.Call {
	args = embedded(args)
	call := transcript.Call{ID: id, Tool: tool, Kind: sessions.KindTool, Arguments: args.Get("@ugly").Raw}
	file := word(args, "file_path", "absolute_path", "notebook_path", "filePath", "path")
	switch tool {
	case "Bash":
		shell(&call, args.Get("command").Str)
		call.Action.Timeout, call.Action.Background = duration(args.Get("timeout"), time.Millisecond), args.Get("run_in_background").Bool()
	case "bash", "run_shell_command":
		shell(&call, first(args, "command", "cmd", "@this").Str)
		call.Action = replay.Action{OwnShell: true, Dir: word(args, "dir_path", "directory", "workdir"), Background: args.Get("is_background").Bool()}
	case "shell", "container.exec", "shell_command", "exec_command", "local_shell":
		codexShell(&call, args)
	case "bash_command":
		terminusKeys(&call, args)
	case "execute_bash", "terminal":
		openHandsShell(&call, args)
	case "execute_ipython_cell":
		call.Kind, call.Lang, call.Command = sessions.KindExec, "python", args.Get("code").Str
	case "python":
		if code := args.Get("code"); code.Exists() {
			call.Kind, call.Lang, call.Command = sessions.KindExec, "python", code.Str
		}

	case "Read", "read_file":
		call.Kind, call.Action.Read = sessions.KindRead, file
	case "Write", "write_file":
		edits(&call, replay.Edit{Op: replay.Write, Path: file, New: args.Get("content").Str})
	case "Edit", "replace":
		edits(&call, replacement(file, args))
	case "read", "view", "write", "create", "edit", "multiedit", "str_replace":
		plainFileTool(&call, file, args)
	case "MultiEdit":
		for each := range items(args.Get("edits")) {
			edits(&call, replacement(file, each))
		}
	case "NotebookEdit":
		cell := replay.NotebookCell{ID: word(args, "cell_id"), Type: word(args, "cell_type"), Mode: word(args, "edit_mode")}
		edits(&call, replay.Edit{Op: replay.Cell, Path: file, New: args.Get("new_source").Str, Cell: cell})
	case "apply_patch":
		call.Kind = sessions.KindEdit
		patch(&call, first(args, "input", "patch", "patchText", "@this").Str)
	case "str_replace_editor", "file_editor", "str_replace_based_edit_tool", "text_editor":
		editor(&call, args, false)
	}
	if call.Kind != sessions.KindExec && len(call.Action.Edits) == 0 && call.Action.Read == "" {
		call.Command = summary(tool, args)
	}
	return call
}

// outcome reads a result's text in the way that its tool frames it.
func outcome(run *transcript.Run, step int, text string) transcript.Result {
	tool, kind := run.Tool(step)
	return toolOutcome(tool, kind, text)
}

func toolOutcome(tool string, kind sessions.Kind, text string) transcript.Result {
	switch tool {
	case "Bash", "Write", "Edit", "MultiEdit", "NotebookEdit":
		return claudeOutcome(kind, text, looksLikeClaudeError(text), false)
	case "shell", "container.exec", "shell_command", "exec_command", "local_shell", "write_stdin", "apply_patch":
		result, _ := codexOutcome(kind, text)
		return result
	case "run_shell_command":
		return geminiShellOutcome(text)
	case "bash":
		return miniOutcome(text)
	case "execute_bash", "terminal":
		return openHandsShellOutcome(text)
	default:
		return transcript.Result{Stdout: text, Refused: changesFiles(kind) && hasAnyPrefix(text, "ERROR:", "Error:", "Failed to")}
	}
}

// failure marks an error that a tool reported. An edit that failed changed nothing, so it counts as refused.
func failure(result *transcript.Result, kind sessions.Kind) {
	result.Refused, result.Failed = changesFiles(kind), !changesFiles(kind)
}

func changesFiles(kind sessions.Kind) bool {
	return kind == sessions.KindWrite || kind == sessions.KindEdit
}

func shell(call *transcript.Call, command string) {
	call.Kind, call.Lang, call.Command = sessions.KindExec, "sh", command
}

func edits(call *transcript.Call, more ...replay.Edit) {
	call.Action.Edits = append(call.Action.Edits, more...)
	if call.Kind = sessions.KindEdit; len(call.Action.Edits) == 1 && more[0].Op == replay.Write {
		call.Kind = sessions.KindWrite
	}
}

// plainFileTool describes the tools with names that any program might use, so the arguments must fit too.
func plainFileTool(call *transcript.Call, file string, args value) {
	content := cmp.Or(optionalText(args.Get("content")), optionalText(args.Get("file_text")))
	switch {
	case file == "":
	case call.Tool == "read" || call.Tool == "view":
		call.Kind, call.Action.Read = sessions.KindRead, file
	case content != nil && (call.Tool == "write" || call.Tool == "create"):
		edits(call, replay.Edit{Op: replay.Write, Path: file, New: *content})
	default:
		for each := range items(first(args, "edits", "@this")) {
			if edit := replacement(file, each); edit.Old != "" || edit.New != "" {
				edits(call, edit)
			}
		}
	}
}

func replacement(file string, args value) replay.Edit {
	all := first(args, "replace_all", "replaceAll", "allow_multiple").Bool() || args.Get("expected_replacements").Int() > 1
	old, replacement := first(args, "old_string", "oldString", "old_str", "oldText"), first(args, "new_string", "newString", "new_str", "newText")
	return replay.Edit{Op: replay.Replace, Path: file, Old: old.Str, New: replacement.Str, All: all}
}

func patch(call *transcript.Call, text string) {
	parsed, err := replay.ParsePatch(text)
	switch {
	case err != nil:
		call.Action.Skip = err.Error()
	case call.Kind == sessions.KindExec:
		call.Action.Edits = parsed
	default:
		edits(call, parsed...)
	}
}

// editor describes a call to the str_replace_editor family. SWE-agent's has ways of its own.
func editor(call *transcript.Call, args value, sweAgent bool) {
	edit := replay.Edit{Path: word(args, "path"), New: first(args, "new_str", "insert_text").Str, ExpandTabs: sweAgent}
	switch args.Get("command").Str {
	case "view":
		call.Kind, call.Action.Read = sessions.KindRead, edit.Path
		return
	case "create":
		edit.Op, edit.New = replay.Write, args.Get("file_text").Str
	case "str_replace":
		edit.Op, edit.Old = replay.Replace, args.Get("old_str").Str
	case "insert":
		edit.Op, edit.From, edit.SplitAtNewlines = replay.Insert, int(amount(args.Get("insert_line"))), sweAgent
	case "undo_edit":
		edit.Op = replay.Undo
	default:
		return
	}
	edits(call, edit)
}

// summary names a call by its tool and its most telling argument.
func summary(tool string, args value) string {
	subject := first(args, "pattern", "query", "url", "description", "file_path", "dir_path", "path", "command", "chars", "prompt", "message", "thought", "input")
	switch {
	case subject.Type == gjson.String:
	case args.Type == gjson.String:
		subject = args
	case len(args.Raw) > len("{}"):
		subject.Str = args.Get("@ugly").Raw
	}
	return transcript.Clip(strings.Join(strings.Fields(tool+" "+transcript.Clip(subject.Str, 2*maxSummary)), " "), maxSummary)
}
