package api

import (
	"net/http"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// The routes that look after the store.
var (
	// GCRoute gives up what the request says, and frees whatever nothing refers to.
	GCRoute = Route[GC, Collected]{http.MethodPost, "/v1/gc"}
	// BudgetRoute sets a size for the recorder to keep the store under.
	BudgetRoute = Route[Budget, None]{http.MethodPut, "/v1/budget"}
	// RepairRoute stops every machine, and gives up on what is damaged.
	RepairRoute = Route[None, Repaired]{http.MethodPost, "/v1/repair"}
	// DeleteSnapshotRoute leaves a step with only its files.
	DeleteSnapshotRoute = Route[None, jsonview.Step]{http.MethodDelete, "/v1/refs/{ref}/snapshot"}
)

// GC says what to give up, besides what nothing refers to. Tagged steps, heads and branch points keep their memory.
type GC struct {
	DryRun bool `json:"dry_run,omitempty"`
	// OlderThanMS drops the memory snapshots of older steps. With Thin, it thins only those.
	OlderThanMS int64 `json:"older_than_ms,omitempty"`
	// Thin keeps each session's latest snapshots, and ever fewer of the earlier ones.
	Thin bool `json:"thin,omitempty"`
	// MaxBytes drops snapshots until the store fits.
	MaxBytes int64 `json:"max_bytes,omitempty"`
	// Sessions lets OlderThanMS and MaxBytes delete whole sessions that have no tag and no machine.
	Sessions bool `json:"sessions,omitempty"`
	// Images removes every image that no session uses, and not only those that have lost their names.
	Images bool `json:"images,omitempty"`
}

// Check says why the request makes no sense, if it does not.
func (g GC) Check() error {
	const century = 100 * 365 * 24 * time.Hour
	switch {
	case g.OlderThanMS < 0 || g.OlderThanMS > century.Milliseconds() || g.MaxBytes < 0:
		return sessions.Errorf(sessions.ErrInvalid, "the age or the size is out of range")
	case g.Sessions && g.OlderThanMS == 0 && g.MaxBytes == 0:
		return sessions.Errorf(sessions.ErrInvalid, "say which sessions may go, with --older-than or --max-size")
	}
	return nil
}

// Collected is what a GC did, or would do.
type Collected struct {
	DryRun bool `json:"dry_run"`
	// Sessions has names, Snapshots refs, and Images short IDs.
	Sessions  []string `json:"sessions_deleted"`
	Snapshots []string `json:"snapshots_dropped"`
	Images    []string `json:"images_removed"`

	FreedBytes int64 `json:"freed_bytes"`
	StoreBytes int64 `json:"store_bytes"`
	// BudgetBytes is the size that the recorder keeps the store under, or zero.
	BudgetBytes int64 `json:"budget_bytes"`
	// OverBudget is set if what must be kept does not fit in MaxBytes.
	OverBudget bool `json:"over_budget"`
}

// Budget is a size to keep the store under. Zero is none.
type Budget struct {
	Bytes int64 `json:"bytes"`
}

// Repaired is what a repair gave up on.
type Repaired struct {
	// Snapshots has the refs of the steps that are left with only their files.
	Snapshots []string `json:"snapshots_dropped"`
	// ResumePoints names the sessions that now go on from their heads.
	ResumePoints []string `json:"resume_points_dropped"`
}
