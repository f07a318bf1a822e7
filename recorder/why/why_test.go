package why

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/bisect"
	"github.com/stepwind/stepwind/sessions"
)

// agentRun has a step for each letter: u is a message from the user, r a reply, x a call, l a call
// whose memory is lost, and a and b two calls of one reply.
func agentRun(letters string) (steps []sessions.Step) {
	for number, letter := range "x" + letters {
		step := sessions.Step{Snapshot: sessions.SnapshotFull, Record: sessions.Record{Number: number, Kind: sessions.KindExec}}
		switch letter {
		case 'u':
			step.Kind, step.Agent.Prompt = sessions.KindMessage, "do it"
		case 'r':
			step.Kind = sessions.KindMessage
		case 'l':
			step.Snapshot = sessions.SnapshotFiles
		case 'a':
			step.Notices = []string{sessions.SharedSnapshotNotice(number, number+1)}
		case 'b':
			step.Notices = steps[number-1].Notices
		}
		steps = append(steps, step)
	}
	return steps
}

func TestStarts(t *testing.T) {
	for letters, want := range map[string][]int{"xxx": {0, 1, 2}, "uxxr": {1, 2}, "uxruxxr": {4, 5}, "uabxlxr": {1, 3, 4}, "": nil, "uxrur": {1}} {
		starts, _ := chooseStarts(agentRun(letters), -1, false)
		var got []int
		for _, step := range starts {
			got = append(got, step.Number)
		}
		require.Equal(t, want, got, letters)
	}
}

func TestSamplesFromAnotherAddressAreKeptApart(t *testing.T) {
	var session sessions.Session
	session.Config.Agent = &sessions.ResidentAgent{ModelURL: "http://own"}
	identify := func(address, model string) (own, plain string) {
		own, plain, err := Experiment{Agent: Resident(nil, session, api.RunAgent{Model: model, Access: api.ModelAccess{URL: address}})}.identify()
		require.NoError(t, err)
		return own, plain
	}
	recorded, _ := identify("", "")
	same, _ := identify("http://own/", "")
	other, _ := identify("http://other", "")
	large, _ := identify("", "large")
	otherLarge, baseline := identify("http://other", "large")
	require.Equal(t, []string{recorded, recorded}, []string{same, baseline})
	require.NotEqual(t, recorded, other)
	require.NotEqual(t, large, otherLarge)
}

func TestFindingsInWords(t *testing.T) {
	for _, test := range []struct {
		letters string
		// Samples pass from the steps before this one.
		fault    int
		decisive *int
		summary  string
	}{
		{"uxxxxr", 3, new(3), "s@3 is the decisive step: 9 of 9 runs passed from just before, and 0 of 9"},
		{"uxabxr", 4, new(3), "with the other calls of its reply up to step 4"},
		{"uxlxxr", 4, nil, "within steps 3 to 4, which lack the snapshots"},
		{"uxxxxr", 0, nil, "fails from the start"},
		{"uxxxxr", 5, nil, "merely unlucky at the end"},
		{"uxxabr", 5, nil, "merely unlucky at the end"},
		{"uxxllxr", 5, nil, "still had its chance at step 3, and the later steps lack the snapshots"},
		{"uxxruxxr", 3, nil, "had lost its chance by step 5, and no earlier step was tried"},
	} {
		s := Study{session: sessions.Session{Name: "s"}, steps: agentRun(test.letters)}
		s.starts, _ = chooseStarts(s.steps, -1, false)
		for range 9 {
			for _, start := range s.starts {
				s.samples = append(s.samples, Sample{Step: start.Number, Verdict: map[bool]bisect.Verdict{true: bisect.Pass, false: bisect.Fail}[start.Number < test.fault]},
					Sample{Step: start.Number, Verdict: bisect.Skip})
			}
		}
		result := s.result()
		require.Contains(t, result.Summary, test.summary)
		require.Equal(t, test.decisive, result.DecisiveStep)
		require.Equal(t, result.Runs, result.Broken)
	}
}
