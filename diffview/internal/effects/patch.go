package effects

import "strings"

// FilePatch is one file's part of a unified diff.
type FilePatch struct {
	Op
	// Path is as the diff has it, without git's a/ or b/.
	Path string
	// Out and In are the lines taken out and put in, without their signs.
	Out, In string
	// Hunks is the diff itself, without line numbers.
	Hunks string
}

// ParsePatch splits a unified diff by file. It goes by the lines' signs and not
// by the hunks' counts, which agents get wrong and transcripts cut short.
func ParsePatch(diff string) (files []FilePatch) {
	lines := strings.Split(strings.ReplaceAll(diff, "\r\n", "\n"), "\n")
	isHeader := func(i int) bool {
		return i+1 < len(lines) && strings.HasPrefix(lines[i], "--- ") && strings.HasPrefix(lines[i+1], "+++ ")
	}
	for i := 0; i < len(lines); {
		if !isHeader(i) {
			i++
			continue
		}
		from, to := patchedPath(lines[i], "a/"), patchedPath(lines[i+1], "b/")
		file := FilePatch{Op: Edited, Path: to}
		if from == "/dev/null" {
			file.Op = Wrote
		} else if to == "/dev/null" {
			file.Op, file.Path = Removed, from
		}
		var out, in, hunks strings.Builder
		for i += 2; i < len(lines) && !isHeader(i) && !strings.HasPrefix(lines[i], "diff "); i++ {
			line := lines[i] + "\n"
			switch line[0] {
			case '-':
				out.WriteString(line[1:])
			case '+':
				in.WriteString(line[1:])
			case '@':
				line = "@@\n"
			case '\n':
				continue
			}
			hunks.WriteString(line)
		}
		file.Out, file.In, file.Hunks = out.String(), in.String(), hunks.String()
		files = append(files, file)
	}
	return files
}

func patchedPath(header, prefix string) string {
	name, _, _ := strings.Cut(header[len("--- "):], "\t")
	return strings.TrimPrefix(strings.Trim(name, `"`), prefix)
}
