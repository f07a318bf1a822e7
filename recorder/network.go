package recorder

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/egress"
	"github.com/stepwind/stepwind/sessions"
)

// connect serves the guest's proxy port for as long as the machine lives.
func (b *sandbox) connect(rules egress.Rules, earlier []sessions.Request) {
	b.proxy = egress.New(rules, earlier)
	go func() {
		if err := b.Guest().ServeProxy(b.proxy.Serve); b.died() == nil {
			slog.Error("serve a sandbox's network", "error", err)
		}
	}()
}

// fork starts a machine at a step, to be thrown away. It reaches the session's hosts only if network is set.
func (r *Recorder) fork(ctx context.Context, at sessions.Position, how api.Revive, network bool, listener api.Listener) (*sandbox, error) {
	withheld := !network && len(at.Session.Config.AllowHosts) > 0
	if withheld {
		at.Session.Config.AllowHosts = nil
	}
	b, err := r.revive(ctx, at, how, fmt.Sprint("branch ", at, " NAME"), listener)
	if err == nil {
		err = r.showAsThen(b, at)
	}
	if err == nil && withheld {
		b.connect(nil, nil) // its programs still look for a proxy, and are better refused than kept waiting
	}
	return b, err
}

// traffic is what a machine has asked of the network since its last capture.
type traffic struct {
	requests []sessions.Request
	omitted  int
}

func (b *sandbox) takeTraffic() (t traffic) {
	if b.proxy != nil {
		t.requests, t.omitted = b.proxy.Take()
	}
	return t
}

// notices tell of denials, which most programs report only as a failed proxy.
func (t traffic) notices() []string {
	const named = 3
	var hosts []string
	for _, request := range t.requests {
		if host := fmt.Sprintf("%.80q", request.Host); !request.Allowed && len(hosts) <= named && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	if len(hosts) == 0 {
		return nil
	}
	if len(hosts) > named {
		hosts[named] = "others"
	}
	return []string{"the network denied requests to " + strings.Join(hosts, ", ") + "; the step's trace says why"}
}
