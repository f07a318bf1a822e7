package machine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/inspect"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/proctree"
)

// Capture is what a machine has done since its last capture. Its text is redacted, but not its files' names or contents.
type Capture struct {
	// ResumePoint has the files, and what was read, requested, breached and noticed.
	sessions.ResumePoint
	// RequestsOmitted counts the requests that were too many to list.
	RequestsOmitted int
	// HasCommands is set if the machine follows processes, and CommandsOmitted counts those that were too many to list.
	HasCommands     bool
	CommandsOmitted int
	// Writers is for NameWriters.
	Writers map[string]proctree.Writer
	// Moved maps a file's new path to its old one.
	Moved   map[string]string
	Running sessions.Running
	// Open lists the files that are open or mapped.
	Open []string
	// Inspector has scanned the files on their way to the batch.
	Inspector *inspect.Inspector
}

// Capture pauses the machine until its next snapshot, and adds its changed files to the batch.
// It cannot be cancelled, since what the journal has reported it does not report again.
// The error is a Fault unless the store is to blame.
func (m *Machine) Capture(batch *store.Batch) (Capture, error) {
	inspector := inspect.New(context.Background(), batch, m.Secrets)
	edits := newTreeEdits(batch, m.tree, inspector)
	activity, err := m.boundedCapture(edits.add)
	var files object.ID
	if err == nil {
		files, err = tree.Apply(batch, m.tree, edits.edits)
	}
	if err != nil {
		return Capture{}, fmt.Errorf("record the files: %w", err)
	}
	c := m.report(activity)
	m.tree, c.Tree, c.Moved, c.Inspector = files, files, edits.moved, inspector
	return c, nil
}

// CaptureFailed closes a machine that has failed. It returns the files and the snapshot that were last stored, and what else is known since.
func (m *Machine) CaptureFailed(cause error) Capture {
	if err := m.Close(); err != nil {
		slog.Error("close a machine that failed", "error", err)
	}
	var activity vmm.Activity
	if breach, ok := errors.AsType[guest.Breach](cause); ok {
		activity.State.Breaches = []guest.Breach{breach}
	}
	c, latest := m.report(activity), m.Snapshots.Latest()
	c.Tree, c.Snapshot = latest.Tree, latest.Snapshot
	return c
}

// report joins the guest's activity to what was left unreported when the machine started.
func (m *Machine) report(activity vmm.Activity) Capture {
	c := Capture{Open: activity.State.Open}
	c.Read = m.redact(slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.unreported.Read, activity.Read)))))
	c.Notices = m.redact(slices.Concat(m.unreported.Notices, activity.Notices))
	m.reportCommands(&c, activity)
	c.Breaches, m.unreported = m.unreported.Breaches, sessions.ResumePoint{}
	for _, breach := range activity.State.Breaches {
		c.Breaches = append(c.Breaches, sessions.Breach{Limit: breach.Limit, Killed: m.Secrets.Redact(breach.Killed)})
	}
	for _, process := range activity.State.Processes {
		process.Command = m.Secrets.Redact(process.Command)
		c.Running.Processes = append(c.Running.Processes, sessions.Process(process))
	}
	for _, port := range activity.State.Ports {
		c.Running.Ports = append(c.Running.Ports, sessions.Port(port))
	}
	if m.proxy != nil {
		c.Requests, c.RequestsOmitted = m.proxy.Take()
	}
	for i := range c.Requests {
		for _, text := range []*string{&c.Requests[i].Method, &c.Requests[i].Host, &c.Requests[i].Path, &c.Requests[i].Reason} {
			*text = m.Secrets.Redact(*text)
		}
	}
	return c
}

func (m *Machine) redact(texts []string) []string {
	for i := range texts {
		texts[i] = m.Secrets.Redact(texts[i])
	}
	return texts
}
