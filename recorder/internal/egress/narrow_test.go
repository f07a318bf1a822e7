package egress

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNarrowNeverWidens(t *testing.T) {
	for _, c := range []struct {
		granted, wanted string
		both            []string
	}{
		{"*.example.org", "A.example.org", []string{"a.example.org"}},
		{"a.example.org:443", "*.example.org", []string{"a.example.org:443"}},
		{"*.example.org", "*", []string{"*.example.org"}},
		{"*.example.org", "example.com", nil},
		{"example.org:443", "example.org:80", nil},
		{"example.org:443", "example.org", []string{"example.org:443"}},
		{"*", "localhost", nil},
		{"*", "10.0.0.5", nil},
		{"10.0.0.5", "10.0.0.5", []string{"10.0.0.5"}},
	} {
		rules, err := ParseRules([]string{c.granted})
		require.NoError(t, err)
		both, err := rules.Narrow(c.wanted)
		require.NoError(t, err)
		assert.Equal(t, c.both, both, "%v", c)
		assert.Equal(t, slices.Equal(both, []string{strings.ToLower(c.wanted)}), rules.Include(c.wanted), "%v", c)
		for _, pattern := range both {
			assert.True(t, rules.Include(pattern), "%v", c)
		}
	}
}
