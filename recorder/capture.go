package recorder

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/inspect"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/layer"
)

// captured is a paused machine whose files are in a batch.
type captured struct {
	vmm.Activity
	tree    object.ID
	moved   map[string]string
	running sessions.Running
	traffic traffic
	shared  sessions.Trace
	// inspector has scanned the files on their way to the batch.
	inspector *inspect.Inspector
}

// capture pauses the machine and adds its changed files to the batch. It is
// never cancelled, since what the journal has reported it does not report again.
func (b *sandbox) capture(batch *store.Batch) (c captured, err error) {
	edits := newTreeEdits(batch)
	c.inspector = inspect.New(context.Background(), batch, b.secrets)
	c.Activity, err = b.captureInto(func(entry layer.Entry, content layer.Content) error {
		if content != nil {
			content = inspectedContent{content, c.inspector}
		}
		stored, err := edits.add(entry, content)
		if content != nil {
			c.inspector.Seen(stored)
		}
		return err
	})
	if err == nil {
		c.tree, err = tree.Apply(batch, b.tree, edits.edits)
	}
	if err != nil {
		return captured{}, fmt.Errorf("record the files: %w", err)
	}
	c.moved, c.running, b.tree = edits.moved, runningIn(c.State), c.tree
	c.Read = slices.Compact(slices.Sorted(slices.Values(append(b.read, c.Read...))))
	c.Notices = append(b.notices, c.Notices...)
	b.read, b.notices, c.traffic = nil, nil, b.takeTraffic()
	c.redact(b.secrets)
	return c, nil
}

type inspectedContent struct {
	layer.Content
	inspector *inspect.Inspector
}

func (c inspectedContent) Next() (int64, []byte, error) {
	offset, data, err := c.Content.Next()
	if err == nil {
		c.inspector.See(offset, data)
	}
	return offset, data, err
}

// describe fills in a record's files and trace, as they differ from its parent's.
func (c captured) describe(batch *store.Batch, record *sessions.Record, parent sessions.Record, source string) (err error) {
	record.Tree, record.HasFiles = c.tree, true
	record.Notices = slices.Concat(c.Notices, record.Notices, c.traffic.notices())
	trace := sessions.Trace{Source: source, Read: c.Read, Requests: c.traffic.requests, RequestsOmitted: c.traffic.omitted}
	if trace.Files, err = sessions.Changes(batch, parent.Tree, c.tree, c.moved); err != nil {
		return err
	}
	before, err := parent.LoadRunning(batch)
	if err != nil {
		return err
	}
	trace.Started, trace.Ended = without(c.running, before), without(before, c.running)
	trace = trace.With(c.shared)
	if err := errors.Join(record.SetTrace(batch, trace), record.SetRunning(batch, c.running)); err != nil {
		return err
	}
	return flag(c.inspector, batch, record, parent, trace)
}

func runningIn(state guest.State) (running sessions.Running) {
	for _, process := range state.Processes {
		running.Processes = append(running.Processes, sessions.Process(process))
	}
	for _, port := range state.Ports {
		running.Ports = append(running.Ports, sessions.Port(port))
	}
	return running
}

func without(all, others sessions.Running) sessions.Running {
	return sessions.Running{Processes: difference(all.Processes, others.Processes), Ports: difference(all.Ports, others.Ports)}
}

func difference[T comparable](all, others []T) (rest []T) {
	drop := make(map[T]bool, len(others))
	for _, item := range others {
		drop[item] = true
	}
	for _, item := range all {
		if !drop[item] {
			rest = append(rest, item)
		}
	}
	return rest
}
