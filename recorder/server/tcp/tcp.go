// Package tcp puts an HTTP handler on a TCP port, behind a token and checks on Host, Origin and size.
package tcp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"
)

const (
	headerLimit = 30 * time.Second
	idleLimit   = 5 * time.Minute
	// replyGrace lets the last replies reach their clients.
	replyGrace = 2 * time.Second
)

// Options configure a Listener.
type Options struct {
	// Address is HOST:PORT, or just a port. With no host it is on loopback.
	Address string
	// Token must come with every request, as "Authorization: Bearer TOKEN".
	Token string
	// ReadToken, if it is set, may come instead, for the API's routes that only look.
	ReadToken string
	// CertFile and KeyFile turn on TLS.
	CertFile, KeyFile string
	// HostNames are what clients may call the server, besides localhost, an IP address and the names in Address and the certificate.
	HostNames []string
	// MaxRequest bounds a request's body, in bytes.
	MaxRequest int64
	// Companion, if it is set, shares the port.
	Companion Companion
	// AlsoTLS lets a port with no CertFile take TLS connections too.
	AlsoTLS *tls.Certificate
	// Grace is how long requests may run on once Serve's context has ended. The default is two seconds.
	Grace time.Duration
}

// Companion is another API on the same port. The checks on Host, Origin and size cover its requests, but it checks their keys itself.
// They come with an X-Forwarded-Proto header.
type Companion interface {
	http.Handler
	// Claims reports whether a request is for it.
	Claims(*http.Request) bool
	// Domain has all the names under it added to those that the server answers to.
	Domain() string
	// Refuse writes an error as its clients expect one.
	Refuse(w http.ResponseWriter, status int, message string)
}

// Listener is a bound port.
type Listener struct {
	// URL is where it can be reached.
	URL string
	// Exposed is set if the token would cross a network in clear.
	Exposed bool

	listener net.Listener
	guard    guard
	grace    time.Duration
}

// Listen binds the port.
func Listen(options Options) (*Listener, error) {
	if err := checkToken(options.Token); err != nil {
		return nil, err
	}
	if err := checkToken(options.ReadToken); err != nil && options.ReadToken != "" {
		return nil, fmt.Errorf("the read-only token: %w", err)
	} else if options.ReadToken == options.Token {
		return nil, errors.New("the read-only token is the same as the full one")
	}
	host, port, err := splitAddress(options.Address)
	if err != nil {
		return nil, err
	}
	l := &Listener{grace: cmp.Or(options.Grace, replyGrace), guard: guard{companion: options.Companion, token: options.Token, readToken: options.ReadToken, maxRequest: options.MaxRequest, names: append([]string{"localhost", host}, options.HostNames...)}}
	var secure *tls.Config
	if (options.CertFile == "") != (options.KeyFile == "") {
		return nil, errors.New("TLS needs both a certificate and its key")
	} else if options.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(options.CertFile, options.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("load the TLS certificate: %w", err)
		}
		secure, l.guard.certificate = &tls.Config{Certificates: []tls.Certificate{pair}}, pair.Leaf
	}
	if l.listener, err = net.Listen("tcp", net.JoinHostPort(host, port)); err != nil {
		return nil, err
	}
	bound := l.listener.Addr().(*net.TCPAddr)
	if secure == nil && options.AlsoTLS != nil {
		l.listener = eitherListener{l.listener, &tls.Config{Certificates: []tls.Certificate{*options.AlsoTLS}}}
	}
	if secure != nil {
		l.listener, l.URL = tls.NewListener(l.listener, secure), "https://"+bound.String()
	} else {
		l.URL, l.Exposed = "http://"+bound.String(), !bound.IP.IsLoopback()
	}
	return l, nil
}

// Bind listens at an address as Options has it, with no guard.
func Bind(address string) (net.Listener, error) {
	host, port, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	return net.Listen("tcp", net.JoinHostPort(host, port))
}

func splitAddress(address string) (host, port string, err error) {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	if host, port, err = net.SplitHostPort(address); err != nil {
		return "", "", fmt.Errorf("give the address as PORT or HOST:PORT: %w", err)
	}
	return cmp.Or(host, "127.0.0.1"), port, nil
}

// Serve answers requests until the context ends.
func (l *Listener) Serve(ctx context.Context, handler http.Handler) error {
	server := &http.Server{Handler: l.guard.wrap(handler), ReadHeaderTimeout: headerLimit, IdleTimeout: idleLimit}
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l.listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), l.grace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close() // streams never end by themselves
	}
	return nil
}
