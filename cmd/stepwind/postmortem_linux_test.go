package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPostmortemDoc(t *testing.T) { newCLI(t).followPage("postmortem.md", "postmortem") }

// followPage runs each console command of a page in one of the examples, and expects the output that it shows.
func (c cli) followPage(name, example string) {
	for _, block := range c.blocks(name, "console") {
		for _, typed := range strings.Split("\n"+block, "\n$ ")[1:] {
			line, shown, _ := strings.Cut(typed+"\n", "\n")
			command := c.script(line, example)
			var stderr strings.Builder
			command.Stderr = &stderr
			stdout, err := command.Output()
			require.NoError(c.t, err, "%s\n%s", line, &stderr)
			pattern := regexp.MustCompile("(?m)^…\n").ReplaceAllLiteralString(regexp.QuoteMeta(shown), `(?:.*\n)*`)
			require.Regexp(c.t, "^"+strings.ReplaceAll(pattern, "…", ".*")+"$", string(stdout), line)
		}
	}
}

// blocks returns a page's code blocks of one language.
func (c cli) blocks(name, language string) (blocks []string) {
	page, err := os.ReadFile("../../docs/" + name)
	require.NoError(c.t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)\n```").FindAllStringSubmatch(string(page), -1) {
		blocks = append(blocks, match[1])
	}
	require.NotEmpty(c.t, blocks)
	return blocks
}

func (c cli) script(text, example string) *exec.Cmd {
	command := exec.Command("sh", "-c", text)
	command.Dir = "../../examples/" + example
	command.Env = append(os.Environ(), "STEPWIND_HOME="+c.Store.Dir(), "PATH="+filepath.Dir(c.Program)+":"+os.Getenv("PATH"))
	return command
}
