package formats

import (
	"github.com/tidwall/gjson"

	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

// ToolCall reads one call as a model's API carries it, with its result if it has one.
func ToolCall(id, tool, arguments string, result *string, isError bool) transcript.Step {
	step := transcript.Step{Call: describe(id, tool, gjson.Parse(arguments)), Answered: result != nil}
	switch {
	case result == nil:
	case isError:
		step.Result = claudeOutcome(step.Call.Kind, *result, true, false) // only Anthropic's protocol marks errors
	default:
		step.Result = toolOutcome(tool, step.Call.Kind, *result)
	}
	return step
}
