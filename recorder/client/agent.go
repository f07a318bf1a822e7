package client

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/agentsetup"
	"github.com/stepwind/stepwind/recorder/internal/upstream"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/vmm/image"
)

// Defaults that suit an agent's program, and the builds and tests that it runs.
const (
	AgentMemory    = 4 << 30
	AgentDisk      = 16 << 30
	AgentProcesses = 4096
)

// Agent is a program to run inside a new session's sandbox.
type Agent struct {
	// Args is the program and its arguments.
	Args []string
	// Terminal gives it one. With Detached, only one that is known never to wait for its user goes without.
	Terminal, Detached bool
	// ModelURL is the model's address, in place of the environment's or the vendor's.
	ModelURL string
	// MaxCalls caps the model calls of each run, unless it is zero.
	MaxCalls int
}

// Remote reports whether the recorder is on a server, and so may not reach what listens on this machine.
func (c *Client) Remote() bool { return c.server != nil }

// ModelAccess returns the keys and addresses that this process's user has for a session's agent.
func ModelAccess(session jsonview.Session) api.ModelAccess {
	if session.Agent == nil {
		return api.ModelAccess{}
	}
	return agentsetup.Access(session.Agent.Kind, agentsetup.Current())
}

// NewAgent starts a session for an agent, with the user's settings for it, and says which of those cannot work.
// The workspace defaults to the current directory, at its own path. RunAgentRoute or AttachAgent then starts the program.
func (c *Client) NewAgent(ctx context.Context, local Local, request api.NewSession, agent Agent, listener api.Listener) (none jsonview.Session, err error) {
	if len(agent.Args) == 0 || agent.Args[0] == "" {
		return none, sessions.Errorf(sessions.ErrInvalid, "name the agent's program")
	}
	user := agentsetup.Current()
	if user.Dir, err = filepath.Abs(local.Workspace); err == nil {
		user.Dir, err = filepath.EvalSymlinks(user.Dir)
	}
	if err != nil {
		return none, fmt.Errorf("read the workspace: %w", err)
	}
	local.Workspace, request.WorkDir = user.Dir, cmp.Or(request.WorkDir, user.Dir)
	user.WorkDir, user.AllowHosts = path.Join("/", request.WorkDir), request.AllowHosts
	if agent.Args, err = c.bringProgram(agent.Args, &local, request); err != nil {
		return none, err
	}
	plan, err := agentsetup.New(agent.Args, user)
	if err != nil {
		return none, err
	}
	resident := plan.Agent
	resident.ModelURL, resident.MaxCalls = agent.ModelURL, agent.MaxCalls
	resident.Terminal = agent.Terminal && !agent.Detached || agent.Detached && !resident.OneShot
	// The user's own variables win, but for those that lead to the recorder.
	resident.Env = slices.DeleteFunc(resident.Env, func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.ContainsFunc(request.Env, func(own string) bool { return strings.HasPrefix(own, name+"=") })
	})
	access := agentsetup.Access(resident.Kind, user)
	if _, err := upstream.New(resident, access); err != nil {
		return none, err
	}
	if err := refuseKeys(access, local, request, agent.Args); err != nil {
		return none, err
	}
	local.modelKeys = upstream.Keys(access)

	archive, err := plan.Archive()
	if err != nil {
		return none, err
	}
	upload, err := c.Upload(ctx, bytes.NewReader(archive))
	if err != nil {
		return none, err
	}
	defer c.DeleteUpload(upload)
	request.Agent = &api.NewAgent{ResidentAgent: resident, Files: upload.ID, Home: user.Home}
	request.Env = append([]string{"HOME=" + user.Home}, request.Env...)
	if name := filepath.Base(agent.Args[0]); request.NamePrefix == "" && sessions.CheckName(name) == nil {
		request.NamePrefix = name
	}
	session, err := c.NewFrom(ctx, local, request, listener)
	if err != nil {
		return none, err
	}
	notices := plan.Notices
	if len(plan.Needs) > 0 {
		outcome, err := c.Trial(ctx, session.ID, api.Trial{Exec: api.NewExec("", plan.Check(), api.DefaultTimeout)}, listener)
		notices = append(notices, plan.Unmet(outcome.Stdout)...)
		if err != nil {
			notices = append(notices, fmt.Sprint("the agent's hooks and MCP servers could not be checked: ", err))
		}
	}
	for _, notice := range notices {
		listener.Say(notice)
	}
	return session, nil
}

// bringProgram has the host image show the program, and names that by its path. Any other image must hold it already.
func (c *Client) bringProgram(args []string, local *Local, request api.NewSession) ([]string, error) {
	if c.server != nil || cmp.Or(local.Image, request.Image, image.Default()) != image.Host {
		return args, nil
	}
	program, err := exec.LookPath(args[0])
	if err == nil {
		program, err = filepath.Abs(program)
	}
	if err != nil {
		return nil, sessions.Errorf(sessions.ErrInvalid, "the agent cannot be started: %w; install it, or name an --image that has it", err)
	}
	dir, err := filepath.EvalSymlinks(filepath.Dir(program))
	if relative, _ := filepath.Rel(local.Workspace, filepath.Join(dir, filepath.Base(program))); err == nil && filepath.IsLocal(relative) {
		return append([]string{"./" + relative}, args[1:]...), nil // it comes with the workspace
	}
	local.With = append(slices.Clip(local.With), program)
	return append([]string{program}, args[1:]...), nil
}

// refuseKeys keeps the model's key from being passed into the sandbox by hand.
func refuseKeys(access api.ModelAccess, local Local, request api.NewSession, args []string) error {
	const shortestKey = 12
	passed := slices.Concat(request.Env, args)
	for _, name := range local.Secrets {
		passed = append(passed, name+"="+os.Getenv(name))
	}
	for _, vendor := range access.Vendors {
		if len(vendor.Key) >= shortestKey && slices.ContainsFunc(passed, func(text string) bool { return strings.Contains(text, vendor.Key) }) {
			return sessions.Errorf(sessions.ErrInvalid, "the model's key must not enter the sandbox, so take it out of --env, --secret and the arguments: the recorder adds it to each call")
		}
	}
	for _, pair := range request.Env {
		if name, _, _ := strings.Cut(pair, "="); agentsetup.IsKeyVariable(name) || name == "ANTHROPIC_BASE_URL" || name == "OPENAI_BASE_URL" {
			return sessions.Errorf(sessions.ErrInvalid, "--env %s would take the agent past the recorder: set the variable in this environment instead", name)
		}
	}
	return nil
}

// AttachAgent connects to the agent at a step, on a new branch unless the step is a head. It wakes the agent
// with the Access in the first input, if need be. Closing input leaves the agent running.
//
// The listener's output comes straight from the guest, and is not safe for a terminal.
func (c *Client) AttachAgent(ctx context.Context, ref string, input <-chan api.AgentInput, listener api.Listener) (api.AgentState, error) {
	return converse(ctx, c, api.AttachAgentRoute, ref, input, listener)
}
