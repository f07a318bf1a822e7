package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Bounds on a session's secrets. Sizes are in bytes.
const (
	MaxSecrets = 64
	MinValue   = 4
	MaxValue   = 32 << 10
)

// Set is a session's secrets. A nil Set has none. It is safe for concurrent use.
type Set struct {
	values map[string]string
	// own finds only the secrets, and all finds credentials too.
	own, all *Matcher
	forms    [][]byte
}

// NewSet checks the names and values of some environment variables. No error holds a value.
func NewSet(values map[string]string) (*Set, error) {
	if len(values) == 0 {
		return nil, nil
	} else if len(values) > MaxSecrets {
		return nil, fmt.Errorf("a session has at most %d secrets, not %d", MaxSecrets, len(values))
	}
	s := &Set{values: maps.Clone(values)}
	var rules []rule
	for _, name := range s.Names() {
		value := values[name]
		if err := CheckName(name); err != nil {
			return nil, err
		} else if len(value) < MinValue || len(value) > MaxValue || strings.Contains(value, "\x00") {
			return nil, fmt.Errorf("the secret %s must be from %d bytes to %d KiB long, with no NUL", name, MinValue, MaxValue>>10)
		}
		for _, form := range formsOf(value) {
			rules, s.forms = append(rules, rule{anchor: form, name: name, find: whole}), append(s.forms, []byte(form))
		}
	}
	s.own, s.all = newMatcher(rules), newMatcher(append(rules, credentialRules()...))
	return s, nil
}

// CheckName says why a secret cannot have a name, if it cannot. The name is not repeated, as it may be a value by mistake.
func CheckName(name string) error {
	if !regexp.MustCompile(`^[A-Za-z_]\w{0,127}$`).MatchString(name) {
		return errors.New("a secret is named by an environment variable alone, such as API_KEY, and never given as NAME=VALUE")
	}
	return nil
}

// formsOf returns the ways in which programs commonly print a value.
func formsOf(value string) []string {
	const shortestPart = 12
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // a string always encodes
	escaped, _ := json.Marshal(value)
	forms := []string{
		value, strings.TrimSpace(value), strings.ReplaceAll(value, "\n", "\r\n"), url.QueryEscape(value), url.PathEscape(value),
		quoted.String()[1 : quoted.Len()-len("\"\n")], string(escaped[1 : len(escaped)-1]),
		strings.Join(strings.Fields(value), " "), // as a shell leaves it without quotes
	}
	// A host name is made lower case, and a file of several lines may be read in part.
	parts := append(strings.Split(value, "\n"), strings.ToLower(value))
	for shift := range 3 {
		// These are the characters of base64 that depend on nothing before or after the value.
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, shift), value...))
		parts = append(parts, encoded[(shift*8+5)/6:(shift+len(value))*8/6])
	}
	for _, part := range parts {
		if part = strings.TrimSpace(part); len(part) >= shortestPart {
			forms = append(forms, part)
		}
	}
	slices.Sort(forms)
	return slices.DeleteFunc(slices.Compact(forms), func(form string) bool { return len(form) < MinValue })
}

// Names returns the secrets' names, in order.
func (s *Set) Names() []string {
	if s == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(s.values))
}

// Environment returns the secrets as NAME=VALUE pairs.
func (s *Set) Environment() (pairs []string) {
	for _, name := range s.Names() {
		pairs = append(pairs, name+"="+s.values[name])
	}
	return pairs
}

// Matcher finds the secrets, and credentials too.
func (s *Set) Matcher() *Matcher {
	if s == nil {
		return Credentials()
	}
	return s.all
}

// Marker is what stands in for a secret in redacted text.
func Marker(name string) string { return "[secret:" + name + "]" }

// Redact replaces each secret in text with its Marker.
func (s *Set) Redact(text string) string {
	if s == nil {
		return text
	}
	redacted, _ := s.redact([]byte(text), len(text))
	return string(redacted)
}

// Restore puts the values back in a redacted command.
func (s *Set) Restore(text string) string {
	for _, name := range s.Names() {
		text = strings.ReplaceAll(text, Marker(name), s.values[name])
	}
	return text
}

// redact deals with the secrets that start before an offset, and returns how much of text it has used.
func (s *Set) redact(text []byte, before int) (redacted []byte, used int) {
	s.own.each(text, 0, before, func(match Match) {
		if int(match.Start) >= used {
			redacted = append(append(redacted, text[used:match.Start]...), Marker(match.Name)...)
		}
		used = max(used, int(match.End))
	})
	return append(redacted, text[used:max(used, before)]...), max(used, before)
}
