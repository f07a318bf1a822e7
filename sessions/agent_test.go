package sessions

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/tree"
)

func TestHousekeepingIsFoldedButNeverTheWorkspace(t *testing.T) {
	config := Config{WorkDir: "/tmp/claude-0/project", Agent: &ResidentAgent{Housekeeping: []string{"/home/a[1]/.claude", "/tmp/claude-*"}}}
	dir, file := tree.File{Kind: tree.Dir}, tree.File{Kind: tree.Regular}
	kept := []FileChange{
		{Path: "/tmp/claude-0/project/main.go", After: file},
		{Path: "/tmp/claude-0/taken", From: "/tmp/claude-0/project/gone.go", After: file},
		{Path: "/tmp/other", After: dir},
	}
	folded := config.FoldHousekeeping(Trace{
		Files: append([]FileChange{
			{Path: "/home/a[1]", After: dir}, {Path: "/home/a[1]/.claude", After: dir}, {Path: "/home/a[1]/.claude/log", After: file}, {Path: "/tmp/claude-0/log", After: file},
		}, kept...),
		Read: []string{"/home/a[1]/.claude/CLAUDE.md", "/home/a[1]/.claudette"},
	})
	require.Equal(t, Trace{Files: kept, Read: []string{"/home/a[1]/.claudette"}, Housekeeping: 4}, folded)
	require.False(t, Config{}.IsHousekeeping("/tmp/claude-0"))
}

func TestAnAgentTravelsWithoutItsModelsAddress(t *testing.T) {
	agent := &ResidentAgent{Kind: "codex", ModelURL: "http://model", BaseURLs: map[string]string{"openai": "http://gateway"}}
	require.Equal(t, &ResidentAgent{Kind: "codex"}, agent.Portable())
	require.Equal(t, "http://model", agent.ModelURL)
}
