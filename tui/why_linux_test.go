package tui

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/recordertest"
)

func TestTheTimelineChartsSamples(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("s", "touch wrong", "true")
	u := start(t, Options{Reader: d.Store, Client: d.Client, Refs: []string{"s"}}, 120, 30)
	u.press("Q").answer("test -e done").answer("true").sees("at most 60 runs").press("n").misses("pass rate")

	for i, ref := range []string{"s@0", "s@1"} {
		sample, err := d.Branch(t.Context(), ref, api.Branch{Experiment: "one"}, api.Listener{})
		require.NoError(t, err)
		_, err = d.Mark(t.Context(), sample.ID, api.Mark{Verdict: []string{"pass", "fail"}[i]})
		require.NoError(t, err)
		u.refresh().sees("Timeline and pass rate", []string{"─● 1/1", "· 0/1"}[i]).misses("s.from")
	}
}
