package upkeep

import (
	"context"
	"log/slog"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/store"
)

// budgetInterval is how often the store is measured. It is less than a daemon lingers for.
const budgetInterval = 10 * time.Second

// SetBudget has the recorder keep the store under a size from now on, by
// dropping memory snapshots as GC does. It never deletes a session. Zero ends that.
func (k *Keeper) SetBudget(budget api.Budget) error {
	if budget.Bytes < 0 {
		return sessions.Errorf(sessions.ErrInvalid, "a budget cannot be negative")
	}
	return k.Store.UpdateToFree(func(tx *store.Tx) error { return tx.SetBudget(budget.Bytes) })
}

// Run keeps the store to its budget, and expires uploads, until the context ends.
func (k *Keeper) Run(ctx context.Context) {
	ticker := time.NewTicker(budgetInterval)
	defer ticker.Stop()
	var floor int64
	for {
		select {
		case <-ticker.C:
			k.Uploads.Expire()
			floor = k.enforceBudget(ctx, floor)
		case <-ctx.Done():
			return
		}
	}
}

// enforceBudget collects to a tenth under the budget, so as not to do so at
// every step. Where that was too little, the size that it left is a floor, and
// it tries again only once the store has grown by as much.
func (k *Keeper) enforceBudget(ctx context.Context, floor int64) (newFloor int64) {
	budget, err := k.Store.Budget()
	if err != nil || budget == 0 {
		return 0
	}
	slack, size := budget/10, k.size().total
	if size <= max(budget, floor+slack) {
		return min(floor, size)
	}
	collected, err := k.GC(ctx, api.GC{MaxBytes: budget - slack}, api.Listener{})
	if err != nil {
		slog.Error("keep the store to its budget", "error", err)
		return size
	}
	slog.Info("kept the store to its budget", "budget", budget, "size", collected.StoreBytes, "snapshots_dropped", len(collected.Snapshots))
	return collected.StoreBytes
}
