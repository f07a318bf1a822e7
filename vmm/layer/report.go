package layer

import (
	"errors"
	"io"
	"slices"

	"github.com/stepwind/stepwind/vmm/internal/wire"
)

const (
	// These bound the paths remembered between captures. Past them, all are compared.
	maxNoted      = 1 << 20
	maxNotedBytes = 128 << 20
	// maxReportBytes bounds what a peer may send as a report.
	maxReportBytes = 256 << 20
	pathsPerFrame  = 512
)

// Report is what a capture found besides changed files.
type Report struct {
	// Read lists the files that were there at the previous capture and have been read since.
	Read    []string
	Notices []string
}

// SendReport writes a report to a stream, in as many frames as it takes.
func SendReport(s *wire.Stream, report Report) error {
	for paths := range slices.Chunk(report.Read, pathsPerFrame) {
		if err := s.Queue(Report{Read: paths}); err != nil {
			return err
		}
	}
	if err := s.Queue(Report{Notices: report.Notices}); err != nil {
		return err
	}
	return s.End()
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
		report.Notices = nil
		for _, notice := range part.Notices[:min(len(part.Notices), 16)] {
			report.Notices = append(report.Notices, notice[:min(len(notice), 1024)])
		}
	}
	return Report{}, errors.New("the list of files read is too long")
}
