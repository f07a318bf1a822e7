package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	var fix, yes bool
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check what can run on this machine, and say what to do next",
		Long: `Check the store and each backend, and end with one next step. The exit code is 1 if nothing
could be recorded here.

With --fix, it shows what it would change, asks, and does it. It can install the AppArmor profile that
Ubuntu 24.04 asks for, download a kernel for QEMU, and stop a daemon that an upgrade left running.`,
		Example: `  stepwind doctor
  stepwind doctor --fix`,
		Args: takes(),
		RunE: with(a.dir, func(command *cobra.Command, _ []string, dir string) (err error) {
			if yes && !fix {
				return usagef("--yes answers the question that --fix asks, so give both")
			}
			ctx := command.Context()
			report := a.examine(ctx, dir)
			if fix && report.Fix == nil {
				a.say("there is nothing here that --fix can mend")
			} else if fix {
				if err := a.applyFix(ctx, *report.Fix, yes); err != nil {
					return err
				}
				report = a.examine(ctx, dir)
			}
			if err = a.print(report, func(p *page) { p.doctor(report) }); !report.OK {
				return errors.Join(err, exitCode(exitFailure))
			}
			return err
		}),
	}
	command.Flags().BoolVar(&fix, "fix", false, "show what would mend this machine, ask, and do it")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "with --fix, do not ask")
	return command
}

// examine leaves the store alone while an older daemon has it, since opening it would upgrade it.
func (a *app) examine(ctx context.Context, dir string) doctor.Report {
	if err := a.retireOlderDaemon(); err != nil {
		return doctor.Blocked("daemon", err, doctor.Fix{
			Summary: "stop the older daemon",
			Plan:    "Run `stepwind daemon stop`. Each machine is saved, and its next step resumes it. A step that is running is interrupted.",
			Apply: func(ctx context.Context) error {
				c, err := a.anyDaemon()
				if err != nil {
					return err
				}
				return c.Shutdown(ctx)
			},
		})
	}
	return doctor.Examine(ctx, dir, recorder.Backends(dir))
}

func (a *app) applyFix(ctx context.Context, fix doctor.Fix, yes bool) error {
	a.say("to " + fix.Summary + ", this will be done:\n" + fix.Plan)
	if !yes {
		answer, err := a.ask(ctx, "Go ahead? [y/N] ")
		if err != nil {
			return err
		}
		if !slices.Contains([]string{"y", "yes"}, strings.ToLower(answer)) {
			return errors.New("nothing was changed: answer y, or give --yes")
		}
	}
	if err := fix.Apply(ctx); err != nil {
		return fmt.Errorf("could not %s: %w", fix.Summary, err)
	}
	return nil
}

func (p *page) doctor(report doctor.Report) {
	var rows table
	for _, check := range report.Checks {
		state := p.paint(green, "ok")
		if !check.OK {
			state = p.paint(red, "no")
		}
		rows = append(rows, []string{state, p.paint(bold, check.Name), termtext.Line(check.Detail)})
	}
	p.width = 0 // a cure is never cut
	p.table(rows)
	if p.linef(""); report.OK {
		p.linef("New sessions will run on %s.", report.Auto)
	}
	p.linef("%s %s", p.paint(bold, "Next:"), termtext.Line(report.Next))
}
