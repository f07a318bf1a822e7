package breakpoint

import (
	"fmt"
	"log/slog"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/secret"
)

const (
	maxConditions = 100
	maxPattern    = 4096
)

func checkCondition(c sessions.Condition) error {
	invalid := func(format string, args ...any) error { return sessions.Errorf(sessions.ErrInvalid, format, args...) }
	switch {
	case c.On == sessions.OnFailure && c.Pattern == "":
	case c.On == sessions.OnFailure:
		return invalid("a condition on failure takes no pattern")
	case c.On != sessions.OnCommand && c.On != sessions.OnPath:
		return invalid("a condition is on command, failure or path, not %q", c.On)
	case c.Pattern == "" || len(c.Pattern) > maxPattern:
		return invalid("a condition on a %s needs a pattern of 1 to %d bytes", c.On, maxPattern)
	case c.On == sessions.OnPath && !doublestar.ValidatePattern(c.Pattern):
		return invalid("%q is not a valid glob", c.Pattern)
	case c.On == sessions.OnCommand:
		if _, err := regexp.Compile(c.Pattern); err != nil {
			return invalid("the command pattern is a regular expression: %w", err)
		}
	}
	return nil
}

// reasonToHold is empty if a call may run. A condition that the call meets
// pauses its session.
func (t *Table) reasonToHold(watched []sessions.Session, command string) (string, error) {
	for _, session := range watched {
		set, err := t.breakpointsOf(session.ID)
		if err != nil {
			return "", err
		}
		for _, condition := range set.Conditions {
			// In multi-line mode, ^ finds a command on any line of a script.
			if condition.On == sessions.OnCommand && regexp.MustCompile("(?m)"+condition.Pattern).MatchString(command) {
				if set.Pause == nil { // so that the calls after it are stepped through
					err = t.setPause(session.ID, &sessions.Pause{Reason: "paused", Owner: condition.Owner})
				}
				return "the command matches " + condition.Pattern, err
			}
		}
		if set.Pause != nil {
			return set.Pause.Reason, nil
		}
	}
	return "", nil
}

// PauseAfter pauses the sessions that have a condition which a step met.
func (t *Table) PauseAfter(watched []sessions.Session, step sessions.Step) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, session := range watched {
		if err := t.pauseIfMet(session, step); err != nil {
			slog.Error("check a step against its breakpoints", "session", session.Name, "error", err)
		}
	}
}

func (t *Table) pauseIfMet(session sessions.Session, step sessions.Step) error {
	set, err := t.breakpointsOf(session.ID)
	if err != nil || step.Call.Refused {
		return err
	}
	loadTrace := sync.OnceValues(func() (sessions.Trace, error) { return step.LoadTrace(t.store) })
	for _, condition := range set.Conditions {
		pause := &sessions.Pause{Owner: condition.Owner}
		switch {
		case condition.On == sessions.OnFailure && step.Failed():
			pause.Reason = fmt.Sprintf("step %d failed", step.Number)
		case condition.On == sessions.OnPath:
			trace, err := loadTrace()
			if err != nil {
				return err
			}
			if changed := firstMatch(condition.Pattern, session.Config.WorkDir, trace.Files); changed != "" {
				pause.Reason = fmt.Sprintf("step %d changed %s", step.Number, strings.ToValidUTF8(secret.Mask(t.keyring.Of(session).Redact(changed)), "?"))
			}
		}
		if pause.Reason != "" {
			if set.Pause != nil {
				pause.Owner = set.Pause.Owner
			}
			return t.setPause(session.ID, pause)
		}
	}
	return nil
}

// firstMatch returns a changed path that a glob covers. A glob with no slash
// matches a name at any depth, any other starts at the root or the workspace,
// and a directory covers what is in it.
func firstMatch(glob, workspace string, changes []sessions.FileChange) string {
	switch {
	case glob != "." && !strings.Contains(glob, "/"):
		glob = "/**/" + glob
	case !path.IsAbs(glob):
		glob = path.Join(regexp.MustCompile(`[*?\[\]{}\\]`).ReplaceAllString(workspace, `\$0`), glob)
	}
	glob = path.Clean(glob)
	for _, change := range changes {
		for _, name := range []string{change.Path, change.From} {
			if name != "" && (doublestar.MatchUnvalidated(glob, name) || doublestar.MatchUnvalidated(path.Join(glob, "**"), name)) {
				return name
			}
		}
	}
	return ""
}
