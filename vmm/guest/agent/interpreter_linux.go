package agent

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// interpreter is a running shell, Python or Node. It reads requests from one
// pipe, and answers each on another with a line: its token and an exit code.
type interpreter struct {
	// key is its place in Agent.interpreters.
	key      string
	language *language
	process  *child
	requests *os.File
	// followedDir is the shell's directory when this interpreter last ran.
	followedDir string
	// newEnv holds KEY=VALUE pairs for Python or Node to set before its next command.
	newEnv []string
	// count is how many commands it has been given.
	count int

	mu       sync.Mutex
	token    int
	answer   chan int
	answered bool // whether it has ever said anything
}

func interpreterKey(command guest.Command) string {
	if command.Cell == nil || command.Cell.Context == "" {
		return command.Lang
	}
	return command.Lang + " " + command.Cell.Context
}

// interpreterFor returns a command's interpreter, started if need be.
func (a *Agent) interpreterFor(command guest.Command, result *guest.Result) (*interpreter, error) {
	lang, name := languages[command.Lang], interpreterKey(command)
	if lang == nil {
		return nil, fmt.Errorf("unknown language %q", command.Lang)
	}
	a.mu.Lock()
	in := a.interpreters[name]
	a.mu.Unlock()
	if in != nil && !in.process.ended() {
		return in, nil
	}
	if in != nil {
		a.retire(in)
		result.Notices = append(result.Notices, "before this step, "+lang.endedNotice)
	}
	in, err := a.startInterpreter(lang)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	in.key, a.interpreters[name] = name, in
	return in, nil
}

func (a *Agent) serveEndContext(command guest.Command, _ *wire.Stream) error {
	a.turn.Lock()
	defer a.turn.Unlock()
	a.mu.Lock()
	in := a.interpreters[interpreterKey(command)]
	a.mu.Unlock()
	if in != nil {
		in.process.signal(syscall.SIGKILL)
		<-in.process.done
		a.retire(in)
	}
	return nil
}

func (a *Agent) startInterpreter(lang *language) (*interpreter, error) {
	id, dir := a.current()
	argv, err := lang.commandLine()
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		dir = "/"
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	theirRequests, requests, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirRequests.Close()
	answers, theirAnswers, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, requests.Close())
	}
	defer theirAnswers.Close()

	files := []uintptr{null.Fd(), null.Fd(), null.Fd(), theirRequests.Fd(), theirAnswers.Fd()}
	if lang == shell {
		files = []uintptr{theirRequests.Fd(), theirAnswers.Fd(), null.Fd()}
	}
	process, err := a.reaper.start(argv, &syscall.ProcAttr{
		Dir: dir, Env: id.env, Files: files,
		// Not a session of its own: its group would be an orphan, which gVisor
		// hangs up on whenever one member exits while another is stopped.
		Sys: &syscall.SysProcAttr{Setpgid: true, Credential: &id.credential},
	})
	if err != nil {
		return nil, errors.Join(err, requests.Close(), answers.Close())
	}
	in := &interpreter{language: lang, process: process, requests: requests, followedDir: dir}
	go in.readAnswers(answers)
	if lang == shell {
		in.send(shellPrelude(argv[0]))
	}
	return in, nil
}

// retire forgets an interpreter that has ended.
func (a *Agent) retire(in *interpreter) {
	_ = in.requests.Close()
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.interpreters, in.key)
}

func (in *interpreter) readAnswers(answers *os.File) {
	defer answers.Close()
	reader := bufio.NewReaderSize(answers, 256)
	for {
		// A trap or a prompt command can print here too.
		line, err := reader.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
		token, code, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
		exitCode, err := strconv.Atoi(code)
		in.mu.Lock()
		in.answered = true
		if err == nil && token == in.tokenLocked() && len(in.answer) == 0 {
			in.answer <- exitCode
		}
		in.mu.Unlock()
	}
}

func (in *interpreter) tokenLocked() string { return fmt.Sprint("stepwind-", in.token) }

// expect takes a new token, and returns where its answer will come.
func (in *interpreter) expect() (string, <-chan int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.token++
	in.answer = make(chan int, 1)
	return in.tokenLocked(), in.answer
}

// submit runs the code file. Python and Node follow the shell when it changes directory.
func (in *interpreter) submit(command guest.Command, shellDir string) <-chan int {
	token, answer := in.expect()
	in.count++
	if in.language == shell {
		in.send(shellRun + shellAnswer(token))
		return answer
	}
	if command.Cell != nil && command.Cell.Context != "" {
		shellDir = command.Cell.Dir
	}
	moveTo := ""
	if shellDir != in.followedDir {
		moveTo, in.followedDir = shellDir, shellDir
	}
	in.send(driverRequest(token, command, moveTo, in.newEnv))
	in.newEnv = nil
	return answer
}

// askAgain repeats the request for the answer, which an interrupted shell may have thrown away.
func (in *interpreter) askAgain() {
	if in.language == shell {
		in.mu.Lock()
		token := in.tokenLocked()
		in.mu.Unlock()
		in.send(shellAnswer(token))
	}
}

// settle makes sure that no interrupt is left to hit a shell's next command.
func (in *interpreter) settle() {
	if in.language != shell {
		return
	}
	_, answer := in.expect()
	for deadline := time.Now().Add(interpreterGrace); ; {
		if in.askAgain(); time.Now().After(deadline) {
			in.process.signal(syscall.SIGKILL)
		}
		select {
		case <-answer:
			return
		case <-in.process.done:
			return
		case <-time.After(interruptPoll):
		}
	}
}

func (in *interpreter) send(request string) {
	_ = in.requests.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = in.requests.WriteString(request) // its death is noticed by the reaper
}

// startFailure explains the end of an interpreter that never started.
func (in *interpreter) startFailure() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.language == shell || in.answered || in.process.exitCode != exitCannotRun {
		return nil
	}
	return fmt.Errorf("the sandbox has no %s on its PATH: install it, or start a session with an --image that has it", in.language.programs[0])
}

func (in *interpreter) dir() string {
	dir, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", in.process.pid)) // empty once it has ended
	return strings.TrimSuffix(dir, deletedSuffix)
}
