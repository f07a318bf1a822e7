package step

import (
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

// Clipper holds a program's output to a step's limit, as the guest does for a command:
// of each stream, it passes on the start at once and keeps the end for Flush.
type Clipper struct {
	Limit int64
	Emit  func(guest.Output)

	streams [guest.Stderr + 1]struct {
		passed, cut int64
		end         []byte
	}
}

// Add takes the next piece.
func (c *Clipper) Add(piece guest.Output) {
	s, half := &c.streams[piece.Stream], c.Limit/2
	if piece.Cut > 0 {
		s.passed, s.cut, s.end = half, s.cut+piece.Cut+int64(len(s.end)), nil
		return
	}
	start := min(half-s.passed, int64(len(piece.Data)))
	if start > 0 {
		s.passed += start
		c.Emit(guest.Output{Stream: piece.Stream, Data: piece.Data[:start]})
	}
	s.end = append(s.end, piece.Data[start:]...)
	if over := int64(len(s.end)) - half; over > 0 {
		s.cut, s.end = s.cut+over, s.end[over:]
	}
}

// Flush passes on what was kept, and starts the count again.
func (c *Clipper) Flush() {
	for stream, s := range c.streams {
		if s.cut > 0 {
			c.Emit(guest.Output{Stream: guest.Stream(stream), Cut: s.cut})
		}
		if len(s.end) > 0 {
			c.Emit(guest.Output{Stream: guest.Stream(stream), Data: s.end})
		}
	}
	clear(c.streams[:])
}

// Take adds a piece of the guest's output to the step's.
func (a *Attempt) Take(piece guest.Output) {
	stream := sessions.StreamName(piece.Stream)
	if piece.Cut == 0 {
		a.Print(stream, piece.Data)
		return
	}
	a.emit(stream, a.redactor(stream).Cut())
	a.output.Cut(stream, piece.Cut)
	if stream != sessions.Background && a.Machine != nil {
		a.hit(sessions.LimitOutput, "the step reached its output limit of %s, so only the start and end are kept; `new --max-output` sets it", size(a.Machine.Config.MaxOutput))
	}
	a.listener.Print(sessions.Chunk{Stream: stream, Data: sessions.CutMarker(piece.Cut)})
}
