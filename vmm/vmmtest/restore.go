package vmmtest

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var restoreTrials = map[string]func(*testing.T, *Box){
	"memory and files go back together": func(t *testing.T, b *Box) {
		before := b.Run("value=old; echo old > f").Point
		b.Run("value=new; echo new > f; : > extra")
		require.Equal(t, "old old f\n", before.Restore(t).Run("echo $value $(cat f) *").Stdout)
	},

	"chained rounds keep the channel and the files": func(t *testing.T, b *Box) {
		rounds := b.times(200, 10)
		for i := range rounds {
			require.Equal(t, fmt.Sprintln(i+1), b.Run("n=$((n + 1)); echo $n > file$n; echo $n >> log; echo $n").Stdout)
			b = b.Reopen()
		}
		require.Equal(t, []string{fmt.Sprint(rounds), fmt.Sprint(rounds)}, strings.Fields(b.Run("cat file* | wc -l; wc -l < log").Stdout))
	},

	"forks keep apart": func(t *testing.T, b *Box) {
		count := b.times(1000, 200)
		common := b.Run("echo common > shared").Point
		forks := map[string]*Box{"left": common.Restore(t), "right": common.Restore(t)}
		for name, fork := range forks {
			fork.Exec(sh(fmt.Sprintf("(echo %[1]s >> shared; for i in $(seq %d); do echo %[1]s > %[1]s$i; done) &", name, count)))
		}
		for name, fork := range forks {
			step := fork.Run("wait; cat shared; ls | wc -l; cat left* right* 2>/dev/null | sort -u")
			require.Equal(t, []string{"common", name, fmt.Sprint(count + 1), name}, strings.Fields(step.Stdout))
			require.Len(t, contents(step), count+1)
		}
		require.Equal(t, "shared\n", b.Run("ls").Stdout)
	},

	"forks draw different random bytes": func(t *testing.T, b *Box) {
		common := b.Run("true").Point
		seen := map[string]bool{}
		for range 4 {
			fork := common.Restore(t)
			seen[fork.Exec(sh("head -c 16 /dev/urandom")).Stdout] = true
			fork.Close()
		}
		require.Len(t, seen, 4)
	},

	"the clock is current": func(t *testing.T, b *Box) {
		point := b.Run("true").Point
		time.Sleep(2 * time.Second)
		b = point.Restore(t)
		before := time.Now().Unix()
		now, err := strconv.ParseInt(strings.TrimSpace(b.Exec(sh("date +%s")).Stdout), 10, 64)
		require.NoError(t, err)
		require.GreaterOrEqual(t, now, before-1)
		require.LessOrEqual(t, now, time.Now().Unix()+1)
	},

	"a prepared machine does nothing until it is resumed": func(t *testing.T, b *Box) {
		point := b.Run("while :; do date +%s >> ticks; sleep 0.2; done &").Point
		b.Close()
		b = point.Prepare(t)
		paused := time.Now().Unix()
		time.Sleep(3 * time.Second)
		require.NoError(t, b.Resume(b.context()))
		ticks := b.Run("kill $!; date +%s >> ticks; cat ticks").Stdout
		require.NotContains(t, ticks, fmt.Sprint(paused+1))
		require.GreaterOrEqual(t, ticks[strings.LastIndexByte(ticks[:len(ticks)-1], '\n')+1:], fmt.Sprint(paused+2), "its clock is set when it resumes")
	},

	"open files carry on": func(t *testing.T, b *Box) {
		b.Run(`exec 5>>log; echo one >&5; echo hidden > gone; exec 6<gone; rm gone
			mkfifo fifo; cat fifo > from-fifo & mkdir -p dir/sub; mkdir doomed; cd doomed; rmdir ../doomed`)
		step := b.Reopen().Run(`cd /workspace; echo two >&5; echo through > fifo; wait; cat log - from-fifo <&6`)
		require.Equal(t, "one\ntwo\nhidden\nthrough\n", step.Stdout)
	},

	"a restored directory can be renamed": func(t *testing.T, b *Box) {
		b.need(t, "python3")
		b.Run("mkdir -p dir/sub; echo x > dir/sub/f")
		step := b.Reopen().python("import os; os.rename('dir', 'other')")
		require.Equal(t, "/workspace/dir/sub/f", step.Changed["/workspace/other/sub/f"].After.From)
	},

	"a server and a database carry on": func(t *testing.T, b *Box) {
		b.need(t, "python3")
		b.Run("echo served > page; python3 -m http.server 8000 --bind 127.0.0.1 >/dev/null 2>&1 &")
		point := b.python(`
import sqlite3, time, urllib.request
db = sqlite3.connect('db', isolation_level=None)
db.executescript('pragma journal_mode=wal; create table t(x); insert into t values (1)')
def fetch():
    return urllib.request.urlopen('http://127.0.0.1:8000/page').read()
while True:
    try: fetch(); break
    except OSError: time.sleep(0.05)`).Point
		for _, added := range []int{10, 20} {
			step := point.Restore(t).python(fmt.Sprintf("db.execute('insert into t values (%d)'); fetch(), db.execute('select sum(x) from t').fetchone()[0]", added))
			require.Equal(t, fmt.Sprintf("(b'served\\n', %d)\n", added+1), step.Stdout)
		}
	},

	"files alone boot a fresh machine": func(t *testing.T, b *Box) {
		point := b.Run("value=lost; echo kept > f; chmod 640 f; touch -d @1000000000 f; sleep 600 &").Point
		step := point.BootFiles(t).Run(`echo "[$value]"; cat f; stat -c '%a %Y' f`)
		require.Equal(t, "[]\nkept\n640 1000000000\n", step.Stdout)
		require.Empty(t, step.State.Processes)
		require.Empty(t, contents(step))
	},

	"a closed machine fails its calls": func(t *testing.T, b *Box) {
		b.Close()
		<-b.Done()
		require.Error(t, b.Err())
		require.Error(t, b.Guest().Ping(b.context()))
	},
}
