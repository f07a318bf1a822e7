package why

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// Agent is a way to run an agent on from a step.
type Agent struct {
	// Identity tells it from any agent that may behave otherwise. Change holds what it is given that the recorded run was not, if anything.
	Identity, Change string
	// MaxCalls caps the model calls of a run. It is zero if they are out of Stepwind's hands.
	MaxCalls int
	// Run returns when the agent has finished on a branch. It says whether the agent was cut off at MaxCalls.
	// An error of the class sessions.ErrInvalid ends the experiment, and any other only spoils the sample.
	Run func(context.Context, jsonview.Session) (capped bool, err error)
}

// Resident returns the agent that runs inside a session's sandbox.
func Resident(c *client.Client, session sessions.Session, request api.RunAgent) Agent {
	const leastCalls, callsPerStep = 50, 3
	calls := *cmp.Or(request.Access.MaxCalls, new(cmp.Or(session.Config.Agent.MaxCalls, max(leastCalls, callsPerStep*session.Steps))))
	request.Access.MaxCalls = &calls
	// Another address may serve another model. With a new model's name it is a part of that change.
	identity, model := fmt.Sprint("resident ", calls), request.Model
	switch address := strings.TrimRight(request.Access.URL, "/"); {
	case address == "" || address == strings.TrimRight(session.Config.Agent.ModelURL, "/"):
	case model == "":
		identity += " at " + address
	default:
		model += " at " + address
	}
	return Agent{
		Identity: identity, Change: change(request.Prompt, model), MaxCalls: calls,
		Run: func(ctx context.Context, branch jsonview.Session) (bool, error) {
			state, err := api.RunAgentRoute.Call(ctx, c, branch.ID, request, api.Listener{})
			const killed = 128 + int(syscall.SIGKILL)
			switch {
			case err != nil || state.OutOfCalls:
			case state.ModelFailure != "":
				err = errors.New(state.ModelFailure)
			case state.ExitCode != nil && *state.ExitCode == killed:
				err = errors.New("the agent was killed, perhaps for want of memory")
			}
			return state.OutOfCalls, err
		},
	}
}

// Harness returns an agent that runs on this machine, as it does for client.Retry. It must exit with 0 when its agent has finished, well or badly.
func Harness(c *client.Client, retry client.Retry) (Agent, error) {
	if _, err := c.Harness(retry, ""); err != nil {
		return Agent{}, err
	}
	line := strings.Join(retry.Harness, " ") // the same, whether it came as one word or as several
	// An edited script is another agent. Files that only its arguments name, such as a log, may change with every run.
	identity := fmt.Sprintf("harness %q", line)
	for _, word := range strings.Fields(line) {
		if info, err := os.Stat(word); err == nil && info.Mode().IsRegular() && isScript(word, info.Mode()) {
			sum, err := hashFiles(word)
			if err != nil {
				return Agent{}, err
			}
			identity += sum
		}
	}
	return Agent{Identity: identity, Change: change(retry.Prompt, ""), Run: func(ctx context.Context, branch jsonview.Session) (bool, error) {
		return false, runHarness(ctx, c, retry, branch.Name)
	}}, nil
}

func change(prompt, model string) string {
	if prompt == "" && model == "" {
		return ""
	}
	return fmt.Sprintf("%q %q", prompt, model)
}

func runHarness(ctx context.Context, c *client.Client, retry client.Retry, session string) error {
	const grace = 5 * time.Second
	harness, err := c.Harness(retry, session)
	if err != nil {
		return err
	}
	var last lastLine
	// In a group of its own, it is spared the terminal's Ctrl-C, and can be ended with all that it has started.
	harness.Stderr, harness.WaitDelay, harness.SysProcAttr = &last, grace, &syscall.SysProcAttr{Setsid: true}
	if err := harness.Start(); err != nil {
		return sessions.Errorf(sessions.ErrInvalid, "the harness cannot be started: %w", err)
	}
	ended := make(chan struct{})
	defer close(ended)
	defer context.AfterFunc(ctx, func() {
		_ = syscall.Kill(-harness.Process.Pid, syscall.SIGTERM) // it may have just ended
		select {
		case <-ended:
		case <-time.After(grace):
			_ = syscall.Kill(-harness.Process.Pid, syscall.SIGKILL)
		}
	})()
	if err := harness.Wait(); err != nil && !harness.ProcessState.Success() {
		return errors.New(strings.TrimSuffix(fmt.Sprintf("the harness ended with %v: %s", err, last.String()), ": "))
	}
	return ctx.Err()
}

// lastLine is a writer that keeps the end of its text.
type lastLine struct{ text []byte }

func (l *lastLine) Write(data []byte) (int, error) {
	const kept = 300
	l.text = append(l.text, data...)
	l.text = l.text[max(len(l.text)-kept, 0):]
	return len(data), nil
}

func (l *lastLine) String() string {
	text := strings.TrimSpace(string(l.text))
	return text[strings.LastIndexByte(text, '\n')+1:]
}
