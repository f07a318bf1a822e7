// Command stepwind is a time-travel debugger for AI agent sandboxes.
//
// It only turns flags into calls and results into text or JSON. Data goes to
// standard output, and messages and progress to standard error.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitFailure = 1
	exitUsage   = 2
	// exitOwnFailure is for commands whose other exit codes are the guest's.
	exitOwnFailure = 125
)

// failureCode is the annotation by which a command replaces both exitFailure and exitUsage.
const failureCode = "failure-code"

// exitCode is an error that ends the program with that code and no message.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

// usageError is a mistake in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first Ctrl-C asks the work to stop, and a second one ends the program.
	context.AfterFunc(ctx, stop)
	os.Exit(newApp().run(ctx, os.Args[1:]))
}

func (a *app) run(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetArgs(args)
	root.PersistentPreRun = func(command *cobra.Command, _ []string) { a.running = command.CommandPath() }
	command, err := root.ExecuteContextC(ctx)
	if err = errors.Join(err, a.close()); err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}

	code := exitFailure
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	if a.running == "" {
		err = withSuggestion(command, err)
	}
	a.say(strings.TrimSpace(err.Error()))
	if _, usage := errors.AsType[usageError](err); usage || a.running == "" {
		code = exitUsage
		fmt.Fprintf(a.stderr, "Run `%s --help` for usage and examples.\n", command.CommandPath())
	}
	if own := command.Annotations[failureCode]; own != "" {
		_, _ = fmt.Sscan(own, &code) // set by failsWith
	}
	return code
}

// failsWith returns the annotations of a command that exits with code on any failure of its own.
func failsWith(code int) map[string]string { return map[string]string{failureCode: fmt.Sprint(code)} }
