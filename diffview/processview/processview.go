// Package processview lays out a step's processes as a tree, for the command line and the TUI.
package processview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

const (
	// A folded tree shows this many siblings at each end of a long list.
	edge = 3
	// maxRails bounds how far a row is indented.
	maxRails = 24
	// maxLine bounds the bytes of a row's arguments.
	maxLine = 1000
)

// Row is one line of a tree, as safe text. One with no Command stands for processes that are left out.
type Row struct {
	Rails, Command, Remark string
	Failed                 bool
}

type node struct {
	sessions.Command
	children []*node
	// below counts its descendants.
	below int
}

// Rows draws a trace's processes. Unless all is set, only those that lead to a failure are opened. Folded says whether that hid any.
func Rows(trace sessions.Trace, all bool) (rows []Row, folded bool) {
	top, nodes, latest := new(node), make([]node, len(trace.Commands)), map[int]*node{}
	parents := make([]*node, len(nodes))
	commands := slices.SortedStableFunc(slices.Values(trace.Commands), func(a, b sessions.Command) int { return a.Started.Compare(b.Started) })
	for i, command := range commands { // a parent starts first, which rules out cycles and tells apart two uses of a PID
		nodes[i].Command, parents[i] = command, cmp.Or(latest[command.Parent], top)
		parents[i].children, latest[command.PID] = append(parents[i].children, &nodes[i]), &nodes[i]
	}
	for i, parent := range slices.Backward(parents) {
		parent.below += 1 + nodes[i].below
	}
	d := drawing{all: all}
	d.children(top, nil)
	if trace.CommandsOmitted > 0 {
		d.rows = append(d.rows, Row{Remark: fmt.Sprintf("… and %d more that were not recorded", trace.CommandsOmitted)})
	}
	return d.rows, d.folded
}

type drawing struct {
	all, folded bool
	rows        []Row
}

// culprit returns the child that failed last, which is the likeliest to have made its parent fail.
func (n *node) culprit() (last *node) {
	for _, child := range n.children {
		if child.Failed() && (last == nil || !child.Started.Add(child.Duration).Before(last.Started.Add(last.Duration))) {
			last = child
		}
	}
	return last
}

// children draws what a process started. Rails has a piece for each of its levels, and is nil at the top.
func (d *drawing) children(parent *node, rails []string) {
	culprit, count, skipped := parent.culprit(), len(parent.children), 0
	indent := strings.Join(rails[max(len(rails)-maxRails, 0):], "")
	for i, child := range parent.children {
		joint, rail := "├─ ", "│  "
		if rails == nil {
			joint, rail = "", ""
		} else if i == count-1 {
			joint, rail = "╰─ ", "   "
		}
		if !d.all && child != culprit && count > 2*edge+1 && i >= edge && i < count-edge {
			skipped, d.folded = skipped+1+child.below, true
			continue
		}
		if skipped > 0 {
			d.rows, skipped = append(d.rows, Row{Rails: indent + rail, Remark: fmt.Sprintf("… %d more", skipped)}), 0
		}
		row := Row{Rails: indent + joint, Command: commandLine(child.Command), Remark: outcome(child.Command), Failed: child.Failed()}
		// Whatever the shell ran at the top and failed is opened, since the step's exit code is only the last one's.
		open := d.all || child.culprit() != nil && (child == culprit || rails == nil && child.Failed())
		if !open && child.below > 0 {
			row.Remark, d.folded = fmt.Sprintf("%s ▸ %d more", row.Remark, child.below), true
		}
		if d.rows = append(d.rows, row); open {
			d.children(child, append(rails, rail))
		}
	}
}

func commandLine(c sessions.Command) string {
	quote := func(args []string) string {
		line := guest.Quote(args...)
		if len(line) > maxLine {
			return strings.ToValidUTF8(line[:maxLine], "") + "…"
		}
		return line
	}
	line := quote(c.Args)
	switch {
	case len(c.Args) == 0:
		line = "(its arguments were not seen)"
	case c.Forked:
		line = c.Args[0] + " (forked)"
	case c.Cut:
		line += " …"
	}
	if len(c.FirstArgs) > 0 {
		line = termtext.Fit(termtext.Line(quote(c.FirstArgs)), 40) + " → " + line
	}
	return termtext.Line(line)
}

func outcome(c sessions.Command) string {
	text := fmt.Sprint("pid ", c.PID, ", ")
	switch {
	case !c.Ended():
		return text + "still running"
	case c.Signal != 0:
		text += fmt.Sprint("signal ", c.Signal, ", ")
	case *c.ExitCode != 0:
		text += fmt.Sprint("exit ", *c.ExitCode, ", ")
	}
	return text + termtext.Duration(c.Duration)
}

// Writer names the process that changed a file, as safe text. It is empty if that is not known.
func Writer(pid int, program string) string {
	if pid == 0 {
		return ""
	}
	return fmt.Sprintf("by %s (pid %d)", termtext.Fit(termtext.Line(cmp.Or(program, "?")), 32), pid)
}
