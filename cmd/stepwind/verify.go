package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions/store"
)

type checkResult struct {
	OK bool `json:"ok"`
	store.Report
	Repaired *api.Repaired `json:"repaired,omitempty"`
}

func (a *app) checkCommand() *cobra.Command {
	var repair bool
	command := &cobra.Command{
		Use:   "check",
		Short: "Verify every hash and reference in the store",
		Long: `Read the whole store, verify every hash and reference, and name the steps that any damage
affects. Other steps stay usable. It exits with 1 if anything is wrong.

--repair stops every machine and gives up on what is damaged: steps with damaged memory keep
their files, and importing a bundle that has the lost contents then mends the rest.`,
		Example: `  stepwind check
  stepwind check --repair`,
		Args: takes(),
		RunE: with(a.store, func(command *cobra.Command, _ []string, s *store.Store) (err error) {
			var result checkResult
			if result.Report, err = recorder.Check(command.Context(), s, a.say); err != nil {
				return err
			}
			if repair && !result.Report.OK() {
				c, err := a.client()
				if err != nil {
					return err
				}
				repaired, err := c.Repair(command.Context(), a.notices())
				if result.Repaired = &repaired; err == nil {
					result.Report, err = recorder.Check(command.Context(), s, a.say)
				}
				if err != nil {
					return err
				}
			}
			result.OK = result.Report.OK()
			if err := a.print(result, result.write); err != nil || result.OK {
				return err
			}
			if repair {
				a.say("import a bundle of those sessions to mend them, or delete them with `stepwind rm`")
			} else {
				a.say("copy the store aside, then `stepwind check --repair` gives up on what is damaged and keeps the rest")
			}
			return exitCode(exitFailure)
		}),
	}
	command.Flags().BoolVar(&repair, "repair", false, "give up on what is damaged, and keep the rest")
	return command
}

func (r checkResult) write(p *page) {
	if r.Repaired != nil && len(r.Repaired.Snapshots) > 0 {
		p.linef("dropped the damaged memory of %s", summariseRefs(r.Repaired.Snapshots))
	}
	if r.Repaired != nil && len(r.Repaired.ResumePoints) > 0 {
		p.linef("dropped the background work that followed the last step of %s", strings.Join(r.Repaired.ResumePoints, ", "))
	}
	for _, problem := range r.Problems {
		p.linef("%s", termtext.Line(problem))
	}
	for _, part := range []struct {
		store.Part
		meaning string
	}{
		{store.PartData, "output, traces or files are damaged"},
		{store.PartMemory, "memory is damaged; --files-only restores any whose files are whole"},
		{store.PartResume, "what ran in the background afterwards is damaged, so restore the session"},
	} {
		var refs []string
		var cause string
		for _, damage := range r.Damaged {
			if damage.Part != part.Part {
				continue
			}
			for _, name := range append([]string{damage.Session}, damage.Shared...) {
				refs, cause = append(refs, fmt.Sprint(name, "@", damage.Step)), damage.Cause
			}
		}
		if len(refs) > 0 {
			p.linef("%s: %s\n  %s", p.paint(red, summariseRefs(refs)), part.meaning, p.paint(dim, termtext.Line(cause)))
		}
	}
	verdict := p.paint(green, "no damage")
	if !r.OK {
		verdict = p.paint(red, "damage found")
	}
	p.linef("checked %s, %s, %s and %s (%s): %s", termtext.Count(r.Sessions, "session"), termtext.Count(r.Steps, "step"),
		termtext.Count(r.Snapshots, "snapshot"), termtext.Count(r.Objects, "object"), termtext.Bytes(r.Bytes), verdict)
}
