package main

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/jsonview"
	stored "github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

// Each half is one term of the search index, and is looked for on its own.
const firstHalf, secondHalf = "madeupfirsthalf", "madeupsecondhalf"

func requireNoSecret(t *testing.T, where, text string) {
	t.Helper()
	require.False(t, strings.Contains(text, firstHalf) || strings.Contains(text, secondHalf), "the secret is in %s: %.2000q", where, text)
}

// storedObjects returns every data object, decoded.
func (c cli) storedObjects() (all [][]byte) {
	db, err := sql.Open("sqlite", filepath.Join(c.Store.Dir(), "stepwind.db"))
	require.NoError(c.t, err)
	defer db.Close()
	rows, err := db.Query(`SELECT id FROM objects WHERE class = 0`)
	require.NoError(c.t, err)
	defer rows.Close()
	for rows.Next() {
		var id []byte
		require.NoError(c.t, rows.Scan(&id))
		data, err := c.Store.Get(stored.ID(id))
		require.NoError(c.t, err)
		all = append(all, data)
	}
	require.NoError(c.t, rows.Err())
	return all
}

// descendants returns the arguments of a process and of all below it.
func descendants(pid string) (arguments []string) {
	own, _ := os.ReadFile("/proc/" + pid + "/cmdline") // it may have ended
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, name := range stats {
		stat, _ := os.ReadFile(name)
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 1 && fields[1] == pid {
			arguments = append(arguments, descendants(filepath.Base(filepath.Dir(name)))...)
		}
	}
	return append(arguments, string(own))
}

func TestASecretIsStoredOnlyInFilesAndMemory(t *testing.T) {
	const value, marker = firstHalf + "-" + secondHalf, "[secret:KEY]"
	c := newCLI(t)
	require.Contains(t, c.try("new", "a", "--secret", "KEY").stderr, "KEY is not set")
	requireNoSecret(t, "a refusal", c.try("new", "a", "--secret", "KEY="+value).stderr)
	c.ok("run", "--backend", "gvisor", "-c", "true") // so the daemon's own environment lacks it
	t.Setenv("KEY", value)
	require.Contains(t, c.try("new", "a", "--backend", "gvisor", "--secret", "KEY", "--env", "COPY="+value).stderr, "--env COPY")
	c.ok("new", "a", "--backend", "gvisor", "--secret", "KEY", "--max-output", "2K", "--allow-host", "127.0.0.1:1", "--task", "use "+value)

	var streamed strings.Builder
	listener := api.Listener{Output: func(chunk sessions.Chunk) { streamed.Write(chunk.Data) }, Notice: func(text string) { streamed.WriteString(text) }}
	run := func(lang, code string) jsonview.Step {
		request := api.Exec{Lang: lang, Code: code, Agent: jsonview.Agent{Reasoning: "with " + value}, State: json.RawMessage(`["` + value + `"]`)}
		request.IdempotencyKey = fmt.Sprint(len(code))
		step, err := c.Exec(t.Context(), "a", request, listener)
		require.NoError(t, err)
		return step
	}
	require.Equal(t, marker+"\n", run("sh", `test "$KEY" = `+value+` && echo $KEY`).Stdout)
	require.Equal(t, marker, run("sh", `printf ${KEY%-*} >&2; sleep 0.1; echo other; printf -- -${KEY#*-} >&2`).Stderr)
	require.Contains(t, run("sh", `printf '%1008s%s%3000s%s%1008s' '' $KEY '' $KEY ''`).Stdout, "[secret]\n[stepwind: ")
	require.Contains(t, run("sh", `sh -c 'until test -e go; do sleep 0.02; done; echo $0; rm go; sleep 600; :' $KEY & sleep 0.2`).Trace.ProcessesStarted[0].Command, marker)
	require.Equal(t, marker+"\n", run("sh", `touch go; while test -e go; do sleep 0.02; done`).Background)
	require.Equal(t, "/"+marker, run("python", "import os, urllib.request as u\ntry: u.urlopen('http://127.0.0.1:2/' + os.environ['KEY'])\nexcept OSError: pass\n{'k': os.environ['KEY']}").Trace.Requests[0].Path)
	c.ok("note", "a", "it was "+value)
	c.ok("bundle", "a", "-o", filepath.Join(t.TempDir(), "clean"))

	exact, masked := "key="+value+"\n", "key="+strings.Repeat("*", len(value))+"\n"
	require.Equal(t, []jsonview.Finding{{Kind: "secret", Name: "KEY", In: "file", Path: "/workspace/.env", Line: 1}}, run("sh", `echo key=$KEY > .env`).Findings)
	requireNoSecret(t, "what was streamed", streamed.String())
	require.Equal(t, masked, c.ok("cat", "a", ".env"))
	require.Contains(t, c.try("patch", "a").stderr, "--reveal")
	require.Equal(t, exact, c.ok("cat", "a", ".env", "--reveal"))
	dir := t.TempDir()
	c.ok("export", "a", ".env", dir)
	exported, err := os.ReadFile(filepath.Join(dir, ".env"))
	require.NoError(t, err)
	require.Equal(t, exact, string(exported))
	for _, view := range []string{"diff a@0 a", "patch a", "blame a .env", "history a .env", "search key=", "log a --json", "log a --trace", "list --json", "export a --atif"} {
		requireNoSecret(t, view, c.ok(strings.Fields(view)...))
	}

	// It outlasts the daemon and the client's environment, in every way of going on.
	t.Setenv("KEY", "")
	require.NoError(t, c.Shutdown(t.Context()))
	c.ok("branch", "a@1", "b")
	c.ok("branch", "a", "cold", "--files-only")
	for _, session := range []string{"a", "b", "cold"} {
		require.Equal(t, marker+"\n", c.ok("exec", session, "--", "echo $KEY"))
	}
	c.Run("cold", "sh", `test "$(cat .env)" = "key=$KEY"`)

	status, err := c.Status(t.Context())
	require.NoError(t, err)
	arguments := descendants(fmt.Sprint(status.PID))
	require.Greater(t, len(arguments), 3)
	requireNoSecret(t, "a process's arguments", strings.Join(arguments, "\n"))
	for _, data := range c.storedObjects() {
		if string(data) != exact {
			requireNoSecret(t, "a data object", string(data))
		}
	}
	require.NoError(t, filepath.WalkDir(c.Store.Dir(), func(path string, entry fs.DirEntry, err error) error {
		// Files are in the packs and in the copies that machines read. Memory is in the packs and in the directories of live machines.
		if err == nil && (entry.Name() == "packs" || entry.Name() == "files" || entry.Name() == "machines" || entry.Name() == "tools") {
			return filepath.SkipDir
		} else if err == nil && entry.Type().IsRegular() && !strings.HasPrefix(entry.Name(), "stepwind.db") {
			data, _ := os.ReadFile(path) // it may have gone
			requireNoSecret(t, path, string(data))
		}
		return err
	}))
	// Closing the database's files here would drop this process's locks on them.
	database, err := exec.Command("sh", "-c", `cat "$0" "$0-wal"`, filepath.Join(c.Store.Dir(), "stepwind.db")).Output()
	require.NoError(t, err)
	requireNoSecret(t, "the database", string(database))

	file, other := filepath.Join(dir, "a.stepwind"), newCLI(t)
	refused := c.try("bundle", "a", "-o", file)
	require.Contains(t, refused.stderr, "a@7: secret KEY in /workspace/.env, line 1")
	require.NoFileExists(t, file)
	c.ok("bundle", "a", "-o", file, "--allow-secrets")
	other.ok("import", file)
	require.Equal(t, masked, other.ok("cat", "a", ".env"))
	require.Contains(t, other.try("bundle", "a", "-o", file).stderr, "--allow-secrets")
	other.ok("restore", "a", "--files-only")
	require.Equal(t, "[]\n", other.ok("exec", "a", "--", `echo "[$KEY]"`))

	for i, session := range []string{"a", "b", "cold"} {
		c.ok("rm", session)
		kept, err := os.ReadDir(filepath.Join(c.Store.Dir(), "secrets"))
		require.NoError(t, err)
		require.Len(t, kept, min(1, 2-i))
	}
}

func TestASecretIsHiddenInNamesAndAcrossColours(t *testing.T) {
	const value = firstHalf + "-" + secondHalf
	c, stars := newCLI(t), strings.Repeat("*", len(value))
	t.Setenv("KEY", value)
	require.Contains(t, c.try("new", "a", "--backend", "gvisor", "--secret", "KEY", "--label", value+"=1").stderr, `the label "[secret:KEY]"`)
	c.ok("new", "a", "--backend", "gvisor", "--secret", "KEY")
	require.Contains(t, c.try("tag", "a", value).stderr, `the tag "[secret:KEY]"`)
	require.Contains(t, c.try("break", "a", "--command", value).stderr, `the pattern "[secret:KEY]"`)

	c.ok("exec", "a", "--", `printf 'a \033[1;31m\033[K%s\033[m\033[K-%s z\n' ${KEY%-*} ${KEY#*-}`)
	require.Regexp(t, `a \*+ z`, c.ok("show", "a"))
	require.Contains(t, c.try("bundle", "a", "-o", filepath.Join(t.TempDir(), "a")).stderr, "a@1: secret KEY in stdout, line 1")

	c.ok("break", "a", "--path", "f")
	c.ok("exec", "a", "--", `mkdir d-$KEY; echo text > d-$KEY/f; ln -s $KEY link`)
	require.Contains(t, c.ok("break", "a"), "changed /workspace/d-[secret:KEY]/f")
	for _, view := range []string{"ls a", "ls a --json", "diff a@0 a", "diff a@0 a --json", "patch a", "history a d-" + value} {
		shown := c.ok(strings.Fields(view)...)
		requireNoSecret(t, view, shown)
		require.Contains(t, shown, "d-"+stars, view)
	}
	require.Contains(t, c.ok("blame", "a", "d-"+value+"/f"), "text")
	require.Contains(t, c.ok("ls", "a", "--reveal"), "d-"+value)
	for _, reply := range []string{"tag a t --json", "note a n --json", "snapshot delete a --json"} {
		requireNoSecret(t, reply, c.ok(strings.Fields(reply)...))
	}
	c.ok("new", "b", "--backend", "gvisor", "--secret", "KEY", "--task", sessionstest.Token())
	requireNoSecret(t, "exec", c.ok("exec", "b", "--json", "--", "mkdir d-$KEY"))
	require.NotContains(t, c.ok("stop", "b", "--json"), sessionstest.Token())
}

func TestCredentialsAreFlaggedAndMasked(t *testing.T) {
	c, token, sign := newCLI(t), sessionstest.Token(), sessionstest.MadeUp(8)
	server := &sdk.CommandTransport{Command: c.command("mcp", "--session", "a", "--backend", "gvisor", "--max-output", "2K")}
	agent, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), server, nil)
	require.NoError(t, err)
	defer agent.Close()
	call := func(tool string, arguments object) string {
		result, err := agent.CallTool(t.Context(), &sdk.CallToolParams{Name: tool, Arguments: arguments})
		require.NoError(t, err)
		require.False(t, result.IsError, "%v", result.Content[0])
		text := result.Content[0].(*sdk.TextContent).Text
		require.NotContains(t, text, sign)
		return text
	}
	acrossBlocks := strings.Repeat("\n", blob.BlockSize-20) + token + "\n"
	require.Contains(t, call("write_file", object{"path": "f", "content": acrossBlocks}), "GitHub token in /workspace/f")
	require.Contains(t, call("shell", object{"command": "tail -1 f | head -c 20; sleep 0.1; tail -c 21 f"}), token[:4]+"****")
	call("shell", object{"command": "printf '%1004s' ''; tail -1 f; printf '%3000s' ''"})
	call("shell", object{"command": "sh -c 'sleep 600; :' " + token + " & sleep 0.2"})
	call("python", object{"code": "[open('f').read().strip()]"})
	call("read_file", object{"path": "f", "line": blob.BlockSize - 20})
	call("history", object{})
	call("diff", object{})

	require.Contains(t, c.ok("log", "a"), "flagged: GitHub token in stdout, line 1")
	for _, view := range []string{"log a --json", "log a --trace", "show a@4", "diff a@0 a", "blame a f", "search " + token[:4], "export a --atif"} {
		require.NotContains(t, c.ok(strings.Fields(view)...), sign, view)
	}
	require.Contains(t, c.ok("show", "a@2", "--reveal"), token)
	require.Equal(t, acrossBlocks, c.ok("cat", "a", "f"), "a pipe gets a flagged file as it is")

	dir := t.TempDir()
	c.ok("branch", "a@0", "b")
	c.ok("compare", "a", "b", "--html", filepath.Join(dir, "report.html"))
	page, err := os.ReadFile(filepath.Join(dir, "report.html"))
	require.NoError(t, err)
	require.Contains(t, string(page), "********")
	require.NotContains(t, string(page), sign)

	c.Run("b", "sh", "echo "+token+" | tee .auth")
	c.Run("b", "sh", "tr 4 5 < .auth | tee next; mv next .auth")
	require.Contains(t, c.ok("diff", "b@1", "b@2"), "only a masked credential differs")

	script := filepath.Join(dir, "imported.sh")
	require.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\necho "+token+" > g\n"), 0o600))
	c.ok("import", script)
	require.Equal(t, "command", decode[jsonview.Step](t, c.ok("show", "imported", "--json")).Findings[0].In)
	require.NotContains(t, c.ok("show", "imported", "--json")+c.ok("rerun", "imported", "--name", "again", "--backend", "gvisor", "--json"), sign)
	require.Equal(t, token+"\n", c.ok("cat", "again", "g"), "a rerun runs the command, and not its mask")
}
