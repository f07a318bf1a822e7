// Package secret finds what must not be shown: the values that a session was
// given as secrets, and anything that looks like a credential.
package secret

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"
)

const (
	// lookBehind is the most that a rule reads before its anchor.
	lookBehind = 32
	// maxTriesInWord keeps a word that is made of anchors from being read to its end for each.
	maxTriesInWord = 8
)

// Match is a span of bytes to hide.
type Match struct {
	Start, End int64
	// Line counts from 1. Only a Scanner sets it.
	Line int
	// Kind describes a credential, and Name is that of a session's secret. A match has one or the other.
	Kind, Name string
}

// Matcher looks for all of its rules in one pass. It is safe for concurrent use.
type Matcher struct {
	// filter is set at the hash of each anchor's first three bytes, so that nearly every byte costs one look-up.
	filter [1 << filterBits]bool
	rules  map[uint32][]rule
	// reach is the most that a rule reads from the start of its anchor.
	reach int
}

const filterBits = 14

func trigram(text []byte) uint32 { return uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 }

// slot ignores the fourth byte of a word.
func slot(word uint32) uint32 { return (word << 8) * 0x9e3779b1 >> (32 - filterBits) }

func newMatcher(rules []rule) *Matcher {
	m := &Matcher{rules: map[uint32][]rule{}, reach: 4 * maxCredential}
	for _, r := range rules {
		key := trigram([]byte(r.anchor))
		m.filter[slot(key)], m.rules[key], m.reach = true, append(m.rules[key], r), max(m.reach, len(r.anchor))
	}
	for _, same := range m.rules {
		slices.SortStableFunc(same, func(a, b rule) int { return len(b.anchor) - len(a.anchor) })
	}
	return m
}

// Credentials returns the Matcher that knows no session's secrets.
var Credentials = sync.OnceValue(func() *Matcher { return newMatcher(credentialRules()) })

// FindAgain looks in data for earlier matches, by their text. It takes in nothing between them, however many they are.
func FindAgain(data []byte, found map[string]Match) (matches []Match) {
	var rules []rule
	for text, match := range found {
		rules = append(rules, rule{anchor: text, kind: match.Kind, name: match.Name, find: whole})
	}
	newMatcher(rules).each(data, 0, len(data), func(match Match) { matches = append(matches, match) })
	return matches
}

func whole(_ []byte, at, after int) (int, int) { return at, after }

// candidate returns the first offset in [from, to) at which an anchor may start, or else to.
func (m *Matcher) candidate(text []byte, from, to int) int {
	for ; from < to && from+8 <= len(text); from += 4 {
		w := binary.LittleEndian.Uint64(text[from:])
		if m.filter[slot(uint32(w))] || m.filter[slot(uint32(w>>8))] || m.filter[slot(uint32(w>>16))] || m.filter[slot(uint32(w>>24))] {
			break
		}
	}
	for ; from < to && from+3 <= len(text); from++ {
		if m.filter[slot(trigram(text[from:]))] {
			return from
		}
	}
	return to
}

// each yields the matches whose anchors start in [from, to), in the order of those. They may overlap.
func (m *Matcher) each(text []byte, from, to int, yield func(Match)) {
	var credentialsFrom, tries, wordEnd int
	for at := m.candidate(text, from, to); at < to; at = m.candidate(text, at+1, to) {
		for _, r := range m.rules[trigram(text[at:])] {
			after := at + len(r.anchor)
			if after > len(text) || string(text[at:after]) != r.anchor || r.name == "" && at < credentialsFrom {
				continue
			}
			if start, end := r.find(text, at, after); end > start {
				yield(Match{Start: int64(start), End: int64(end), Kind: r.kind, Name: r.name})
				credentialsFrom = max(credentialsFrom, end)
			} else if at >= wordEnd {
				tries, wordEnd = 0, anyToken.end(text, after)
			} else if tries++; tries == maxTriesInWord {
				credentialsFrom = wordEnd
			}
		}
	}
}

// Find returns the matches in text.
func (m *Matcher) Find(text []byte) []Match {
	s := Scanner{Matcher: m}
	s.search(text, len(text))
	return s.matches
}

// AtCut finds a token of which the middle was left out, between head and tail. Its offsets count from the cut.
func (m *Matcher) AtCut(head, tail []byte) (match Match, found bool) {
	for at := max(0, len(head)-maxCredential); at+3 <= len(head); at++ {
		for _, r := range m.rules[trigram(head[at:])] {
			if after := at + len(r.anchor); r.rest != nil && bytes.HasPrefix(head[at:], []byte(r.anchor)) && startsWord(head, at) && r.rest.end(head, after) == len(head) {
				return Match{Start: int64(after - len(head)), End: int64(r.rest.end(tail, 0)), Kind: r.kind}, true
			}
		}
	}
	return match, false
}

// Mask returns text with its credentials hidden.
func Mask(text string) string {
	data := []byte(text)
	matches := Credentials().Find(data)
	if len(matches) == 0 {
		return text
	}
	for _, match := range matches {
		Hide(data[match.Start:match.End])
	}
	return string(data)
}

// Hide overwrites text with stars. Its length and its lines stay, so that offsets and line numbers do.
func Hide(text []byte) {
	for i, b := range text {
		if b != '\n' && b != '\r' {
			text[i] = '*'
		}
	}
}
