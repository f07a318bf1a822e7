package api

import "context"

// Peer is the client at the other end of a request. A request that waits for its
// session is withdrawn once the peer has gone. One that has started runs on.
type Peer struct {
	// Connection ends when the client hangs up.
	Connection context.Context
	// Listener hears why the request is waiting.
	Listener
}

type peerKey struct{}

// WithPeer tells the recorder who sent the request that the context belongs to.
func WithPeer(ctx context.Context, peer Peer) context.Context {
	return context.WithValue(ctx, peerKey{}, peer)
}

// PeerOf returns a request's peer. Without WithPeer, it is one that never hangs up.
func PeerOf(ctx context.Context) Peer {
	if peer, ok := ctx.Value(peerKey{}).(Peer); ok {
		return peer
	}
	return Peer{Connection: context.Background()}
}
