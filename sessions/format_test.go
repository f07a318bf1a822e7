package sessions_test

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/importer/replay"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/internal/codec/codectest"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
)

func blobOf(n byte) blob.Blob { return blob.Blob{Size: int64(n), Depth: 1, Root: object.ID{n}} }

func fileOf(n byte) tree.File {
	return tree.File{Kind: tree.Regular, Mode: 0o644, UID: 2, GID: 3, ModTime: 4, Content: blobOf(n), Target: "target", Link: 5}
}

// These values set every field that the first release had, and testdata/stored has the bytes that it gave them.
// Neither may change: a later field is left out while it is zero.
var (
	fullRecord = sessions.Record{
		Parent: "parent", Number: 1, Kind: sessions.KindExec, Lang: "sh", Command: "echo \xff", Subshell: true, Dir: "/dir",
		Started: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC), Duration: 2, ExitCode: new(3), TimedOut: true, Interrupted: true,
		Limits: []sessions.Limit{sessions.LimitDisk}, Notices: []string{"notice"},
		Output: sessions.Output{
			Stdout: sessions.Stream{Data: blobOf(1), Cut: 4, CutAt: 5}, Stderr: sessions.Stream{Data: blobOf(2)},
			Background: sessions.Stream{Data: blobOf(3)}, Order: blobOf(4),
		},
		Results: blobOf(5), Trace: blobOf(6), Running: blobOf(7), Tree: object.ID{8}, HasFiles: true,
		Counts: sessions.Counts{Created: 6, Modified: 7, Deleted: 8, Renamed: 9, Read: 10, BytesWritten: 11},
		Shared: []sessions.SharedView{{Path: "/shared", Space: "space", Version: 12, Written: 13, Private: true, Files: object.ID{9}, Seen: object.ID{10}}},
		Agent:  sessions.Agent{Prompt: "prompt", Reasoning: "reasoning", Reply: "reply", Model: "model", InputTokens: 14, OutputTokens: 15, CostUSD: 0.25},
		State:  sessions.State{Data: blobOf(11), Step: 16},
		Call:   sessions.Call{ID: "id", Tool: "tool", Arguments: blobOf(12), Replay: blobOf(13), Refused: true, Failed: true, Unfinished: true},

		Decision: sessions.Decision{Action: sessions.Edit, Reason: "reason", Held: 17, Original: "original", Message: "message"},
		Findings: []sessions.Finding{{Kind: "kind", Name: "name", In: "in", Path: "/path", Line: 18}},
		Masks:    []sessions.Mask{{Block: object.ID{14}, Start: 19, End: 20, Secret: true}},
	}
	fullDetails = sessions.Details{
		Config: sessions.Config{
			Backend: "backend", Image: "image", ImageID: "image id", CPUs: 1, Memory: 2, Disk: 3, Processes: 4, MaxOutput: 5,
			AllowHosts: []string{"host"}, Shared: []sessions.SharedPath{{Path: "/shared", Space: "space", Mode: "mode"}},
			WorkDir: "/work", User: "user", Env: []string{"A=b"}, Secrets: []string{"TOKEN"}, SecretsKey: "key", Kernel: "kernel",
		},
		Task: "task", Labels: map[string]string{"k": "v"}, Verdict: &sessions.Verdict{Pass: true, Score: new(0.5), Step: new(6)},
		Origin:   &sessions.Origin{Format: "format", Path: "/path", Key: "origin key", Timeout: 7, Caller: "caller", CallerStep: 8, Continues: true},
		SharedAs: "shared as", PulledAs: "pulled as",
	}
	fullRequests = []sessions.Request{{Method: "GET", Host: "host", Port: 1, Path: "/", Allowed: true, Status: 2, Reason: "reason", Sent: 3, Received: 4, Continued: true}}
	fullTrace    = sessions.Trace{
		Source: "host", Read: []string{"/read"}, Requests: fullRequests, RequestsOmitted: 5,
		Files:   []sessions.FileChange{{Path: "/to", From: "/from", Before: fileOf(1), After: fileOf(2), Replaced: new(fileOf(3)), Excerpt: true}},
		Shared:  []sessions.SharedUse{{Path: "/shared", Space: "space", Version: 6, Wrote: true, Private: true}},
		Started: sessions.Running{Processes: []sessions.Process{{PID: 7, Command: "command"}}},
		Ended:   sessions.Running{Ports: []sessions.Port{{Protocol: "tcp", Address: "::", Number: 8}}},
	}
	fullResumePoint = sessions.ResumePoint{Tree: object.ID{1}, Read: []string{"/read"}, Requests: fullRequests, Snapshot: &sessions.Snapshot{
		Parts: map[string]blob.Blob{"memory": blobOf(2)}, Backend: "backend", Tools: map[string]string{"guest": "hash"}, CPU: "cpu",
		ImageFiles: []sessions.ImageFile{{Path: "/lib", Size: 3, ModTime: 4}}, Foreign: true,
	}}
	fullResults = []sessions.Result{{Type: "type", Text: "text", JSON: []byte("{}"), PNG: []byte("png"), Table: &sessions.Table{
		Columns: []string{"column"}, IndexColumns: 1, Rows: [][]string{{"cell"}}, TotalRows: 2, TotalColumns: 3,
	}}}
	fullBreakpoints = sessions.Breakpoints{
		Pause: &sessions.Pause{Reason: "reason", Owner: "owner"}, Conditions: []sessions.Condition{{ID: 1, On: "on", Pattern: "pattern", Owner: "another"}},
	}
)

func TestStoredValuesKeepTheirBytes(t *testing.T) {
	for name, value := range map[string]any{
		"record": fullRecord, "details": fullDetails, "trace": fullTrace, "resume-point": fullResumePoint,
		"results": fullResults, "breakpoints": fullBreakpoints, "empty": []any{sessions.Record{}, sessions.Details{}, sessions.Trace{}, sessions.Snapshot{}, sessions.ResumePoint{}},
	} {
		t.Run(name, func(t *testing.T) {
			encoded, err := codec.Encode(value)
			require.NoError(t, err)
			text, err := os.ReadFile(filepath.Join("testdata", "stored", name+".hex"))
			require.NoError(t, err)
			require.Equal(t, strings.Join(strings.Fields(string(text)), ""), hex.EncodeToString(encoded))
			if name != "empty" {
				decoded := reflect.New(reflect.TypeOf(value))
				require.NoError(t, codec.Decode(encoded, decoded.Interface()))
				require.Equal(t, value, decoded.Elem().Interface())
			}
		})
	}
	id, _, err := fullRecord.Encode()
	require.NoError(t, err)
	require.Equal(t, "e5b7e3d315743783ee3e7f572ccaa00d", id)
}

func TestEveryStoredFieldNamesItsKey(t *testing.T) {
	require.Empty(t, codectest.UnnamedFields(fullRecord, fullDetails, fullTrace, fullResumePoint, fullResults, fullBreakpoints, tree.Entry{}, replay.Action{}),
		`give each a tag such as cbor:"Name,omitzero"`)

	type careless struct {
		Named   int `cbor:"Named"`
		Bare    int
		Options int `cbor:",omitzero" json:"options"`
	}
	require.Equal(t, []string{"sessions_test.careless.Bare", "sessions_test.careless.Options"}, codectest.UnnamedFields(map[string][]*careless{}))
}
