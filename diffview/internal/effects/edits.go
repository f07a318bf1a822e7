package effects

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

const sedAddress = `(?:\d+|\$|\+\d+|/((?:\\.|[^/\\])*)/I?)`

// sedCommand matches the addresses of a command, and its letter.
var sedCommand = lazy(`^[\s;{}]*(?:` + sedAddress + `(,\s*` + sedAddress + `)?)?[\s!]*([{a-zA-Z=])`)

// sed reads an edit in place by sed, or by perl in sed's manner.
func (r *reading) sed(call Call) {
	var scripts, names []string
	for i := 1; i < len(call.Args); i++ {
		switch arg := call.Args[i]; {
		case strings.HasPrefix(arg, "-") && strings.HasSuffix(arg, "e") && arg != "--in-place" && i+1 < len(call.Args):
			i++
			scripts = append(scripts, call.Args[i])
		case arg != "" && !strings.HasPrefix(arg, "-"):
			names = append(names, arg)
		}
	}
	if len(scripts) == 0 && len(names) > 0 {
		scripts, names = names[:1], names[1:]
	}
	change := sedChange(strings.Join(scripts, "\n"))
	for _, name := range names {
		change.Path = call.Path(name)
		r.add(change)
	}
	r.step.Unseen = r.step.Unseen || len(names) == 0
}

func sedChange(script string) Change {
	change := Change{Op: Edited}
	var out, in []string
	for match := sedCommand().FindStringSubmatch(script); match != nil; match = sedCommand().FindStringSubmatch(script) {
		script = script[len(match[0]):]
		pattern, isRange, letter := match[1], match[2] != "", match[4]
		if letter == "d" || letter == "c" {
			out, change.Blind = append(out, pattern), change.Blind || isRange || pattern == ""
		}
		switch {
		case letter == "s" && script != "":
			var old, replacement string
			delimiter := script[0]
			old, script = cutUnescaped(script[1:], delimiter)
			replacement, script = cutUnescaped(script, delimiter)
			script = strings.TrimLeft(script, "gIipm0123456789")
			if strings.Contains(replacement, "&") && len(old)*strings.Count(replacement, "&") < maxScriptBytes {
				replacement = strings.ReplaceAll(replacement, "&", old)
			}
			// The address is part of the line, before and after.
			out, in = append(out, pattern+strings.Trim(old, "^$")), append(in, strings.Trim(replacement, "^$")+pattern)
		case strings.Contains("aicr", letter): // the rest is text, or a file's name
			in, script = append(in, script), ""
		}
	}
	unescape := strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\`, "")
	change.Out, change.In = unescape.Replace(strings.Join(out, "\n")), unescape.Replace(strings.Join(in, "\n"))
	return change
}

func cutUnescaped(text string, delimiter byte) (before, after string) {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case delimiter:
			return text[:i], text[i+1:]
		case '\\':
			i++
		}
	}
	return text, ""
}

const codeString = `(?:[rf]?(?s:""".*?"""|'''.*?''')|[rf]?"(?:\\.|[^"\\\n])*"|[rf]?'(?:\\.|[^'\\\n])*')`

var (
	codeWrites   = lazy(`\bopen\(([^,()]+), *(?:mode=)?['"][wa]|([\w.]+|Path\([^()]+\))\.write_text\(|writeFileSync\(([^,()]+),`)
	codeRemoves  = lazy(`\b(?:os\.(?:remove|unlink)|rmtree|unlinkSync|rmSync)\(([^,()]+)[,)]`)
	codeAssigns  = lazy(`(\w+) *= *(?:(?:pathlib\.)?Path\()?(` + codeString + `)`)
	codeAppends  = lazy(`\bopen\([^,()]+, *(?:mode=)?['"]a`)
	codeDeletes  = lazy(`\bdel \w+\[`)
	codeJoins    = lazy(`\bos\.path\.join\((?:['"][^'"\n]*['"],? *)+\)`)
	codeReplaces = lazy(`\.(?:replace|sub)\(\s*(\w+|` + codeString + `),\s*(\w+|` + codeString + `)`)
)

// code reads a Python or Node program for the files that it names outright.
func (r *reading) code(call Call, code string) {
	r.step.Unseen = true
	code = code[:min(len(code), maxScriptBytes)]
	defer r.mention(code)
	if !slices.ContainsFunc([]string{"write", "remove(", "unlink", "rmtree", "rmSync"}, func(word string) bool { return strings.Contains(code, word) }) {
		return
	}
	code = codeJoins().ReplaceAllStringFunc(code, func(call string) string {
		return `"` + path.Join(strings.FieldsFunc(call[len("os.path.join"):], func(r rune) bool { return strings.ContainsRune(`()'", `, r) })...) + `"`
	})
	variables := map[string]string{}
	for _, match := range codeAssigns().FindAllStringSubmatch(code, -1) {
		variables[match[1]] = match[2]
	}
	value := func(expression string) string {
		expression = strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(expression), "Path("), ")")
		if assigned, ok := variables[expression]; ok {
			expression = assigned
		}
		expression = strings.TrimLeft(expression, "rf")
		for _, quote := range []string{`"""`, "'''", `"`, "'"} {
			if text, ok := strings.CutPrefix(expression, quote); ok {
				return strings.ReplaceAll(strings.TrimSuffix(text, quote), `\n`, "\n")
			}
		}
		return ""
	}
	change := Change{Op: Wrote, In: code}
	if strings.Contains(code, ".read") || strings.Contains(code, "in f:") || codeAppends().MatchString(code) {
		change.Op, change.Blind = Edited, codeDeletes().MatchString(code)
		for _, match := range codeReplaces().FindAllStringSubmatch(code, -1) {
			change.Out += value(match[1]) + "\n"
			change.In = strings.TrimPrefix(change.In, code) + value(match[2]) + "\n"
		}
	}
	for _, match := range codeWrites().FindAllStringSubmatch(code, -1) {
		if name := value(match[1] + match[2] + match[3]); name != "" {
			change.Path = call.Path(name)
			r.add(change)
		}
	}
	for _, match := range codeRemoves().FindAllStringSubmatch(code, -1) {
		if name := value(match[1]); name != "" {
			r.add(Change{Op: Removed, Path: call.Path(name)})
		}
	}
}
