package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

var writeReference = flag.Bool("write-reference", false, "write docs/commands.md from the commands")

// The man page is made from the same file, by deploy/packages/build.
func TestTheCommandReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/commands.md"
	want := reference(wholeRoot())
	if *writeReference {
		require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
	}
	have, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, want, string(have), "run `make reference`")
}

func reference(root *cobra.Command) string {
	var page strings.Builder
	page.WriteString("# Commands\n\nThis page is generated from the program's own help, by `make reference`.\n\n")
	describeCommand(&page, root)
	for _, group := range root.Groups() {
		fmt.Fprintf(&page, "## %s\n\n", group.ID)
		for _, command := range root.Commands() {
			if command.GroupID == group.ID {
				describeTree(&page, command)
			}
		}
	}
	return strings.TrimSpace(page.String()) + "\n"
}

func describeTree(page *strings.Builder, command *cobra.Command) {
	if command.Hidden {
		return
	}
	fmt.Fprintf(page, "### %s\n\n%s.\n\n", command.CommandPath(), prose(command.Short))
	describeCommand(page, command)
	if command.Name() != "completion" { // its own entry covers every shell
		for _, sub := range command.Commands() {
			describeTree(page, sub)
		}
	}
}

func describeCommand(page *strings.Builder, command *cobra.Command) {
	if command.HasParent() && !command.HasSubCommands() {
		fmt.Fprintf(page, "Usage: `%s %s`\n\n", command.Parent().CommandPath(), command.Use)
	}
	if command.Example != "" {
		fmt.Fprintf(page, "```sh\n%s\n```\n\n", regexp.MustCompile(`(?m)^  `).ReplaceAllString(command.Example, ""))
	}
	for paragraph := range strings.SplitSeq(strings.TrimSpace(command.Long), "\n\n") {
		if strings.HasPrefix(paragraph, " ") || strings.Contains(paragraph, "\n ") { // laid out by hand
			fmt.Fprintf(page, "```text\n%s\n```\n\n", paragraph)
		} else if paragraph != "" {
			page.WriteString(prose(paragraph) + "\n\n")
		}
	}
	var list string
	command.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		value, usage := pflag.UnquoteUsage(f)
		name := strings.TrimPrefix("-"+f.Shorthand+", ", "-, ") + strings.TrimSpace("--"+f.Name+" "+value)
		if byDefault := cmp.Or(f.DefValue, "0"); !strings.Contains(" 0 0s false [] ", " "+byDefault+" ") {
			usage += " (default " + byDefault + ")"
		}
		list += fmt.Sprintf("- `%s`: %s\n", name, prose(usage))
	})
	if list != "" {
		page.WriteString(list + "\n")
	}
}

// prose keeps Markdown from reading help text as markup, apart from its `code`.
func prose(text string) string {
	parts := strings.Split(text, "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = strings.NewReplacer(`\`, `\\`, "*", `\*`, "<", `\<`).Replace(parts[i])
	}
	return strings.Join(parts, "`")
}
