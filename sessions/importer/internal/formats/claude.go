package formats

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
	"github.com/stepwind/stepwind/sessions/importer/replay"
)

func isClaude(record outline) bool {
	kind := record.Get("type").Str
	return (kind == "user" || kind == "assistant") && has(record.value, "message") && first(record.value, "sessionId", "session_id", "uuid").Exists()
}

// claude reads Claude Code's session files and its stream-json.
type claude struct {
	*parser
	main *transcript.Run
	// agentFile is set if the whole file is one sub-agent's.
	agentFile          bool
	sessionID, agentID string
	// printsExitCodes is set once the version is known to begin a failure with its code.
	printsExitCodes bool

	// lines has each line by its uuid, spent the usage of each response so far.
	lines map[transcript.Key]*claudeLine
	spent map[transcript.Key]transcript.Usage
	// turn is what the main agent has spent since the last result line.
	turn transcript.Usage
	// Inline sub-agents name the call that started them, or repeat its prompt.
	subAgents map[string]*transcript.Run
	callers   map[string]caller
	byPrompt  map[transcript.Key]string
	// linked holds the sub-agents that a result has named.
	linked map[string]bool
	// resumedAs holds the later IDs of the session.
	resumedAs map[string]bool
	// top stands for the parent of the first line, and rewinds counts those so far.
	top     *claudeLine
	rewinds int
}

type caller struct {
	run  *transcript.Run
	step int
}

func readClaude(p *parser) {
	c := claude{parser: p, lines: map[transcript.Key]*claudeLine{}, spent: map[transcript.Key]transcript.Usage{}}
	c.start()
	for line, record := range p.file.Values() {
		switch kind := record.Get("type").Str; kind {
		case "user", "assistant":
			c.message(line, record)
			continue
		case "system":
			if record.Get("subtype").Str == "init" && c.isAnotherSession(record) {
				c.start()
			}
			if c.main.ID == "" || c.sessionID == word(record, "sessionId", "session_id") {
				c.main.Config.WorkDir = cmp.Or(c.main.Config.WorkDir, word(record, "cwd"))
				c.noteVersion(record.Get("claude_code_version").Str)
			}
		case "result":
			c.streamResult(record)
		default:
			p.ignore(line, kind, "summary", "ai-title", "custom-title", "file-history-snapshot", "queue-operation", "attachment", "progress",
				"last-prompt", "permission-mode", "stream_event", "rate_limit_event", "agent-name", "agent-color", "mode", "pr-link", "tag",
				"worktree-state", "relocated", "file-history-delta", "content-replacement")
		}
		if uuid := word(record, "uuid"); uuid != "" { // bookkeeping stands for the message before it
			c.lines[transcript.KeyOf(uuid)] = c.parentOf(record)
		}
	}
	c.linkSubAgentFiles()
}

// start begins the next of the sessions in the file.
func (c *claude) start() {
	if c.main != nil {
		c.linkSubAgentFiles()
	}
	*c = claude{
		parser: c.parser, lines: c.lines, spent: c.spent, main: c.newRun(), top: &claudeLine{},
		subAgents: map[string]*transcript.Run{}, callers: map[string]caller{}, byPrompt: map[transcript.Key]string{}, linked: map[string]bool{}, resumedAs: map[string]bool{},
	}
}

func (c *claude) streamResult(record value) {
	// A stream's lines are written before their responses end, and so count too little.
	c.main.SpendOnLast(c.turn.Advance(usage(record.Get("usage"))))
	c.main.Total, c.turn = cost(first(record, "total_cost_usd", "cost_usd")), transcript.Usage{}
	for denial := range items(record.Get("permission_denials")) {
		c.main.Answer(c.main.Find(word(denial, "tool_use_id")), transcript.Result{Refused: true})
	}
	switch status := word(record, "subtype"); {
	case status != "success":
		end(c.main, status, text(record.Get("errors")))
	case record.Get("is_error").Bool():
		c.main.End(sessions.Crashed, record.Get("result").Str)
	default:
		c.main.End(sessions.Submitted, "")
	}
}

func (c *claude) message(line int, record value) {
	uuid, message := word(record, "uuid"), record.Get("message")
	if uuid != "" && c.lines[transcript.KeyOf(uuid)] != nil {
		return // a resumed session repeats earlier lines
	}
	if c.isAnotherSession(record) {
		c.start()
	}
	run := c.runFor(record, message)
	run.Config.WorkDir = cmp.Or(run.Config.WorkDir, word(record, "cwd"), c.main.Config.WorkDir)
	run.Began(timestamp(record.Get("timestamp")))
	c.noteVersion(record.Get("version").Str)
	if record.Get("type").Str == "assistant" {
		c.assistant(run, record, message)
	} else {
		c.user(run, line, record, message)
	}
	c.lines[transcript.KeyOf(uuid)] = &claudeLine{run: run, after: run.Mark(), rewinds: c.rewinds}
}

func (c *claude) user(run *transcript.Run, line int, record, message value) {
	var prompts []string
	for block := range items(message.Get("content")) {
		said := strings.TrimSpace(text(block))
		switch {
		case block.Get("type").Str == "tool_result":
			c.result(run, line, record, block)
		case strings.HasPrefix(said, "[Request interrupted"):
			run.End(sessions.Interrupted, "")
		case isClaudePrompt(said):
			prompts = append(prompts, said)
		}
	}
	if len(prompts) > 0 && !record.Get("isMeta").Bool() && !record.Get("isCompactSummary").Bool() {
		c.followRewind(run, record)
		run.Prompt(strings.Join(prompts, "\n"))
	}
}

func isClaudePrompt(said string) bool {
	return said != "" && !hasAnyPrefix(said, "<command-", "<local-command-", "<system-reminder>", "<bash-stdout>", "<bash-stderr>")
}

// runFor finds whose line this is: the main agent's, or one of its inline sub-agents'.
func (c *claude) runFor(record, message value) *transcript.Run {
	sidechain := record.Get("isSidechain").Bool()
	if c.main.ID == "" {
		c.sessionID, c.agentID, c.agentFile = word(record, "sessionId", "session_id"), word(record, "agentId"), sidechain
		if c.main.ID = c.sessionID; sidechain {
			c.main.ID += "/" + word(record, "agentId", "uuid")
		}
	}
	call := word(record, "parent_tool_use_id")
	if sidechain && !c.agentFile {
		if parent := c.parentOf(record); parent != nil && parent.run != nil && parent.run != c.main {
			return parent.run
		}
		call = cmp.Or(c.byPrompt[transcript.KeyOf(text(message.Get("content")))], word(record, "agentId", "uuid"))
	}
	if call == "" {
		return c.main
	}
	if c.subAgents[call] == nil {
		run := c.newSubRun()
		run.ID, c.subAgents[call], c.linked[word(record, "agentId")] = c.sessionID+"/"+call, run, true
		from, known := c.callers[call]
		if !known {
			from = caller{c.main, c.main.Last()}
		}
		from.run.Links = append(from.run.Links, transcript.Link{Step: from.step, Run: run})
	}
	return c.subAgents[call]
}

func (c *claude) noteVersion(version string) {
	var numbers []int
	for part := range strings.SplitSeq(version, ".") {
		number, _ := strconv.Atoi(part)
		numbers = append(numbers, number)
	}
	c.printsExitCodes = c.printsExitCodes || slices.Compare(numbers, []int{2, 0, 65}) >= 0
}

func (c *claude) assistant(run *transcript.Run, record, message value) {
	if model := word(message, "model"); model != "" && model != "<synthetic>" {
		run.Model = model
	}
	// Every line of a response repeats its usage, which may still be growing.
	id := word(message, "id")
	soFar := c.spent[transcript.KeyOf(id)]
	spent := soFar.Advance(usage(message.Get("usage")).Plus(cost(record.Get("costUSD"))))
	if id != "" {
		c.spent[transcript.KeyOf(id)] = soFar
	}
	if run.Spend(spent); run == c.main {
		c.turn = c.turn.Plus(spent)
	}

	for block := range items(message.Get("content")) {
		id, tool := word(block, "id"), word(block, "name")
		if block.Get("type").Str != "tool_use" {
			run.Say(cmp.Or(block.Get("thinking").Str, text(block)))
			continue
		}
		if run.Find(id) > 0 {
			continue
		}
		call := describe(id, tool, block.Get("input"))
		call.Time, call.Action.Dir = timestamp(record.Get("timestamp")), word(record, "cwd")
		// Without a directory on each line, only a lasting shell follows the agent's.
		call.Action.OwnShell = call.Action.Dir != ""
		if step := run.Add(call); tool == "Task" || tool == "Agent" {
			c.callers[id] = caller{run, step}
			c.byPrompt[transcript.KeyOf(block.Get("input.prompt").Str)] = id
		}
	}
	if record.Get("isApiErrorMessage").Bool() {
		run.End(sessions.Crashed, text(message.Get("content")))
	} else if message.Get("stop_reason").Str == "end_turn" {
		run.End(sessions.Submitted, "")
	}
}

func (c *claude) result(run *transcript.Run, line int, record, block value) {
	id := word(block, "tool_use_id")
	step := c.find(run, id, line)
	_, kind := run.Tool(step)
	result := claudeOutcome(kind, text(block.Get("content")), block.Get("is_error").Bool(), c.printsExitCodes)
	c.printsExitCodes = c.printsExitCodes || result.Exit != nil && *result.Exit != 0
	result.Time, result.Dir = timestamp(record.Get("timestamp")), word(record, "cwd")

	if detail := first(record, "toolUseResult", "tool_use_result"); detail.IsObject() {
		if stdout := detail.Get("stdout"); kind == sessions.KindExec && stdout.Exists() {
			result.Stdout, result.Stderr = stdout.Str, detail.Get("stderr").Str
		}
		if result.Interrupted = detail.Get("interrupted").Bool(); result.Interrupted {
			result.Exit = nil
		}
		if word(detail, "backgroundTaskId") != "" {
			result.Running, result.Exit = true, nil
		}
		if meaning := word(detail, "returnCodeInterpretation"); meaning != "" {
			result.Exit, result.Notice = nil, "the exit code was not 0, and was taken to mean: "+meaning
		}
		result.Before, result.Existed = optionalText(first(detail, "originalFile", "originalFileContents")), detail.Get("type").Str == "update"
		if detail.Get("userModified").Bool() {
			result.After, result.Notice = patched(result.Before, detail.Get("structuredPatch")), "the user altered this edit before accepting it"
		}
		if agent := word(detail, "agentId"); agent != "" && step > 0 && c.subAgents[id] == nil && !c.linked[agent] {
			c.linked[agent] = true
			name := "agent-" + agent + ".jsonl"
			run.Links = append(run.Links, transcript.Link{Step: step, Files: []string{name, c.sessionID + "/subagents/" + name}})
		}
	}
	c.savedOutput(&result, record, text(block.Get("content")))
	run.Answer(step, result)
}

// patched returns what a structured patch makes of a file, or nil if it does not fit.
func patched(before *string, hunks value) *string {
	var chunks []replay.Chunk
	for hunk := range items(hunks) {
		chunks = append(chunks, replay.ParseChunks(strings.Join(stringsOf(hunk.Get("lines")), "\n"))...)
	}
	edit := replay.Edit{Op: replay.Patch, Path: "/", Chunks: chunks}
	changes, err := new(replay.Editor).Apply("/", []replay.Edit{edit}, func(string) (*string, error) { return before, nil })
	if err != nil || len(chunks) == 0 {
		return nil
	}
	return changes[0].After
}

var claudeExit = regexp.MustCompile(`^(?:Error: )?Exit code (-?\d+)(?:\n|$)`)

func isClaudeRefusal(text string) bool {
	return opensWith(text, "<tool_use_error>", "requires approval", "require approval", "was blocked", "haven't granted it yet", "doesn't want to proceed", "Permission to use")
}

// looksLikeClaudeError stands in for is_error where a conversion has dropped it.
func looksLikeClaudeError(text string) bool {
	return claudeExit.MatchString(text) || strings.HasSuffix(text, "[error] tool reported failure") ||
		hasAnyPrefix(text, "<tool_use_error>", "Claude requested permissions", "The user doesn't want to proceed", "This command requires approval", "Permission to use")
}

func claudeOutcome(kind sessions.Kind, text string, isError, printsExitCodes bool) transcript.Result {
	result := transcript.Result{Stdout: text}
	exit := claudeExit.FindStringSubmatch(text)
	switch isShell := kind == sessions.KindExec; {
	case !isError && isShell:
		result.Exit = new(0)
	case !isError:
	case isShell && exit != nil:
		result.Exit, result.Stdout = parseExit(exit[1]), text[len(exit[0]):]
		result.TimedOut = strings.HasPrefix(result.Stdout, "Command timed out")
	case isClaudeRefusal(text):
		result.Refused = true
	case isShell && strings.HasPrefix(text, "Command timed out"):
		result.TimedOut = true
	case strings.HasPrefix(text, "[Request interrupted") && isShell:
		result.Interrupted = true
	case isShell && printsExitCodes:
		result.Refused = true
	default:
		failure(&result, kind)
	}
	return result
}
