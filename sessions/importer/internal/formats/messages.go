package formats

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stepwind/stepwind/sessions/importer/internal/source"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

func isMessage(v value) bool {
	return has(v, "role") && (has(v, "content") || has(v, "tool_calls") || has(v, "function_call"))
}

func isMessages(record outline) bool {
	return isMessage(record.value) || isMessage(record.firstOf("messages"))
}

// readMessages reads plain lists of messages: each array or request body is a run, and so are messages on lines of their own.
func readMessages(p *parser) {
	var loose *chat
	for record := range p.file.Records() {
		root := outlineOf(record)
		if record.IsArray() {
			readList(p, value{}, record)
			continue
		}
		if root.hasArray("messages") {
			readList(p, root.value, root.arrays["messages"])
			continue
		}
		// A system prompt opens a conversation.
		if loose == nil || root.Get("role").Str == "system" && loose.run.Len() > 0 {
			loose = newChat(p, p.newRun())
		}
		if !record.IsCut() {
			loose.message(record.Line, root.value)
		}
	}
}

// readList reads the messages of one conversation, or the conversations of a data set.
func readList(p *parser, about value, list source.Span) {
	c := newChat(p, p.newRun())
	c.run.Model, c.run.Instance = word(about, "model"), word(about, "instance_id")
	for item := range list.Items() {
		if root := outlineOf(item); root.hasArray("messages") && !about.Exists() {
			readList(p, root.value, root.arrays["messages"])
		} else if !item.IsCut() {
			c.message(item.Line, root.value)
		}
	}
}

// chat reads messages in the shapes of OpenAI's and Anthropic's APIs, and in those that other formats made of them.
type chat struct {
	*parser
	run *transcript.Run
	// at is the time of the message being read, if that is known.
	at time.Time
	// outcome reads a result's text. The message or block that holds it may say more.
	outcome func(step int, said string, holder value) transcript.Result

	answered map[int]bool
	// unnamed lists the calls without an ID that have no result yet.
	unnamed []int
}

func newChat(p *parser, run *transcript.Run) *chat {
	c := &chat{parser: p, run: run, answered: map[int]bool{}}
	c.outcome = c.plainOutcome
	return c
}

func (c *chat) message(line int, message value) {
	role, kind, content := strings.ToLower(message.Get("role").Str), message.Get("type").Str, first(message, "content", "parts")
	c.run.Began(c.at)
	switch {
	case role == "system" || role == "developer":
	case role == "assistant":
		c.reply(line, message, content)
	case role == "user" || role == "tool" && has(message, "parts"):
		c.user(line, content)
	case role == "tool" || role == "toolresult" || role == "function":
		c.result(line, word(message, "tool_call_id", "toolCallId"), content, message)
	case kind == "reasoning":
		c.run.Say(text(message.Get("summary")))
	case strings.HasSuffix(kind, "_call"):
		c.call(message)
	case strings.HasSuffix(kind, "_call_output"):
		c.result(line, word(message, "call_id"), message.Get("output"), message)
	default:
		c.ignore(line, cmp.Or(role, kind))
	}
}

func (c *chat) reply(line int, message, content value) {
	c.run.Model, c.unnamed = cmp.Or(word(message, "model"), c.run.Model), nil
	c.run.Spend(usage(message.Get("usage")))
	c.run.Say(first(message, "reasoning_content", "reasoning").Str)
	for block := range items(content) {
		switch kind := block.Get("type").Str; {
		case kind == "toolCall" || strings.HasSuffix(kind, "tool_use") || strings.HasSuffix(kind, "tool_call"):
			c.call(block)
		case isResultBlock(kind): // of a tool that the provider ran
			c.resultBlock(line, block)
		default:
			said, written := textCalls(cmp.Or(first(block, "thinking", "reasoning", "content").Str, text(block)), false)
			c.run.Say(said)
			for _, call := range written {
				c.add("", call.tool, call.args)
			}
		}
	}
	for call := range items(first(message, "tool_calls", "function_call")) {
		c.call(call)
	}
}

func (c *chat) call(call value) {
	tool := qualified(word(call, "namespace"), word(call, "function.name", "custom.name", "function", "name", "type"))
	if server := word(call, "server_name", "server_label"); server != "" {
		tool = qualified("mcp__"+server, tool)
	}
	args := first(call, "function.arguments", "custom.input", "arguments", "input", "action")
	step := c.add(word(call, "call_id", "id"), tool, args)
	if result := first(call, "result", "output"); result.Exists() { // the provider ran it
		c.answer(step, result, call)
	}
}

func (c *chat) add(id, tool string, args value) int {
	call := describe(id, tool, args)
	call.Time = c.at
	step := c.run.Add(call)
	if id == "" {
		c.unnamed = append(c.unnamed, step)
	}
	return step
}

func isResultBlock(kind string) bool {
	return strings.HasSuffix(kind, "tool_result") || strings.HasSuffix(kind, "tool_call_response")
}

var resultHeading = regexp.MustCompile(`^(?:EXECUTION RESULT of \[[\w.-]+\]|OBSERVATION):\n`)

func (c *chat) user(line int, content value) {
	var prompts []string
	for block := range items(content) {
		if isResultBlock(block.Get("type").Str) {
			c.resultBlock(line, block)
		} else {
			prompts = append(prompts, cmp.Or(text(block), block.Get("content").Str))
		}
	}
	said := strings.Join(prompts, "\n")
	if len(c.unnamed) > 0 && said != "" { // a call that was written as text is answered in the user's voice
		c.result(line, "", value{Type: gjson.String, Str: resultHeading.ReplaceAllString(said, "")}, value{})
	} else {
		c.run.Prompt(said)
	}
}

func (c *chat) resultBlock(line int, block value) {
	c.result(line, word(block, "tool_use_id", "id"), first(block, "content", "response", "result"), block)
}

func (c *chat) result(line int, id string, content, holder value) {
	if id == "" && len(c.unnamed) > 0 {
		c.answer(c.unnamed[0], content, holder)
		c.unnamed = c.unnamed[1:]
	} else {
		c.answer(c.find(c.run, id, line), content, holder)
	}
}

func (c *chat) answer(step int, content, holder value) {
	if c.answered[step] {
		return
	}
	said := text(content)
	if said == "" && content.Type != gjson.String && content.Raw != "[]" && !has(content, "0.text") {
		said = content.Get("@ugly").Raw
	}
	result := c.outcome(step, said, holder)
	result.Time, c.answered[step] = c.at, true
	c.run.Answer(step, result)
}

func (c *chat) plainOutcome(step int, said string, holder value) transcript.Result {
	result := outcome(c.run, step, said)
	if _, kind := c.run.Tool(step); first(holder, "is_error", "isError").Bool() && !result.Refused && (result.Exit == nil || *result.Exit == 0) {
		result.Exit = nil
		failure(&result, kind)
	}
	return result
}

// textCall is a call that a model without function calling wrote in its message.
type textCall struct {
	tool string
	args value
}

var (
	textFunction  = regexp.MustCompile(`(?s)<function=([\w.-]+)>\s*((?:<parameter=.*?</parameter>\s*)*)(?:</function>?|$)`)
	textParameter = regexp.MustCompile(`(?s)<parameter=(\w+)>(.*?)</parameter>`)
)

// textCalls takes the calls out of a message. A fenced command counts only if something is known to have run.
func textCalls(said string, ran bool) (rest string, calls []textCall) {
	for _, function := range textFunction.FindAllStringSubmatch(said, -1) {
		var pairs []string
		for _, parameter := range textParameter.FindAllStringSubmatch(function[2], -1) {
			setting := parameter[2]
			if parameter[1] == "command" {
				setting = strings.TrimSpace(setting)
			}
			pairs = append(pairs, parameter[1], setting)
		}
		calls = append(calls, textCall{function[1], object(pairs...)})
	}
	if len(calls) > 0 {
		return textFunction.ReplaceAllString(said, ""), calls
	}
	if fences := miniFence.FindAllStringSubmatch(said, 2); ran && len(fences) == 1 {
		return strings.Replace(said, fences[0][0], "", 1), []textCall{{"bash", object("command", strings.TrimSpace(fences[0][1]))}}
	}
	return said, nil
}
