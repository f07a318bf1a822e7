package agent

import (
	"bytes"
	"encoding/hex"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/stepwind/stepwind/vmm/guest"
)

// A job that the shell has just forked gets this long to become the program it is meant to be.
const execWait = 100 * time.Millisecond

const maxOpenFiles = 20_000

var (
	stateMu   sync.Mutex
	stateProc procReader
	// These are the files that processes have open or mapped, and those that they can write through a mapping.
	openFiles, mappedFiles pathSet
)

// State lists the sandbox's processes, its listening ports and the files in use.
func (a *Agent) State() guest.State {
	stateMu.Lock()
	defer stateMu.Unlock()
	own := map[int]bool{1: true}
	if t := a.terminal.Load(); t != nil && !t.shell.ended() {
		own[t.shell.pid] = true
	}
	shellLine := ""
	a.mu.Lock()
	for _, in := range a.interpreters {
		if own[in.process.pid] = true; in.language == shell {
			shellLine = stateProc.commandLine(in.process.pid)
		}
	}
	a.mu.Unlock()

	state := guest.State{Breaches: a.limits.takeBreaches()}
	stateProc.deleted = nil
	deadline := time.Now().Add(execWait)
	for _, pid := range slices.Sorted(maps.Keys(listPIDs())) {
		if pid == 1 {
			continue
		}
		if !own[pid] {
			command := stateProc.settledCommand(pid, shellLine, deadline)
			if command == "" {
				continue // ended, or a kernel thread
			}
			if len(state.Processes) < guest.MaxListed {
				state.Processes = append(state.Processes, guest.Process{PID: pid, Command: command[:min(len(command), guest.MaxTextLength)]})
			}
		}
		stateProc.addFiles(pid, &openFiles, &mappedFiles)
	}
	for _, protocol := range []string{"tcp", "tcp6", "udp", "udp6"} {
		state.Ports = append(state.Ports, listeningPorts(protocol, stateProc.read("/proc/net/"+protocol))...)
	}
	state.Ports = slices.DeleteFunc(slices.DeleteFunc(state.Ports, a.tunnels.owns), a.model.owns)
	state.Open = openFiles.take()

	now := mappedFiles.take()
	state.Mapped, a.mapped = slices.Concat(a.mapped, now), now
	return state
}

// DeletedInUse returns a link in /proc for each file that the last State found writable under a name that is gone.
func (a *Agent) DeletedInUse() []string {
	stateMu.Lock()
	defer stateMu.Unlock()
	return stateProc.deleted
}

func (r *procReader) settledCommand(pid int, shellLine string, deadline time.Time) string {
	for {
		command := r.commandLine(pid)
		if command != shellLine && command != "" {
			return command
		}
		if _, state := r.status(pid); state != 'R' && state != 'D' || time.Now().After(deadline) {
			if program, _, _ := strings.Cut(command, " "); program != "" {
				return program + " (subshell)"
			}
			return ""
		}
		time.Sleep(time.Millisecond)
	}
}

// addFiles notes the files that a process has open or mapped, and those that it can write through a mapping.
func (r *procReader) addFiles(pid int, open, mapped *pathSet) {
	for line := range bytes.Lines(r.read(procPath(pid, "maps"))) {
		start := bytes.IndexByte(line, '/')
		if start < 0 {
			continue
		}
		path := bytes.TrimSuffix(line[start:], []byte("\n"))
		if bytes.Contains(path, []byte(`\012`)) {
			path = bytes.ReplaceAll(path, []byte(`\012`), []byte("\n"))
		}
		open.add(path)
		addresses, permissions, _ := bytes.Cut(line, []byte(" "))
		if len(permissions) > 4 && permissions[1] == 'w' && permissions[3] == 's' {
			mapped.add(path)
			from, to, _ := strings.Cut(string(addresses), "-")
			r.noteIfDeleted(string(path), procPath(pid, "map_files/"+strings.TrimLeft(from, "0")+"-"+strings.TrimLeft(to, "0")))
		}
	}
	for _, fd := range dirNames(procPath(pid, "fd")) {
		if path, _ := os.Readlink(procPath(pid, "fd/"+fd)); strings.HasPrefix(path, "/") {
			open.add([]byte(path))
			r.noteIfDeleted(path, procPath(pid, "fd/"+fd))
		}
	}
}

// noteIfDeleted goes by the link's own mode, which says how the file was opened.
func (r *procReader) noteIfDeleted(path, link string) {
	if !strings.HasSuffix(path, deletedSuffix) || len(r.deleted) == maxOpenFiles {
		return
	}
	if info, err := os.Lstat(link); err == nil && info.Mode()&0o200 != 0 {
		r.deleted = append(r.deleted, link)
	}
}

// listeningPorts parses a table from /proc/net.
func listeningPorts(protocol string, table []byte) (ports []guest.Port) {
	protocol = strings.TrimSuffix(protocol, "6")
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) < 4 {
			continue
		}
		const listening = "0A"
		if protocol == "tcp" && fields[3] != listening || protocol == "udp" && !strings.HasSuffix(fields[2], ":0000") {
			continue
		}
		host, port, _ := strings.Cut(fields[1], ":")
		number, err := strconv.ParseUint(port, 16, 16)
		raw, _ := hex.DecodeString(host)
		for word := range slices.Chunk(raw, 4) {
			slices.Reverse(word) // printed as little-endian words
		}
		if address, ok := netip.AddrFromSlice(raw); ok && err == nil && number != 0 && len(ports) < guest.MaxListed/4 {
			ports = append(ports, guest.Port{Protocol: protocol, Address: address.String(), Number: int(number)})
		}
	}
	slices.SortFunc(ports, func(a, b guest.Port) int { return a.Number - b.Number })
	return slices.Compact(ports)
}
