package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// renewalsPerLease is how often a recorder renews within its lease time.
const renewalsPerLease = 5

var (
	// ErrExpelled means that a recorder was taken for lost, so that its sessions may have gone on elsewhere.
	ErrExpelled = errors.New("this recorder was silent for longer than --lease-time, and the fleet has gone on without it")
	// ErrClaimed means that another recorder owns a session.
	ErrClaimed = errors.New("another recorder owns the session")
)

// Presence is a recorder's part in a fleet.
type Presence struct {
	// ID is the recorder's name, and what tells it from earlier ones of that name.
	ID string

	cluster   *Cluster
	leaseTime time.Duration
	status    func() Status
	own       *lease
	// certainUntil is the time before which no gateway can have taken the recorder for lost.
	certainUntil atomic.Pointer[time.Time]
	announce     chan struct{}
}

// NameOf returns the name in a recorder's ID.
func NameOf(id string) string {
	name, _, _ := strings.Cut(id, "_")
	return name
}

// Join adds a recorder to the fleet, in place of any earlier one of that name. Run must follow.
func (c *Cluster) Join(ctx context.Context, name string, leaseTime time.Duration, status func() Status) (*Presence, error) {
	p := &Presence{ID: name + "_" + rand.Text()[:10], cluster: c, leaseTime: leaseTime, status: status, announce: make(chan struct{}, 1)}
	own := c.newLease("recorder-"+name, p.ID, statusAnnotation, "")
	own.Spec.LeaseDurationSeconds = new(int32(leaseTime / time.Second))
	ctx, cancel := context.WithTimeout(ctx, 2*callLimit)
	defer cancel()
	err := c.leases.Delete(ctx, own.Name, meta.DeleteOptions{})
	if err == nil || apierrors.IsNotFound(err) {
		p.certainUntil.Store(new(time.Now().Add(leaseTime)))
		p.own, err = c.leases.Create(ctx, p.renewed(own), meta.CreateOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("join the fleet: %w", err)
	}
	return p, nil
}

func (p *Presence) renewed(l *lease) *lease {
	status, _ := json.Marshal(p.status()) // it is plain data
	l = l.DeepCopy()
	l.Spec.RenewTime = new(meta.NowMicro())
	meta.SetMetaDataAnnotation(&l.ObjectMeta, statusAnnotation, string(status))
	return l
}

// Run renews the recorder's Lease until the context ends, and then deletes it. It returns early with ErrExpelled.
func (p *Presence) Run(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			_, err := p.cluster.remove(context.WithoutCancel(ctx), p.own)
			return err
		case <-time.After(p.leaseTime / renewalsPerLease):
		case <-p.announce:
		}
		if err := p.renew(context.WithoutCancel(ctx)); errors.Is(err, ErrExpelled) {
			p.certainUntil.Store(new(time.Time))
			return err
		} else if err != nil {
			slog.Warn("renew the recorder's lease", "error", err)
		}
	}
}

func (p *Presence) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	started := time.Now()
	renewed, err := p.cluster.leases.Update(ctx, p.renewed(p.own), meta.UpdateOptions{})
	if err == nil {
		p.own = renewed
		p.certainUntil.Store(new(started.Add(p.leaseTime)))
	}
	if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return err
	}
	// A renewal that seemed to fail may have arrived.
	current, err := p.cluster.leases.Get(ctx, p.own.Name, meta.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && holderOf(current) != p.ID {
		return ErrExpelled
	} else if err == nil {
		p.own = current
		p.Announce()
	}
	return err
}

// Announce has the status sent now, and not at the next renewal.
func (p *Presence) Announce() {
	select {
	case p.announce <- struct{}{}:
	default:
	}
}

// Certain reports whether the recorder is sure to own the sessions that it has claimed.
func (p *Presence) Certain() bool { return time.Now().Before(*p.certainUntil.Load()) }

// Claim makes the recorder a session's owner until release is called. It fails with ErrClaimed if another is.
func (p *Presence) Claim(ctx context.Context, session string) (release func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	leases, wanted := p.cluster.leases, p.cluster.sessionLease(session, p.ID)
	claim, err := leases.Create(ctx, wanted, meta.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		// It may be an earlier claim of its own. Changing that keeps a late release from deleting it.
		if claim, err = leases.Get(ctx, wanted.Name, meta.GetOptions{}); err == nil && holderOf(claim) == p.ID {
			claim.Spec = wanted.Spec
			claim, err = leases.Update(ctx, claim, meta.UpdateOptions{})
		} else if err == nil || apierrors.IsNotFound(err) {
			return nil, ErrClaimed
		}
	}
	if err != nil {
		return nil, fmt.Errorf("claim %s from Kubernetes: %w", session, err)
	}
	var remove func()
	remove = func() {
		if _, err := p.cluster.remove(context.Background(), claim); err != nil {
			slog.Warn("give up a session's lease", "session", session, "error", err)
			time.AfterFunc(p.leaseTime, remove)
		}
	}
	return remove, nil
}
