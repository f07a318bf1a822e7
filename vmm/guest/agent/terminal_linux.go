package agent

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

const (
	// exitDrain is how long output may still arrive once the shell has ended.
	exitDrain = 50 * time.Millisecond
	// Keys are held while the shell waits, and then for wakeTime, in which it sets up
	// its line editor. Otherwise they would be echoed twice, and Ctrl-D would be lost.
	wakeTime = 30 * time.Millisecond
	// maxTypedAhead counts the writes that may wait for the shell to read them.
	maxTypedAhead = 1024
)

// terminal is an interactive shell on a pty. Its start-up file marks the start
// and end of each command in the output, and then waits to be resumed.
type terminal struct {
	agent  *Agent
	id     string
	pty    pty
	shell  *child
	resume *os.File
	keys   chan []byte
	events terminalEvents
	// awake is closed unless the shell is waiting for the recorder.
	awake atomic.Pointer[chan struct{}]
	// earlier holds the processes from before the running command.
	earlier atomic.Pointer[map[int]bool]

	writeMu sync.Mutex
	writes  int64

	// These belong to pump. Entry is the running command's line in the history.
	running   bool
	entry     string
	variables []string
}

func (a *Agent) serveTerminalOpen(request guest.TerminalRequest, _ *wire.Stream) error {
	a.turn.Lock()
	defer a.turn.Unlock()
	if old := a.terminal.Load(); old != nil && old.id == request.ID {
		return nil
	} else if old != nil {
		old.close()
	}
	program, err := findShell()
	if err != nil {
		return err
	}
	id, _ := a.current()
	state := portable(stateFile)
	t := &terminal{agent: a, id: request.ID, keys: make(chan []byte, maxTypedAhead), variables: declaredNames(state)}
	t.events.changed.L = &t.events.mu
	if t.resume, err = prepareTerminal(program, request, id, state); err != nil {
		return err
	}
	var replica *os.File
	if t.pty, replica, err = openPTY(id); err != nil {
		return errors.Join(fmt.Errorf("open a pseudo-terminal: %w", err), t.resume.Close())
	}
	if err = t.pty.resize(request.Columns, request.Rows); err == nil {
		t.shell, err = a.startTerminalShell(program, replica)
	}
	if err != nil {
		return errors.Join(err, replica.Close(), t.pty.Close(), t.resume.Close())
	}
	a.terminal.Store(t)
	go t.typeKeys()
	go t.pump(replica)
	return nil
}

// onTerminal makes a handler of something to do with the open terminal.
func (a *Agent) onTerminal(serve func(*terminal, guest.TerminalRequest, *wire.Stream) error) wire.Handler {
	return wire.Handle(func(request guest.TerminalRequest, s *wire.Stream) error {
		t := a.terminal.Load()
		if t == nil || t.id != request.ID {
			return errors.New("the terminal was closed")
		}
		return serve(t, request, s)
	})
}

func (t *terminal) serveRead(request guest.TerminalRequest, s *wire.Stream) error {
	event, err := t.events.get(request.Number)
	if err != nil {
		return err
	}
	return s.Send(event)
}

func (t *terminal) serveWrite(request guest.TerminalRequest, _ *wire.Stream) error {
	t.writeMu.Lock()
	defer t.writeMu.Unlock()
	if request.Number < t.writes {
		return nil
	}
	if t.writes = request.Number + 1; request.Columns > 0 && request.Rows > 0 {
		if err := t.pty.resizeFor(t.shell.pid, request.Columns, request.Rows); err != nil && !t.shell.ended() {
			return err
		}
	}
	select {
	case t.keys <- request.Keys:
	case <-t.shell.done:
	}
	return nil
}

func (t *terminal) serveClose(guest.TerminalRequest, *wire.Stream) error {
	t.close()
	return nil
}

// close kills the shell, which unlike hanging up spares its background jobs.
func (t *terminal) close() {
	if t.events.close() {
		signalDescendants(syscall.SIGHUP, t.shell.pid, *t.earlier.Load())
	}
	t.shell.signal(syscall.SIGKILL)
	<-t.shell.done
}

func (t *terminal) typeKeys() {
	for {
		select {
		case keys := <-t.keys:
			if awake := t.awake.Load(); awake != nil {
				select {
				case <-*awake:
				case <-t.shell.done:
				}
			}
			_ = t.pty.typeKeys(keys) // fails only once the shell has gone
		case <-t.shell.done:
			return
		}
	}
}

// pump turns the output into events until the shell ends. What its jobs print
// after that is background output, as if a step had started them.
func (t *terminal) pump(replica *os.File) {
	defer t.pty.Close()
	go func() {
		<-t.shell.done
		_ = t.pty.SetReadDeadline(time.Now().Add(exitDrain))
	}()
	buffer := make([]byte, 8<<10)
	var pending []byte
	for {
		n, err := t.pty.Read(buffer)
		if pending = t.scan(append(pending, buffer[:n]...)); err != nil {
			break
		}
	}
	<-t.shell.done
	if t.running {
		t.events.add(guest.TerminalEvent{Kind: guest.TerminalEnd, ExitCode: t.shell.exitCode}, nil)
	}
	t.events.add(guest.TerminalEvent{Kind: guest.TerminalExit, ExitCode: t.shell.exitCode}, nil)

	_ = errors.Join(replica.Close(), t.resume.Close(), t.pty.SetReadDeadline(time.Time{}))
	for {
		n, err := t.pty.Read(buffer)
		if t.agent.background.write(buffer[:n]); err != nil {
			return
		}
		time.Sleep(backgroundPause)
	}
}

// scan takes the output and the marks from data, and returns what may be the start of another mark.
func (t *terminal) scan(data []byte) (rest []byte) {
	const maxMark = 16 // after its prefix
	prefix := []byte("\x1b]" + t.id + ";")
	for {
		before, after, found := bytes.Cut(data, prefix)
		if !found {
			keep := min(len(prefix)-1, len(data))
			for !bytes.HasSuffix(data, prefix[:keep]) {
				keep--
			}
			t.print(data[:len(data)-keep])
			return append(data[:0], data[len(data)-keep:]...)
		}
		t.print(before)
		mark, tail, whole := bytes.Cut(after, []byte{'\a'})
		if !whole && len(after) < maxMark {
			return data[len(before):]
		}
		kind, status, _ := strings.Cut(string(mark), ";")
		exitCode, _ := strconv.Atoi(status)
		t.marked(kind == "start", exitCode)
		data = tail
	}
}

func (t *terminal) print(data []byte) {
	if len(data) > 0 && !t.events.print(data) {
		t.agent.background.write(data)
		time.Sleep(backgroundPause)
	}
}

var (
	historyNumber = regexp.MustCompile(`^ *\d+[ *] `)
	leaving       = regexp.MustCompile(`^\s*(exit|logout)( +\d+)?\s*$`)
)

// marked handles the shell's word that a command starts or has ended. Pasted
// commands have no prompt between them, so one's start can be another's end.
func (t *terminal) marked(starts bool, exitCode int) {
	t.drainResume()
	awake := make(chan struct{})
	t.awake.Store(&awake)
	resume := func() {
		_, _ = t.resume.WriteString("\n") // fails only once the shell has gone
		time.AfterFunc(wakeTime, func() { close(awake) })
	}
	entry := ""
	if starts {
		text, _ := os.ReadFile(terminalLine) // an empty command is still recorded
		entry = string(text[:min(len(text), guest.MaxTerminalLine)])
	}
	if t.running && starts && entry == t.entry {
		resume()
		return
	}
	line := strings.TrimSuffix(historyNumber.ReplaceAllString(entry, ""), "\n")
	starts = starts && !leaving.MatchString(line)
	if t.running {
		dir, _ := os.Readlink(procPath(t.shell.pid, "cwd"))
		dir = strings.TrimSuffix(dir, deletedSuffix)
		t.variables = t.agent.adoptTerminalState(dir, t.variables)
		end := guest.TerminalEvent{Kind: guest.TerminalEnd, ExitCode: exitCode, Dir: dir}
		if starts {
			t.events.add(end, nil)
		} else {
			t.events.add(end, resume)
		}
	} else if !starts {
		resume()
	}
	if t.running, t.entry = starts, entry; starts {
		t.earlier.Store(new(listPIDs()))
		t.events.add(guest.TerminalEvent{Kind: guest.TerminalStart, Data: []byte(line)}, resume)
	}
}

// drainResume takes back a resume that the shell missed, as it does if Ctrl-C ends its wait.
func (t *terminal) drainResume() {
	if raw, err := t.resume.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = syscall.Read(int(fd), make([]byte, 64)) })
	}
}
