package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
)

// ageFlag is a duration that may also be in days or weeks.
type ageFlag time.Duration

func (f *ageFlag) Type() string { return "AGE" }

func (f *ageFlag) String() string {
	if *f == 0 {
		return ""
	}
	return time.Duration(*f).String()
}

func (f *ageFlag) Set(text string) error {
	for suffix, hours := range map[string]float64{"d": 24, "w": 7 * 24} {
		if count, err := strconv.ParseFloat(strings.TrimSuffix(text, suffix), 64); err == nil && strings.HasSuffix(text, suffix) {
			text = fmt.Sprintf("%fh", count*hours)
		}
	}
	age, err := time.ParseDuration(text)
	if err != nil || age < 0 {
		return errors.New("give an age such as 12h, 30d or 2w")
	}
	*f = ageFlag(max(age, time.Millisecond))
	return nil
}

type gcResult struct{ api.Collected }

func (a *app) gcCommand() *cobra.Command {
	var request api.GC
	var age ageFlag
	var budget string
	command := &cobra.Command{
		Use:   "gc",
		Short: "Free the space of deleted sessions, and thin out old memory snapshots",
		Long: `Free whatever nothing refers to. With no flags, no session loses anything.

--older-than, --thin and --max-size also drop memory snapshots. Those steps keep their output,
traces and files, and restore from their files. Tagged steps, heads and the steps that branches
leave from always keep their memory. Only --sessions deletes sessions.

It is safe while others record, and safe to interrupt.`,
		Example: `  stepwind gc
  stepwind gc --thin --dry-run
  stepwind gc --older-than 7d
  stepwind gc --older-than 90d --sessions
  stepwind gc --max-size 10G
  stepwind gc --budget 20G`,
		Args: takes(),
		RunE: with(a.client, func(command *cobra.Command, _ []string, c *client.Client) (err error) {
			request.OlderThanMS = time.Duration(age).Milliseconds()
			var standing sizeFlag
			if budget != "" && budget != "none" {
				if err := standing.Set(budget); err != nil {
					return usagef("--budget: %v, or none", err)
				}
				if request.MaxBytes == 0 {
					request.MaxBytes = int64(standing)
				}
			}
			if err := request.Check(); err != nil {
				return usageError{err}
			}
			if budget != "" && !request.DryRun {
				err = c.SetBudget(command.Context(), int64(standing))
			}
			if err != nil {
				return err
			}
			var result gcResult
			if result.Collected, err = c.GC(command.Context(), request, a.notices()); err != nil {
				return err
			}
			if result.OverBudget {
				a.sayf("what must be kept takes more than %s: `stepwind list` shows each session's size, for `stepwind rm`", termtext.Bytes(request.MaxBytes))
			}
			return a.print(result, result.write)
		}),
	}
	flags := command.Flags()
	flags.BoolVarP(&request.DryRun, "dry-run", "n", false, "say what would go, and change nothing")
	flags.Var(&age, "older-than", "drop the memory snapshots of steps older than this, such as 30d")
	flags.BoolVar(&request.Thin, "thin", false, "keep each session's last 16 snapshots, and ever fewer of the earlier ones")
	flags.Var((*sizeFlag)(&request.MaxBytes), "max-size", "drop memory snapshots, the oldest first, until the store fits")
	flags.Lookup("max-size").DefValue = ""
	flags.BoolVar(&request.Sessions, "sessions", false, "let --older-than and --max-size delete whole sessions that have no tag and no machine")
	flags.BoolVar(&request.Images, "images", false, "remove every image that no session uses")
	flags.StringVar(&budget, "budget", "", "from now on keep the store under this `SIZE` as --max-size does, or none")
	return command
}

func (r gcResult) write(p *page) {
	say := func(done, would string) string {
		if r.DryRun {
			return "would " + would
		}
		return done
	}
	if len(r.Sessions) > 0 {
		p.linef("%s %s: %s", say("deleted", "delete"), termtext.Count(len(r.Sessions), "session"), strings.Join(r.Sessions, ", "))
	}
	if len(r.Snapshots) > 0 {
		p.linef("%s the memory of %s: %s", say("dropped", "drop"), termtext.Count(len(r.Snapshots), "step"), summariseRefs(r.Snapshots))
	}
	if len(r.Images) > 0 {
		p.linef("%s %s: %s", say("removed", "remove"), termtext.Count(len(r.Images), "image"), strings.Join(r.Images, ", "))
	}
	budget := ""
	if r.BudgetBytes > 0 {
		budget = ", with a budget of " + termtext.Bytes(r.BudgetBytes)
	}
	p.linef("%s %s; the store %s %s%s", say("freed", "free"), termtext.Bytes(r.FreedBytes), say("takes", "take"), termtext.Bytes(r.StoreBytes), budget)
}

// summariseRefs writes refs such as a@1, a@2, a@3 and a@7 as a@1-3,7.
func summariseRefs(refs []string) string {
	const maxRuns = 12
	var names []string
	runs := map[string][][2]int{}
	for _, ref := range refs {
		name, step, _ := strings.Cut(ref, "@")
		number, _ := strconv.Atoi(step)
		if runs[name] == nil {
			names = append(names, name)
		}
		if last := len(runs[name]) - 1; last >= 0 && number-runs[name][last][1] == 1 {
			runs[name][last][1] = number
		} else {
			runs[name] = append(runs[name], [2]int{number, number})
		}
	}
	for i, name := range names {
		var parts []string
		for _, run := range runs[name] {
			parts = append(parts, strings.TrimSuffix(fmt.Sprintf("%d-%d", run[0], run[1]), fmt.Sprint("-", run[0])))
		}
		if len(parts) > maxRuns {
			parts = append(parts[:maxRuns-2], "…", parts[len(parts)-1])
		}
		names[i] = termtext.Line(name) + "@" + strings.Join(parts, ",")
	}
	return strings.Join(names, " ")
}
