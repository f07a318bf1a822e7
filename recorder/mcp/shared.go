package mcp

import (
	"slices"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// aboutShared continues the instructions.
func aboutShared(paths []sessions.SharedPath) string {
	var text strings.Builder
	for _, p := range paths {
		text.WriteString("\n" + p.Path + map[string]string{
			"":                      " is shared with other agents, outlives this sandbox and is never restored. Commands can only read it: change it with the file tools, and after a conflict read the file again.",
			sessions.SharedReadOnly: " is read-only.",
			sessions.SharedPrivate:  " can be changed only with the file tools.",
		}[p.Mode])
	}
	return text.String()
}

// sharesMore reports whether someone gave a branch a space, or writes to one, that its root lacks.
func sharesMore(branch, root jsonview.Session) bool {
	return slices.ContainsFunc(branch.Shared, func(p sessions.SharedPath) bool {
		return !slices.ContainsFunc(root.Shared, func(granted sessions.SharedPath) bool {
			return granted.Space == p.Space && (granted.Mode == "" || p.Mode != "")
		})
	})
}
