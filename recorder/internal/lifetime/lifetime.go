// Package lifetime tracks the work that a recorder must end, and wait for, when it closes.
package lifetime

import (
	"context"
	"errors"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
)

// ErrClosing is why work is refused or cancelled once End has been called.
var ErrClosing = api.ReasonShuttingDown.Mark(errors.New("the recorder is shutting down; try again"))

// Group counts a recorder's requests and its background work.
type Group struct {
	sync.WaitGroup
	// Context ends when End is called.
	Context context.Context
	end     context.CancelFunc
	mu      sync.Mutex // keeps Do from adding work after End
}

// New returns a group that accepts work.
func New() *Group {
	ctx, end := context.WithCancel(context.Background())
	return &Group{Context: ctx, end: end}
}

// Do runs a request, with a context that also ends when the group does.
func (g *Group) Do(ctx context.Context, do func(context.Context) error) error {
	g.mu.Lock()
	if g.Context.Err() != nil {
		g.mu.Unlock()
		return ErrClosing
	}
	g.Add(1)
	g.mu.Unlock()
	defer g.Done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(g.Context, func() { cancel(ErrClosing) })()
	return do(ctx)
}

// Run is Do for a request that has a result.
func Run[T any](ctx context.Context, g *Group, do func(context.Context) (T, error)) (result T, err error) {
	err = g.Do(ctx, func(ctx context.Context) error {
		result, err = do(ctx)
		return err
	})
	return result, err
}

// End cancels the requests under way, and waits for them and for the background work.
func (g *Group) End() {
	g.mu.Lock()
	g.end()
	g.mu.Unlock()
	g.Wait()
}
