package postmortem

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"strings"
)

var (
	//go:embed page.html
	pageTemplate string
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string
)

// HTML writes the report as one page. Its policy lets it load nothing, and run no script but its own.
func (r *Report) HTML(w io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{
		"lines":     func(text string) []string { return strings.Split(text, "\n") },
		"lineClass": lineClass,
		"letter":    func(side int) string { return "AB"[side : side+1] },
		// A note of ours quotes commands in backticks.
		"parts": func(note string) []string { return strings.Split(note, "`") },
		"odd":   func(n int) bool { return n%2 == 1 },
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	hash := sha256.Sum256([]byte(pageScript))
	return page.Execute(w, struct {
		*Report
		Style      template.CSS
		Script     template.JS
		ScriptHash string
	}{r, template.CSS(pageStyle), template.JS(pageScript), base64.StdEncoding.EncodeToString(hash[:])})
}

func lineClass(line string) string {
	switch {
	case strings.HasPrefix(line, "@@"), strings.HasPrefix(line, "diff --git "):
		return "hunk"
	case strings.HasPrefix(line, "+"):
		return "added"
	case strings.HasPrefix(line, "-"):
		return "removed"
	}
	return ""
}
