// Package egress is a sandbox's only way out: an HTTP proxy that admits the
// hosts it is told to, and keeps a log of every request.
package egress

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Rules say what may be reached. The zero value allows nothing.
type Rules []rule

type rule struct {
	// host is a name, "*.name", "*", or an address in its usual form.
	host string
	// port is zero for any.
	port int
}

// ParseRules reads patterns such as pypi.org, *.npmjs.org, git.example.com:443 and 10.0.0.5.
func ParseRules(patterns []string) (rules Rules, err error) {
	for _, pattern := range patterns {
		r, err := parseRule(pattern)
		if err != nil {
			return nil, fmt.Errorf("cannot allow the host %q: %w", pattern, err)
		}
		rules = append(rules, r)
	}
	return rules, nil
}

func parseRule(pattern string) (r rule, err error) {
	if strings.Contains(pattern, "/") {
		return r, errors.New("give one host with no scheme or path, such as pypi.org")
	}
	host := pattern
	if name, port, err := net.SplitHostPort(pattern); err == nil {
		if r.port, err = parsePort(port); err != nil {
			return r, err
		}
		host = name
	} else if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		host = host[1 : len(host)-1]
	}
	if host == "*" {
		return rule{host, r.port}, nil
	}
	domain, wild := strings.CutPrefix(host, "*.")
	if r.host, err = canonical(domain); err != nil || wild && isAddress(r.host) {
		return r, errors.New("give a name such as pypi.org or *.npmjs.org, or an IP address, with a :PORT if you like")
	}
	if wild {
		r.host = "*." + r.host
	}
	return r, nil
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("a port is a number from 1 to 65535")
	}
	return int(port), nil
}

var (
	hostName = regexp.MustCompile(`^([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}$`)
	// Some resolvers and proxies take a name that ends in a number, such as 127.1, for an address.
	endsInNumber = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)$`)
)

const maxHostLength = 253

// canonical gives each host one spelling.
func canonical(host string) (string, error) {
	if address, err := netip.ParseAddr(host); err == nil && address.Zone() == "" {
		return address.Unmap().String(), nil
	}
	// Only ASCII is folded, so that no other letter becomes one of its.
	name := strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, strings.TrimSuffix(host, "."))
	if len(name) > maxHostLength || !hostName.MatchString(name) || endsInNumber.MatchString(name) {
		return "", errors.New("not a host name or an IP address")
	}
	return name, nil
}

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// allows reports whether a rule matches a canonical host.
func (rules Rules) allows(host string, port int) bool {
	return rules.names(host, port) || slices.ContainsFunc(rules, func(r rule) bool {
		suffix, wild := strings.CutPrefix(r.host, "*")
		return wild && strings.HasSuffix(host, suffix) && (r.port == 0 || r.port == port)
	})
}

// names reports whether a rule names a canonical host outright, with no wildcard.
func (rules Rules) names(host string, port int) bool {
	return slices.ContainsFunc(rules, func(r rule) bool { return r.host == host && (r.port == 0 || r.port == port) })
}

// Narrow returns patterns for as much of what a pattern allows as the rules do too.
func (rules Rules) Narrow(pattern string) (patterns []string, err error) {
	wanted, err := parseRule(pattern)
	if err != nil {
		return nil, fmt.Errorf("cannot allow the host %q: %w", pattern, err)
	}
	for _, granted := range rules {
		both := rule{wanted.host, max(wanted.port, granted.port)}
		switch {
		case wanted.port != 0 && granted.port != 0 && wanted.port != granted.port:
			continue
		case wanted.covers(granted.host):
			both.host = granted.host
		case !granted.covers(wanted.host):
			continue
		}
		if both.port != 0 {
			both.host = net.JoinHostPort(both.host, strconv.Itoa(both.port))
		}
		patterns = append(patterns, both.host)
	}
	return patterns, nil
}

// Include reports whether the rules allow all that a pattern would.
func (rules Rules) Include(pattern string) bool {
	wanted, err := parseRule(pattern)
	return err == nil && slices.ContainsFunc(rules, func(r rule) bool { return r.covers(wanted.host) && (r.port == 0 || r.port == wanted.port) })
}

// covers reports whether the rule allows all that a rule for another host would. To name
// a private address outright allows more than any wildcard does.
func (r rule) covers(host string) bool {
	address, notAddress := netip.ParseAddr(host)
	suffix, wild := strings.CutPrefix(r.host, "*")
	return r.host == host || wild && strings.HasSuffix(host, suffix) && host != "localhost" && (notAddress != nil || classify(address) == public)
}

// vet returns those of an allowed host's addresses that may be dialled, or why none may.
func (rules Rules) vet(host string, port int, addresses []netip.Addr) (open []netip.Addr, refusal error) {
	for _, address := range addresses {
		address = address.Unmap()
		kind := classify(address)
		if kind == public || rules.names(address.String(), port) || kind == loopback && host == "localhost" && rules.names(host, port) {
			open = append(open, address)
		} else if refusal == nil {
			refusal = fmt.Errorf("%s is a %s address, which --allow-host must name outright", address, kind)
		}
	}
	if len(open) > 0 {
		return open, nil
	}
	return nil, refusal
}

// Environment returns the variables that send a sandbox's programs to a proxy.
// They reach the sandbox's own loopback directly, except by a name that a rule gives to the host's.
func (rules Rules) Environment(proxyAddress string) (env []string) {
	direct := slices.DeleteFunc([]string{"localhost", "127.0.0.1", "::1", "0.0.0.0"}, func(host string) bool {
		return slices.ContainsFunc(rules, func(r rule) bool { return r.host == host })
	})
	for _, pair := range [][2]string{{"http_proxy", "http://" + proxyAddress}, {"https_proxy", "http://" + proxyAddress}, {"no_proxy", strings.Join(direct, ",")}} {
		env = append(env, pair[0]+"="+pair[1], strings.ToUpper(pair[0])+"="+pair[1])
	}
	return env
}
