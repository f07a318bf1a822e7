package secret

import (
	"bytes"
	"sort"
)

// FindUncoloured returns the matches that text has once its changes of colour are taken out, as
// views take them out: grep colours the part of a key that it matched. It has none if there is no colour.
func (m *Matcher) FindUncoloured(text []byte) []Match {
	// A gap is a place in plain, and how much has been taken out up to and at it.
	type gap struct{ at, taken int64 }
	var gaps []gap
	var plain []byte
	kept := 0
	for from := 0; ; {
		i := bytes.Index(text[from:], []byte("\x1b["))
		if i < 0 {
			break
		}
		start := from + i
		from = len(text) - len(bytes.TrimLeft(text[start+2:], "0123456789;:"))
		if from < len(text) && (text[from] == 'm' || text[from] == 'K') {
			plain, kept = append(plain, text[kept:start]...), from+1
			gaps = append(gaps, gap{int64(len(plain)), int64(kept - len(plain))})
		}
	}
	if gaps == nil {
		return nil
	}
	inText := func(offset int64) int64 {
		if i := sort.Search(len(gaps), func(i int) bool { return gaps[i].at > offset }); i > 0 {
			return offset + gaps[i-1].taken
		}
		return offset
	}
	matches := m.Find(append(plain, text[kept:]...))
	for i, match := range matches {
		matches[i].Start, matches[i].End = inText(match.Start), inText(match.End-1)+1
	}
	return matches
}
