package tui

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
)

func open(t *testing.T, s sessions.Reader, refs ...string) *user {
	t.Helper()
	return start(t, Options{Reader: s, Refs: refs}, 130, 40)
}

func TestAnEmptyStoreExplainsHowToStart(t *testing.T) {
	open(t, sessionstest.Open(t)).sees("Nothing is recorded yet", "stepwind demo").press("enter").sees("No session is selected")
}

func TestAnEmptyStoreHasNoOtherPaneToFocus(t *testing.T) {
	s := sessionstest.Open(t)
	u := open(t, s).press("tab +").sees("Nothing is recorded yet").press("+")
	sessionstest.Create(t, s, "first", sessionstest.Step{Command: "true"})
	u.refresh().sees("1 Sessions").press("tab +").misses("1 Sessions")
}

func TestSessionsNestAndFilter(t *testing.T) {
	u := open(t, story(t)).sees("fix-auth ✗ exit 1 8", "╰─keep-db @5 exit 0 7", "no such table: tokens")
	u.press("/ k e e p").sees("fix-auth", "24 passed").misses("report")
	u.press("enter enter").sees("keep-db step 7 of 7")
	u.press("esc esc / z z").sees("No session matches").press("esc").sees("report")
}

func TestAnUnknownRefFailsBeforeAnythingIsDrawn(t *testing.T) {
	err := Run(t.Context(), Options{Reader: story(t), Refs: []string{"fix-ath"}, Output: new(strings.Builder)})
	if !errors.Is(err, sessions.ErrNotFound) || !strings.Contains(err.Error(), "fix-auth") {
		t.Fatalf("got %v", err)
	}
}

func TestOneCursorDrivesEveryPane(t *testing.T) {
	u := open(t, story(t), "fix-auth@6")
	u.sees("$ sh reset.sh", "┃ warning: removing data/app.db", "D data/app.db", "- ttl = 3600", "+ ttl = 0")
	u.press("4 [").sees("step 5 of 8", "reasoning The boundary is off by one.", "+ return token.age >= TTL")
	u.press("[ [").sees("▸ .venv/ +120").misses("mod7.py")
	u.press("[").sees("~ src/auth.py read", "1 def expired(token):")
}

func TestJumps(t *testing.T) {
	s := story(t)
	at, _ := sessions.Resolve(s, "fix-auth@2")
	if err := s.Update(func(tx *store.Tx) error { return tx.Tag(at, "read") }); err != nil {
		t.Fatal(err)
	}
	u := open(t, s, "fix-auth@0")
	u.press("f").sees("step 4 of").press("f").sees("step 8 of").press("f").sees("No later step failed")
	u.press("{").sees("step 6 of").press("T").sees("step 2 of", "@read").press("}").sees("step 3 of")
	u.press(":").answer("7").sees("step 7 of").press(":").answer("read").sees("step 2 of")
	u.press(":").answer("99").sees("its steps are 0 to 8").press(":").answer("report@1").sees("report step 1 of 1")
}

func TestWatchFindsTheLastWriter(t *testing.T) {
	u := open(t, story(t), "fix-auth").press("<").sees("No path is watched")
	u.press("w").answer("data/app.db").press("<").sees("step 6 of 8", "◉ data/app.db 2 of 2", "▌D data/app.db ◉")
	u.press("<").sees("step 1 of 8").press("<").sees("No earlier step changed /workspace/data/app.db")
}

func TestSearch(t *testing.T) {
	u := open(t, story(t), "fix-auth@0")
	u.press("/").answer("failed tests").sees("step 4 of", "1 of 1")
	u.press("/").answer("reset.log").sees("step 6 of").press("esc").misses("/reset.log 1")
	u.press("2 /").answer("warning").sees("/warning 1 of 1").press("/").answer("absent").sees("Nothing here matches")
}

func TestBranchesInTheGraph(t *testing.T) {
	u := open(t, story(t), "fix-auth@5").sees("├─╮ keep-db", "│ ● 6 sh reset.sh --keep-db")
	u.press("j j").sees("keep-db step 6 of 7").press("h").sees("├─▸ keep-db 2 steps").misses("--keep-db")
	u.press("enter").sees("keep-db step 7 of 7", "├─▸ fix-auth 3 steps")
}

func TestBrowserKeepsItsPlaceThroughTime(t *testing.T) {
	u := open(t, story(t), "fix-auth@6").press("d").sees("/workspace", ".venv/", "ttl = 0")
	u.press("[").sees("at step 5", "ttl = 3600").misses("logs/")
	u.press("/").answer("src").press("l").sees("/workspace/src", "age >= TTL").press("[").sees("age > TTL")
}

func TestPreviews(t *testing.T) {
	u := open(t, story(t), "report").sees(">>> import report", "100%", "PNG, 120 by 60", "▀▀▀").misses("50%")
	u.press("3 j p").sees("Up a lot, see the chart (chart.png).", "• south", "1 │ two")
	u.press("j").sees("region │ units", "south │ 1300")
	u.press("j").sees(`2 "units": [`).press("p").sees(`{"units":[12,1300]}`)
}

func TestComparison(t *testing.T) {
	u := open(t, story(t), "fix-auth", "keep-db")
	u.sees("First divergence: at step 6", "steps 1 to 5 are shared", "difference 1 of 3", "data/app.db deleted in A", `- path = ":memory:"`)
	u.press("n n").sees("difference 3 of 3", "+ 24 passed", "These steps made no files").press("n").sees("No later difference")
	u.press("t").sees("in total", "data/app.db").press("x").sees("A keep-db", "deleted in B", "difference 3 of 3")
	u.press("0 b").sees("Branch from keep-db@5").press("esc B").sees("fix-auth step 6 of 8").press("esc").sees("difference 1 of 3")
}

func TestMarksChooseWhatToCompare(t *testing.T) {
	u := open(t, story(t)).press("G c").sees("Mark one session")
	u.press("space g c").sees("report@1 with fix-auth@8")
	u.press("esc enter space [ [ space c").sees("fix-auth@8 with fix-auth@6")
}

func TestFollowingAnotherWriter(t *testing.T) {
	s := story(t)
	u := open(t, s, "fix-auth")
	sessionstest.Append(t, s, "fix-auth", step{Command: "echo nine"})
	u.refresh().sees("step 9 of 9").press("[")
	sessionstest.Append(t, s, "fix-auth", step{Command: "echo ten"})
	u.refresh().sees("step 8 of 10", "echo ten").press("L").sees("step 10 of 10")
}

func TestHelpRunsActionsAndExplainsRefusals(t *testing.T) {
	u := open(t, story(t), "fix-auth@0").press("E").sees("This step ran no command")
	u.press("?").sees("Next failed step").press("j enter").sees("step 1 of 8")
}

func TestRerunAndRetryHaveAKeyEach(t *testing.T) {
	u := open(t, story(t), "fix-auth@6").press("R").misses("Retry from").sees("skip").press("esc")
	u.send(tea.KeyPressMsg{Code: 'r', Mod: tea.ModCtrl})
	u.sees("Retry from fix-auth@6")
}

func TestAKeyThatDoesNotApplySaysSo(t *testing.T) {
	u := open(t, story(t)).press("r").sees("r does nothing here: ? lists the keys")
	u.press("enter p").sees("p does nothing here").press("%").misses("does nothing")
}

func TestDeletingASessionDropsItsMark(t *testing.T) {
	u := open(t, story(t)).press("G space k").sees("A report@1")
	u.env.Reader = without{u.env.Reader, "report"}
	u.refresh().misses("report@1").press("c").sees("fix-auth@8 with keep-db@7")
}

// without is a store from which a session has gone.
type without struct {
	sessions.Reader
	name string
}

func (w without) Sessions() ([]sessions.Session, error) {
	all, err := w.Reader.Sessions()
	return slices.DeleteFunc(all, func(s sessions.Session) bool { return s.Name == w.name }), err
}

func TestTheBrowserListsTheDirectoryThatItNames(t *testing.T) {
	u := open(t, story(t), "fix-auth@6").press("w").answer("data/app.db")
	u.press("< d h").sees("config.toml").press("<").sees("No earlier step", "/workspace/data", "app.db ◉").misses("config.toml")
}

func TestQuickJumpsAllCount(t *testing.T) {
	u := open(t, story(t), "fix-auth@0")
	u.Update(keyPress("}"))
	u.Update(keyPress("}"))
	u.press("}").sees("step 5 of 8")
}

func TestFileSearchesRepeat(t *testing.T) {
	u := open(t, story(t), "report").press("3 /").answer("es.").sees("▌ A notes.md")
	u.press("n").sees("▌ A sales.csv").press("N").sees("▌ A notes.md").press("esc n").sees("n does nothing here")
	u.press("d /").answer("es.").sees("▌A sales.csv").press("n").sees("▌A notes.md")
}

func TestMouse(t *testing.T) {
	u := open(t, story(t), "fix-auth")
	u.send(tea.MouseClickMsg{X: 10, Y: 5, Button: tea.MouseLeft})
	u.sees("step 3 of 8").press("3 l l l +")
	u.send(tea.MouseWheelMsg{X: 10, Y: 5, Button: tea.MouseWheelDown})
	if u.press("M"); u.View().MouseMode != tea.MouseModeNone {
		t.Error("the mouse is still captured")
	}
}

func TestLongOutputScrolls(t *testing.T) {
	var output strings.Builder
	for i := range 200_000 {
		fmt.Fprintf(&output, "line %d.\n", i)
	}
	s := sessionstest.Open(t)
	sessionstest.Create(t, s, "long", step{Command: "count", Stdout: output.String()})
	u := open(t, s, "long").sees("line 0.")
	u.send(tea.MouseWheelMsg{X: 100, Y: 5, Button: tea.MouseWheelDown})
	u.misses("line 0.").press("2 G").sees("line 199999.").press("/").answer("not shown").sees("o opens the output in the pager")
}

func TestWithoutColourEveryStateHasASign(t *testing.T) {
	u := start(t, Options{Reader: story(t), Refs: []string{"fix-auth@6"}, Environ: []string{"NO_COLOR=yes"}}, 100, 30)
	u.sees("┏━ 1 Timeline", ">● 6 sh reset.sh", "✗ 8 pytest -q exit 1", "┃ warning", "M config.toml", "- ttl = 3600")
	if colour := regexp.MustCompile(`\x1b\[[0-9;]*[349][0-9][0-9;]*m`).FindString(u.frame); colour != "" {
		t.Errorf("the frame has the colour %q", colour)
	}
}

func TestASCII(t *testing.T) {
	u := start(t, Options{Reader: story(t), Environ: []string{"STEPWIND_ASCII=1"}}, 100, 30)
	for _, keys := range []string{"", "enter [ [ 3 w", "?", "esc x", "esc c"} {
		if other := regexp.MustCompile(`[^\x00-\x7f]`).FindString(u.press(keys).frame); other != "" {
			t.Errorf("after %q the frame has %q", keys, other)
		}
	}
}

func TestStepShowsProcessesPortsAndRequests(t *testing.T) {
	s := sessionstest.Open(t)
	batch := s.Batch()
	defer batch.Close()
	var traced sessions.Record
	err := traced.SetTrace(batch, sessions.Trace{
		Started:  sessions.Running{Processes: []sessions.Process{{PID: 7, Command: "serve"}}, Ports: []sessions.Port{{Protocol: "tcp", Address: "::", Number: 80}}},
		Requests: []sessions.Request{{Method: "GET", Host: "example.test", Port: 80, Path: "/\x1b[2J"}},
	})
	if err := errors.Join(err, batch.Commit(func(*store.Tx) error { return nil })); err != nil {
		t.Fatal(err)
	}
	sessionstest.Create(t, s, "server", step{Command: "serve &", Edit: func(r *sessions.Record) { r.Trace = traced.Trace }})
	open(t, s, "server").sees("started serve (pid 7)", "listening tcp [::]:80", `request GET example.test:80/\x1b[2J (denied`)
}
