package inspect_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/inspect"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/secret"
	"github.com/stepwind/stepwind/sessions/tree"
)

// BenchmarkFlag does what the recorder does for a step that prints 8 KiB and writes files of that size.
func BenchmarkFlag(b *testing.B) {
	text, err := os.ReadFile("inspect.go")
	require.NoError(b, err)
	text = text[:8<<10]
	secrets, err := secret.NewSet(map[string]string{"KEY": "made-up-for-a-benchmark"})
	require.NoError(b, err)
	objects := object.Map{}
	var record sessions.Record
	record.Output.Stdout.Data, err = blob.Store(objects, text)
	require.NoError(b, err)
	for _, files := range []int{1, 20_000} {
		var trace sessions.Trace
		for i := range files {
			path := fmt.Sprintf("/workspace/node_modules/package/lib/%d.js", i)
			content := blob.Blob{Size: int64(len(text)), Root: object.Sum([]byte(path))}
			trace.Files = append(trace.Files, sessions.FileChange{Path: path, After: tree.File{Kind: tree.Regular, Content: content}})
		}
		b.Run(fmt.Sprint(files, "_files"), func(b *testing.B) {
			for b.Loop() {
				inspector := inspect.New(b.Context(), objects, secrets)
				for _, change := range trace.Files {
					inspector.See(0, text)
					inspector.Seen(change.After.Content)
				}
				require.NoError(b, inspector.Flag(&record, trace))
			}
		})
	}
}
