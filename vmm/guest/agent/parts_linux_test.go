package agent

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm/guest"
)

// readLog spells out a finished log from a position on.
func readLog(log *outputLog, skip int64) (pieces []string) {
	for at := (logPosition{skip: skip}); ; {
		piece, result := log.next(&at)
		if result != nil {
			return pieces
		}
		pieces = append(pieces, fmt.Sprintf("%d:%d:%s", piece.Stream, piece.Cut, piece.Data))
	}
}

func TestLongOutputKeepsItsEndsAndResumesAtAnyByte(t *testing.T) {
	log := &new(jobList).find("job").log
	log.limit = 4
	log.write(guest.Stdout, []byte("ab"))
	log.write(guest.Stderr, []byte("E"))
	log.write(guest.Stdout, []byte("cd"+strings.Repeat("-", 100)+"wxyz"))
	log.finish(guest.Result{})
	require.Equal(t, []string{"0:0:ab", "1:0:E", "0:0:cd", "0:100:", "0:0:wxyz"}, readLog(log, 0))
	require.Equal(t, []string{"0:0:d", "0:100:", "0:0:wxyz"}, readLog(log, 4))
	require.Equal(t, []string{"0:0:yz"}, readLog(log, 8))
}

func TestOnlyTheLatestJobsAreRecognised(t *testing.T) {
	var jobs jobList
	first := jobs.find("first")
	for i := range rememberedJobs - 1 {
		jobs.find(fmt.Sprint(i))
	}
	require.Same(t, first, jobs.find("first"))
	jobs.find("one more")
	require.NotSame(t, first, jobs.find("first"))
}

func TestListeningPortsAreReadFromTheKernelsTables(t *testing.T) {
	const tcp = "  sl  local_address rem_address   st\n 0: 0100007F:1F90 00000000:0000 0A\n 1: 0100007F:1F91 0100007F:C000 01\n 2: broken\n"
	require.Equal(t, []guest.Port{{Protocol: "tcp", Address: "127.0.0.1", Number: 8080}}, listeningPorts("tcp", []byte(tcp)))
	const udp = " 0: 00000000000000000000000001000000:0035 00000000000000000000000000000000:0000 07\n"
	require.Equal(t, []guest.Port{{Protocol: "udp", Address: "::1", Number: 53}}, listeningPorts("udp6", []byte(udp)))
}

func TestTheLastValueOfAVariableWins(t *testing.T) {
	require.Equal(t, []string{"AB=2", "A=3"}, lastOfEach([]string{"A=1", "AB=2", "A=3"}))
}

func TestAUserNeedsNoAccountIfItIsANumber(t *testing.T) {
	_, credential, err := lookUpUser("54321:777")
	require.NoError(t, err)
	require.Equal(t, [2]uint32{54321, 777}, [2]uint32{credential.Uid, credential.Gid})
	_, _, err = lookUpUser("no-such-user")
	require.ErrorContains(t, err, `no user "no-such-user"`)
}

func TestTheLargestCrowdIsCountedInTasks(t *testing.T) {
	threads, forks := program{name: "threads"}, program{name: "forks"}
	largest, total := largestCrowd(map[int]member{2: {program: forks, tasks: 1}, 3: {program: forks, tasks: 1}, 4: {program: threads, tasks: 5}})
	require.Equal(t, threads, largest)
	require.Equal(t, 7, total)
}

func TestATerminalHoldsBackWhatMayBeTheStartOfAMark(t *testing.T) {
	term := &terminal{id: "ID"}
	term.events.changed.L = &term.events.mu
	require.Equal(t, "\x1b]I", string(term.scan([]byte("text\x1b]I"))))
	event, err := term.events.get(0)
	require.NoError(t, err)
	require.Equal(t, "text", string(event.Data))
}

func TestATunnelOutlivesItsConnectionButNotItsHost(t *testing.T) {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer server.Close()
	a := newTestAgent(t)
	c := connect(t, a)
	outside, err := c.Dial(server.Addr().String())
	require.NoError(t, err)
	inside, err := server.Accept()
	require.NoError(t, err)
	defer inside.Close()

	c.Disconnect()
	_, err = io.WriteString(outside, "ping")
	require.NoError(t, err)
	received := make([]byte, 4)
	_, err = io.ReadFull(inside, received)
	require.NoError(t, err)
	require.Equal(t, "ping", string(received))

	_, err = connect(t, a).Dial(server.Addr().String())
	require.NoError(t, err)
	_, err = inside.Read(received)
	require.ErrorContains(t, err, "reset")
}
