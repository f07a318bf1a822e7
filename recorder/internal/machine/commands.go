package machine

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/proctree"
)

// guestPID is the process that does a step's own work in the sandbox, such as a put.
const guestPID = 1

// reportCommands adds the processes that have started, after those left unreported, and the writers of files.
func (m *Machine) reportCommands(c *Capture, activity vmm.Activity) {
	c.Commands, c.Writers = m.unreported.Commands, activity.Writers
	if c.HasCommands = activity.Commands != nil; !c.HasCommands {
		return
	}
	c.CommandsOmitted = activity.Commands.Omitted
	if over := len(c.Commands) - proctree.MaxListed; over > 0 {
		c.Commands, c.CommandsOmitted = c.Commands[over:], c.CommandsOmitted+over
	}
	for _, p := range activity.Commands.Processes {
		// The guest's interpreters are the children that it does not list as running.
		if p.Parent == guestPID && p.Ended == 0 && !slices.ContainsFunc(activity.State.Processes, func(running guest.Process) bool { return running.PID == p.PID }) {
			continue
		}
		command := sessions.Command{
			PID: p.PID, Parent: p.Parent, Args: m.redactArgs(p.Args), FirstArgs: m.redactArgs(p.FirstArgs), Forked: p.Forked, Cut: p.Cut, Started: time.Unix(0, p.Started).UTC(),
		}
		const signalBits, codeBits = 0x7f, 0xff
		if p.Ended != 0 {
			command.Duration, command.Signal = time.Duration(max(p.Ended-p.Started, 0)), p.Status&signalBits
			if command.Signal == 0 {
				command.ExitCode = new(p.Status >> 8 & codeBits)
			}
		}
		c.Commands = append(c.Commands, command)
	}
}

// redactArgs also finds a secret that the shell has split into several arguments.
func (m *Machine) redactArgs(args []string) []string {
	if m.Secrets == nil {
		return args
	}
	line := strings.Join(m.redact(args), " ")
	redacted := m.Secrets.Redact(line)
	if redacted == line {
		return args
	}
	// The arguments on either side of it stay whole.
	first, end := 0, len(args)
	for ; first < end && strings.HasPrefix(redacted, args[first]+" "); first++ {
		redacted = redacted[len(args[first])+1:]
	}
	for ; first < end && strings.HasSuffix(redacted, " "+args[end-1]); end-- {
		redacted = redacted[:len(redacted)-len(args[end-1])-1]
	}
	return slices.Concat(args[:first], strings.Split(redacted, " "), args[end:])
}

// NameWriters gives each change the process that made it, and returns the paths of the files for which that is not known.
func (m *Machine) NameWriters(c Capture, changes []sessions.FileChange) (unknown []string) {
	for i := range changes {
		change := &changes[i]
		writer, known := c.Writers[change.Path]
		// What goes or moves with its directory may have no event of its own.
		for dir := change.Path; !known && (change.From != "" || !change.After.Exists()) && len(dir) > 1; {
			dir = path.Dir(dir)
			if at, found := slices.BinarySearchFunc(changes, dir, func(c sessions.FileChange, dir string) int { return tree.Compare(c.Path, dir) }); found && changes[at].Op() == change.Op() {
				writer, known = c.Writers[dir]
			}
		}
		switch {
		case known && writer.PID != guestPID:
			change.PID, change.Program = writer.PID, m.Secrets.Redact(writer.Program)
		case !known && c.HasCommands && change.After.Kind != tree.Dir && change.Before.Kind != tree.Dir:
			unknown = append(unknown, change.Path)
		}
	}
	return unknown
}
