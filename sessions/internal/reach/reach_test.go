package reach_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/internal/reach"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
)

// references lists the fields of a type, at any depth, that can refer to an object.
func references(t reflect.Type, name string) (found []string) {
	switch {
	case t == reflect.TypeFor[blob.Blob](), t == reflect.TypeFor[object.ID]():
		return []string{name}
	case slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map}, t.Kind()):
		return references(t.Elem(), name)
	case t.Kind() == reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() {
				found = append(found, references(field.Type, name+"."+field.Name)...)
			}
		}
	}
	return found
}

// A reference that the walk does not know would be left out of bundles, and freed by gc.
func TestTheWalkKnowsEveryReference(t *testing.T) {
	// Masks only point into blobs that are reached anyway.
	others := []string{".Tree", ".Shared.Files", ".Shared.Seen", ".Masks.Block"}
	inRecord := references(reflect.TypeFor[sessions.Record](), "")
	require.Subset(t, inRecord, others)
	require.Len(t, inRecord, len(sessions.Record{}.Blobs())+len(others), "Record.Blobs must list every blob")
	for value, want := range map[reflect.Type][]string{
		reflect.TypeFor[sessions.Trace]():       {".Files.Before.Content", ".Files.After.Content", ".Files.Replaced.Content"},
		reflect.TypeFor[tree.Entry]():           {".File.Content", ".Original.Content"},
		reflect.TypeFor[sessions.ResumePoint](): {".Tree", ".Snapshot.Parts"},
		reflect.TypeFor[sessions.Details]():     nil,
		reflect.TypeFor[sessions.Result]():      nil,
	} {
		require.Equal(t, want, references(value, ""), "teach the walk about %s", value)
	}
}

func TestAFileThatHoldsANodesBytesHidesNothing(t *testing.T) {
	objects := object.Map{}
	file := func(data []byte) tree.File {
		content, err := blob.Store(objects, data)
		require.NoError(t, err)
		return tree.File{Kind: tree.Regular, Content: content}
	}
	var entries []tree.Entry
	for i := range 200 {
		entries = append(entries, tree.Entry{Path: fmt.Sprint("/f", i), File: file(fmt.Append(nil, i)), Original: new(file(fmt.Append(nil, -i)))})
	}
	root, err := tree.Apply(objects, object.ID{}, entries)
	require.NoError(t, err)
	decoy, err := tree.Apply(objects, object.ID{}, []tree.Entry{{Path: "/copy", File: file(objects[root])}})
	require.NoError(t, err)

	seen := map[object.ID]bool{}
	walker := reach.Walker{Objects: [2]object.Getter{objects}, Visit: func(ref reach.Ref) error { seen[ref.ID] = true; return nil }}
	require.NoError(t, walker.Step(sessions.Record{Tree: decoy}))
	require.NoError(t, walker.Step(sessions.Record{Tree: root}))
	require.Len(t, seen, len(objects))
}
