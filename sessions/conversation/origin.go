package conversation

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stepwind/stepwind/sessions/conversation/protocol"
)

// This file tells who is speaking in a request: the user, a sub-agent, or the agent's program on its own account.

// sideOpenings start the messages with which agents ask for a summary, a suggestion or a recap.
var sideOpenings = []string{
	"CRITICAL: Respond with TEXT ONLY", "Your task is to create a detailed summary of", "[SUGGESTION MODE", "The user stepped away and is coming back",
	"You are performing a CONTEXT CHECKPOINT COMPACTION",
}

// sideInstructions start the instructions with which OpenCode and Aider ask for a title, a summary or a commit's message.
var sideInstructions = []string{
	"You are a title generator", "You are a context summarization agent",
	"You are an expert software engineer that generates concise, one-line Git commit", "*Briefly* summarize this partial conversation",
}

// summaryOpenings start the message that stands for a compacted conversation. All before it is old.
var summaryOpenings = []string{"This session is being continued from a previous conversation", "Another language model started to solve this problem"}

// contextOpenings start other text that a program writes in its user's name.
var contextOpenings = []string{"# AGENTS.md instructions", "[Request interrupted by user", "Base directory for this skill:", "<skill>", "Tool loaded."}

var (
	// contextTag is how programs mark such text: <system-reminder>, <environment_context> and many more.
	contextTag = regexp.MustCompile(`^<([a-z]+[-_][a-z_-]+)[ >]`)
	// queued is how Claude Code passes on what its user typed while it worked.
	queued = regexp.MustCompile(`(?s)The user sent a new message while you were working:\n(.*?)\n\n(?:This is how|IMPORTANT:)`)
	// shellInput and skillInput are how it passes on what its user typed after a "!" and a "/". Commands that only it acts on have their name first.
	shellInput = regexp.MustCompile(`(?s)^<bash-input>(.*)</bash-input>`)
	skillInput = regexp.MustCompile(`(?s)^<command-message>.*?<command-name>(.*?)</command-name>\s*(?:<command-args>(.*)</command-args>)?`)
)

func opensWith(text string, openings []string) bool {
	return slices.ContainsFunc(openings, func(opening string) bool { return strings.HasPrefix(text, opening) })
}

// ownWords returns a part of a message without the marked text at its start.
func ownWords(text string) string {
	for text = strings.TrimSpace(text); ; {
		if match := shellInput.FindStringSubmatch(text); match != nil {
			return "!" + match[1]
		}
		if match := skillInput.FindStringSubmatch(text); match != nil {
			return strings.TrimSpace(match[1] + " " + match[2])
		}
		tag := contextTag.FindStringSubmatch(text)
		if tag == nil {
			return text
		}
		_, rest, closed := strings.Cut(text, "</"+tag[1]+">")
		if !closed {
			return text
		}
		text = strings.TrimSpace(rest)
	}
}

// userSaid returns what a person wrote in some items.
func userSaid(items []protocol.Item) (said []string) {
	for _, item := range items {
		for _, part := range slices.Concat(item.Said, item.Context) {
			if match := queued.FindStringSubmatch(part); match != nil {
				said = append(said, match[1])
			}
		}
		for _, part := range item.Said {
			if text := ownWords(part); opensWith(text, summaryOpenings) {
				said = nil
			} else if text != "" && !opensWith(text, contextOpenings) {
				said = append(said, text)
			}
		}
	}
	return said
}

// codexTurn returns what Codex says of a request in a header.
func codexTurn(header http.Header) (turn struct {
	Kind   string `json:"request_kind"`
	Source string `json:"thread_source"`
	Agent  string `json:"agent_name"`
}) {
	_ = json.Unmarshal([]byte(header.Get("X-Codex-Turn-Metadata")), &turn) // other agents send none
	return turn
}

func isSide(request *protocol.Request, header http.Header, path string) bool {
	if codex := codexTurn(header); codex.Kind != "" && codex.Kind != "turn" || strings.Contains(codex.Source, "title") || strings.Contains(codex.Source, "memory") {
		return true
	}
	if strings.HasSuffix(path, "/compact") || slices.Contains([]string{"compact", "memory_consolidation", "guardian"}, header.Get("X-Openai-Subagent")) {
		return true
	}
	// A request that offers only tools which the vendor runs, such as a web search, serves one call of the agent.
	if tools := request.Field("tools").Array(); len(tools) == 1 && strings.HasPrefix(tools[0].Get("type").Str, "web_search") {
		return true
	}
	if !request.HasTools && opensWith(request.Instructions(), sideInstructions) {
		return true
	}
	said := userSaid(request.Tail())
	return len(said) > 0 && opensWith(said[len(said)-1], sideOpenings)
}

// contextOf changes when the user starts a new conversation in the same program, if the program says so.
func contextOf(header http.Header) string {
	return cmp.Or(header.Get("X-Claude-Code-Session-Id"), header.Get("X-Codex-Window-Id"))
}

// Task is the prompt of a call, which a sub-agent's conversation may start with.
type Task struct {
	Digest string `json:"digest"`
	Name   string `json:"name"`
}

func (s *State) noteTask(call protocol.Call) {
	if prompt := strings.TrimSpace(gjson.Get(call.Arguments, "prompt").Str); prompt != "" {
		s.SubAgents = latest(append(s.SubAgents, Task{digest(prompt), oneLine(cmp.Or(gjson.Get(call.Arguments, "description").Str, call.Tool))}))
	}
}

// threadOf identifies and names the sub-agent that makes a request. Both are empty for the main conversation.
func (s *State) threadOf(request *protocol.Request, header http.Header) (thread, name string) {
	if header.Get("X-Openai-Subagent") != "" {
		return digest(header.Get("Thread-Id"), header.Get("Session-Id")), oneLine(cmp.Or(codexTurn(header).Agent, header.Get("X-Openai-Subagent")))
	}
	if said := userSaid(opening(request.Items)); len(said) > 0 {
		key := digest(said[len(said)-1])
		if i := slices.IndexFunc(s.SubAgents, func(task Task) bool { return task.Digest == key }); i >= 0 {
			thread, name = key, s.SubAgents[i].Name
		}
	}
	if id := header.Get("X-Claude-Code-Agent-Id"); id != "" {
		return digest(id), cmp.Or(name, "sub-agent")
	}
	return thread, name
}
