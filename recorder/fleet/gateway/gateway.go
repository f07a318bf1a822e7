// Package gateway serves a fleet of recorders at one address. It passes each request that changes something to
// the recorder that should have it, and answers those that only read from its own copies of the bucket's sessions.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/stepwind/stepwind/recorder"
	"github.com/stepwind/stepwind/recorder/fleet"
	"github.com/stepwind/stepwind/recorder/fleet/internal/cluster"
	"github.com/stepwind/stepwind/recorder/fleet/internal/copies"
	"github.com/stepwind/stepwind/recorder/fleet/internal/protocol"
	"github.com/stepwind/stepwind/recorder/internal/uploads"
	"github.com/stepwind/stepwind/recorder/server"
	"github.com/stepwind/stepwind/recorder/server/tcp"
	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/vmm"
)

const (
	// shutdownTime is how long requests may run on once the gateway is told to stop.
	shutdownTime = 30 * time.Second
	dialLimit    = 5 * time.Second
)

type gateway struct {
	fleet.Gateway
	life      context.Context
	bucket    *remote.Fleet
	view      *cluster.View
	transport *http.Transport
	queue     *queue
	index     *index
	copies    *copies.Cache
	// reader has no backend. It only looks at the copies, and frees their space.
	reader  *recorder.Recorder
	reads   http.Handler
	spool   *uploads.Dir
	metrics metrics
}

// Run serves until the context ends.
func Run(ctx context.Context, settings fleet.Settings) (err error) {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	g := &gateway{Gateway: *settings.Gateway, life: life, queue: newQueue(), index: newIndex()}
	leases, err := cluster.Connect(settings.Name)
	if err != nil {
		return err
	}
	secure, err := protocol.TLS(settings.Key)
	if err != nil {
		return err
	}
	g.transport = &http.Transport{
		DialContext: (&net.Dialer{Timeout: dialLimit}).DialContext, TLSClientConfig: secure, DisableCompression: true,
		MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute, ExpectContinueTimeout: time.Hour,
	}
	defer g.transport.CloseIdleConnections()
	if g.bucket, err = copies.OpenBucket(ctx, settings); err != nil {
		return err
	}
	if g.copies, err = copies.Open(settings.Store, g.bucket); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.copies.Store.Close()) }()
	if g.reader, err = recorder.Open(g.copies.Store, recorder.Options{Backends: []vmm.Backend{}}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.reader.Close()) }()
	defer end()
	g.reads, g.spool = server.New(g.reader, func() {}), &uploads.Dir{Path: filepath.Join(g.copies.Store.Dir(), "run", "uploads")}
	orphans := make(chan string, maxOrphans)
	g.view, err = leases.Watch(life, cluster.Listener{Changed: g.index.invalidate, Orphaned: func(name string) {
		select {
		case orphans <- name:
		default: // its next request will see to it
		}
	}})
	if err != nil {
		return err
	}
	g.metrics = g.newMetrics()
	g.Port.Companion, g.Port.Grace = g.newE2B(settings), shutdownTime
	listener, err := tcp.Listen(g.Port)
	if err != nil {
		return err
	}
	if settings.MetricsAddress != "" {
		if _, err := tcp.ServeMetrics(life, settings.MetricsAddress, promhttp.HandlerFor(g.metrics.registry, promhttp.HandlerOpts{}), ctx.Err); err != nil {
			return fmt.Errorf("--metrics-listen: %w", err)
		}
	}
	go g.surveyOften()
	go g.evictCopies()
	go g.recoverOrphans(orphans)
	slog.Info("serving", "gateway", listener.URL)
	return listener.Serve(ctx, g.routes(ctx))
}
