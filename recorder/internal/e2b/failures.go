package e2b

import (
	"cmp"
	"context"
	"net/http"

	recordermetrics "github.com/stepwind/stepwind/recorder/internal/metrics"
)

// metricsKey has the recorder's *recordermetrics.Set in each request's context.
type metricsKey struct{}

// reasonsByStatus name the failures that only E2B's API has.
var reasonsByStatus = map[int]string{
	http.StatusBadRequest: "invalid", http.StatusUnauthorized: "unauthorized", http.StatusForbidden: "forbidden",
	http.StatusNotFound: "not_found", http.StatusConflict: "conflict", http.StatusNotImplemented: "unsupported",
	http.StatusBadGateway: "sandbox_ended",
}

func countFailure(ctx context.Context, err error) {
	reason := recordermetrics.Reason(err)
	if reason == "failed" {
		reason = cmp.Or(reasonsByStatus[failureOf(err).Code], reason)
	}
	if set, ok := ctx.Value(metricsKey{}).(*recordermetrics.Set); ok {
		set.Failed(recordermetrics.E2B, reason)
	}
}
