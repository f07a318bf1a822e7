package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGuides(t *testing.T) {
	guides, err := filepath.Glob("../../docs/guides/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, guides)
	for _, guide := range guides {
		t.Run(filepath.Base(guide), func(t *testing.T) {
			t.Parallel()
			newCLI(t).followPage("guides/"+filepath.Base(guide), "python3 -B ../practice.py")
		})
	}
}

// followPage types the console commands of a page into a shell, and expects the output that the page shows.
func (c cli) followPage(name, shell string) {
	const separator = "\x1e"
	var commands, shown []string
	var input strings.Builder
	for _, block := range c.blocks(name, "console") {
		for _, typed := range strings.Split("\n"+block, "\n$ ")[1:] {
			command, output, _ := strings.Cut(strings.ReplaceAll(typed, "\n> ", "\r")+"\n", "\n")
			command = strings.ReplaceAll(command, "\r", "\n")
			commands, shown = append(commands, command), append(shown, output)
			input.WriteString("{ " + command + "\n} </dev/null 2>&1; printf " + separator + "\n")
		}
	}
	script := c.script("exec " + shell)
	script.Stdin, script.Stderr = strings.NewReader(input.String()), os.Stderr
	printed, err := script.Output()
	assert.NoError(c.t, err)
	outputs := strings.Split(string(printed), separator)
	require.Len(c.t, outputs, len(commands)+1, "%s", printed)
	for i, command := range commands {
		pattern := regexp.MustCompile("(?m)^…\n").ReplaceAllLiteralString(regexp.QuoteMeta(steady(shown[i])), `(?:.*\n)*`)
		if !regexp.MustCompile("^" + strings.ReplaceAll(pattern, "…", ".*") + "$").MatchString(steady(outputs[i])) {
			c.t.Errorf("$ %s\n%s\nbut %s shows:\n%s", command, outputs[i], name, shown[i])
		}
	}
}

// steady leaves out what differs from run to run: durations, process ids, and the padding around them.
func steady(output string) string {
	output = regexp.MustCompile(`\b[0-9.]+m?s\b|\bpid \d+`).ReplaceAllString(output, "N")
	return regexp.MustCompile(` +`).ReplaceAllString(output, " ")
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

// script runs shell source in the guides' project.
func (c cli) script(text string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(c.t.Context(), 10*time.Minute) // a guide may wait for something that never comes
	c.t.Cleanup(cancel)
	command := exec.CommandContext(ctx, "sh", "-c", text)
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) } // so that the practice shell clears up
	command.WaitDelay = time.Minute
	command.Dir = "../../examples/guides/shop"
	command.Env = append(os.Environ(), "STEPWIND_HOME="+c.Store.Dir(), "PATH="+filepath.Dir(c.Program)+":"+os.Getenv("PATH"))
	return command
}
