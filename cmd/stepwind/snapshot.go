package main

import (
	"math"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

func (a *app) snapshotCommand() *cobra.Command {
	return parentOf("snapshot", "See what memory snapshots cost, and delete them", a.snapshotListCommand(), a.snapshotDeleteCommand())
}

func (a *app) snapshotListCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list [SESSION]...",
		Short: "List memory snapshots and what each really costs",
		Long: `List memory snapshots, the oldest first. They share their pages, so each has two sizes:
ADDED is what it needs beyond the ones before it, and UNIQUE is what deleting it alone would free.
KEPT says why gc would never drop it.`,
		Example: `  stepwind snapshot list
  stepwind snapshot list fix --json`,
		ValidArgsFunction: a.completeRefs(math.MaxInt),
		RunE: with(a.client, func(command *cobra.Command, names []string, c *client.Client) error {
			costs, err := c.Snapshots(command.Context(), names)
			if err != nil {
				return err
			}
			return a.print(costs, func(p *page) {
				rows := p.headings("STEP", "TAKEN", "BACKEND", "ADDED", "UNIQUE", "KEPT")
				var total int64
				for _, cost := range costs {
					backend := termtext.Line(cost.Backend)
					if total += cost.Added; cost.Foreign {
						backend += " (foreign)"
					}
					rows = append(rows, []string{cost.Ref, humanize.Time(cost.Taken), backend, termtext.Bytes(cost.Added), termtext.Bytes(cost.Unique), cost.Kept})
				}
				if len(costs) > 0 {
					p.table(rows)
				}
				p.linef("%s, %s", termtext.Count(len(costs), "memory snapshot"), termtext.Bytes(total))
			})
		}),
	}
}

func (a *app) snapshotDeleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "delete REF...",
		Short: "Delete the memory snapshots of steps, and keep their files",
		Long: `Delete the memory snapshots of steps. They keep their output, traces and files, and restore
from their files. "stepwind gc" then frees the space, and can also drop many snapshots at once.`,
		Example:           `  stepwind snapshot delete fix@3 fix@4`,
		Args:              takes("REF..."),
		ValidArgsFunction: a.completeRefs(math.MaxInt),
		RunE: with(a.client, func(command *cobra.Command, refs []string, c *client.Client) (err error) {
			for _, ref := range refs { // a typing mistake deletes nothing
				if _, _, err := a.resolve(ref); err != nil {
					return err
				}
			}
			steps := make([]jsonview.Step, len(refs))
			for i, ref := range refs {
				if steps[i], err = c.DeleteSnapshot(command.Context(), ref, a.notices()); err != nil {
					if i > 0 {
						a.sayf("deleted the memory of %s", strings.Join(refs[:i], ", "))
					}
					return err
				}
			}
			return a.report(steps, "deleted the memory of %s; `stepwind gc` frees the space", strings.Join(refs, ", "))
		}),
	}
}
