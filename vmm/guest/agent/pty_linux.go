package agent

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// pty is the master side of a pseudo-terminal.
type pty struct {
	*os.File
	// replica is the path of the other side.
	replica string
}

// openPTY returns both sides of a new pseudo-terminal, which belongs to the session's user.
func openPTY(id identity) (pty, *os.File, error) {
	file, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return pty{}, nil, err
	}
	master := pty{File: file}
	err = master.control(func(fd int) error {
		number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
		master.replica = fmt.Sprint("/dev/pts/", number)
		return errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0), id.own(master.replica))
	})
	var replica *os.File
	if err == nil {
		replica, err = os.OpenFile(master.replica, os.O_RDWR|syscall.O_NOCTTY, 0)
	}
	if err != nil {
		return pty{}, nil, errors.Join(err, master.Close())
	}
	return master, replica, nil
}

// control lends the descriptor. File.Fd would make it blocking.
func (p pty) control(use func(fd int) error) (err error) {
	raw, err := p.SyscallConn()
	if err != nil {
		return err
	}
	return errors.Join(raw.Control(func(fd uintptr) { err = use(int(fd)) }), err)
}

func (p pty) resize(columns, rows uint16) error {
	return p.control(func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: columns, Row: rows})
	})
}

// resizeFor also tells the processes of the terminal's session.
func (p pty) resizeFor(session int, columns, rows uint16) error {
	err := p.resize(columns, rows)
	if err == nil && !hasKernelThreads() {
		signalResize(session)
	}
	return err
}

func (p pty) typeKeys(keys []byte) error {
	if !hasKernelThreads() {
		return p.typeOnGVisor(keys)
	}
	_, err := p.Write(keys)
	return err
}
