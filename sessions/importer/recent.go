package importer

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions/importer/internal/formats"
	"github.com/stepwind/stepwind/sessions/importer/internal/source"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

// Found is a transcript in one of the agents' usual folders.
type Found struct {
	Path     string    `json:"path"`
	Format   string    `json:"format"`
	Modified time.Time `json:"modified"`
	// Task and WorkDir are as far as the start of the file shows them.
	Task    string `json:"task"`
	WorkDir string `json:"workdir"`
}

type habitat struct {
	format   string
	dir      string
	patterns []string
}

func habitats() []habitat {
	home, _ := os.UserHomeDir()
	in := func(variable, folder string) string { return cmp.Or(os.Getenv(variable), filepath.Join(home, folder)) }
	config, _ := os.UserConfigDir()
	here, _ := os.Getwd()
	return []habitat{
		{formats.ClaudeCode, in("CLAUDE_CONFIG_DIR", ".claude"), []string{"projects/*/*.jsonl"}},
		{formats.Codex, in("CODEX_HOME", ".codex"), []string{"sessions/*/*/*/rollout-*", "sessions/rollout-*", "archived_sessions/rollout-*"}},
		{formats.Gemini, filepath.Join(home, ".gemini"), []string{"tmp/*/chats/session-*"}},
		{formats.Copilot, in("COPILOT_HOME", ".copilot"), []string{"session-state/*/events.jsonl", "session-state/*.jsonl"}},
		{formats.Pi, in("PI_CODING_AGENT_DIR", ".pi/agent"), []string{"sessions/*/*.jsonl"}},
		{formats.Aider, here, []string{".aider.chat.history.md"}},
		{formats.Inspect, here, []string{"logs/*.eval"}},
		{formats.OpenHands, filepath.Join(home, ".openhands"), []string{"conversations/*/events", "sessions/*/events"}},
		{formats.MiniSWEAgent, cmp.Or(os.Getenv("MSWEA_GLOBAL_CONFIG_DIR"), filepath.Join(config, "mini-swe-agent")), []string{"*.traj.json"}},
		{formats.BunkerVM, filepath.Join(home, ".bunkervm"), []string{"sessions/*.json"}},
		{formats.SWEAgent, here, []string{"trajectories/*/*/*.traj", "trajectories/*/*/*/*.traj"}},
		{formats.ATIF, here, []string{"jobs/*/*/agent/trajectory.json"}},
	}
}

// Recent returns up to limit transcripts from the agents' usual folders, the latest first.
func Recent(ctx context.Context, limit int) []Found {
	found := []Found{}
	for _, habitat := range habitats() {
		for _, pattern := range habitat.patterns {
			names, _ := fs.Glob(os.DirFS(habitat.dir), pattern) // the patterns are well formed
			for _, name := range names {
				path := filepath.Join(habitat.dir, name)
				if info, err := os.Stat(path); err == nil && info.Size() > 0 && !strings.HasPrefix(info.Name(), "agent-") {
					found = append(found, Found{Path: path, Format: habitat.format, Modified: info.ModTime()})
				}
			}
		}
	}
	slices.SortFunc(found, func(a, b Found) int { return b.Modified.Compare(a.Modified) })
	found = found[:min(len(found), limit)]
	for i := range found {
		found[i].glance(ctx)
	}
	return found
}

// glance fills in what the start of the file shows. Whatever is wrong with it is for an import to report.
func (f *Found) glance(ctx context.Context) {
	const enough = 512 << 10
	input, err := openRegular(f.Path)
	if err != nil {
		return
	}
	defer input.Close()
	file, err := source.Open(ctx, io.LimitReader(input, enough), "")
	if err != nil {
		return
	}
	defer file.Close()
	spool := transcript.NewSpool("")
	defer spool.Close()
	if runs, _ := formats.Read(f.Format, file, spool, ""); len(runs) > 0 {
		f.Task, f.WorkDir = runs[0].Task, runs[0].Config.WorkDir
	}
}
