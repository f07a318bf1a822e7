package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/vmm/internal/progress"
)

const (
	parallelDownloads = 3
	downloadAttempts  = 3
)

var (
	errUnreachable = errors.New("cannot reach the registry")
	errSilent      = errors.New("the registry stopped answering")
)

// familiar spells a registry reference as Docker shows it, such as "python:3.12-slim".
func familiar(ref name.Reference) string {
	if rest, ok := strings.CutPrefix(ref.Name(), name.DefaultRegistry+"/"); ok {
		short := strings.TrimPrefix(rest, "library/")
		if again, err := name.ParseReference(short); err == nil && again.Name() == ref.Name() {
			return short
		}
	}
	return ref.Name()
}

func (c *Cache) resolveRemote(ctx context.Context, ref name.Reference, refresh bool, progress func(string)) (*Image, error) {
	r := request{ref: familiar(ref), progress: progress}
	cached := c.recall(r.ref, "")
	if _, pinned := ref.(name.Digest); cached != nil && (pinned || !refresh) {
		return cached, nil
	}
	img, err := c.add(ctx, r, func(b *build) (string, error) { return b.pull(ctx, ref) })
	if cached != nil && errors.Is(err, errUnreachable) {
		cached.Warnings = append(cached.Warnings, "kept the cached copy: "+err.Error())
		return cached, nil
	}
	return img, err
}

// pull is one image coming from a registry.
type pull struct {
	*build
	ref    name.Reference
	puller *remote.Puller

	mu    sync.Mutex
	meter *progress.Meter
}

func (b *build) pull(ctx context.Context, ref name.Reference) (id string, err error) {
	p := &pull{build: b, ref: ref}
	p.puller, err = remote.NewPuller(
		remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithUserAgent("stepwind"), remote.WithPlatform(platform))
	if err != nil {
		return "", err
	}
	b.progress("looking up " + b.ref)
	cfg, layers, err := p.describe(ctx)
	if err != nil {
		return "", p.explain(ctx, err)
	}
	if err := cfg.check(len(layers)); err != nil || b.cache.has(cfg.id) {
		return cfg.id, err
	}
	if err := p.downloadAll(ctx, layers); err != nil {
		return "", p.explain(ctx, err)
	}
	return cfg.id, b.applyLayers(ctx, cfg, func(n int) (io.ReadCloser, error) {
		defer os.Remove(p.layerFile(n))
		return os.Open(p.layerFile(n))
	})
}

// describe fetches the configuration and the list of layers for this machine's platform.
func (p *pull) describe(ctx context.Context) (*config, []v1.Descriptor, error) {
	ctx, cancel := context.WithTimeout(ctx, p.cache.patience)
	defer cancel()
	desc, err := p.puller.Get(ctx, p.ref)
	if err != nil {
		return nil, nil, err
	}
	if err := checkOffer(desc); err != nil {
		return nil, nil, err
	}
	img, err := desc.Image()
	if err != nil {
		return nil, nil, err
	}
	m, err := img.Manifest()
	if err != nil {
		return nil, nil, err
	}
	if m.Config.Size < 0 || m.Config.Size > maxDocument {
		return nil, nil, fmt.Errorf("its configuration is over the limit of %d MiB", maxDocument>>20)
	}
	raw, err := img.RawConfigFile()
	if err != nil {
		return nil, nil, err
	}
	cfg, err := parseConfig(raw)
	return cfg, m.Layers, err
}

// checkOffer says what an index has, if it has nothing for this machine.
func checkOffer(desc *remote.Descriptor) error {
	if !desc.MediaType.IsIndex() {
		return nil
	}
	index, err := v1.ParseIndexManifest(bytes.NewReader(desc.Manifest))
	if err != nil {
		return err
	}
	var offered []string
	for _, d := range index.Manifests {
		if d.Platform == nil || d.Platform.Satisfies(platform) {
			return nil
		}
		offered = append(offered, d.Platform.String())
	}
	return errPlatform(offered)
}

func (p *pull) layerFile(n int) string { return filepath.Join(p.dir, "layer-"+strconv.Itoa(n)) }

func (p *pull) downloadAll(ctx context.Context, layers []v1.Descriptor) error {
	var total int64
	for _, layer := range layers {
		if limit := p.cache.limits.Bytes; layer.Size < 0 || layer.Size > limit-total {
			return fmt.Errorf("its layers are over the limit of %s", humanize.IBytes(uint64(limit)))
		}
		total += layer.Size
	}
	p.meter = progress.Start(p.progress, "downloading "+p.request.ref, total)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDownloads)
	for n, layer := range layers {
		group.Go(func() error {
			for attempt := 1; ; attempt++ {
				received, err := p.download(ctx, layer, p.layerFile(n))
				// The client retries a request by itself, but not a response that breaks off.
				if err == nil || received == 0 || attempt == downloadAttempts || ctx.Err() != nil {
					return err
				}
				p.count(-received)
			}
		})
	}
	return group.Wait()
}

// download asks for the layer by digest, and so never goes to other addresses that a manifest may give for it.
func (p *pull) download(ctx context.Context, layer v1.Descriptor, to string) (received int64, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(p.cache.patience, func() { cancel(errSilent) })
	defer watchdog.Stop()
	blob, err := p.puller.Layer(ctx, p.ref.Context().Digest(layer.Digest.String()))
	if err != nil {
		return 0, err
	}
	body, err := blob.Compressed()
	if err != nil {
		return 0, err
	}
	defer body.Close()
	f, err := os.Create(to)
	if err != nil {
		return 0, err
	}
	received, err = io.Copy(f, countingReader{io.LimitReader(body, layer.Size+1), func(n int64) {
		watchdog.Reset(p.cache.patience)
		p.count(n)
	}})
	if err == nil && received != layer.Size {
		err = fmt.Errorf("layer %s is not of the size that its manifest gives", layer.Digest)
	}
	return received, errors.Join(err, f.Close())
}

func (p *pull) count(n int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.meter.Add(n)
}

// explain turns a failure into advice. Whatever the registry said is kept from acting on a terminal.
func (p *pull) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	registry := strings.TrimPrefix(p.ref.Context().RegistryStr(), "index.")
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		switch refusal.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden:
			return fmt.Errorf("%s denied access: check the name, or sign in with `docker login %[1]s`", registry)
		case http.StatusNotFound:
			return fmt.Errorf("%s does not have it: check the name and the tag", registry)
		case http.StatusTooManyRequests:
			return fmt.Errorf("%s is limiting downloads: wait, or sign in with `docker login %[1]s`", registry)
		}
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("%w %s: %s", errUnreachable, registry, printable(failure.Err.Error()))
	}
	if errors.Is(err, errSilent) || errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w %s: it gave no answer for %v", errUnreachable, registry, p.cache.patience)
	}
	return errors.New(printable(err.Error()))
}

func printable(text string) string {
	return fmt.Sprintf("%.500s", strings.Map(func(r rune) rune {
		if strconv.IsPrint(r) {
			return r
		}
		return ' '
	}, text))
}
