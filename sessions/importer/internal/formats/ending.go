package formats

import (
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

var endingKinds = []sessions.EndingKind{sessions.Submitted, sessions.Crashed, sessions.HitLimit, sessions.Interrupted}

// EndingOf reads an agent's or a harness's exit status, which is often the name of an exception.
func EndingOf(status string) sessions.EndingKind {
	plain := strings.NewReplacer("_", "", " ", "", "-", "").Replace(strings.ToLower(transcript.Clip(status, maxSummary)))
	switch {
	case plain == "":
		return ""
	case plain == "submitted" || containsAny(plain, "exitcommand)", "exitforfeit") || plain == "exitcommand":
		return sessions.Submitted
	case containsAny(plain, "ratelimit", "usagelimit"): // the provider's limits, not the run's
		return sessions.Crashed
	case containsAny(plain, "limit", "budget", "exitcost", "exitcontext", "contextwindow", "contextoverflow", "outputlength", "outputtokenexceeded",
		"totalexecutiontime", "timeexceeded", "agenttimeout", "maxturns", "maxiteration", "maximumiteration"):
		return sessions.HitLimit
	case containsAny(plain, "interrupt", "cancel", "messageaborted"):
		return sessions.Interrupted
	}
	return sessions.Crashed
}

// end notes a run's exit status, if it has one, with the message that goes with it.
func end(run *transcript.Run, status, message string) {
	kind := EndingOf(status)
	switch {
	case strings.EqualFold(status, string(kind)):
		status = ""
	case message != "" && message != status:
		status += ": " + message
	}
	run.End(kind, status)
}
