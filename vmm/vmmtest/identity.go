package vmmtest

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm/layer"
)

// newContents leaves out the files that were sent again as they were. A virtual machine cannot
// see a write through a name that is gone, so it sends every file that might have had one.
func newContents(step Step) map[string]string {
	now := contents(step)
	maps.DeleteFunc(now, func(path, data string) bool {
		before := step.Changed[path].Before
		return before.Kind == layer.File && before.Data == data
	})
	return now
}

// identityTrials are about a file staying the same file: across a restore, and when it loses a name.
var identityTrials = map[string]func(*testing.T, *Box){
	"inode numbers and times outlast restores": func(t *testing.T, b *Box) {
		const look = `stat -c '%n %d %i %h %s %y %z' . d d/* moved/* old link /etc/passwd /etc/group; ls -i d`
		b.Run(`mkdir d from; echo 1 >d/plain; echo 2 >tmp; mv tmp d/renamed; echo 3 >d/linked; ln d/linked from/twin
			echo 4 >old; touch -d @1000000000 old; ln -s old link; echo 5 >d/mode; echo '# more' >>/etc/group`)
		b.Run("mv from moved; chmod 600 d/mode")
		want := b.Run(look).Stdout
		b = b.Reopen()
		b.Run("echo new >/tmp/new") // it must not be given a number that is taken
		require.Equal(t, want, b.Run(look).Stdout)
		require.Equal(t, want, b.Reopen().Run(look+"; ! find . -samefile /tmp/new | grep .").Stdout)
	},

	"a change moves the time of change, even if the time of writing is put back": func(t *testing.T, b *Box) {
		const look = "stat -c %z f"
		before := b.Run("echo old >f; touch -d @1000000000 f; sleep 0.02; " + look).Stdout
		require.NotEqual(t, before, b.Reopen().Run("echo new >f; touch -d @1000000000 f; "+look).Stdout)
	},

	"a write through a name that is gone reaches the other": func(t *testing.T, b *Box) {
		point := b.Run("mkdir d; exec 5>tmp 6>>other; echo 1 >&5; ln tmp d/final; rm tmp; ln other kept; : >x; mv x other").Point
		for _, b := range []*Box{b, point.Restore(t)} {
			require.Equal(t, map[string]string{"/workspace/d/final": "1\n2\n", "/workspace/kept": "a\n"}, newContents(b.Run("echo 2 >&5; echo a >&6")))
			b.Run("true")
			step := b.Run("echo 3 >&5; exec 5>&-; cat d/final")
			require.Equal(t, []any{"1\n2\n3\n", map[string]string{"/workspace/d/final": "1\n2\n3\n"}}, []any{step.Stdout, newContents(step)})
		}
	},

	"so does a write through its mapping": func(t *testing.T, b *Box) {
		b.need(t, "python3")
		point := b.python("import mmap, os; f = open('tmp', 'w+b', 0); f.write(b'..'); m = mmap.mmap(f.fileno(), 0); f.close(); os.link('tmp', 'final'); os.remove('tmp')").Point
		for _, b := range []*Box{b, point.Restore(t)} {
			b.python("pass")
			require.Equal(t, "a.", contents(b.python("m[0] = 97"))["/workspace/final"])
			require.Equal(t, "ab", contents(b.python("m[1] = 98; m.close()"))["/workspace/final"])
		}
	},

	"hard links are counted and kept together after either kind of start": func(t *testing.T, b *Box) {
		point := b.Run("mkdir a b c; echo 1 >a/f; ln a/f b/f; ln a/f c/f").Point
		for _, b := range []*Box{point.Restore(t), point.BootFiles(t)} {
			step := b.Run("stat -c %h a/f; echo 2 >>a/f; rm a/f")
			require.Equal(t, "3\n", step.Stdout)
			require.Equal(t, map[string]string{"/workspace/a/f": "gone", "/workspace/b/f": "1\n2\n", "/workspace/c/f": "1\n2\n"}, contents(step))
			require.Equal(t, "2\n", b.Reopen().Run("test b/f -ef c/f && stat -c %h c/f").Stdout)
		}
	},

	"deleted files carry on, whatever they came from": func(t *testing.T, b *Box) {
		group := b.Run("echo recorded >old; cat /etc/group").Stdout
		b = b.Reopen()
		b.Run("exec 5<old 6</etc/group 7>new 8<new; echo 1 >&7; rm old /etc/group new")
		b = b.Reopen()
		require.Empty(t, contents(b.Run("echo 2 >&7")))
		b.Run("true")
		require.Equal(t, "recorded\n"+group+"1\n2\n", b.Reopen().Run("cat <&5; cat <&6; cat <&8").Stdout)
	},
}

// largeDeletedFile checks that a file which is open but has no name takes disk, and not memory.
func (s Suite) largeDeletedFile(t *testing.T) {
	s.Spec.Memory, s.Spec.Disk = 128<<20, 256<<20
	b := s.Boot(t)
	b.Run("yes 1234567 | head -c 160M >t; exec 5<t; rm t")
	require.Empty(t, b.Run("true").State.Breaches)
	b = b.Reopen()
	step := b.Run("wc -c </proc/$$/fd/5; tail -c 8 /proc/$$/fd/5")
	require.Equal(t, []string{"167772160", "1234567"}, strings.Fields(step.Stdout))
	require.Empty(t, step.State.Breaches)

	require.Contains(t, b.Exec(sh("head -c 160M /dev/zero >second; rm second")).Stderr, "No space left", "it still counts against the disk")
	b.Exec(sh("exec 5<&-"))
	require.Zero(t, b.Exec(sh("head -c 160M /dev/zero >second")).ExitCode, "until it is closed")
}
