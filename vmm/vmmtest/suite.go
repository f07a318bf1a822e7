// Package vmmtest is the suite that every backend passes, on real machines.
package vmmtest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm"
)

// Suite says what to test.
type Suite struct {
	Backend vmm.Backend
	// Spec describes each machine. Its Tools, Dir and CacheDir are filled in if empty.
	Spec vmm.Spec
	// Emulated shortens the trials that repeat something many times, and is patient with the rest.
	Emulated bool

	proxy bool
}

// Run runs every trial. Most start from one snapshot of one booted machine.
func (s Suite) Run(t *testing.T) {
	t.Run("contained", s.runContained)
	s.RunTrial(t, "a large deleted file", s.largeDeletedFile)
	start := s.Boot(t)
	booted := start.Run("true").Point
	start.Close()
	for _, group := range []struct {
		name   string
		trials map[string]func(*testing.T, *Box)
	}{{"shell", shellTrials}, {"output", outputTrials}, {"interpreters", interpreterTrials}, {"trace", traceTrials}, {"processes", processTrials}, {"restore", restoreTrials}, {"identity", identityTrials}, {"isolation", isolationTrials}} {
		for _, name := range sortedKeys(group.trials) {
			s.RunTrial(t, group.name+"/"+name, func(t *testing.T) { group.trials[name](t, booted.Restore(t)) })
		}
	}
}

// slowWhenEmulated are the trials that each take an emulator about half a minute.
var slowWhenEmulated = []string{
	"a large deleted file", "trace/random operations match a full walk", "trace/the image's version comes with the first change",
	"restore/a server and a database carry on", "vm/200 steps leave 200 lines", "vm/more file data than memory",
}

// RunTrial is t.Run, except that it leaves an emulator's slowest trials to the full tests.
func (s Suite) RunTrial(t *testing.T, name string, trial func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		if s.Emulated && slices.Contains(slowWhenEmulated, name) {
			Slow(t)
		}
		trial(t)
	})
}

// complete fills in the parts of the spec that all of a test's machines share.
func (s Suite) complete(t testing.TB) Suite {
	Programs(t)
	if s.Spec.CacheDir == "" {
		s.Spec.CacheDir = t.TempDir()
	}
	if s.Spec.Tools == nil {
		var err error
		s.Spec.Tools, err = s.Backend.Tools(t.Context(), s.Spec)
		require.NoError(t, err)
	}
	return s
}

// times picks a count for a real machine or an emulated one.
func (b *Box) times(real, emulated int) int {
	if b.suite.Emulated || testing.Short() {
		return emulated
	}
	return real
}
