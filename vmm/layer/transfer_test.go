package layer

import (
	"bytes"
	"errors"
	"io"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// runs is content with a byte at each of its offsets.
type runs []int64

func (r *runs) Next() (offset int64, data []byte, err error) {
	if len(*r) == 0 {
		return 0, nil, io.EOF
	}
	offset, *r = (*r)[0], (*r)[1:]
	return offset, []byte{1}, nil
}

func encoded(t testing.TB, entry Entry, content Content) []byte {
	var sent bytes.Buffer
	s := wire.NewStream(&sent)
	require.NoError(t, Send(s, func(sink Sink) error { return sink(entry, content) }))
	require.NoError(t, SendReport(s, Report{Read: []string{entry.Path}, Notices: []string{"said"}}))
	return sent.Bytes()
}

func TestMalformedEntriesAreRefused(t *testing.T) {
	refused := func(entry Entry, content Content) {
		t.Helper()
		err := Receive(wire.NewStream(bytes.NewBuffer(encoded(t, entry, content))), func(Entry, Content) error { return nil })
		require.ErrorContains(t, err, "malformed", "%.100v", entry)
	}
	for _, name := range []string{"", "/", "a", "../a", "/../a", "/a/../../b", "/a/", "//a", "/a\x00", strings.Repeat("/a", MaxDepth+1), "/" + strings.Repeat("a", MaxPathLength)} {
		refused(Entry{Path: name, Kind: Dir}, nil)
	}
	refused(Entry{Path: "/a", Kind: File, From: "../b"}, nil)
	refused(Entry{Path: "/a", Kind: File, Size: -1}, nil)
	refused(Entry{Path: "/a", Kind: Device + 1}, nil)
	refused(Entry{Path: "/a", Kind: Dir, Size: 1}, &runs{0})
	for _, content := range []runs{{-2}, {2}, {1, 0}, {0, 0}, {1<<63 - 1}} {
		refused(Entry{Path: "/a", Kind: File, Size: 2}, &content)
	}
}

func FuzzReceive(f *testing.F) {
	f.Add(encoded(f, Entry{Path: "/a/b", Kind: File, Size: 1 << 40, Link: 7, From: "/c"}, &runs{0, 1 << 20}))
	f.Add(encoded(f, Entry{Path: "/l", Kind: Symlink, Target: "../..", Original: true}, nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		requireClean := func(name string) {
			require.True(t, name != "/" && name == path.Join("/", name) && !strings.Contains(name, "\x00"), "%q", name)
		}
		s := wire.NewStream(bytes.NewBuffer(data))
		_ = Receive(s, func(entry Entry, content Content) error {
			requireClean(entry.Path)
			for end := int64(0); content != nil; {
				offset, run, err := content.Next()
				if errors.Is(err, io.EOF) {
					break
				} else if err != nil {
					return err
				}
				require.GreaterOrEqual(t, offset, end)
				end = offset + int64(len(run))
				require.True(t, offset < end && end <= entry.Size)
			}
			return nil
		})
		report, _ := ReceiveReport(s)
		for _, name := range report.Read {
			requireClean(name)
		}
	})
}
