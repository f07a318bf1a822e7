package main

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/vmm/guest"
)

// codeFlags say how to run code.
type codeFlags struct {
	lang    string
	timeout time.Duration
	cache   bool
}

func (f *codeFlags) addTo(flags *pflag.FlagSet) {
	f.timeout = api.DefaultTimeout
	flags.StringVar(&f.lang, "lang", guest.Shell, "the `LANG`uage: sh, python or node")
	flags.Var((*timeoutFlag)(&f.timeout), "timeout", "end the step after this long; 0 for no limit")
}

// source reads the words after "--": one is source text, and several are a command and its arguments.
func (f *codeFlags) source(words []string) (string, error) {
	switch {
	case len(words) == 1:
		return words[0], nil
	case f.lang != guest.Shell:
		return "", usagef("%s code must be one argument: put it in quotes", f.lang)
	}
	return guest.Quote(words...), nil
}

func (a *app) execCommand() *cobra.Command {
	var flags codeFlags
	command := &cobra.Command{
		Use:   "exec SESSION -- CODE",
		Short: "Run code as a session's next step",
		Long: `Run code as a session's next step. The shell, Python and Node each keep their state
from step to step. One argument after -- is source text, or - to read it from standard
input; several are a command and its arguments.

The exit code is the command's own, 124 on a timeout, or 125 if Stepwind itself fails.`,
		Example: `  stepwind exec fix -- pytest -q
  stepwind exec fix --timeout 5m -- 'cd web && npm test'
  stepwind exec fix --lang python -- 'import csv; rows = list(csv.reader(open("a.csv")))'
  stepwind exec fix --lang python --json -- 'len(rows)'`,
		Args:              takes("SESSION", "CODE..."),
		Annotations:       failsWith(exitOwnFailure),
		ValidArgsFunction: a.completeRefs(1),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) error {
			if command.ArgsLenAtDash() > 1 {
				return usagef("only the session goes before --, and %q is one argument too many", args[1])
			}
			code, err := flags.source(args[1:])
			if code == "-" {
				code, err = readCode(a.stdin)
			}
			if err != nil {
				return err
			}
			return a.exec(command.Context(), c, args[0], flags, code)
		}),
	}
	flags.addTo(command.Flags())
	command.Flags().BoolVar(&flags.cache, "cache", false, "reuse a stored step that ran this code after the same step, and succeeded")
	return command
}

func (a *app) runCommand() *cobra.Command {
	var sandbox sandboxFlags
	var flags codeFlags
	var code string
	command := &cobra.Command{
		Use:   "run [FILE | -c CODE]",
		Short: "Run one script in a new sandbox, and keep the recording",
		Long: `Start a session, run one script in it and stop its machine. A file's language follows its
extension, and with no file and no -c the script is read from standard input.

The exit code is the script's own, 124 on a timeout, or 125 if Stepwind itself fails.`,
		Example: `  stepwind run analyse.py --workspace data
  stepwind run -c 'uname -a'
  echo 'console.log(6 * 7)' | stepwind run --lang node`,
		Args:        takes("[FILE]"),
		Annotations: failsWith(exitOwnFailure),
		RunE: with(a.client, func(command *cobra.Command, args []string, c *client.Client) (err error) {
			switch given := command.Flags().Changed("code"); {
			case given && len(args) > 0:
				return usagef("give either a FILE or -c CODE, not both")
			case len(args) > 0 && args[0] != "-":
				if lang := languageByExtension[filepath.Ext(args[0])]; lang != "" && !command.Flags().Changed("lang") {
					flags.lang = lang
				}
				code, err = readCodeFile(args[0])
			case !given && isTerminal(a.stdin):
				return usagef("give a FILE or -c CODE")
			case !given:
				code, err = readCode(a.stdin)
			}
			if err == nil {
				err = api.NewExec(flags.lang, code, flags.timeout).Check()
			}
			if err != nil {
				return err
			}
			return a.runOnce(command.Context(), c, &sandbox, flags, code)
		}),
	}
	command.Flags().StringVarP(&code, "code", "c", "", "the `CODE` to run")
	command.Flags().StringVar(&sandbox.request.Name, "name", "", "the session's `NAME` (default run.1, run.2…)")
	flags.addTo(command.Flags())
	sandbox.addTo(command.Flags())
	return command
}

var languageByExtension = map[string]string{".py": guest.Python, ".js": guest.Node, ".cjs": guest.Node, ".mjs": guest.Node}

func readCodeFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return readCode(file)
}

func readCode(r io.Reader) (string, error) { return readText(r, sessions.MaxCommand) }

func (a *app) runOnce(ctx context.Context, c *client.Client, sandbox *sandboxFlags, flags codeFlags, code string) error {
	sandbox.request.NamePrefix = "run"
	session, err := a.newSession(ctx, c, sandbox)
	if err != nil {
		return err
	}
	outcome := a.exec(ctx, c, session.Name, flags, code)
	if _, err := c.Stop(context.WithoutCancel(ctx), session.Name); err != nil {
		a.say(err.Error())
	}
	if a.json || isTerminal(a.stderr) {
		a.sayf("recorded as %s", session.Name)
	}
	return outcome
}

func (a *app) exec(ctx context.Context, c *client.Client, session string, flags codeFlags, code string) error {
	listener, flush := a.stepListener()
	request := api.NewExec(flags.lang, code, flags.timeout)
	request.Cache = flags.cache
	step, err := c.Exec(ctx, session, request, listener)
	if err := errors.Join(err, flush()); err != nil {
		return err
	}
	if step.Cached && !a.json {
		a.sayf("step %d is a stored one, and was not run again", step.Step)
	}
	return a.finishStep(step)
}

// stepListener shows a step's output as it comes, unless it will be printed as JSON.
func (a *app) stepListener() (listener api.Listener, flush func() error) {
	listener = a.notices()
	stdout, stderr := guestWriter(a.stdout), guestWriter(a.stderr)
	if isTerminal(a.stderr) { // an agent sees only a slow call
		listener.Held = func(held bool) {
			if held {
				a.say("this is held at a breakpoint; `stepwind break` in another terminal shows what to do")
			}
		}
	}
	var failure error
	labelled := false
	if !a.json {
		listener.Output = func(chunk sessions.Chunk) {
			if chunk.Stream == sessions.Background && !labelled {
				labelled = true
				a.say("background jobs printed:")
			}
			out := stderr
			if chunk.Stream == sessions.Stdout {
				out = stdout
			}
			if _, err := out.Write(chunk.Data); failure == nil {
				failure = err
			}
		}
	}
	return listener, func() error { return errors.Join(failure, stdout.Close(), stderr.Close()) }
}

// finishStep prints a step as JSON if asked, and gives its exit code.
func (a *app) finishStep(step jsonview.Step) error {
	if a.json {
		if err := a.printJSON(step); err != nil {
			return err
		}
	}
	switch {
	case step.ExitCode == nil:
		return exitCode(exitOwnFailure)
	case *step.ExitCode != 0:
		return exitCode(*step.ExitCode)
	}
	return nil
}

// readText reads one byte past the limit, so that too much is refused rather than cut.
func readText(r io.Reader, limit int64) (string, error) {
	text, err := io.ReadAll(io.LimitReader(r, limit+1))
	return string(text), err
}
