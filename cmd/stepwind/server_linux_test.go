package main

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
)

// selfSigned returns a file with a certificate for 127.0.0.1 and its key.
func selfSigned(t *testing.T) string {
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	pair := lender.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "pair.pem")
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	require.NoError(t, os.WriteFile(file, both, 0o600))
	return file
}

// background starts a command that prints JSON once it is ready, and returns that with a way to stop it.
func background(t *testing.T, command *exec.Cmd) (ready object, stop func()) {
	stdout, err := command.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	stop = sync.OnceFunc(func() {
		require.NoError(t, command.Process.Signal(syscall.SIGTERM))
		require.NoError(t, command.Wait())
	})
	t.Cleanup(stop)
	require.NoError(t, json.NewDecoder(stdout).Decode(&ready))
	return ready, stop
}

func TestALaptopWorksThroughAServer(t *testing.T) {
	host, pair, work := newCLI(t), selfSigned(t), t.TempDir()
	serving, stop := background(t, host.command("serve", "--json", "--listen", "0", "--tls-cert", pair, "--tls-key", pair))
	server := client.Server{URL: serving["url"].(string), TokenFile: serving["token_file"].(string), CAFile: pair}
	noStore := filepath.Join(t.TempDir(), "store")
	laptop := host.with("STEPWIND_HOME="+noStore, "STEPWIND_SERVER="+server.URL, "STEPWIND_CA="+pair, "STEPWIND_TOKEN_FILE="+server.TokenFile)
	viewer := laptop.with("STEPWIND_TOKEN_FILE=" + serving["read_token_file"].(string))
	refuses := func(c cli, message string, args ...string) {
		t.Helper()
		result := c.try(args...)
		require.NotZero(t, result.code, args)
		require.Contains(t, result.stderr, message, args)
	}

	require.NoError(t, os.WriteFile(filepath.Join(work, "state"), []byte("good\n"), 0o644))
	laptop.ok("new", "a", "--backend", "gvisor", "--workspace", work)
	require.Equal(t, "good\n", laptop.ok("exec", "a", "--", "cat state; python3 -m http.server 8000 >/dev/null 2>&1 & until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep .1; done"))
	laptop.ok("exec", "a", "--", "echo bad > state")
	laptop.ok("tag", "a@1", "fine")
	laptop.ok("rerun", "a", "--name", "b", "--edit", "2=echo good again > state")
	require.EqualValues(t, 2, decode[object](t, laptop.ok("bisect", "a", "--json", "--good", "1", "--", "grep good state"))["first_bad"])
	require.Contains(t, laptop.ok("compare", "a", "b", "--check", "grep good state"), "pass")
	require.Equal(t, "good\n", laptop.ok("retry", "a@1", "--name", "c", "--", host.Program+` exec "$STEPWIND_SESSION" -- cat state`))

	forwarding, stopForwarding := background(t, laptop.command("forward", "a@1", "8000", "--listen", "0", "--json"))
	response, err := http.Get(forwarding["url"].(string) + "state")
	require.NoError(t, err)
	served, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, "good\n", string(served))
	stopForwarding()

	c, err := client.Connect(server)
	require.NoError(t, err)
	keys := make(chan api.TerminalInput, 2)
	keys <- api.TerminalInput{Columns: 80, Rows: 24}
	keys <- api.TerminalInput{Keys: []byte("touch typed\rexit\r")}
	_, err = c.Terminal(t.Context(), "c", keys, api.Listener{})
	require.NoError(t, err)
	require.Contains(t, viewer.ok("log", "c"), "touch typed")

	const key = "a-value-to-hide"
	laptop.with("KEY="+key).ok("run", "--name", "s", "--backend", "gvisor", "--secret", "KEY", "-c", "echo $KEY > key")
	require.NotContains(t, viewer.ok("cat", "s", "key"), key)
	require.Contains(t, viewer.ok("cat", "s", "key", "--reveal"), key)
	refuses(viewer, "--allow-secrets", "bundle", "s", "-o", filepath.Join(work, "s.stepwind"))

	host.ok("daemon", "stop") // so that no snapshot is stored between two looks
	for _, line := range []string{
		"list --json", "log a --trace", "log a --json", "show a@fine --json", "ls a", "ls a /usr", "cat a@1 state", "cat a /bin/sh", "diff a b", "patch a b",
		"compare a b --json", "history a state", "blame a state", "search good --session a --json", "export a --atif", "snapshot list a --json", "image list",
	} {
		require.Equal(t, host.ok(strings.Fields(line)...), viewer.ok(strings.Fields(line)...), line)
	}
	viewer.ok("export", "b", ".", filepath.Join(work, "out"))
	require.FileExists(t, filepath.Join(work, "out", "state"))

	bundle, script := filepath.Join(work, "b.stepwind"), filepath.Join(work, "script.sh")
	viewer.ok("bundle", "b", "-o", bundle)
	laptop.ok("rm", "b")
	require.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\necho one\n"), 0o644))
	for _, existed := range []bool{false, true} {
		imported := decode[[]api.ImportedSession](t, laptop.ok("import", bundle, script, "--json"))
		require.Equal(t, []any{"b", existed, "script", existed}, []any{imported[0].Name, imported[0].Existed, imported[1].Name, imported[1].Existed})
	}
	require.Equal(t, "good again\n", host.ok("cat", "b", "state"))

	// A transcript grows, and the call that it ended on gets its result.
	whole, err := os.ReadFile("../../sessions/importer/testdata/claude.jsonl")
	require.NoError(t, err)
	lines, transcript := strings.SplitAfter(string(whole), "\n"), filepath.Join(work, "t.jsonl")
	require.NoError(t, os.WriteFile(transcript, []byte(strings.Join(lines[:(len(lines)-1)/2], "")), 0o644))
	laptop.ok("import", transcript)
	require.NoError(t, os.WriteFile(transcript, whole, 0o644))
	for _, existed := range []bool{false, true} {
		grown := decode[[]api.ImportedSession](t, laptop.ok("import", transcript, "--json"))[0]
		require.Equal(t, []any{"t.1", existed, new(2)}, []any{grown.Name, grown.Existed, grown.ForkStep})
	}

	runs, colleague := filepath.Join(work, "runs"), newCLI(t)
	viewer.ok("push", runs, "a")
	require.Contains(t, host.ok("push", runs, "a"), "up to date")
	refuses(viewer, "--allow-secrets", "push", runs, "s")
	colleague.ok("pull", runs, "a")
	require.Equal(t, "good\n", colleague.ok("cat", "a@fine", "state"))

	for _, line := range []string{"exec a -- true", "restore a@1", "note a text", "rm a", "pause a", "daemon stop", "import " + script, "forward a 8000 --listen 0"} {
		refuses(viewer, "this token is read-only", strings.Fields(line)...)
	}
	for _, line := range []string{"check", "doctor", "serve --listen 0", "image add x", "daemon run"} {
		refuses(laptop, "run it on the server's host", strings.Fields(line)...)
	}
	refuses(laptop, "never sends memory", "bundle", "a", "-o", bundle, "--with-memory")
	refuses(laptop, "stepwind image add", "new", "d", "--backend", "gvisor", "--image", work)
	refuses(laptop, "not both", "list", "--server", server.URL, "--store", noStore)
	refuses(laptop.with("STEPWIND_TOKEN_FILE=", "STEPWIND_TOKEN=wrong"), "refused the token", "list")
	refuses(laptop.with("STEPWIND_TOKEN_FILE=", "STEPWIND_TOKEN="), "needs a token", "list")
	refuses(laptop.with("STEPWIND_CA="), "--server-ca", "list")
	refuses(laptop, "use https://", "list", "--server", strings.Replace(server.URL, "https", "http", 1))
	stop()
	refuses(laptop, "check that `stepwind serve` is running", "list")
	require.NoDirExists(t, noStore)
}
