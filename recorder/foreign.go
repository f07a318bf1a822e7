package recorder

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/image"
)

const standInNotice = "the session was recorded on another machine's system; this machine's stands in for it, and may have other programs"

// This file has what it takes to run a session that came from another store.

// openImage opens a session's image. It fetches nothing, since the name may be a stranger's choice.
func (r *Recorder) openImage(ctx context.Context, config sessions.Config, listener api.Listener) (*image.Image, error) {
	img, err := r.images.Open(config.ImageID)
	switch {
	case !errors.Is(err, image.ErrMissing):
		return img, err
	case strings.HasPrefix(config.ImageID, image.Host+":"):
		listener.Say(standInNotice)
		return r.images.Resolve(ctx, image.Host, listener.Say)
	case config.Image != "" && config.Image != config.ImageID:
		return nil, fmt.Errorf("%w; the session knows it as %q", err, config.Image)
	}
	return nil, err
}

// findTools finds the binaries that a snapshot ran on. They never travel, but the installed ones may be the same.
func (r *Recorder) findTools(ctx context.Context, backend vmm.Backend, spec vmm.Spec, hashes map[string]string) (vmm.Tools, error) {
	found, err := r.tools.Find(hashes)
	if err == nil {
		return found, nil
	}
	installed, installedErr := backend.Tools(ctx, spec)
	if installedErr == nil {
		_, installedErr = r.tools.Keep(installed)
	}
	if installedErr != nil {
		return nil, errors.Join(err, installedErr)
	}
	return r.tools.Find(hashes)
}
