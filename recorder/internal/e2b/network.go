package e2b

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/sessions"
)

const allTraffic = "0.0.0.0/0"

// network is a client's wishes for a sandbox's traffic.
type network struct {
	AllowOut, DenyOut   []string
	AllowInternetAccess *bool `json:"allow_internet_access"`
	AllowPublicTraffic  *bool
	MaskRequestHost     string

	Rules, EgressProxy, DNSServers, HTTPSPorts json.RawMessage
}

// refuseGiven fails if any of the named settings has a value.
func refuseGiven(settings map[string]json.RawMessage) error {
	for name, value := range settings {
		if !slices.Contains([]string{"", "null", "{}", "[]"}, string(value)) {
			return unsupported(name)
		}
	}
	return nil
}

// checkGrant refuses a sandbox that was started under a wider grant than this server's.
func (v *server) checkGrant(s sessions.Session) error {
	for _, host := range s.Config.AllowHosts {
		if !v.granted.Include(host) {
			return failure{http.StatusForbidden, fmt.Sprintf("the sandbox %s may reach %.200q, which is not granted here: start Stepwind with --allow-host for that, or narrow the sandbox's network first", s.Name, host)}
		}
	}
	return nil
}

// hosts returns what a sandbox may reach, which is never more than the operator granted.
func (v *server) hosts(n network) (hosts []string, err error) {
	if err := refuseGiven(map[string]json.RawMessage{
		"network rules": n.Rules, "an egress proxy": n.EgressProxy, "DNS servers": n.DNSServers, "HTTPS ports": n.HTTPSPorts,
	}); err != nil {
		return nil, err
	}
	for _, wanted := range n.AllowOut {
		if wanted = strings.TrimSuffix(wanted, "/32"); wanted == allTraffic {
			return v.Sandbox.AllowHosts, nil
		}
		allowed, err := v.granted.Narrow(wanted)
		if err != nil {
			return nil, invalid("%w", err)
		} else if len(allowed) == 0 {
			return nil, failure{http.StatusForbidden, fmt.Sprintf("sandboxes may not reach %.200q: Stepwind must be started with --allow-host for that", wanted)}
		}
		hosts = append(hosts, allowed...)
	}
	if n.AllowInternetAccess != nil && !*n.AllowInternetAccess || slices.Contains(n.DenyOut, allTraffic) {
		return hosts, nil
	}
	if len(n.DenyOut) > 0 && len(v.granted) > 0 {
		return nil, unsupported("denying only some addresses (deny all, and allow the hosts that are needed)")
	}
	return v.Sandbox.AllowHosts, nil
}
