package main

import (
	"math/rand/v2"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/remote/remotetest"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

func TestRemoteOnS3(t *testing.T) {
	endpoint := remotetest.Start(t)
	t.Run("Recipe", func(t *testing.T) { followRecipe(t, "s3://"+remotetest.Bucket+"/ci") })
	t.Run("AKilledPushResumes", func(t *testing.T) { killPush(t, endpoint) })
}

func TestRecipeOnADirectory(t *testing.T) { followRecipe(t, t.TempDir()) }

// followRecipe runs the CI job of docs/sharing.md in one store, and its postmortem in another.
func followRecipe(t *testing.T, address string) {
	t.Setenv("RUNS", address)
	t.Setenv("BUILD", "41")
	job, laptop := newCLI(t), newCLI(t)
	scripts := job.blocks("sharing.md", "sh")
	script := scripts[slices.IndexFunc(scripts, func(block string) bool { return strings.Contains(block, "$BUILD") })]
	output, err := job.script("set -e\n" + script).CombinedOutput()
	require.ErrorAs(t, err, new(*exec.ExitError))
	require.Contains(t, string(output), "sent ")

	laptop.followPage("sharing.md", "sh")
	snapshot := func(ref string) any { return decode[object](t, laptop.ok("show", ref, "--json"))["snapshot"] }
	require.Equal(t, []any{"remote", "full"}, []any{snapshot("ci-41@1"), snapshot("ci-41@2")})
	laptop.ok("gc")
	laptop.ok("check")
}

func killPush(t *testing.T, endpoint string) {
	const size, address = 20 << 20, "s3://" + remotetest.Bucket + "/killed"
	sender, receiver := newCLI(t), newCLI(t)
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	sessionstest.Create(t, sender.Store, "early", sessionstest.Step{Command: "true"})
	sessionstest.Create(t, sender.Store, "large", sessionstest.Step{Write: map[string]string{"/workspace/f": string(noise)}})
	sender.ok("push", address, "early")

	// The first pack arrives, and the others are on their way when the process dies.
	var packs atomic.Int32
	midway, killed := make(chan bool, 8), make(chan struct{})
	proxy := remotetest.Proxy(t, endpoint, func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if request.Method != http.MethodPut {
			server.ServeHTTP(w, request)
			return
		}
		if packs.Add(1) == 1 {
			server.ServeHTTP(w, request)
			midway <- true
			return
		}
		midway <- true
		<-killed
		server.ServeHTTP(w, request) // with as much of the body as was sent
	})
	push := sender.command("push", address+"?endpoint="+proxy, "large")
	require.NoError(t, push.Start())
	exited := make(chan error, 1)
	go func() { exited <- push.Wait() }()
	for range 2 {
		select {
		case <-midway:
		case err := <-exited:
			close(killed)
			t.Fatal("the push ended by itself: ", err)
		}
	}
	require.NoError(t, push.Process.Kill())
	require.ErrorContains(t, <-exited, "killed")
	close(killed)

	listed := decode[[]object](t, receiver.ok("list", "--remote", address, "--json"))
	require.Equal(t, []any{1, "early"}, []any{len(listed), listed[0]["name"]})
	receiver.ok("pull", address, "early")
	require.Contains(t, receiver.try("pull", address, "large").stderr, "no session named")

	resumed := decode[object](t, sender.ok("push", address, "large", "--json"))
	require.Less(t, resumed["bytes"], float64(size-7<<20))
	receiver.ok("pull", address, "large")
	require.True(t, receiver.ok("cat", "large", "f") == string(noise))
	receiver.ok("check")
}

func TestAPullMovesOnASessionWithAMachine(t *testing.T) {
	a, b, dir := newCLI(t), newCLI(t), t.TempDir()
	a.Start("fix", "echo one > f; kept=one")
	a.ok("push", dir, "fix", "--with-memory")
	b.ok("pull", dir, "fix")
	require.Regexp(t, "--trust.*--files-only", b.try("exec", "fix", "--", "true").stderr)
	b.ok("pull", dir, "fix", "--trust")
	require.Equal(t, "one\n", b.ok("exec", "fix", "--", "echo $kept; echo two > f")) // so the daemon fetched the memory
	b.ok("push", dir, "fix")

	require.EqualValues(t, 1, decode[[]object](t, a.ok("pull", dir, "fix", "--json"))[0]["steps_added"])
	require.Equal(t, "two\n", a.ok("exec", "fix", "--", "cat f"))
}

func TestAPushRefusesCredentialsUnlessAllowed(t *testing.T) {
	c, dir := newCLI(t), t.TempDir()
	key := "-----BEGIN OPENSSH PRIVATE " + "KEY-----\n" + strings.Repeat("bWFkZSB1cCBmb3IgYSB0ZXN0", 8) + "\n-----END OPENSSH PRIVATE " + "KEY-----\n"
	sessionstest.Create(t, c.Store, "fix", sessionstest.Step{Write: map[string]string{"/workspace/id": key}})
	require.Contains(t, c.try("push", dir, "fix").stderr, "--allow-secrets")
	require.NoFileExists(t, dir+"/stepwind-remote")
	c.ok("push", dir, "fix", "--allow-secrets")
	require.Equal(t, exitUsage, c.try("push", "fix", "fix").code, "a session's name is no remote")
	require.Contains(t, c.try("pull", "fix", dir).stderr, "pull takes the REMOTE first")
}

func TestPruneDeletesOnlyWhatIsAskedFor(t *testing.T) {
	c, dir := newCLI(t), t.TempDir()
	for _, name := range []string{"old", "kept"} {
		sessionstest.Create(t, c.Store, name, sessionstest.Step{Command: name})
		c.ok("push", dir, name)
	}
	require.Contains(t, c.try("prune", dir, "--older-than", "0").stderr, "would delete every session")
	require.Contains(t, c.ok("prune", dir, "old", "--dry-run"), "would delete old\n")
	require.Equal(t, []any{"old"}, decode[object](t, c.ok("prune", dir, "old", "--older-than", "30d", "--json"))["sessions_deleted"])
	require.Len(t, decode[[]object](t, c.ok("list", "--remote", dir, "--json")), 1)
	newCLI(t).ok("pull", dir, "kept")
}
