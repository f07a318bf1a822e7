package apply

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTextMergesAsGitMergesIt(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git, which these results are compared with, is not installed")
	}
	random, dir, conflicts := rand.New(rand.NewPCG(1, 2)), t.TempDir(), 0
	for round := range 60 {
		newline := []string{"\n", "\r\n"}[round%2]
		text := func(side string, odds int) string {
			var lines strings.Builder
			for i := range 12 {
				switch choice := random.IntN(odds); {
				case side == "" || choice > 3:
					fmt.Fprint(&lines, "line ", i, newline)
				case choice == 1:
					fmt.Fprint(&lines, side, i, newline)
				case choice == 2:
					fmt.Fprint(&lines, "line ", i, newline, side, i, newline)
				case choice == 3:
					fmt.Fprint(&lines, "both ", i, newline)
				}
			}
			return lines.String()
		}
		texts := map[string]string{"base": text("", 1), "ours": text("ours", 30), "theirs": text("theirs", 30)}
		for name, text := range texts {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		}
		git := exec.Command("git", "-c", "merge.conflictStyle=merge", "merge-file", "-p", "-L", "yours", "-L", "base", "-L", "fix@1", "ours", "base", "theirs")
		git.Dir = dir
		want, conflict := git.Output()
		merged, clean, err := mergeText(t.Context(), texts["base"], texts["ours"], texts["theirs"], "fix@1")
		require.NoError(t, err)
		require.Equal(t, conflict == nil, clean, texts)
		if strings.Count(string(merged), "<<<<<<<") <= 1 { // git joins conflicts that are close together
			require.Equal(t, string(want), string(merged), texts)
		}
		if !clean {
			conflicts++
		}
	}
	require.InDelta(t, 30, conflicts, 25)
}

func TestMarkersStartTheirOwnLines(t *testing.T) {
	merged, _, err := mergeText(t.Context(), "a", "b", "c", "fix@1")
	require.NoError(t, err)
	require.Equal(t, "<<<<<<< yours\nb\n=======\nc\n>>>>>>> fix@1\n", string(merged))
}

func TestConvertedLineEndsAreNoConflict(t *testing.T) {
	for _, c := range [][4]string{ // base, ours, theirs, merged
		{"a\nb\nc\n", "A\r\nb\r\nc\r\n", "a\nb\nC\n", "A\r\nb\r\nC\r\n"},
		{"a\nb\nc\n", "A\nb\nc\n", "a\r\nb\r\nC\r\n", "A\r\nb\r\nC\r\n"},
		{"a\r\nb\r\nc", "a\nb\nc", "a\r\nB\r\nc", "a\nB\nc"},
		{"", "a\r\n", "a\n", "a\r\n"},
		{"", "a\n", "a\r\n", "a\n"},
		{"a\r\nb\nc\n", "A\r\nb\nc\n", "a\r\nb\nC\n", "A\r\nb\nC\n"},
	} {
		merged, clean, err := mergeText(t.Context(), c[0], c[1], c[2], "fix@1")
		require.NoError(t, err)
		require.True(t, clean, "%q", c)
		require.Equal(t, c[3], string(merged))
	}
}
