package agent

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stepwind/stepwind/vmm/guest"
)

// maxUnreadInputs counts the inputs that may wait for a program to read them.
const maxUnreadInputs = 256

// resident is a long-lived program, on a terminal or on pipes.
type resident struct {
	id      string
	args    []string
	process *child
	output  *backlog
	// terminal is nil if the program has pipes.
	terminal *pty

	unread          chan guest.Input
	inputs, signals tokens
}

// stdio is both sides of a program's standard streams.
type stdio struct {
	theirs   [3]*os.File
	input    *os.File
	outputs  []*os.File // by stream
	terminal *pty
}

func (a *Agent) startResident(program guest.Program) (*resident, error) {
	id, err := a.identityFor(program)
	if err != nil {
		return nil, err
	}
	dir := program.Dir
	if strings.HasPrefix(dir, "~") {
		dir = id.fromHome(dir)
	} else if !path.IsAbs(dir) {
		dir = path.Join(id.workspace, dir)
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("the sandbox has no directory %s", dir)
	}
	file, err := findProgram(program.Args, id.env, dir)
	if err != nil {
		return nil, err
	}
	window := program.Window.Bounded()
	streams, err := openStdio(id, window)
	if err != nil {
		return nil, err
	}
	// A program on pipes gets no session, for the reason that startInterpreter gives.
	onTerminal := streams.terminal != nil
	process, err := a.reaper.start(append([]string{file}, program.Args[1:]...), &syscall.ProcAttr{
		Dir: dir, Env: id.env, Files: []uintptr{streams.theirs[0].Fd(), streams.theirs[1].Fd(), streams.theirs[2].Fd()},
		Sys: &syscall.SysProcAttr{Setsid: onTerminal, Setctty: onTerminal, Setpgid: !onTerminal, Credential: &id.credential},
	})
	if err != nil {
		streams.close()
		return nil, err
	}
	r := &resident{
		id: program.ID, process: process, terminal: streams.terminal,
		output: newBacklog(guest.ProgramBacklog, window), unread: make(chan guest.Input, maxUnreadInputs),
	}
	for room, i := guest.MaxTextLength, 0; i < len(program.Args) && room > 0; i++ { // so that a list of all programs fits a frame
		r.args = append(r.args, strings.Clone(program.Args[i][:min(len(program.Args[i]), room)]))
		room -= len(program.Args[i]) + 1
	}
	if program.NoInput {
		r.unread <- guest.Input{End: true}
	}
	if r.output.followed = program.Followed; program.Followed {
		r.output.keepPlaceLocked(0) // nothing else has the backlog yet
	}
	go r.feed(streams.input)
	go r.run(streams, &a.background)
	return r, nil
}

// identityFor returns the session's identity with a program's own user and variables.
func (a *Agent) identityFor(program guest.Program) (identity, error) {
	id, _ := a.current()
	var own []string
	if program.User != "" {
		account, credential, err := lookUpUser(program.User)
		if err != nil {
			return id, err
		}
		id.credential, id.home, own = credential, account.HomeDir, []string{"HOME=" + account.HomeDir, "USER=" + account.Username}
	}
	if program.Window != (guest.Window{}) {
		own = append(own, terminalType)
	}
	id.env = lastOfEach(slices.Concat(id.env, own, program.Env))
	return id, nil
}

// findProgram searches the PATH of the program, which is not this process's.
func findProgram(args, env []string, dir string) (string, error) {
	if len(args) == 0 {
		return "", errors.New("no program was named")
	}
	if strings.Contains(args[0], "/") {
		return args[0], nil
	}
	var search string
	if i := slices.IndexFunc(env, func(pair string) bool { return strings.HasPrefix(pair, "PATH=") }); i >= 0 {
		search = strings.TrimPrefix(env[i], "PATH=")
	}
	for folder := range strings.SplitSeq(search, ":") {
		if !path.IsAbs(folder) {
			folder = path.Join(dir, folder)
		}
		if info, err := os.Stat(path.Join(folder, args[0])); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path.Join(folder, args[0]), nil
		}
	}
	return "", fmt.Errorf("the sandbox has no program %q on its PATH", args[0])
}

func openStdio(id identity, window guest.Window) (s stdio, err error) {
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if window != (guest.Window{}) {
		master, replica, err := openPTY(id)
		if err != nil {
			return s, fmt.Errorf("open a pseudo-terminal: %w", err)
		}
		s = stdio{theirs: [3]*os.File{replica, replica, replica}, input: master.File, outputs: []*os.File{master.File}, terminal: &master}
		return s, master.resize(window.Columns, window.Rows)
	}
	s.outputs = make([]*os.File, 2)
	if s.theirs[0], s.input, err = os.Pipe(); err != nil {
		return s, err
	}
	for stream := range s.outputs {
		if s.outputs[stream], s.theirs[1+stream], err = os.Pipe(); err != nil {
			return s, err
		}
	}
	for _, file := range s.theirs {
		_ = file.Chown(int(id.credential.Uid), int(id.credential.Gid)) // only /dev/stdout and its like need this
	}
	return s, nil
}

func (s stdio) close() { closeAll(slices.Concat(s.theirs[:], s.outputs, []*os.File{s.input})) }

// closeAll takes files that may be nil, or closed already.
func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// run keeps the output until the program ends. What its jobs print after that
// is background output, as if a step had started them.
func (r *resident) run(streams stdio, background *backgroundOutput) {
	if r.terminal == nil {
		closeAll(streams.theirs[:])
	}
	var drained sync.WaitGroup
	for stream, file := range streams.outputs {
		drained.Add(1)
		go func() {
			defer file.Close()
			buffer := make([]byte, backlogPiece)
			r.keepOutput(guest.Stream(stream), file, buffer)
			drained.Done()
			for {
				n, err := file.Read(buffer)
				background.write(buffer[:n])
				if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
					return
				}
				time.Sleep(backgroundPause)
			}
		}()
	}
	<-r.process.done
	setDeadlines := func(deadline time.Time) {
		for _, file := range streams.outputs {
			_ = file.SetReadDeadline(deadline) // fails if it has ended
		}
	}
	setDeadlines(time.Now())
	drained.Wait()
	setDeadlines(time.Time{})
	closeAll(streams.theirs[:])
	r.output.finish(r.process.exitCode)
}

// keepOutput reads until the stream ends or its deadline says that the program has, and then takes what is waiting.
func (r *resident) keepOutput(stream guest.Stream, file *os.File, buffer []byte) {
	for err := error(nil); err == nil; {
		var n int
		n, err = file.Read(buffer)
		r.output.write(stream, buffer[:n])
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) { // the file is open
		for room := guest.ProgramBacklog; room > 0; { // a job may go on writing for ever
			n, _ := syscall.Read(int(fd), buffer)
			if n <= 0 {
				return
			}
			r.output.write(stream, buffer[:n])
			room -= n
		}
	})
}

func (r *resident) take(input guest.Input) error {
	if len(input.Data) > 0 || input.End {
		select {
		case r.unread <- input:
		case <-r.process.done:
		}
	}
	window := input.Window.Bounded()
	if r.terminal == nil || window == (guest.Window{}) {
		return nil
	}
	r.output.resize(window)
	if err := r.terminal.resizeFor(r.process.pid, window.Columns, window.Rows); err != nil && !r.process.ended() {
		return err
	}
	return nil
}

// feed passes input on. A write fails only if the program has closed its end, and then does not want it.
func (r *resident) feed(pipe *os.File) {
	if r.terminal == nil {
		defer pipe.Close()
	}
	for {
		select {
		case input := <-r.unread:
			if r.terminal != nil {
				_ = r.terminal.typeKeys(input.Data)
				continue
			}
			_, _ = pipe.Write(input.Data)
			if input.End {
				_ = pipe.Close()
			}
		case <-r.process.done:
			return
		}
	}
}

func (r *resident) status() guest.ProgramStatus {
	b := r.output
	b.mu.Lock()
	defer b.mu.Unlock()
	return guest.ProgramStatus{ID: r.id, Args: r.args, PID: r.process.pid, Window: b.window, Written: b.end, ExitCode: b.exitCode}
}
