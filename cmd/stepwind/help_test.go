package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// wholeRoot has --version too, which cobra adds only as it runs.
func wholeRoot() *cobra.Command {
	root := newApp().rootCommand()
	root.InitDefaultVersionFlag()
	return root
}

// calls returns the arguments of each call of stepwind in shell source.
func calls(t *testing.T, source string) (all [][]string) {
	script, err := syntax.NewParser().Parse(strings.NewReader(source), "")
	require.NoError(t, err, source)
	config := &expand.Config{
		Env:       expand.FuncEnviron(func(string) string { return "x" }),
		CmdSubst:  func(io.Writer, *syntax.CmdSubst) error { return nil },
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return "x", nil },
	}
	syntax.Walk(script, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok {
			words, err := expand.Fields(config, call.Args...)
			require.NoError(t, err, source)
			if len(words) > 0 && words[0] == "stepwind" {
				all = append(all, words[1:])
			}
		}
		return true
	})
	return all
}

func TestEveryCommandHasExamplesThatItAccepts(t *testing.T) {
	var check func(*cobra.Command)
	check = func(command *cobra.Command) {
		if command.Hidden {
			return
		}
		assert.NotEmpty(t, command.Short, command.CommandPath())
		assert.Contains(t, command.Example, "stepwind", command.CommandPath())
		for _, args := range calls(t, command.Example) {
			called, rest, err := wholeRoot().Find(args)
			if assert.NoError(t, err, args) && assert.NoError(t, called.ParseFlags(rest), args) {
				assert.NoError(t, called.ValidateArgs(called.Flags().Args()), args)
				assert.NoError(t, called.ValidateRequiredFlags(), args)
				assert.NoError(t, called.ValidateFlagGroups(), args)
			}
		}
		for _, sub := range command.Commands() {
			check(sub)
		}
	}
	check(wholeRoot())
}

func TestTheNearestCommandOrFlagIsSuggested(t *testing.T) {
	for line, want := range map[string]string{
		"lsit": "stepwind list", "lsit --where a=b": "stepwind list", "Restore": "stepwind restore", "rewind a@1": "stepwind restore",
		"dokter": "stepwind doctor", "daemon stpo": "stepwind daemon stop", "image delete x": "stepwind image rm",
		"new a --worksapce .": "--workspace", "new a --host x": "--allow-host", "list --jsno": "--json", "new a -image=x": "--image",
		"xyzzy": "", "list --xyzzy": "", "list -z": "",
	} {
		root := wholeRoot()
		root.SetArgs(strings.Fields(line))
		command, err := root.ExecuteC()
		require.Error(t, err, line)
		_, got, _ := strings.Cut(withSuggestion(command, err).Error(), ": did you mean ")
		assert.Equal(t, want, strings.Trim(got, "`?"), line)
	}
}

func TestTheFirstOffersFitTheMachine(t *testing.T) {
	home := t.TempDir()
	for _, variable := range []string{"HOME", "PATH", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME"} {
		t.Setenv(variable, home)
	}
	commands := func() (all []string) {
		for _, offer := range firstOffers(t.Context()) {
			all = append(all, strings.Join(offer.Args, " "))
		}
		return all
	}
	require.Equal(t, []string{"demo", "agent --help", "import --help"}, commands())

	run := filepath.Join(home, "projects", "app", "run.jsonl")
	require.NoError(t, os.MkdirAll(filepath.Dir(run), 0o755))
	require.NoError(t, os.WriteFile(run, []byte("{}\n"), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(home, "codex"), nil, 0o755))
	require.Equal(t, []string{"demo", "agent -- codex", "open " + run}, commands())
}
