//go:build linux

package tui

import (
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/tui/internal/picture"
)

const (
	clearLine = "\x15"
	interrupt = "\x03"
	// demoFix makes the demo's test pass.
	demoFix = `while IFS=, read -r item cents; do sed -i "/,$item,.*,$/s/$/$cents/" data/orders.csv; done < data/prices.csv` + "\n" +
		`sed -i 's/total + cents/total + quantity * cents/' report.sh`
)

func TestDebuggingTheDemo(t *testing.T) {
	d := recordertest.NewDaemon(t)
	w := launch(t, d, usual, "demo", "--backend", "gvisor", "--no-why").sees("demo step 6 of 10")
	w.types("f").sees("demo step 9 of 10", "got '6 orders")
	w.types("wdata/orders.csv\r<").sees("demo step 6 of 10", "◉ data/orders.csv", "- 1003,teapot")
	w.types("[").sees("demo step 5 of 10", "5 prices in memory").types("b").sees("Branch from demo@5").types(clearLine+"mine\r").sees("Branched mine from demo@5", "mine step 5 of 5", "5 prices in memory")

	w.types("x").sees("Runs as step 6 of mine")
	if strings.Contains(w.read(w.emulator.String), "[python]") {
		w.types("\t\t").sees("[sh]")
	}
	w.types(demoFix+"; sh test.sh\r").sees("Recorded mine@6", "PASS: 8 orders")
	w.types("c").sees("First divergence", "steps 1 to 5 are shared", "B mine", "data/orders.csv")
	require.NoError(t, w.types("q").exits())
}

func TestRestoringAndEditing(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("a", "v=one", "v=two", "echo first-$v")
	w := launch(t, d, usual, "open", "a@3").sees("first-two", "● live")
	w.types("E").sees("Edit a@3").types("-edited\r").sees("Recorded a-at2@3", "first-two-edited")
	w.types(":a@1\r").sees("a step 1 of 3", "$ v=one").types("r").sees("Steps 2 to 3 are").types("y").sees("the later steps are kept as a.1")
	w.types("xecho now-$v\r").sees("Recorded a@2", "now-one")
	w.types("mgood\r").sees("Tagged a@2", "@good").types("aworth keeping\r").sees("✎ worth keeping")

	w.types("xecho wait$((1+1)); sleep 600\r").sees("wait2", "running").types("q").sees("still running").types("n"+interrupt).sees("Recorded a@3", "interrupted")
	w.types("s").sees("a:/workspace").types("echo shell-$v\r").sees("shell-one").types("exit\r").sees("The shell recorded 1 step in a", "a step 4 of 4")
	require.NoError(t, w.types("q").exits())
}

func TestManagingSessions(t *testing.T) {
	d := recordertest.NewDaemon(t)
	w := launch(t, d, usual).sees("Nothing is recorded yet")
	status, err := d.Status(t.Context())
	require.NoError(t, err)
	require.Zero(t, status.PID, "looking started a daemon")

	w.types("nbad/name\r").sees("may not hold @ or /").types(clearLine+"a /no/such/image\r").sees("Error", "/no/such/image").types("\r")
	w.types("na\r").sees("Started a", "a step 0 of 0").types("\x1b").sees("1 live")
	w.types("vp").sees("✓ pass").types("S").sees("Stopped a", "0 live")
	w.types("D").sees("This cannot be undone").types("y").sees("Deleted a", "Nothing is recorded yet")
	require.NoError(t, w.types(interrupt).exits())
}

func TestWatchingAnAgent(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("agent", "true")
	w := launch(t, d, usual, "open", "agent").sees("● live, following")
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		d.Run("agent", "sh", "for i in 1 2 3 4 5 6 7 8 9 10 11 12; do echo tick$i; sleep 0.25; done; echo done >result")
	}()
	w.until("output while the step runs", func() bool {
		screen := w.read(w.emulator.String)
		return strings.Contains(screen, "tick1") && strings.Contains(screen, "Files show once the step has ended")
	})
	<-ended
	require.NoError(t, w.sees("agent step 2 of 2", "A result", "exit 0").types("q").exits())
}

func TestHandingOff(t *testing.T) {
	d := recordertest.NewDaemon(t)
	d.Start("a", `printf 'out\033]0;title\aput\n'; echo contents >file`)
	dir := t.TempDir()
	l := usual
	l.env = []string{"PAGER=cat >" + dir + "/paged <", "VISUAL=exit 3;"}
	w := launch(t, d, l, "open", "a").sees("+ contents").types("o")
	w.until("safe text in the pager", func() bool {
		paged, _ := os.ReadFile(filepath.Join(dir, "paged"))
		return string(paged) == "output\n" && strings.Contains(w.read(w.emulator.String), "Timeline")
	})
	w.types("4y").sees("Copied the diff").types("py").sees("Copied the contents").until("the clipboard", func() bool {
		return strings.Contains(w.read(w.received.String), "\x1b]52;c;"+base64.StdEncoding.EncodeToString([]byte("contents\n")))
	})
	w.types("e").sees("Error", "exit status 3").types("\r")
	require.NoError(t, w.types("q").exits())
	require.NotContains(t, w.received.String(), "\x1b]0;title")
}

var pictures = flag.String("pictures", "", "write the README's pictures to this `directory`")

func TestPictures(t *testing.T) {
	if *pictures == "" {
		t.Skip("`make pictures` runs this")
	}
	d := recordertest.NewDaemon(t)
	require.NoError(t, launch(t, d, usual, "demo").sees("Could we have found").sees("from step 6: fail").sees("demo step 6 of 10").types("q").exits())
	require.NoError(t, os.MkdirAll(*pictures, 0o755))
	for theme, colours := range map[string]struct {
		look
		picture.Palette
	}{"dark": {look{112, 28, dark, nil}, picture.Dark}, "light": {look{112, 28, light, nil}, picture.Light}} {
		w := launch(t, d, colours.look, "open", "demo@6")
		save := func(name string) {
			time.Sleep(time.Second) // for every pane to have been drawn
			svg := picture.SVG(w.read(w.emulator.Render), colours.width, colours.Palette)
			require.NoError(t, os.WriteFile(filepath.Join(*pictures, name+"-"+theme+".svg"), []byte(svg), 0o644))
		}
		w.sees("- 1003,teapot").types("3w1").sees("◉ data/orders.csv")
		save("timeline")
		w.types("c").sees("First divergence")
		save("comparison")
		require.NoError(t, w.types("q").exits())
	}
	recordTour(t, launch(t, d, look{112, 28, dark, nil}, "open", "demo@9"), 112)
}

// recordTour debugs the demo, and saves its screens as one moving picture.
func recordTour(t *testing.T, w *window, width int) {
	var frames []string
	shoot := func(caption string) {
		time.Sleep(time.Second) // for every pane to have been drawn
		frames = append(frames, fmt.Sprintf("\x1b[1;7;34m %-*s\x1b[m\n\n%s", width-1, fmt.Sprint(len(frames)+1, ". ", caption), w.read(w.emulator.Render)))
	}
	w.sees("demo step 9 of 10", "got '6 orders")
	shoot("An agent's run ends with a failing test. Two orders are missing.")
	w.types("wdata/orders.csv\r<").sees("demo step 6 of 10", "- 1003,teapot")
	shoot("Jump back to the last step that changed the orders. Here the agent deleted them.")
	w.types("[b").sees("Branch from demo@5").types(clearLine + "mine\r").sees("mine step 5 of 5")
	shoot("Branch from the step before. The sandbox comes back, with its files and its running programs.")
	w.types("x").sees("Runs as step 6 of mine")
	if strings.Contains(w.read(w.emulator.String), "[python]") {
		w.types("\t\t").sees("[sh]")
	}
	w.types(demoFix).sees("quantity * cents/' report.sh")
	shoot("Try something else from there.")
	w.types("\r").sees("Recorded mine@6").types("xsh test.sh\r").sees("Recorded mine@7", "PASS: 8 orders")
	shoot("Now the test passes.")
	w.types("c").sees("First divergence")
	shoot("Compare the two runs, step by step.")
	require.NoError(t, w.types("q").exits())
	require.NoError(t, os.WriteFile(filepath.Join(*pictures, "tour.svg"), []byte(picture.Animation(frames, 5, width, picture.Dark)), 0o644))
}
