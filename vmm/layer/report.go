package layer

import (
	"errors"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/stepwind/stepwind/vmm/internal/wire"
	"github.com/stepwind/stepwind/vmm/proctree"
)

const (
	// These bound the paths remembered between captures. Past them, all are compared.
	maxNoted      = 1 << 20
	maxNotedBytes = 128 << 20
	// maxReportBytes bounds what a peer may send as a report.
	maxReportBytes = 256 << 20
	// maxWriterBytes bounds the paths whose writers are reported.
	maxWriterBytes    = 64 << 20
	pathsPerFrame     = 512
	processesPerFrame = 128
)

// Report is what a capture found besides changed files.
type Report struct {
	// Read lists the files that were there at the previous capture and have been read since.
	Read    []string
	Notices []string
	// Processes is nil if they are not followed. Writers has the one that changed each path, where that is known.
	Processes *proctree.Tree             `cbor:",omitempty"`
	Writers   map[string]proctree.Writer `cbor:",omitempty"`

	writerBytes int
}

// NoteWriter adds a path's writer, unless that is nil or there are too many.
func (r *Report) NoteWriter(path string, writer *proctree.Writer) {
	if writer == nil || writer.PID <= 0 || r.writerBytes > maxWriterBytes {
		return
	}
	if r.Writers == nil {
		r.Writers = map[string]proctree.Writer{}
	}
	const perWriter = 64
	r.Writers[path], r.writerBytes = *writer, r.writerBytes+len(path)+len(writer.Program)+perWriter
}

// SendReport writes a report to a stream, in as many frames as it takes.
func SendReport(s *wire.Stream, report Report) error {
	var parts []Report
	for paths := range slices.Chunk(report.Read, pathsPerFrame) {
		parts = append(parts, Report{Read: paths})
	}
	for paths := range slices.Chunk(slices.Collect(maps.Keys(report.Writers)), pathsPerFrame) {
		var part Report
		for _, path := range paths {
			part.NoteWriter(path, new(report.Writers[path]))
		}
		parts = append(parts, part)
	}
	last := Report{Notices: report.Notices}
	if tree := report.Processes; tree != nil {
		for processes := range slices.Chunk(tree.Processes, processesPerFrame) {
			parts = append(parts, Report{Processes: &proctree.Tree{Processes: processes}})
		}
		last.Processes = &proctree.Tree{Omitted: tree.Omitted}
	}
	for _, part := range append(parts, last) {
		if err := s.Queue(part); err != nil {
			return err
		}
	}
	return s.End()
}

// addProcesses adds those of a part of a report, and returns about how much memory they take.
func (r *Report) addProcesses(part Report) (size int) {
	for path, writer := range part.Writers {
		if size += len(path); validPath(path) {
			r.NoteWriter(path, &writer)
		}
	}
	if part.Processes == nil {
		return size
	}
	if r.Processes == nil {
		r.Processes = new(proctree.Tree)
	}
	room := proctree.MaxListed + proctree.MaxFailures - len(r.Processes.Processes)
	r.Processes.Processes = append(r.Processes.Processes, part.Processes.Processes[:min(len(part.Processes.Processes), room)]...)
	r.Processes.Omitted = min(max(part.Processes.Omitted, 0), math.MaxInt32)
	for _, process := range part.Processes.Processes {
		size += process.Size()
	}
	return size
}

// ReceiveReport reads what SendReport wrote.
func ReceiveReport(s *wire.Stream) (report Report, err error) {
	for size := 0; size < maxReportBytes && len(report.Read) <= maxNoted; size++ {
		var part Report
		if err := s.Receive(&part); errors.Is(err, io.EOF) {
			return report, nil
		} else if err != nil {
			return Report{}, err
		}
		for _, path := range part.Read {
			if size += len(path); validPath(path) {
				report.Read = append(report.Read, path)
			}
		}
		size += report.addProcesses(part)
		report.Notices = nil
		for _, notice := range part.Notices[:min(len(part.Notices), 16)] {
			report.Notices = append(report.Notices, notice[:min(len(notice), 1024)])
		}
	}
	return Report{}, errors.New("the lists of files read and of processes are too long")
}
