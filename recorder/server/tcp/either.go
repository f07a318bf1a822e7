package tcp

import (
	"bufio"
	"crypto/tls"
	"net"
	"sync"
)

// tlsHandshake is the first byte that a TLS client sends. No HTTP request starts with it.
const tlsHandshake = 0x16

// eitherListener takes both TLS and plain connections.
type eitherListener struct {
	net.Listener
	secure *tls.Config
}

func (l eitherListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &eitherConn{Conn: conn, stream: sync.OnceValue(func() net.Conn {
		peeked := bufferedConn{conn, bufio.NewReader(conn)}
		if first, err := peeked.reader.Peek(1); err == nil && first[0] == tlsHandshake {
			return tls.Server(peeked, l.secure)
		}
		return peeked
	})}, nil
}

// eitherConn learns which it is at its first read, so that a silent client holds up no other.
type eitherConn struct {
	net.Conn
	stream func() net.Conn
}

func (c *eitherConn) Read(p []byte) (int, error)  { return c.stream().Read(p) }
func (c *eitherConn) Write(p []byte) (int, error) { return c.stream().Write(p) }

func (c *eitherConn) isSecure() bool {
	_, secure := c.stream().(*tls.Conn)
	return secure
}

type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
