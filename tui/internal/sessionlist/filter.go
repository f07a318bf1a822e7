package sessionlist

import (
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/tui/internal/app"
	"github.com/stepwind/stepwind/tui/internal/ui"
)

// matcher returns a test for the sessions that have every word of a filter.
func matcher(env *app.Env, filter string) func(*sessions.Session) bool {
	var tests []func(*sessions.Session) bool
	for word := range strings.FieldsSeq(filter) {
		tests = append(tests, wordMatcher(env, word))
	}
	return func(s *sessions.Session) bool {
		return !slices.ContainsFunc(tests, func(test func(*sessions.Session) bool) bool { return !test(s) })
	}
}

// wordMatcher takes the name of an outcome to mean only that, since tasks so often speak of passing and failing.
func wordMatcher(env *app.Env, word string) func(*sessions.Session) bool {
	key, value, isPair := strings.Cut(word, "=")
	outcome := strings.ToLower(word)
	if isPair && (key == "verdict" || key == "outcome") {
		outcome = strings.ToLower(value)
	}
	verdict, isOutcome := map[string]string{"pass": "pass", "fail": "fail", "ungraded": "", "unknown": "", "none": ""}[outcome]
	query := ui.NewQuery(word)
	return func(s *sessions.Session) bool {
		switch {
		case !isOutcome:
			return isPair && s.Matches(map[string]string{key: value}) || query.In(searchText(env, s))
		case s.Verdict == nil || s.JudgedStep() != s.Steps:
			return verdict == ""
		}
		return verdict == s.Verdict.String()
	}
}

func searchText(env *app.Env, s *sessions.Session) string {
	outcome, _ := app.Outcome(env.Theme, *s)
	text := []string{s.Name, s.Task, s.Config.Backend, s.Config.Image, outcome, string(s.Ended().Kind), env.Machine(s.ID)}
	for key, value := range s.Labels {
		text = append(text, key+"="+value)
	}
	return ansi.Strip(strings.Join(text, "\n"))
}
