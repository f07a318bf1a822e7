package files

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
)

func TestASymlinkInPlaceOfADirectoryHasItsOwnRow(t *testing.T) {
	changes := []sessions.FileChange{
		{Path: "/workspace/d", Before: tree.File{Kind: tree.Dir}, After: tree.File{Kind: tree.Symlink, Target: "/etc"}},
		{Path: "/workspace/d/f", Before: tree.File{Kind: tree.Regular}},
	}
	require.Equal(t, []node{
		{path: "/workspace/d", label: "d", change: &changes[0]},
		{path: "/workspace/d", label: "d", inside: changes[1:], open: true},
		{path: "/workspace/d/f", label: "f", depth: 1, change: &changes[1], inside: changes[2:]},
	}, (&outline{workspace: "/workspace"}).build(changes, nil))
	require.Equal(t, 2, count(changes).Changed())
}
