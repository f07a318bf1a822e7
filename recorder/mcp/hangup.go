package mcp

import (
	"context"
	"crypto/rand"
	"net/http"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stepwind/stepwind/recorder/api"
)

// requestHeader names a call's HTTP request, of which a stateful session passes on only the headers.
const requestHeader = "Stepwind-Post"

// openRequests holds the contexts of the open HTTP requests of stateful sessions.
type openRequests struct{ open sync.Map }

func (p *openRequests) serve(handler http.Handler, w http.ResponseWriter, request *http.Request) {
	id := rand.Text()
	p.open.Store(id, request.Context())
	defer p.open.Delete(id)
	request.Header.Set(requestHeader, id)
	handler.ServeHTTP(w, request)
}

// withdrawing cancels a call whose client hangs up while it is held. One that is running goes on.
func (p *openRequests) withdrawing(request *sdk.CallToolRequest, cancel func(), listener api.Listener) api.Listener {
	if request.Extra == nil || request.Extra.Header.Get(requestHeader) == "" {
		return listener
	}
	inner, stop := listener, func() bool { return false }
	listener.Held = func(held bool) {
		inner.Hold(held)
		if !held {
			stop()
		} else if post, ok := p.open.Load(request.Extra.Header.Get(requestHeader)); ok {
			stop = context.AfterFunc(post.(context.Context), cancel)
		} else {
			cancel()
		}
	}
	return listener
}
