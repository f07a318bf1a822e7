package formats

import (
	"path"
	"regexp"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

// claudeLine is a message in the tree that parentUuid makes.
type claudeLine struct {
	run   *transcript.Run
	after transcript.Mark
	// rewinds is how many came before it. prompted is set once a prompt has followed it.
	rewinds  int
	prompted bool
}

// parentOf returns nil if a line's parent is not in the file, or the format names none.
func (c *claude) parentOf(record value) *claudeLine {
	if uuid := word(record, "parentUuid", "logicalParentUuid"); uuid != "" {
		return c.lines[transcript.KeyOf(uuid)]
	}
	if has(record, "parentUuid") && record.Get("subtype").Str != "compact_boundary" {
		return c.top
	}
	return nil
}

// isAnotherSession reports whether a line opens the next of several transcripts in one file.
// A resumed session has a new ID too, but goes on from a line of the old one.
func (c *claude) isAnotherSession(record value) bool {
	if c.main.ID == "" {
		return false
	}
	if c.agentFile && (!record.Get("isSidechain").Bool() || word(record, "agentId") != c.agentID) {
		return true
	}
	id, parent := word(record, "sessionId", "session_id"), c.parentOf(record)
	if parent != nil && parent.run != nil {
		c.resumedAs[id] = true
	}
	return id != "" && id != c.sessionID && !c.resumedAs[id]
}

// followRewind goes back if a prompt is the second to follow its parent, or follows a part that was left.
// Parallel calls fork the tree as well, so no other kind of line tells of a rewind.
func (c *claude) followRewind(run *transcript.Run, prompt value) {
	parent := c.parentOf(prompt)
	if run != c.main || parent == nil || parent.run != run && parent != c.top {
		return
	}
	if parent.prompted || parent.rewinds != c.rewinds {
		run.Rewind(parent.after)
		c.rewinds++
	}
	parent.prompted = true
}

var savedOutputNotice = regexp.MustCompile(`^<persisted-output>\s*Output too large.*? saved to: (.+)`)

// savedOutput completes a result that was too long for the transcript, and went to a file of its own.
func (c *claude) savedOutput(result *transcript.Result, record value, shown string) {
	saved := word(record, "toolUseResult.persistedOutputPath", "tool_use_result.persistedOutputPath")
	if match := savedOutputNotice.FindStringSubmatch(shown); saved == "" && match != nil {
		saved = match[1]
	}
	if saved == "" {
		return
	}
	name := "tool-results/" + path.Base(strings.ReplaceAll(saved, `\`, "/"))
	for _, folder := range []string{word(record, "sessionId"), c.sessionID, path.Base(path.Dir(path.Dir(saved)))} {
		if whole, found := c.beside(path.Join(folder, name), 2*sessions.MaxOutput); found {
			result.Stdout = whole
			return
		}
	}
	result.Notice = "this is only the start of the output: Claude Code saved the rest in " + transcript.Clip(path.Join(c.sessionID, name), maxSummary) + ", which is not beside the transcript"
}

// linkSubAgentFiles links the sub-agents that no result named, such as those that were interrupted.
// The file beside each names the call that started it.
func (c *claude) linkSubAgentFiles() {
	names := append(c.glob(c.sessionID+"/subagents/agent-*.jsonl"), c.glob(c.sessionID+"/subagents/*/*/agent-*.jsonl")...)
	if c.agentFile && len(c.callers) > 0 {
		names = c.glob("agent-*.jsonl")
	} else if c.agentFile {
		return
	}
	var orphans []transcript.Link
	for _, name := range names {
		stem := strings.TrimSuffix(name, ".jsonl")
		if c.linked[strings.TrimPrefix(path.Base(stem), "agent-")] {
			continue
		}
		meta, _ := c.beside(stem+".meta.json", 1<<20)
		link := transcript.Link{Step: c.main.Last(), Files: []string{name}, Optional: true}
		if from, known := c.callers[word(embeddedText(meta), "toolUseId")]; known {
			link.Step = from.step
			from.run.Links = append(from.run.Links, link)
		} else if !c.agentFile {
			orphans = append(orphans, link)
		}
	}
	// These come last, since a sub-agent's own sub-agents are among them.
	c.main.Links = append(c.main.Links, orphans...)
}
