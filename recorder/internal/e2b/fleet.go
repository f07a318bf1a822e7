package e2b

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/stepwind/stepwind/sessions"
)

// Addressee returns the sandbox and the port that a request's host name or headers give, if any.
func Addressee(r *http.Request, domain string) (name, port string) {
	name, port = r.Header.Get("E2b-Sandbox-Id"), r.Header.Get("E2b-Sandbox-Port")
	if label, ours := strings.CutSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), "."+domain); ours && strings.Contains(label, "-") {
		port, name, _ = strings.Cut(label, "-")
	}
	return name, port
}

// IsSandboxName reports whether a name is of the kind that sandboxes get.
func IsSandboxName(name string) bool {
	return len(name) == len(namePrefix)+nameRandomness && strings.HasPrefix(name, namePrefix)
}

// Vacate records what a sandbox's commands have done so far, and forgets it, since it is to go on elsewhere.
func (s *Service) Vacate(ctx context.Context, name string) (err error) {
	known, ok := s.sandboxes.LoadAndDelete(name)
	if !ok {
		return nil
	}
	sb := known.(*sandbox)
	sb.changing.Lock()
	defer sb.changing.Unlock()
	sb.mu.Lock()
	if sb.expiry != nil {
		sb.expiry.Stop()
	}
	sb.mu.Unlock()
	return sb.recordAll(ctx, "move")
}

// reportLoss fails one request of a sandbox that lost its recorder, as the protocol has no other way to tell a client.
func (s *Service) reportLoss(session sessions.Session, outcome string) error {
	loss, err := s.TakeLoss(session)
	if loss != "" && err == nil {
		return failure{http.StatusConflict, loss + "; " + outcome}
	}
	return err
}

const notCarriedOut = "this request was not carried out, and the next will be"
