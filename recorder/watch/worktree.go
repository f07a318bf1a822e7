package watch

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// noteWorktree remembers the git worktree that the agent is working in, if it is in one.
// Claude Code makes them inside the project, in a folder that git is told to ignore.
func (s *state) noteWorktree(dir string) {
	dir, err := filepath.EvalSymlinks(dir)
	for ; err == nil && filepath.IsAbs(dir) && dir != "/"; dir = filepath.Dir(dir) {
		info, errGit := os.Lstat(filepath.Join(dir, ".git"))
		if errGit == nil && info.IsDir() {
			return
		}
		if errGit == nil || strings.HasSuffix(filepath.Dir(dir), "/.claude/worktrees") {
			if !slices.Contains(s.Worktrees, dir) {
				s.Worktrees = append(s.Worktrees, dir)
			}
			return
		}
	}
}

// leadsToWorktree reports whether a path is one of the agent's worktrees, or holds one.
func (s *state) leadsToWorktree(name string) bool {
	return slices.ContainsFunc(s.Worktrees, func(worktree string) bool { return strings.HasPrefix(worktree+"/", name+"/") })
}

// watches reports whether a directory that exists is among those that were looked at.
func (s *scan) watches(project, dir string) bool {
	dir, err := filepath.EvalSymlinks(dir)
	_, seen := s.stamps[dir]
	return err != nil || seen || dir == project
}
