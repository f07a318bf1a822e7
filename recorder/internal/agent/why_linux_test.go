package agent_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/why"
	"github.com/stepwind/stepwind/sessions/conversation/protocol"
	"github.com/stepwind/stepwind/sessions/conversation/scripted"
)

func TestSamplesTellARateLimitFromAFailure(t *testing.T) {
	var limited atomic.Bool
	script := replies([]string{"true"}, []string{"touch done"})
	u := newUser(t, func(r scripted.Request) scripted.Answer {
		if limited.Load() {
			return scripted.Answer{Status: http.StatusTooManyRequests, Words: "slow down"}
		}
		return script(r)
	})
	u.ok(u.small("--", task)...)
	capped := decode[why.Result](u, "retry", "a@1", "--samples", "1", "--max-calls", "1", "--check", "test -e done")
	require.Equal(t, []why.Sample{{Step: 1, Session: "a.from1.1", Verdict: "fail", Capped: true}}, capped.Samples)

	limited.Store(true)
	ran := u.try("retry", "a@1", "--samples", "1", "--max-calls", "3", "--check", "test -e done")
	require.Contains(t, ran.stderr, "not counted, as the model answered 429")
	require.Contains(t, ran.stderr, "no run could be judged")
}

func TestWhyFindsAPlantedFault(t *testing.T) {
	if os.Getenv("STEPWIND_TEST_FULL") == "" {
		t.Skip("it runs an agent of 30 steps some 30 times for each fault: set STEPWIND_TEST_FULL=1")
	}
	const steps = 30
	for _, fault := range []int{7, 18, 26} {
		t.Run(fmt.Sprint("at step ", fault), func(t *testing.T) {
			var mu sync.Mutex
			random, recording := rand.New(rand.NewPCG(1, uint64(fault))), true
			u := newUser(t, func(r scripted.Request) scripted.Answer {
				mu.Lock()
				defer mu.Unlock()
				command, chance := "true", 0.8
				if slices.ContainsFunc(r.Results(), func(r protocol.Result) bool { return strings.Contains(r.Text, "wrong") }) {
					chance = 0.05
				}
				switch step := len(r.Results()) + 2; { // the task is step 1
				case step > steps:
					recording = false
					return scripted.Answer{Words: "Done."}
				case step == fault && recording:
					command = "printf wrong"
				case step == steps && !recording && random.Float64() < chance:
					command = "touch done"
				}
				return scripted.Answer{Calls: []protocol.Call{scripted.Call("bash", map[string]string{"command": command})}}
			})
			u.ok(u.small("--", task)...)
			command := u.command("why", "a", "--check", "test -e done", "--jobs", "2")
			command.Cancel = nil // it may take longer than the patience of other tests
			output, err := command.CombinedOutput()
			require.NoError(t, err, "%s", output)
			require.Contains(t, string(output), fmt.Sprintf("a@%d is the decisive step", fault))
			t.Logf("%s", output)
		})
	}
}
