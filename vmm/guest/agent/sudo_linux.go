package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// Most images have no sudo, and gVisor ignores the setuid bit. So the guest's own
// binary stands in for it: run by that name, it asks PID 1 to start the command.
const (
	sudoLink    = "/usr/local/bin/sudo"
	sudoProgram = guest.RunDir + "/sudo"
	sudoSocket  = guest.RunDir + "/sudo.sock"
)

// offerSudo lets one user run commands as any other.
func (a *Agent) offerSudo(id identity) error {
	var err error
	if _, missing := os.Stat(guest.Dir + "/guest"); missing == nil {
		err = os.Symlink(guest.Dir+"/guest", sudoProgram)
	} else if err = os.WriteFile(sudoProgram, nil, 0o755); err == nil {
		err = unix.Mount("/proc/self/exe", sudoProgram, "", unix.MS_BIND, "") // a virtual machine has it only in its initramfs
	}
	if err = errors.Join(err, os.MkdirAll("/usr/local/bin", 0o755)); err != nil {
		return err
	}
	if err := os.Symlink(sudoProgram, sudoLink); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: sudoSocket})
	if err != nil {
		return err
	}
	go func() {
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				return
			}
			go a.serveSudo(conn)
		}
	}()
	return errors.Join(os.Chmod(sudoSocket, 0o600), id.own(sudoSocket))
}

// sudoReply is how a command ended, or why it did not start.
type sudoReply struct {
	ExitCode int
	Failure  string
}

func (a *Agent) serveSudo(conn *net.UnixConn) {
	defer conn.Close()
	stream := wire.NewStream(conn)
	process, err := a.startForSudo(conn, stream)
	if err != nil {
		_ = stream.Send(sudoReply{1, err.Error()}) // fails if sudo has gone
		return
	}
	go func() {
		_ = stream.ReceiveEnd() // returns when sudo has gone
		if !process.ended() {
			_ = syscall.Kill(-process.pid, syscall.SIGKILL)
		}
	}()
	<-process.done
	_ = stream.Send(sudoReply{ExitCode: process.exitCode})
}

// startForSudo receives the standard streams, and then what to run on them.
func (a *Agent) startForSudo(conn *net.UnixConn, stream *wire.Stream) (*child, error) {
	rights := make([]byte, unix.CmsgSpace(3*4))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(rights[:n])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("the standard streams did not arrive")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	var files []uintptr
	for _, fd := range fds {
		defer unix.Close(fd)
		files = append(files, uintptr(fd))
	}
	var program guest.Program
	if err = errors.Join(err, stream.Receive(&program)); err != nil {
		return nil, err
	}
	id, err := a.identityFor(program)
	if err != nil {
		return nil, err
	}
	if program.Dir == "~" {
		program.Dir = id.home
	}
	file, err := findProgram(program.Args, id.env, program.Dir)
	if err != nil {
		return nil, err
	}
	return a.reaper.start(append([]string{file}, program.Args[1:]...), &syscall.ProcAttr{
		Dir: program.Dir, Env: id.env, Files: files, Sys: &syscall.SysProcAttr{Setpgid: true, Credential: &id.credential},
	})
}

// Sudo is the program sudo. It returns the exit code.
func Sudo(args []string) int {
	program, err := parseSudo(args)
	reply := sudoReply{}
	if err == nil && len(program.Args) > 0 {
		reply, err = askSudo(program)
	}
	if err != nil {
		reply = sudoReply{1, err.Error()}
	}
	if reply.Failure != "" {
		fmt.Fprintln(os.Stderr, "sudo:", reply.Failure)
	}
	return reply.ExitCode
}

func parseSudo(args []string) (program guest.Program, err error) {
	program.User = "root"
	var shell []string
	if program.Dir, err = os.Getwd(); err != nil {
		return program, err
	}
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		option := args[0]
		if args = args[1:]; option == "--" {
			break
		}
		switch {
		case (option == "-u" || option == "--user") && len(args) > 0:
			program.User, args = args[0], args[1:]
		case option == "-E" || option == "--preserve-env":
			program.Env = os.Environ()
		case option == "-s":
			shell = []string{"bash"}
		case option == "-i":
			shell, program.Dir = []string{"bash", "-l"}, "~"
		case strings.Trim(option, "-HknSv") != "": // those are about passwords, or hold anyway
			return program, fmt.Errorf("this sandbox's sudo has no option %s, only -u, -E, -H, -i, -k, -n, -s, -S and -v", option)
		}
	}
	for ; len(args) > 0 && strings.Contains(args[0], "="); args = args[1:] {
		program.Env = append(program.Env, args[0])
	}
	if program.Args = args; shell != nil && len(args) > 0 {
		program.Args = append(shell, "-c", guest.Quote(args...))
	} else if shell != nil {
		program.Args = shell
	}
	return program, nil
}

func askSudo(program guest.Program) (reply sudoReply, err error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: sudoSocket})
	if err != nil {
		return reply, fmt.Errorf("this user may not use sudo: %w", err)
	}
	defer conn.Close()
	stream := wire.NewStream(conn)
	if _, _, err = conn.WriteMsgUnix([]byte{0}, unix.UnixRights(0, 1, 2), nil); err == nil {
		err = stream.Send(program)
	}
	if err == nil {
		err = stream.Receive(&reply)
	}
	return reply, err
}
