package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/proxy"
)

const (
	dialTimeout = 30 * time.Second
	// dialStagger is how long one address is tried before the next is tried too.
	dialStagger = 250 * time.Millisecond
)

// denial is a request that the rules refuse, as opposed to one that failed.
type denial struct{ error }

// route is how an allowed request goes out: through the host's proxy, or else
// to the very addresses that were vetted, so that a second lookup cannot differ.
type route struct {
	host      string
	port      int
	addresses []netip.Addr
	upstream  *url.URL
}

func (r route) target() string { return net.JoinHostPort(r.host, strconv.Itoa(r.port)) }

// route decides on a request. A name that is not allowed is not looked up, as the lookup could carry data out.
func (p *Proxy) route(ctx context.Context, scheme, host string, port int) (r route, err error) {
	r.port = port
	if r.host, err = canonical(host); err != nil {
		return r, denial{err}
	}
	rules := *p.rules.Load()
	if len(rules) == 0 {
		return r, denial{errors.New("this sandbox has no network; a branch gets it with --allow-host, and a fork with --network")}
	}
	if !rules.allows(r.host, port) {
		return r, denial{errors.New("no --allow-host matches")}
	}
	if r.upstream, err = p.upstream(&url.URL{Scheme: scheme, Host: r.target()}); err != nil {
		return r, errors.New("the host's proxy settings are invalid")
	}
	addresses, err := p.resolve(ctx, r.host)
	if err != nil || len(addresses) == 0 {
		if r.upstream != nil { // such a host often has no view of outside names
			return r, nil
		}
		return r, errors.New("the name could not be resolved")
	}
	if r.addresses, err = rules.vet(r.host, port, addresses); err != nil {
		return r, denial{err}
	}
	if r.upstream != nil && len(r.addresses) < len(addresses) { // it would make its own choice among them
		return r, denial{errors.New("the name also has an address that is not public")}
	}
	return r, nil
}

func (p *Proxy) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}, nil
	}
	if host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return p.lookUp(ctx, host)
}

// dial connects to the route's host.
func (r route) dial(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	switch {
	case r.upstream == nil:
		return r.dialDirect(ctx)
	case strings.HasPrefix(r.upstream.Scheme, "socks5"):
		dialer, err := proxy.FromURL(r.upstream, proxy.Direct)
		if err != nil {
			return nil, err
		}
		return dialer.(proxy.ContextDialer).DialContext(ctx, "tcp", r.target())
	}
	conn, err := r.dialThrough(ctx)
	if err != nil {
		return nil, fmt.Errorf("the host's proxy: %w", err)
	}
	return conn, nil
}

// dialDirect races the addresses, since a host may have IPv6 ones that lead nowhere.
func (r route) dialDirect(ctx context.Context) (_ net.Conn, failure error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type attempt struct {
		conn net.Conn
		err  error
	}
	attempts := make(chan attempt)
	for started, failed := 0, 0; failed < len(r.addresses); {
		var next <-chan time.Time
		if started < len(r.addresses) {
			go func(address netip.AddrPort) {
				conn, err := new(net.Dialer).DialContext(ctx, "tcp", address.String())
				select {
				case attempts <- attempt{conn, err}:
				case <-ctx.Done():
					if err == nil {
						_ = conn.Close()
					}
				}
			}(netip.AddrPortFrom(r.addresses[started], uint16(r.port)))
			started, next = started+1, time.After(dialStagger)
		}
		select {
		case a := <-attempts:
			if a.err == nil {
				return a.conn, nil
			}
			failed, failure = failed+1, cmp.Or(failure, a.err)
		case <-next:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, failure
}

// dialThrough asks the host's HTTP proxy for a tunnel.
func (r route) dialThrough(ctx context.Context) (conn net.Conn, err error) {
	address := net.JoinHostPort(r.upstream.Hostname(), cmp.Or(r.upstream.Port(), defaultPorts[r.upstream.Scheme]))
	if r.upstream.Scheme == "https" {
		conn, err = new(tls.Dialer).DialContext(ctx, "tcp", address)
	} else {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err = r.askForTunnel(conn); !stop() || err != nil {
		_ = conn.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return conn, nil
}

func (r route) askForTunnel(conn net.Conn) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: r.target()}, Host: r.target(), Header: http.Header{}}
	if user := r.upstream.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// The body is the tunnel, so it is neither read nor closed.
	response, err := http.ReadResponse(bufio.NewReader(byteByByte{io.LimitReader(conn, maxHeader)}), request) //nolint:bodyclose
	if err == nil && response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d", response.StatusCode)
	}
	return err
}

// byteByByte keeps a buffer from taking what follows a header, as a server may speak first.
type byteByByte struct{ io.Reader }

func (b byteByByte) Read(p []byte) (int, error) { return b.Reader.Read(p[:min(len(p), 1)]) }
