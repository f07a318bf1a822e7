package machine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/image"
	"github.com/stepwind/stepwind/vmm/layer"
)

// Bounds on one capture.
const (
	// silenceLimit is how long a machine may send nothing.
	silenceLimit = 2 * time.Minute
	captureLimit = time.Hour
	// The changed paths are held in memory until their step is stored.
	maxChanges   = 2_000_000
	maxNameBytes = 256 << 20
	// diskBlock is the least that a run of data takes on a guest's disk.
	diskBlock = 4096
	// dataSlack allows for the holes of small files, which are sent, and for an image that has drifted.
	dataSlack = 256 << 20
)

// ErrSilent means that the guest did not answer in time.
var ErrSilent = errors.New("the sandbox stopped answering")

// Fault is a failed capture for which the store is not to blame.
type Fault struct{ error }

func (f Fault) Unwrap() error { return f.error }

// boundedCapture is Capture, within bounds. Its error is a Fault unless the sink failed.
func (m *Machine) boundedCapture(sink layer.Sink) (vmm.Activity, error) {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	ctx, stop := context.WithTimeoutCause(ctx, captureLimit, errors.New("the sandbox took over an hour to send its files"))
	defer stop()
	watchdog := time.AfterFunc(silenceLimit, func() { cancel(ErrSilent) })
	defer watchdog.Stop()

	in := &boundedSink{sink: sink, heard: func() { watchdog.Reset(silenceLimit) }}
	if m.Info.TraceSource == "guest" { // the host's own journal reads no more than is there
		in.data = &dataBudget{left: m.Config.Disk + dataSlack, image: m.Image, originals: map[object.ID]bool{}}
	}
	activity, err := m.Machine.Capture(ctx, in.add)
	if err != nil && !in.sinkFailed {
		err = Fault{err}
	}
	return activity, err
}

// boundedSink passes on a capture's entries, and refuses one that would exhaust the recorder.
type boundedSink struct {
	sink  layer.Sink
	heard func()
	data  *dataBudget // nil if there is no need for one

	changes, originals, nameBytes int
	sinkFailed                    bool
}

func (in *boundedSink) add(entry layer.Entry, content layer.Content) error {
	in.heard()
	in.nameBytes += len(entry.Target)
	if entry.Original {
		in.originals++
	} else {
		in.changes, in.nameBytes = in.changes+1, in.nameBytes+len(entry.Path)+len(entry.From)
	}
	if max(in.changes, in.originals) > maxChanges || in.nameBytes > maxNameBytes {
		return fmt.Errorf("a step may change at most %d paths, with names of %d MiB in all", maxChanges, maxNameBytes>>20)
	}
	if content != nil {
		content = meteredContent{content, in}
		if entry.Original && in.data != nil {
			in.data.allowOriginal(entry.Path)
		}
	}
	err := in.sink(entry, content)
	in.sinkFailed = err != nil && !errors.As(err, new(Fault))
	return err
}

type meteredContent struct {
	layer.Content
	in *boundedSink
}

func (m meteredContent) Next() (int64, []byte, error) {
	m.in.heard()
	offset, data, err := m.Content.Next()
	if err == nil && m.in.data != nil {
		err = m.in.data.spend(len(data))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, nil, Fault{err}
	}
	return offset, data, err
}

// dataBudget holds a guest to the contents that it can have: a full disk, and the image's files once each.
type dataBudget struct {
	left      int64
	image     *image.Image
	originals map[object.ID]bool // by the hash of the path
}

func (d *dataBudget) allowOriginal(path string) {
	key := object.Sum([]byte(path))
	if info, err := d.image.Lstat(path); err == nil && !d.originals[key] {
		d.originals[key], d.left = true, d.left+info.Size()+diskBlock
	}
}

func (d *dataBudget) spend(bytes int) error {
	if d.left -= int64(max(bytes, diskBlock)); d.left < 0 {
		return errors.New("the sandbox sent more data than its disk can hold")
	}
	return nil
}
