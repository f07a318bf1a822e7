package secret

import "bytes"

const (
	// scanSize is how much a Scanner gathers before it searches.
	scanSize = 256 << 10
	// maxMatches bounds the matches in one text. The last then grows to take in all that follow.
	maxMatches = 1000
)

// Scanner finds matches in a text of any size that comes in pieces, wherever those end.
type Scanner struct {
	Matcher *Matcher
	// Coarse makes one match of all those in a text.
	Coarse bool

	// buffer starts at offset, after lines line breaks. Its first done bytes have been searched.
	buffer      []byte
	offset      int64
	lines, done int
	matches     []Match
}

// Add takes the piece at an offset. Anything passed over is zeros.
func (s *Scanner) Add(offset int64, piece []byte) {
	if offset != s.offset+int64(len(s.buffer)) {
		s.advance(len(s.buffer), 0)
		s.offset = offset
	}
	if s.buffer = append(s.buffer, piece...); len(s.buffer) >= scanSize+s.Matcher.reach {
		s.advance(len(s.buffer)-s.Matcher.reach, lookBehind)
	}
}

// Finish returns the matches, in order and apart, and readies the Scanner for another text.
func (s *Scanner) Finish() []Match {
	s.search(s.buffer, len(s.buffer))
	matches := s.matches
	*s = Scanner{Matcher: s.Matcher, Coarse: s.Coarse, buffer: s.buffer[:0]}
	return matches
}

// advance searches the buffer up to an offset, and drops all but the last keep bytes of that.
func (s *Scanner) advance(to, keep int) {
	s.search(s.buffer, to)
	s.lines += bytes.Count(s.buffer[:to-keep], []byte("\n"))
	s.buffer, s.offset, s.done = append(s.buffer[:0], s.buffer[to-keep:]...), s.offset+int64(to-keep), keep
}

func (s *Scanner) search(text []byte, to int) {
	line, counted := s.lines+1, 0
	s.Matcher.each(text, s.done, to, func(match Match) {
		start := max(int(match.Start), counted)
		line, counted = line+bytes.Count(text[counted:start], []byte("\n")), start
		match.Start, match.End, match.Line = match.Start+s.offset, match.End+s.offset, line
		n := len(s.matches)
		if n == 0 || match.Start >= s.matches[n-1].End && n < maxMatches && !s.Coarse {
			s.matches = append(s.matches, match)
			return
		}
		last := &s.matches[n-1]
		if last.Start, last.End = min(last.Start, match.Start), max(last.End, match.End); last.Name == "" && match.Name != "" {
			last.Kind, last.Name = "", match.Name
		}
	})
}
