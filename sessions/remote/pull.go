package remote

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

// PullOptions adjust a pull.
type PullOptions struct {
	transfer.PullOptions
	// WithMemory fetches the memory snapshots at once, and not when each is restored.
	WithMemory bool
}

// Pulled is the outcome of a pull.
type Pulled struct {
	Sessions []transfer.Pulled
	// Bytes counts the objects that were fetched.
	Bytes int64
}

// Pull fetches what the store lacks of the named sessions and their sub-agents, and stores all of them or none.
// If only their memory fails to arrive, the result lists them beside the error.
func (r *Remote) Pull(ctx context.Context, into *store.Store, names []string, options PullOptions) (pulled Pulled, err error) {
	progress := r.newMeter("fetched")
	if pulled.Sessions, err = r.pull(ctx, into, names, options.PullOptions, progress); err != nil {
		return pulled, fmt.Errorf("pull from %s: %w", r.Address(), err)
	}
	pulled.Bytes = progress.bytes
	for i := 0; options.WithMemory && i < len(pulled.Sessions); i++ {
		session := pulled.Sessions[i]
		steps, err := into.Steps(session.Head, 0, session.Steps)
		if err != nil {
			return pulled, err
		}
		fetched, err := fetchAll(ctx, into, session.Name, steps, r.listener)
		if pulled.Bytes += fetched; err != nil {
			return pulled, fmt.Errorf("%s has arrived, but not its memory: %w", session.Name, err)
		}
	}
	return pulled, nil
}

func (r *Remote) pull(ctx context.Context, into *store.Store, names []string, options transfer.PullOptions, progress *meter) (_ []transfer.Pulled, err error) {
	if err := r.checkFormat(ctx); err != nil {
		return nil, err
	}
	entries, err := r.find(ctx, names)
	if err != nil {
		return nil, err
	}
	parts := make([]transfer.Incoming, len(entries))
	for i, e := range entries {
		parts[i] = transfer.Incoming{Part: e.Part, Remote: r.Address(), Entry: e.key}
	}
	shelf, _ := r.shelves(into)
	data, err := shelf.source(ctx, "pull "+strings.Join(names, " "), dataOf(entries), progress)
	if err != nil {
		return nil, err
	}
	defer func() { data.finish(err) }()
	return transfer.Pull(ctx, into, parts, data, options)
}

// find returns the current entries of some names, and of their sub-agents.
func (r *Remote) find(ctx context.Context, names []string) (entries []*entry, err error) {
	seen := map[string]bool{}
	var size atomic.Int64
	for asked := true; len(names) > 0; asked = false {
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			again := seen[name]
			seen[name] = true
			return again
		})
		if len(seen) > transfer.MaxSessions {
			return nil, sessions.Errorf(sessions.ErrInvalid, "one pull takes at most %d sessions", transfer.MaxSessions)
		}
		found := make([][]*entry, len(names))
		err := inParallel(ctx, names, func(ctx context.Context, i int, name string) (err error) {
			if err := sessions.CheckName(name); err != nil {
				return err
			}
			found[i], err = r.tips(ctx, name)
			for _, e := range found[i] {
				size.Add(int64(e.size))
			}
			switch {
			case size.Load() > transfer.MaxCatalog:
				err = sessions.Errorf(sessions.ErrInvalid, "the entries of these sessions are over the limit of %d MiB: pull fewer at once", transfer.MaxCatalog>>20)
			case err != nil || len(found[i]) == 1:
			case len(found[i]) > 1:
				r.sayf("%d pushes took the name %s at the same moment, and each of their sessions is pulled", len(found[i]), name)
			case asked:
				err = sessions.Errorf(sessions.ErrNotFound, "it has no session named %q; `stepwind list --remote` shows those that it has", name)
			default:
				r.sayf("the sub-agent %s is not on the remote", name)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		names = nil
		for _, e := range slices.Concat(found...) {
			entries, names = append(entries, e), append(names, e.SubAgents...)
		}
	}
	return entries, nil
}
