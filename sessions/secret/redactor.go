package secret

import "bytes"

// partMarker stands in for the part of a secret that a cut has left.
const partMarker = "[secret]"

// Redactor redacts a stream that comes in pieces. It holds back only what may be the start of a secret.
type Redactor struct {
	Set  *Set
	held []byte
	// afterCut is set while what is held may be the end of a secret.
	afterCut bool
}

// Take returns what can be passed on, now that a piece has come.
func (r *Redactor) Take(piece []byte) []byte {
	if r.Set == nil {
		return piece
	}
	if r.held = append(r.held, piece...); r.afterCut && r.Set.hasInside(r.held) {
		return nil
	}
	return r.release(func(text []byte) int { return len(text) - r.Set.begun(text) })
}

// Flush returns what is held, at the end of the stream.
func (r *Redactor) Flush() []byte {
	if len(r.held) == 0 {
		return nil
	}
	return r.release(func(text []byte) int { return len(text) })
}

// Cut is Flush for a place where bytes are left out. A part of a secret on either side of it is redacted.
func (r *Redactor) Cut() []byte {
	if r.Set == nil {
		return nil
	}
	passed := r.release(func(text []byte) int {
		if n := r.Set.begun(text); n >= MinValue {
			return len(text) - n
		}
		return len(text)
	})
	if len(r.held) > 0 {
		passed = append(passed, partMarker...)
	}
	r.held, r.afterCut = nil, true
	return passed
}

// release redacts what is held, as far as sure says.
func (r *Redactor) release(sure func(text []byte) int) (passed []byte) {
	if r.afterCut {
		if n := r.Set.ended(r.held); n >= MinValue {
			passed, r.held = []byte(partMarker), r.held[n:]
		}
		r.afterCut = false
	}
	redacted, used := r.Set.redact(r.held, sure(r.held))
	r.held = append(r.held[:0], r.held[used:]...)
	return append(passed, redacted...)
}

// begun returns how many of text's last bytes begin a secret without completing it.
func (s *Set) begun(text []byte) (longest int) {
	for _, form := range s.forms {
		for rest := text[max(0, len(text)-len(form)+1):]; len(rest) > longest; rest = rest[1:] {
			if rest[0] == form[0] && bytes.HasPrefix(form, rest) {
				longest = len(rest)
			}
		}
	}
	return longest
}

// ended returns how many of text's first bytes end a secret that began before it.
func (s *Set) ended(text []byte) (longest int) {
	for _, form := range s.forms {
		if bytes.HasPrefix(text, form) {
			return 0
		}
		for rest := form[1:]; len(rest) > longest; rest = rest[1:] {
			if bytes.HasPrefix(text, rest) {
				longest = len(rest)
			}
		}
	}
	return longest
}

func (s *Set) hasInside(text []byte) bool {
	for _, form := range s.forms {
		if bytes.Contains(form, text) {
			return true
		}
	}
	return false
}
