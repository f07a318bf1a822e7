package postmortem

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// browser is a headless Chromium, driven through the DevTools protocol on a pipe.
type browser struct {
	*testing.T
	commands *os.File
	replies  *bufio.Reader
	session  string
	calls    int
	// requests has the address of all that pages have asked for, and complaints what they logged or threw.
	requests, complaints []string
}

type params = map[string]any

func startBrowser(t *testing.T) *browser {
	program, err := exec.LookPath("chromium")
	if os.Getenv("STEPWIND_TEST_FULL") == "" {
		t.Skip("a real browser is slow to start: set STEPWIND_TEST_FULL=1")
	}
	require.NoError(t, err)
	theirCommands, commands, err := os.Pipe()
	require.NoError(t, err)
	replies, theirReplies, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, replies.SetReadDeadline(time.Now().Add(5*time.Minute)))
	profile, err := os.MkdirTemp("", "chromium")
	require.NoError(t, err)
	command := exec.Command(program, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--remote-debugging-pipe", "--user-data-dir="+profile)
	if os.Geteuid() == 0 {
		command.Args = append(command.Args, "--no-sandbox") // it does not start as root otherwise
	}
	command.ExtraFiles = []*os.File{theirCommands, theirReplies}
	require.NoError(t, command.Start())
	_, _ = theirCommands.Close(), theirReplies.Close()
	t.Cleanup(func() {
		_ = commands.Close() // which ends the browser
		_, _ = command.Wait(), replies.Close()
		_ = os.RemoveAll(profile) // its helpers may still be writing there
	})

	b := &browser{T: t, commands: commands, replies: bufio.NewReader(replies)}
	target := b.call("Target.createTarget", params{"url": "about:blank"}).Get("targetId").Str
	b.session = b.call("Target.attachToTarget", params{"targetId": target, "flatten": true}).Get("sessionId").Str
	for _, domain := range []string{"Network", "Log", "Runtime"} {
		b.call(domain+".enable", params{})
	}
	return b
}

func (b *browser) call(method string, arguments params) gjson.Result {
	b.Helper()
	b.calls++
	request := params{"id": b.calls, "method": method, "params": arguments}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	data, err := json.Marshal(request)
	require.NoError(b, err)
	_, err = b.commands.Write(append(data, 0))
	require.NoError(b, err)
	for {
		text, err := b.replies.ReadString(0)
		require.NoError(b, err)
		switch reply := gjson.Parse(text); reply.Get("method").Str {
		case "Network.requestWillBeSent":
			b.requests = append(b.requests, reply.Get("params.request.url").Str)
		case "Log.entryAdded", "Runtime.exceptionThrown":
			b.complaints = append(b.complaints, text)
		case "":
			require.Empty(b, reply.Get("error").Raw)
			return reply.Get("result")
		}
	}
}

func (b *browser) eval(expression string) string {
	return b.call("Runtime.evaluate", params{"expression": expression}).Get("result.value").String()
}

func (b *browser) until(expression string) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); b.eval(expression) != "true"; time.Sleep(20 * time.Millisecond) {
		require.True(b, time.Now().Before(deadline), "never true: %s\n%v", expression, b.complaints)
	}
}

func (b *browser) open(report *Report) (address string) {
	var page strings.Builder
	require.NoError(b, report.HTML(&page))
	file := filepath.Join(b.TempDir(), "report.html")
	require.NoError(b, os.WriteFile(file, []byte(page.String()), 0o644))
	b.call("Page.navigate", params{"url": "file://" + file})
	b.until(fmt.Sprintf("location.pathname == %q && document.readyState == 'complete'", file))
	return "file://" + file
}

func (b *browser) press(key string) {
	b.call("Input.dispatchKeyEvent", params{"type": "keyDown", "key": key})
}

func TestThePageInABrowser(t *testing.T) {
	b := startBrowser(t)
	const listed = "[...document.querySelectorAll('.step')].filter(s => s.checkVisibility()).map(s => s.id + (s.open ? '+' : '')).join(' ')"
	const matchInView = `{
		const line = matches[0].getBoundingClientRect();
		document.elementFromPoint(line.x + 1, line.y + 1).contains(matches[0].startContainer)
	}`
	opened := []string{b.open(build(t, story(t), Options{Timeline: true}, "fix"))}
	require.Equal(t, "A1 A2 A3+ A4", b.eval(listed))
	require.Equal(t, "true", b.eval(`{
		const box = document.querySelector("#A3 .output"), text = new Range();
		text.selectNodeContents(box);
		box.scrollHeight > box.clientHeight && text.getBoundingClientRect().bottom <= box.getBoundingClientRect().bottom
	}`), "a failure's output does not open at its end")

	b.press("/")
	b.call("Input.insertText", params{"text": "ttl = "})
	require.Equal(t, "A1+ A2", b.eval(listed))
	b.press("Enter")
	require.Equal(t, "A1+ A2+", b.eval(listed))
	require.Equal(t, "2 of 4 steps, match 2 of 3", b.eval("count.textContent"))

	b.eval("query.select()")
	b.call("Input.insertText", params{"text": "passed in"})
	require.Equal(t, "true", b.eval(matchInView), "the match at the end of a long output is not in view")

	b.eval("query.select()")
	b.call("Input.insertText", params{"text": "filler"})
	require.Equal(t, "true", b.eval(matchInView), "the match at the start of a long output is not in view")

	opened = append(opened, b.open(build(t, story(t), Options{Timeline: true}, "fix", "better")))
	b.eval(`document.querySelector('table a[href="#A4"]').click()`)
	b.until(listed + " == 'A1 A2+ A3 A4+ B1 B2+'")

	s, _ := awkward(t)
	report := build(t, s, Options{Timeline: true}, "<b>`a", "b")
	opened = append(opened, b.open(report))
	require.Equal(t, report.Title, b.eval("document.title"))
	require.Equal(t, "1", b.eval("document.querySelectorAll('img, i, script').length"))
	require.Contains(t, b.eval("document.body.innerText"), "</pre></script><script>")

	require.Equal(t, opened, b.requests)
	require.Empty(t, b.complaints)
}
