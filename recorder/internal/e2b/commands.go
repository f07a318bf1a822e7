package e2b

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

// startDelay is how long a client waits to hear that a slow command has started. Commands
// that it sends meanwhile were sent together with that one, and do not make it a background one.
const startDelay = 100 * time.Millisecond

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

// source is the command as its user wrote it.
func (c processConfig) source() string {
	if c.isShell() {
		return c.Args[2]
	}
	return guest.Quote(append([]string{c.Cmd}, c.Args...)...)
}

func (c processConfig) isShell() bool {
	return c.Cmd == "/bin/bash" && len(c.Args) == 3 && c.Args[0] == "-l" && c.Args[1] == "-c"
}

// maxArgument is under Linux's limit on one argument.
const maxArgument = 100 << 10

// argv passes a long command to the shell in pieces.
func (c processConfig) argv() []string {
	if !c.isShell() || len(c.Args[2]) <= maxArgument {
		return append([]string{c.Cmd}, c.Args...)
	}
	argv := []string{c.Cmd, "-l", "-c", `eval "set --; $(printf %s "$@")"`, c.Cmd}
	for piece := range slices.Chunk([]byte(c.Args[2]), maxArgument) {
		argv = append(argv, string(piece))
	}
	return argv
}

func shellCommand(source string) processConfig {
	return processConfig{Cmd: "/bin/bash", Args: []string{"-l", "-c", source}}
}

type terminal struct{ Size struct{ Cols, Rows uint16 } }

func (t *terminal) window() guest.Window {
	if t == nil {
		return guest.Window{}
	}
	return guest.Window{Columns: cmp.Or(t.Size.Cols, 80), Rows: cmp.Or(t.Size.Rows, 24)}
}

type startRequest struct {
	Process processConfig
	PTY     *terminal
	Tag     string
	Stdin   *bool
}

// processRequest is any request about a process that has started.
type processRequest struct {
	Process struct {
		PID int
		Tag string
	}
	PTY    *terminal
	Input  struct{ Stdin, PTY []byte }
	Signal string
}

func (v *server) routeCommands() {
	const service = "/process.Process/"
	handle(v.envd, "GET /health", func(w http.ResponseWriter, _ *http.Request) error { return reply(w, http.StatusNoContent, nil) })
	streaming(v.envd, service+"Start", call.start)
	streaming(v.envd, service+"Connect", call.reconnect)
	unary(v.envd, service+"List", call.listProcesses)
	unary(v.envd, service+"SendSignal", call.signal)
	unary(v.envd, service+"SendInput", call.input)
	unary(v.envd, service+"Update", call.input)
	unary(v.envd, service+"CloseStdin", func(c call, ctx context.Context, request processRequest) (object, error) {
		return nil, c.send(ctx, request, guest.Input{End: true})
	})
	v.envd.Handle(service+"StreamInput", connect.NewClientStreamHandlerSimple(service+"StreamInput", streamInput, rpcOptions))
}

// pairs turns variables into KEY=VALUE pairs.
func pairs(variables map[string]string) (env []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(variables[name], "\x00") {
			return nil, invalid("%.100q cannot be an environment variable", name)
		}
		env = append(env, name+"="+variables[name])
	}
	return env, nil
}

// dir returns a directory as the guest takes it.
func (c call) dir(name string) string {
	if name = cmp.Or(name, c.session.Sandbox.Defaults.Dir); path.IsAbs(name) || strings.HasPrefix(name, "~") {
		return name
	}
	return path.Join("~", name)
}

func (c call) start(ctx context.Context, request startRequest, send func(object) error) error {
	var p *process
	var events <-chan event
	var callFor func(processConfig) step.Call
	callFor = func(config processConfig) (command step.Call) {
		program := guest.Program{
			ID: programPrefix + rand.Text(), Args: config.argv(), Dir: c.dir(config.Cwd), User: c.user,
			Window: request.PTY.window(), NoInput: request.Stdin != nil && !*request.Stdin && request.PTY == nil, Followed: true,
		}
		command.Kind, command.Lang, command.Command, command.Subshell = sessions.KindExec, guest.Shell, config.source(), true
		// The variables' values are left out, as harnesses pass their keys this way.
		command.Inputs = map[string]string{"user": c.user, "cwd": config.Cwd, "variables": strings.Join(slices.Sorted(maps.Keys(config.Envs)), " ")}
		maps.DeleteFunc(command.Inputs, func(_, value string) bool { return value == "" })
		if program.Env, command.Invalid = pairs(config.Envs); len(command.Command) > sessions.MaxCommand {
			command.Invalid = invalid("the command is over the limit of %d MiB", sessions.MaxCommand>>20)
		}
		command.Text, command.Edited = command.Command, func(text string) step.Call {
			edited := shellCommand(text)
			edited.Envs, edited.Cwd = config.Envs, config.Cwd
			return callFor(edited)
		}
		command.Begin = func(decided step.Call, m *machine.Machine) error {
			r := c.ResidentOf(c.session, m)
			if err := c.adopt(ctx, r); err != nil {
				return err
			}
			decided.Started = time.Now()
			status, err := r.Guest.StartProgram(context.WithoutCancel(ctx), program)
			if err != nil {
				return c.explain(ctx, r.Guest, err)
			}
			p = &process{id: program.ID, config: config, tag: request.Tag, draft: decided.Draft, pid: status.PID, noInput: program.NoInput}
			p.deadline, _ = ctx.Deadline()
			c.mu.Lock()
			defer c.mu.Unlock()
			events = p.listenLocked(ctx)
			c.followLocked(p, r)
			return nil
		}
		return command
	}
	if _, err := c.perform(ctx, callFor(request.Process)); err != nil {
		return err
	}
	select {
	case <-p.exited:
	case <-time.After(startDelay):
	}
	c.mu.Lock()
	p.announced = true
	c.mu.Unlock()
	err := c.stream(ctx, p, events, send)
	if errors.Is(context.Cause(ctx), context.Canceled) {
		return c.recordRunning(context.WithoutCancel(ctx), false) // its client has left it running
	}
	return err
}

// explain sorts a program's failure to start.
func (c call) explain(ctx context.Context, client *guest.Client, err error) error {
	if !errors.As(err, new(*guest.FileError)) {
		return err
	}
	if _, noUser := client.Path(ctx, guest.OpPathStat, guest.PathRequest{User: c.user, Path: "/"}); noUser != nil {
		return noUser
	}
	return invalid("%w", err)
}

func (c call) stream(ctx context.Context, p *process, events <-chan event, send func(object) error) error {
	keepAlive := time.NewTicker(keepAliveEvery)
	defer keepAlive.Stop()
	for message := (object{"start": object{"pid": p.pid}}); ; {
		if err := send(object{"event": message}); err != nil || message["end"] != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-keepAlive.C:
			message = object{"keepalive": object{}}
		case e := <-events:
			c.mu.Lock()
			timedOut, signal := p.timedOut, p.signalled
			c.mu.Unlock()
			switch {
			case e.err != nil:
				return failure{http.StatusBadGateway, "the command was cut off: " + e.err.Error()}
			case e.exitCode != nil && timedOut:
				return context.DeadlineExceeded
			case e.exitCode != nil:
				message = object{"end": endEvent(*e.exitCode, signal)}
			default:
				message = object{"data": dataEvent(e.output)}
			}
		}
	}
}

func dataEvent(piece guest.ProgramOutput) object {
	if piece.Cut > 0 {
		piece.Data = sessions.CutMarker(piece.Cut)
	}
	if piece.Window != (guest.Window{}) {
		return object{"pty": piece.Data}
	}
	return object{[]string{"stdout", "stderr"}[piece.Stream]: piece.Data}
}

func endEvent(code, signal int) object {
	end := object{"exitCode": code, "exited": true, "status": fmt.Sprint("exit status ", code)}
	if signal != 0 && code == 128+signal {
		end = object{"exitCode": -1, "status": fmt.Sprint("signal: ", syscall.Signal(signal))}
	}
	if code != 0 {
		end["error"] = end["status"]
	}
	return end
}

// running returns the commands that have not ended.
func (c call) running(ctx context.Context) ([]*process, error) {
	_, err := c.machine(ctx)
	if err == nil {
		err = c.recordRunning(ctx, false)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.processes), (*process).hasExited), err
}

func (c call) findProcess(ctx context.Context, request processRequest) (*process, error) {
	all, err := c.running(ctx)
	for _, p := range all {
		if p.pid == request.Process.PID || p.tag != "" && p.tag == request.Process.Tag {
			return p, err
		}
	}
	return nil, cmp.Or(err, noProcess(request))
}

func noProcess(request processRequest) error {
	return notFound("process %.100s not found", cmp.Or(request.Process.Tag, fmt.Sprint("with pid ", request.Process.PID)))
}

func (c call) reconnect(ctx context.Context, request processRequest, send func(object) error) error {
	p, err := c.findProcess(ctx, request)
	if err != nil {
		return err
	}
	c.mu.Lock()
	events, exited := p.listenLocked(ctx), p.hasExited()
	c.mu.Unlock()
	if exited {
		return noProcess(request)
	}
	return c.stream(ctx, p, events, send)
}

func (c call) listProcesses(ctx context.Context, _ struct{}) (object, error) {
	all, err := c.running(ctx)
	listed := []object{}
	for _, p := range all {
		one := object{"config": p.config, "pid": p.pid}
		if listed = append(listed, one); p.tag != "" {
			one["tag"] = p.tag
		}
	}
	return object{"processes": listed}, err
}

func (c call) signal(ctx context.Context, request processRequest) (object, error) {
	signal := map[string]int{"SIGNAL_SIGKILL": sigkill, "SIGNAL_SIGTERM": 15}[request.Signal]
	if signal == 0 {
		return nil, invalid("there is no signal %.40q", request.Signal)
	}
	p, err := c.findProcess(ctx, request)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	p.signalled = signal
	c.mu.Unlock()
	if err := p.on.Guest.SignalProgram(ctx, p.id, signal); err != nil || signal != sigkill {
		return nil, err
	}
	select {
	case <-p.exited:
	case <-ctx.Done():
	}
	return nil, nil
}

func (c call) input(ctx context.Context, request processRequest) (object, error) {
	return nil, c.send(ctx, request, guest.Input{Data: append(request.Input.Stdin, request.Input.PTY...), Window: request.PTY.window()})
}

func (c call) send(ctx context.Context, request processRequest, input guest.Input) error {
	p, err := c.findProcess(ctx, request)
	if err != nil {
		return err
	}
	if p.noInput && len(input.Data) > 0 {
		return invalid("process %d was started without stdin", p.pid)
	}
	return p.on.Guest.SendInput(ctx, p.id, input)
}

func streamInput(ctx context.Context, stream *connect.ClientStream[struct{ Start, Data *processRequest }]) (*object, error) {
	var target processRequest
	for stream.Receive() {
		if message := stream.Msg(); message.Start != nil {
			target = *message.Start
		} else if message.Data != nil {
			target.Input = message.Data.Input
			if _, err := callOf(ctx).input(ctx, target); err != nil {
				return nil, rpcError(ctx, err)
			}
		}
	}
	return &object{}, stream.Err()
}
