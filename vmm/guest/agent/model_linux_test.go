package agent

import (
	"io"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm/guest"
)

// callModel connects as an agent would, and sends a request.
func callModel(t *testing.T, a *Agent, request string) net.Conn {
	require.NoError(t, connect(t, a).ListenForModel(t.Context()))
	conn, err := net.Dial("tcp", a.model.bound.String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, request)
	require.NoError(t, err)
	return conn
}

// serveModel has a new host take over, and returns the first connection that it is offered.
func serveModel(t *testing.T, a *Agent, want string) *guest.ModelConn {
	offered, c := make(chan *guest.ModelConn, guest.MaxModelConns), connect(t, a)
	go func() {
		_ = c.ServeModel(t.Context(), func(conn *guest.ModelConn) {
			offered <- conn
			<-t.Context().Done()
		})
	}()
	conn := <-offered
	request := make([]byte, len(want))
	_, err := io.ReadFull(conn, request)
	require.NoError(t, err)
	require.Equal(t, want, string(request))
	return conn
}

func TestAnUnansweredRequestIsOfferedToEachNewHost(t *testing.T) {
	a := newTestAgent(t)
	request := strings.Repeat("request ", 40_000)
	agent := callModel(t, a, request)
	first, second := serveModel(t, a, request), serveModel(t, a, request)
	require.Equal(t, first.ID, second.ID)

	_, err := io.WriteString(first, "stale")
	require.ErrorContains(t, err, "closed")
	_, err = io.WriteString(second, "reply")
	require.NoError(t, err)
	require.NoError(t, second.Close())
	reply, err := io.ReadAll(agent)
	require.NoError(t, err)
	require.Equal(t, "reply", string(reply))
}

func TestANewHostResetsAHalfAnsweredRequest(t *testing.T) {
	a := newTestAgent(t)
	agent := callModel(t, a, "one")
	_, err := io.WriteString(serveModel(t, a, "one"), "half")
	require.NoError(t, err)

	callModel(t, a, "two")
	serveModel(t, a, "two")
	_, err = io.ReadAll(agent)
	require.ErrorIs(t, err, syscall.ECONNRESET)
}

func TestTheHostHearsWhenTheAgentHangsUp(t *testing.T) {
	a := newTestAgent(t)
	callModel(t, a, "") // opened ahead of need, and so never offered
	agent := callModel(t, a, "request")
	conn := serveModel(t, a, "request")
	require.NoError(t, agent.Close())
	rest, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.Empty(t, rest)
	require.True(t, a.model.owns(tcpPort(a.model.bound)))
}

func TestAMemoOutlivesItsHost(t *testing.T) {
	a := newTestAgent(t)
	require.NoError(t, connect(t, a).SetMemo(t.Context(), []byte("kept")))
	memo, err := connect(t, a).Memo(t.Context())
	require.NoError(t, err)
	require.Equal(t, "kept", string(memo))
}
