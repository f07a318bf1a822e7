package vmmtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/guest"
)

// patience bounds any one call, so that a hang fails its trial and not the whole run.
const patience = 5 * time.Minute

// Box is a machine under test, with the least that a recorder does around it.
type Box struct {
	vmm.Machine
	t     testing.TB
	suite Suite
	at    Point
	ended bool
}

// Point is a machine's files and snapshot, held in memory.
type Point struct {
	suite Suite
	files files
	parts parts
}

// Step is all that a command led to.
type Step struct {
	guest.Result
	vmm.Activity
	Stdout, Stderr, Background string
	// Cut counts the bytes left out of Stdout.
	Cut int64
	// Changed maps each path that the capture reported to its earlier and its new state.
	Changed map[string]Change
	// Sent counts the bytes of contents that the capture sent.
	Sent  int64
	Point Point
}

// Boot starts a fresh machine, which lasts as long as the test.
func (s Suite) Boot(t testing.TB) *Box {
	return Point{suite: s.complete(t)}.BootFiles(t)
}

// BootFiles starts a fresh machine with the point's files.
func (p Point) BootFiles(t testing.TB) *Box {
	p.parts = nil
	b := p.start(t, func(ctx context.Context, spec vmm.Spec) (vmm.Machine, error) {
		return p.suite.Backend.Boot(ctx, spec, p.files.source)
	})
	require.NoError(t, b.Guest().Setup(b.context(), guest.Setup{Dir: "/workspace", Env: p.suite.Spec.Image.Env, Processes: p.suite.Spec.Processes, Proxy: p.suite.proxy}))
	return b
}

// Restore starts a machine from the point's snapshot.
func (p Point) Restore(t testing.TB) *Box {
	return p.start(t, func(ctx context.Context, spec vmm.Spec) (vmm.Machine, error) {
		return p.suite.Backend.Restore(ctx, spec, p.files.source, p.parts)
	})
}

// WriteTo writes a plain copy of the memory and files that the machine has in use.
func (p Point) WriteTo(w io.Writer) (total int64, err error) {
	write := func(data string) {
		n, writeErr := io.WriteString(w, data)
		total, err = total+int64(n), cmp.Or(err, writeErr)
	}
	for _, part := range p.parts {
		for _, page := range part.pages {
			write(page.Value())
		}
	}
	if _, included := p.parts["disk"]; !included {
		for _, file := range p.files {
			write(file.Data)
		}
	}
	return total, err
}

// Prepare is Restore for a machine that waits for its Resume.
func (p Point) Prepare(t testing.TB) *Box {
	return p.start(t, func(ctx context.Context, spec vmm.Spec) (vmm.Machine, error) {
		spec.Paused = true
		return p.suite.Backend.Restore(ctx, spec, p.files.source, p.parts)
	})
}

func (p Point) start(t testing.TB, launch func(context.Context, vmm.Spec) (vmm.Machine, error)) *Box {
	t.Helper()
	b := &Box{t: t, suite: p.suite, at: p}
	spec := p.suite.Spec
	spec.Dir, spec.Patches = t.TempDir(), true
	var err error
	b.Machine, err = launch(b.context(), spec)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

func (b *Box) context() context.Context {
	ctx, cancel := context.WithTimeout(b.t.Context(), patience)
	b.t.Cleanup(cancel)
	return ctx
}

// Close ends the machine, if it has not been ended yet.
func (b *Box) Close() {
	if !b.ended {
		b.ended = true
		require.NoError(b.t, b.Machine.Close())
	}
}

// Reopen replaces the machine with one restored from its last snapshot.
func (b *Box) Reopen() *Box {
	b.Close()
	return b.at.Restore(b.t)
}

// Run records a shell command that must succeed.
func (b *Box) Run(code string) Step {
	b.t.Helper()
	return b.succeed(guest.Shell, code)
}

func (b *Box) succeed(lang, code string) Step {
	b.t.Helper()
	step := b.Record(guest.Command{Lang: lang, Code: code})
	require.Zero(b.t, step.ExitCode, "%s\n%s%s", code, step.Stdout, step.Stderr)
	return step
}

// Record runs a command, captures the files and saves a snapshot.
func (b *Box) Record(command guest.Command) Step {
	b.t.Helper()
	step := b.Exec(command)
	b.Checkpoint(&step)
	return step
}

// Exec only runs a command.
func (b *Box) Exec(command guest.Command) (step Step) {
	b.t.Helper()
	if command.ID == "" {
		command.ID = rand.Text()
	}
	command.Name = "step"
	var streams [3]strings.Builder
	var err error
	step.Result, err = b.Guest().Exec(b.context(), command, func(piece guest.Output) {
		streams[piece.Stream].Write(piece.Data)
		if piece.Stream == guest.Stdout {
			step.Cut += piece.Cut
		}
	})
	require.NoError(b.t, err)
	step.Stdout, step.Stderr, step.Background = streams[guest.Stdout].String(), streams[guest.Stderr].String(), streams[guest.Background].String()
	return step
}

// Checkpoint captures the files and saves a snapshot, and fills in those parts of step.
func (b *Box) Checkpoint(step *Step) {
	b.t.Helper()
	capture := newCapture(b.at.files)
	var err error
	step.Activity, err = b.Capture(b.context(), capture.add)
	require.NoError(b.t, err)
	snapshot, err := b.Save(b.context(), false)
	require.NoError(b.t, err)
	defer snapshot.Release()
	b.at.files = capture.files
	b.at.parts, err = b.at.parts.next(snapshot)
	require.NoError(b.t, err)
	step.Changed, step.Sent, step.Point = capture.changed, capture.sent, b.at
}

// need skips the trial if the image lacks a program.
func (b *Box) need(t *testing.T, program string) {
	if b.Exec(guest.Command{Lang: guest.Shell, Code: "command -v " + program}).ExitCode != 0 {
		t.Skipf("the image has no %s", program)
	}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
