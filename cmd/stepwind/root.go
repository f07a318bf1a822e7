package main

import (
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "stepwind",
		Short: "A time-travel debugger for AI agent sandboxes",
		Long: `Stepwind runs commands in a sandbox and records each step's output, file trace and
whole-machine snapshot. You can go back to any step, branch from it and compare runs.
With no command, it opens the TUI.

A REF names a step: NAME (the head), NAME@3, NAME@-1, NAME@TAG or a step id.`,
		Example: `  stepwind demo
  stepwind agent -- claude
  stepwind import
  stepwind new fix --workspace .
  stepwind exec fix -- make test
  stepwind restore fix@2`,
		RunE: func(command *cobra.Command, _ []string) error {
			if !a.interactive() {
				return command.Help()
			}
			return a.open(command.Context())
		},
		SilenceErrors:      true,
		SilenceUsage:       true,
		DisableSuggestions: true, // withSuggestion makes them, for flags too
		Version:            buildVersion(),
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.PersistentFlags().StringVar(&a.storeDir, "store", "", "the store's `DIR`ectory (default $STEPWIND_HOME, else $XDG_DATA_HOME/stepwind)")
	a.addServerFlags(root.PersistentFlags())
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print data as JSON")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Start here",
		a.demoCommand(),
		a.doctorCommand(),
	)
	group("Record",
		a.agentCommand(),
		a.e2bCommand(),
		a.newCommand(),
		a.execCommand(),
		a.shellCommand(),
		a.runCommand(),
		a.putCommand(),
		a.interruptCommand(),
		a.stopCommand(),
		a.watchCommand(),
		a.importCommand(),
		a.rerunCommand(),
	)
	group("Connect an agent, and step through it",
		a.mcpCommand(),
		a.serveCommand(),
		a.pauseCommand(),
		a.stepCommand(),
		a.continueCommand(),
		a.breakCommand(),
	)
	group("Look",
		a.openCommand(),
		a.listCommand(),
		a.logCommand(),
		a.showCommand(),
		a.stateCommand(),
		a.lsCommand(),
		a.catCommand(),
		a.applyCommand(),
		a.exportCommand(),
	)
	group("Share",
		a.reportCommand(),
		a.bundleCommand(),
		a.pushCommand(),
		a.pullCommand(),
		a.pruneCommand(),
	)
	group("Go back",
		a.restoreCommand(),
		a.branchCommand(),
		a.forwardCommand(),
		a.attachCommand(),
		a.retryCommand(),
	)
	group("Compare",
		a.diffCommand(),
		a.patchCommand(),
		a.compareCommand(),
	)
	group("Find the cause",
		a.whyCommand(),
		a.bisectCommand(),
		a.probeCommand(),
		a.historyCommand(),
		a.blameCommand(),
		a.searchCommand(),
	)
	group("Annotate",
		a.tagCommand(),
		a.noteCommand(),
		a.markCommand(),
	)
	group("Run on Kubernetes",
		a.gatewayCommand(),
		a.recorderCommand(),
	)
	group("Manage",
		a.imageCommand(),
		a.sharedCommand(),
		a.rmCommand(),
		a.snapshotCommand(),
		a.gcCommand(),
		a.checkCommand(),
		a.daemonCommand(),
		a.versionCommand(),
	)
	a.masking.addTo(root)
	root.SetHelpCommandGroupID("Manage")
	root.SetCompletionCommandGroupID("Manage")
	root.InitDefaultCompletionCmd()
	addCompletionExamples(root)
	return root
}

func addCompletionExamples(root *cobra.Command) {
	completion, _, _ := root.Find([]string{"completion"}) // cobra has just added it
	completion.Short, completion.Long = "Print the completion script for bash, zsh, fish or PowerShell", ""
	completion.Example = "  source <(stepwind completion bash)"
	for _, shell := range completion.Commands() {
		shell.Example = "  stepwind completion " + shell.Name()
	}
}

// takes checks a command's arguments against their names. An optional one is
// in brackets, and the last may end in "..." to repeat.
func takes(names ...string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
			return usagef("%s is missing its %s", command.Name(), strings.TrimSuffix(names[len(args)], "..."))
		}
		if len(args) > len(names) && (len(names) == 0 || !strings.Contains(names[len(names)-1], "...")) {
			return usagef("%s has an argument too many: %q", command.Name(), args[len(names)])
		}
		return nil
	}
}

// parentOf returns a command that only holds others.
func parentOf(use, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	parent.AddCommand(commands...)
	var examples []string
	for _, command := range commands {
		if first, _, _ := strings.Cut(command.Example, "\n"); first != "" {
			examples = append(examples, first)
		}
	}
	parent.Example = strings.Join(examples, "\n")
	return parent
}
