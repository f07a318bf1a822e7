package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLinksInTheDocs(t *testing.T) {
	link := regexp.MustCompile(`(?:\]\(|src(?:set)?=")([^)"\s:]+)[)"]`)
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/guides/*.md", "examples/*.md"} {
		pages, err := filepath.Glob("../../" + pattern)
		require.NoError(t, err)
		require.NotEmpty(t, pages, pattern)
		for _, page := range pages {
			for _, match := range link.FindAllStringSubmatch(withoutCode(t, page), -1) {
				file, anchor, _ := strings.Cut(match[1], "#")
				target := page
				if file != "" {
					target = filepath.Join(filepath.Dir(page), file)
				}
				if _, err := os.Stat(target); assert.NoError(t, err, page) && anchor != "" {
					assert.Contains(t, anchors(t, target), anchor, "%s links to %s", page, match[1])
				}
			}
		}
	}
}

// withoutCode returns a page without its code blocks.
func withoutCode(t *testing.T, page string) string {
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	return regexp.MustCompile("(?s)```.*?```").ReplaceAllString(string(text), "")
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(t *testing.T, page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(withoutCode(t, page), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}
