// Package gitignore matches paths against patterns in the syntax of .gitignore. It needs no git program.
package gitignore

import (
	"path"
	"slices"
	"strings"
)

// Rules are patterns in order of precedence, the last the highest. The zero value ignores nothing.
type Rules struct{ patterns []pattern }

type pattern struct {
	// dir is where the pattern was found. It is empty or ends in a slash.
	dir string
	// parts has a glob for each element of a path, or anyDepth.
	parts []string
	// A pattern that is not anchored has one part, and matches a name at any depth.
	anchored, negated, dirOnly bool
}

const anyDepth = "**"

// With returns the rules followed by those of an ignore file in dir, which is relative to the top. It leaves r as it is.
func (r Rules) With(dir string, file []byte) Rules {
	patterns := slices.Clip(r.patterns)
	if dir = path.Clean("/" + dir)[1:]; dir != "" {
		dir += "/"
	}
	for _, line := range lines(file) {
		p, glob := parse(line)
		p.dir = dir
		for part := range strings.SplitSeq(glob, "/") {
			p.parts = append(p.parts, translate(part))
		}
		patterns = append(patterns, p)
	}
	return Rules{patterns}
}

// Match reports whether the last pattern that matches a path ignores it. The path is clean and relative to the top.
// Match does not look at the folders above the path: it is for a walk that enters no ignored folder.
func (r Rules) Match(name string, isDir bool) bool {
	base := path.Base(name)
	for _, p := range slices.Backward(r.patterns) {
		rest, inside := strings.CutPrefix(name, p.dir)
		if !inside || p.dirOnly && !isDir {
			continue
		}
		if p.anchored && matchParts(p.parts, strings.Split(rest, "/")) || !p.anchored && matchPart(p.parts[0], base) {
			return !p.negated
		}
	}
	return false
}

// lines returns a file's patterns, without comments, blank lines and the trailing spaces that no backslash keeps.
func lines(file []byte) (patterns []string) {
	for line := range strings.Lines(strings.TrimPrefix(string(file), "\ufeff")) {
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		trimmed := strings.TrimRight(line, " ")
		if backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`)); backslashes%2 == 1 && trimmed != line {
			trimmed += " "
		}
		if trimmed != "" && trimmed[0] != '#' {
			patterns = append(patterns, trimmed)
		}
	}
	return patterns
}

// parse reads the marks at either end of a line, and returns the glob between them.
func parse(line string) (p pattern, glob string) {
	glob, p.negated = strings.CutPrefix(line, "!")
	glob, p.dirOnly = strings.CutSuffix(glob, "/")
	p.anchored = strings.Contains(glob, "/")
	return p, strings.TrimPrefix(glob, "/")
}

// matchParts goes back only as far as the latest anyDepth, so no pattern takes exponential time.
func matchParts(parts, names []string) bool {
	p, n, retryPart, retryName := 0, 0, -1, 0
	for n < len(names) {
		switch {
		case p == len(parts)-1 && parts[p] == anyDepth:
			return true
		case p < len(parts) && parts[p] == anyDepth:
			p++
			retryPart, retryName = p, n
		case p < len(parts) && matchPart(parts[p], names[n]):
			p, n = p+1, n+1
		case retryPart < 0:
			return false
		default:
			retryName++
			p, n = retryPart, retryName
		}
	}
	return p == len(parts)
}

func matchPart(glob, name string) bool {
	matched, _ := path.Match(glob, name) // as in git, a malformed pattern matches nothing
	return matched
}

var namedClasses = strings.NewReplacer(
	"[:alnum:]", "a-zA-Z0-9", "[:alpha:]", "a-zA-Z", "[:digit:]", "0-9", "[:lower:]", "a-z", "[:upper:]", "A-Z", "[:xdigit:]", "0-9a-fA-F",
	"[:space:]", " \t-\r", "[:blank:]", " \t", "[:cntrl:]", "\x00-\x1f\x7f", "[:graph:]", "\\!-~", "[:print:]", " -~", "[:punct:]", "\\!-/:-@[-`{-~",
)

// translate rewrites a glob's character classes as path.Match wants them.
func translate(glob string) string {
	glob = namedClasses.Replace(glob)
	var out []byte
	class := -1 // where the members of an open class begin
	for i := 0; i < len(glob); i++ {
		switch c := glob[i]; {
		case c == '\\' && i+1 < len(glob):
			i++
			out = append(out, c, glob[i])
		case class < 0 && c == '[':
			out = append(out, c)
			if strings.HasPrefix(glob[i+1:], "!") || strings.HasPrefix(glob[i+1:], "^") {
				out, i = append(out, '^'), i+1
			}
			class = i + 1
		case i == class && (c == ']' || c == '-'), class >= 0 && strings.HasPrefix(glob[i:], "-]"):
			out = append(out, '\\', c)
		case c == ']':
			out, class = append(out, c), -1
		default:
			out = append(out, c)
		}
	}
	return string(out)
}
