package vmmtest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm/guest"
)

func (b *Box) python(code string) Step {
	b.t.Helper()
	return b.succeed(guest.Python, code)
}

func (b *Box) node(code string) Step {
	b.t.Helper()
	return b.succeed(guest.Node, code)
}

var interpreterTrials = map[string]func(*testing.T, *Box){
	"python keeps everything across a restore": func(t *testing.T, b *Box) {
		b.need(t, "python3")
		b.python(`
import pickle, queue, threading
class Point:
    def __init__(self, x): self.x = x
def double(n): return 2 * n
log = open('log', 'w'); log.write('a'); log.flush()
inbox, outbox = queue.Queue(), queue.Queue()
worker = threading.Thread(target=lambda: outbox.put(double(inbox.get())), daemon=True)
worker.start()`)
		step := b.Reopen().python("log.write('b'); log.close(); inbox.put(pickle.loads(pickle.dumps(Point(21))).x)\noutbox.get()")
		require.Equal(t, "42\n", step.Stdout)
		require.Equal(t, "ab", step.Changed["/workspace/log"].After.Data)
		require.Empty(t, step.State.Processes, "interpreters are not listed")
	},

	"python awaits at the top level": func(t *testing.T, b *Box) {
		b.need(t, "python3")
		b.python("import asyncio\nqueue = asyncio.Queue()\ntotal = await asyncio.sleep(0, result=40)\ntask = asyncio.create_task(queue.get())")
		require.Equal(t, "42\n", b.python("queue.put_nowait(2)\ntotal + await task").Stdout, "a task lasts from step to step")
		require.Equal(t, "1\n", b.python("asyncio.run(asyncio.sleep(0, result=1))").Stdout, "a step with no await has no loop running")

		step := b.Exec(guest.Command{Lang: guest.Python, Code: "await asyncio.sleep(0)\n1 / 0"})
		require.Contains(t, step.Stderr, "ZeroDivisionError")
		require.NotContains(t, step.Stderr, "base_events", "the loop's frames are hidden")
		require.True(t, b.Record(b.briefly(guest.Python, "try: await asyncio.sleep(300)\nfinally: total = 0")).TimedOut)
		require.Equal(t, "0\n", b.python("await asyncio.sleep(0, result=total)").Stdout)
	},

	"python reports failures and goes on": func(t *testing.T, b *Box) {
		b.need(t, "python3")
		b.python("kept = 'yes'")
		for code, want := range map[string]struct {
			exitCode int
			stderr   string
		}{
			"def f():\n    return 1 / 0\nf()": {1, "line 2, in f\n    return 1 / 0"},
			"def broken(:":                    {1, "SyntaxError"},
			"input()":                         {1, "EOFError"},
			"raise SystemExit(4)":             {4, ""},
			"import sys; sys.stdout.close()":  {0, ""},
		} {
			step := b.Exec(guest.Command{Lang: guest.Python, Code: code})
			require.Equal(t, want.exitCode, step.ExitCode, code)
			require.Contains(t, step.Stderr, want.stderr)
			require.NotContains(t, step.Stderr, guest.Dir, "the driver's frames are hidden")
		}
		for _, code := range []string{"while True: pass", "import subprocess; subprocess.run(['sleep', '300'])"} {
			step := b.Record(b.briefly(guest.Python, code))
			require.True(t, step.TimedOut)
			require.Empty(t, step.State.Processes)
		}
		require.Equal(t, "'yes'\n", b.python("kept").Stdout)

		require.NotEmpty(t, b.Exec(guest.Command{Lang: guest.Python, Code: "import os; os._exit(9)"}).Result.Notices)
		require.Equal(t, "False\n", b.python("'kept' in globals()").Stdout)
	},

	"python follows the shell": func(t *testing.T, b *Box) {
		b.need(t, "python3")
		b.Run("export GREETING=hello")
		require.Equal(t, "hello\n", b.python("import os; os.system('echo $GREETING') or None").Stdout)
		b.Run("mkdir sub; cd sub; echo 'value = 7' > local.py")
		require.Equal(t, "7\n", b.python("import local; local.value").Stdout)
	},

	"node keeps everything across a restore": func(t *testing.T, b *Box) {
		b.need(t, "node")
		b.node(`
import { basename as base } from 'node:path';
const fs = require('fs'); let count = 20; const fd = fs.openSync('log', 'w');
class Point { constructor(x) { this.x = x } }
function double(n) { return 2 * n }`)
		b = b.Reopen()
		step := b.node("const one = await Promise.resolve(1); fs.writeSync(fd, base('/a/b')); new Point(double(count + one))")
		require.Equal(t, "Point { x: 42 }\n", step.Stdout)
		require.Equal(t, "b", step.Changed["/workspace/log"].After.Data)
		require.Equal(t, "2\nchild\n", b.node("const one = 2; console.log(one); void require('child_process').execSync('echo child', {stdio: 'inherit'})").Stdout)
		require.Equal(t, "'function'\n", b.node("typeof (await import('node:os')).cpus").Stdout)
		require.Equal(t, "import('a');\nimport b from 'b'\n", b.node("console.log(`import('a');\nimport b from 'b'`)").Stdout, "text is left alone")
	},

	"node reports failures and goes on": func(t *testing.T, b *Box) {
		b.need(t, "node")
		b.node("let kept = 'yes'")
		for code, want := range map[string]string{
			"function f() { throw new TypeError('bad') }\nf()": "TypeError: bad\n    at f (<step>:1",
			"await Promise.reject(new Error('later'))":         "Error: later",
			"let broken = (": "SyntaxError",
		} {
			step := b.Exec(guest.Command{Lang: guest.Node, Code: code})
			require.Equal(t, 1, step.ExitCode, code)
			require.Contains(t, step.Stderr, want)
			require.NotContains(t, step.Stderr, guest.Dir, "the driver's frames are hidden")
		}
		for _, code := range []string{"while (true);", "await new Promise(() => {})"} {
			require.True(t, b.Exec(b.briefly(guest.Node, code)).TimedOut)
		}
		require.Equal(t, "'yes'\n", b.node("kept").Stdout)
	},
}
