//go:build linux

package bench

import (
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/sessions/conversation/protocol"
	"github.com/stepwind/stepwind/sessions/conversation/scripted"
	"github.com/stepwind/stepwind/vmm"
)

const (
	// Only the first turns wait for the model, and are timed.
	timedTurns, allTurns = 12, 100
	modelTime            = 2 * time.Second
)

// agentProgram is a real agent. Outside the sandbox, it needs flags for what Stepwind would have set up.
type agentProgram struct {
	name, tool, argument string
	once                 []string
	outside              func(url string) []string
}

var agentPrograms = []agentProgram{
	{"claude", "Bash", "command", []string{"-p"}, func(string) []string { return []string{"--allowedTools=Bash"} }},
	{"codex", "exec_command", "cmd", []string{"exec"}, func(url string) []string {
		return []string{
			"--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox", "-c", "model_provider=bench", "-c", "analytics.enabled=false", "-c", "features.plugins=false",
			"-c", fmt.Sprintf(`model_providers.bench={name="bench",base_url="%s/v1",env_key="OPENAI_API_KEY"}`, url),
		}
	}},
}

// turns runs a command against a scripted model on loopback, and returns the times between its first requests.
// The command has an empty home and a made-up key, and its proxy is that same server, so it can reach nothing else.
func (p agentProgram) turns(b *testing.B, count int, command func(url string) []string) (s samples) {
	var mu sync.Mutex
	var last time.Time
	server := httptest.NewServer(&scripted.Model{Script: func(r scripted.Request) scripted.Answer {
		done := len(r.Results())
		if !r.HasTools || done == count {
			return scripted.Answer{Words: "Done."}
		}
		if done <= timedTurns {
			mu.Lock()
			if done > 1 { // the first call starts the agent's shell
				s = append(s, time.Since(last))
			}
			last = time.Now()
			mu.Unlock()
			time.Sleep(modelTime)
		}
		call := scripted.Call(p.tool, map[string]string{p.argument: fmt.Sprintf("echo %d >> notes; tail -n 20 notes", done)})
		return scripted.Answer{Words: "One more line.", Calls: []protocol.Call{call}}
	}})
	defer server.Close()
	args := command(server.URL)
	run := exec.Command(args[0], append(args[1:], "Take notes")...)
	run.Dir, run.Env = b.TempDir(), []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + b.TempDir(), "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "HTTPS_PROXY=" + server.URL, "NO_PROXY=127.0.0.1",
		"ANTHROPIC_API_KEY=made-up-key", "OPENAI_API_KEY=made-up-key", "ANTHROPIC_BASE_URL=" + server.URL, "OPENAI_BASE_URL=" + server.URL + "/v1",
	}
	output, err := run.CombinedOutput()
	require.NoError(b, err, "%s", output)
	require.Len(b, s, timedTurns-1, "%s", output)
	return s
}

func benchmarkAgents(b *testing.B, backend vmm.Backend) {
	for _, p := range agentPrograms {
		b.Run(p.name, func(b *testing.B) {
			if _, err := exec.LookPath(p.name); err != nil {
				b.Skipf("%s is not on PATH; .ci/run installs it from npm", p.name)
			}
			program := append([]string{p.name}, p.once...)
			outside := p.turns(b, timedTurns+1, func(url string) []string { return slices.Concat(program, p.outside(url)) })
			r := newRecorded(b, backend, workload{})
			inside := p.turns(b, allTurns+1, func(string) []string {
				return append([]string{r.Program, "agent", "--store", r.Store.Dir(), "--name", r.name, "--backend", backend.Info().Name, "--"}, program...)
			})
			t := newTable(fmt.Sprintf("%s: %s, with a model that takes %s", backend.Info().Name, p.name, modelTime))
			defer t.Flush()
			t.times("a turn on the host, not recorded", outside, "")
			t.times("a turn inside, recorded", inside, inside.against(outside, "that"))

			r.settle()
			steps, err := r.Store.Steps(r.head().Step.ID, 3, allTurns+2) // after the start, the prompt and the first call
			require.NoError(b, err)
			var stored int64
			for _, step := range steps {
				stored += step.Bytes + step.SnapshotBytes
			}
			stored /= allTurns
			inUse := r.memoryInUse(steps[allTurns/2].ID)
			t.figure(fmt.Sprintf("stored by each of %d turns", allTurns), termtext.Bytes(stored), fmt.Sprintf("%.1f%% of the %s of memory in use", 100*float64(stored)/float64(inUse), termtext.Bytes(inUse)))
		})
	}
}
