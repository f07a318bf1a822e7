package session

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

// Forward runs a fork of a step's machine for as long as serve runs, and gives
// serve a way to connect to a server in it. Nothing is recorded. The context
// that serve gets also ends if the fork does.
func (m *Manager) Forward(ctx context.Context, ref string, request api.Forward, serve func(ctx context.Context, dial func() (net.Conn, error))) (err error) {
	at, err := sessions.Resolve(m.Store, ref)
	if err != nil {
		return err
	}
	address, err := m.serverAt(ctx, at, request.Port)
	if err != nil {
		return err
	}
	fork, err := m.Pool.Fork(ctx, at, api.Revive{}, request.Network, api.Listener{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fork.Close()) }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		<-fork.Done()
		cancel()
	}()
	serve(ctx, func() (net.Conn, error) { return fork.Guest().Dial(address.String()) })
	return nil
}

// serverAt returns the address, inside the sandbox, of what was listening on a port after a step.
func (m *Manager) serverAt(ctx context.Context, at sessions.Position, number int) (none netip.AddrPort, err error) {
	if _, lost, err := m.Pool.PointAt(ctx, at, api.Revive{}, api.Listener{}); err != nil {
		return none, err
	} else if lost != "" {
		return none, sessions.Errorf(sessions.ErrInvalid, "%s; branch from it and start the server again", lost)
	}
	running, err := at.Step.LoadRunning(m.Store)
	if err != nil {
		return none, err
	}
	var others []string
	for _, port := range running.Ports {
		address, err := netip.ParseAddr(port.Address)
		if err != nil || port.Protocol != "tcp" {
			continue
		}
		if port.Number != number {
			others = append(others, fmt.Sprint(port.Number))
			continue
		}
		switch address = address.Unmap(); address {
		case netip.IPv4Unspecified():
			address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		case netip.IPv6Unspecified():
			address = netip.IPv6Loopback()
		}
		return netip.AddrPortFrom(address, uint16(number)), nil
	}
	if len(others) > 0 {
		return none, sessions.Errorf(sessions.ErrNotFound, "nothing was listening on port %d at %s, only on %s", number, at, strings.Join(slices.Compact(others), ", "))
	}
	return none, sessions.Errorf(sessions.ErrNotFound, "nothing was listening on any port at %s; `stepwind log %s --trace` shows where a server came up", at, at.Session.Name)
}
