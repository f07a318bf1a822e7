package agent

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/stepwind/stepwind/vmm/guest"
)

// Once interrupted, a command's processes get killGrace to tidy up, and its
// interpreter gets interpreterGrace to come back with its state.
const (
	killGrace        = time.Second
	interpreterGrace = 4 * time.Second
	interruptPoll    = 100 * time.Millisecond
)

// exitCannotRun is the shell's code for a command that could not be started.
const exitCannotRun = 127

const (
	codeFile   = guest.RunDir + "/step"
	stdoutPipe = guest.RunDir + "/stdout"
	stderrPipe = guest.RunDir + "/stderr"
)

// run carries out a command. A failure to start it is reported as its output.
func (a *Agent) run(j *job, command guest.Command) guest.Result {
	a.turn.Lock()
	defer a.turn.Unlock()
	started := time.Now()
	result, err := a.execute(j, command)
	if err != nil {
		j.log.write(guest.Stderr, fmt.Appendf(nil, "stepwind: %v\n", err))
		result.ExitCode = exitCannotRun
	}
	j.log.addBackground(&a.background)
	result.Duration = time.Since(started)
	return result
}

func (a *Agent) execute(j *job, command guest.Command) (result guest.Result, err error) {
	if j.cancelled.Err() != nil {
		return guest.Result{ExitCode: guest.ExitInterrupted, Interrupted: true}, nil
	}
	id, shellDir := a.current()
	if err := os.WriteFile(codeFile, []byte(command.Code), 0o644); err != nil {
		return result, err
	}
	for stream, path := range []string{guest.Stdout: stdoutPipe, guest.Stderr: stderrPipe} {
		p, err := openPipe(path, id, func(data []byte) { j.log.write(guest.Stream(stream), data) })
		if err != nil {
			return result, err
		}
		defer p.detach(a.background.write)
	}
	in, err := a.interpreterFor(command, &result)
	if err != nil {
		return result, err
	}
	if command.Lang == guest.Python || command.Cell != nil {
		results, err := openResults(id)
		if err != nil {
			return result, err
		}
		defer func() { result.Results = collectResults(results) }()
	}

	if in.language == shell {
		in.send(a.takeCatchUp())
	}
	a.await(j, in, command, shellDir, &result)
	if in.process.ended() {
		a.retire(in)
		if err := in.startFailure(); err != nil {
			return result, err
		}
		result.Notices = append(result.Notices, in.language.endedNotice)
	}
	result.Dir, result.Count = in.dir(), in.count
	if in.language == shell && result.Dir != "" {
		a.mu.Lock()
		a.shellDir = result.Dir
		a.mu.Unlock()
	}
	return result, nil
}

// await hands a command to its interpreter, and waits until it ends or must be ended.
func (a *Agent) await(j *job, in *interpreter, command guest.Command, shellDir string, result *guest.Result) {
	var timeout <-chan time.Time
	if command.Timeout > 0 {
		timer := time.NewTimer(command.Timeout)
		defer timer.Stop()
		timeout = timer.C
	}
	poll := time.NewTicker(diskPoll)
	defer poll.Stop()
	watch := a.watchCommand()
	defer func() { watch.finish(result.ExitCode != 0) }()

	answer := in.submit(command, shellDir)
	for {
		select {
		case <-poll.C:
			watch.sampleDisk()
			continue
		case result.ExitCode = <-answer:
			watch.awaitSpawning()
			return
		case <-in.process.done:
			result.ExitCode = in.process.exitCode
			return
		case <-timeout:
			result.ExitCode, result.TimedOut = guest.ExitTimeout, true
		case <-j.cancelled.Done():
			result.ExitCode, result.Interrupted = guest.ExitInterrupted, true
		case <-watch.overrun:
			result.ExitCode = guest.ExitKilled
		}
		a.stop(in, answer, watch.earlier)
		return
	}
}

// stop ends the running command and the processes that it started. It keeps
// the interpreter if that answers in time.
func (a *Agent) stop(in *interpreter, answer <-chan int, earlier map[int]bool) {
	signalAll := func(s syscall.Signal) int { return signalDescendants(s, in.process.pid, earlier) }
	started := time.Now()
	in.process.signal(in.language.interrupt)
	signalAll(syscall.SIGINT)
	for waiting := true; waiting; {
		select {
		case <-answer:
			waiting = false
		case <-in.process.done:
			waiting = false
		case <-time.After(interruptPoll):
			in.askAgain()
			if waited := time.Since(started); waited > interpreterGrace {
				in.process.signal(syscall.SIGKILL)
			} else if waited > killGrace {
				in.process.signal(in.language.interrupt)
				signalAll(syscall.SIGKILL)
			}
		}
	}
	// Processes can fork as they are being killed.
	for deadline := time.Now().Add(interpreterGrace); signalAll(syscall.SIGKILL) > 0 && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
	in.settle()
}
