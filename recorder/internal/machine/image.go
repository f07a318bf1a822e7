package machine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/image"
)

const standInNotice = "the session was recorded on another machine's system; this machine's stands in for it, and may have other programs"

// findImage never takes a name for a path: a client must not be able to have the recorder read host files.
func (l *Launcher) findImage(ctx context.Context, ref string, listener api.Listener) (*image.Image, error) {
	if ref == "" || ref == image.Host {
		return l.images.Resolve(ctx, ref, listener.Say)
	}
	if img, err := l.images.Open(ref); err == nil {
		return img, nil
	}
	found, err := l.images.Find(ref)
	if err != nil {
		return nil, api.ReasonNoImage.Mark(sessions.Errorf(sessions.ErrNotFound, "%w; run `stepwind image add` on the recorder's host", err))
	}
	return l.images.Open(found.ID)
}

// openImage opens a session's image. It fetches nothing, since the name may be a stranger's choice.
func (l *Launcher) openImage(ctx context.Context, config sessions.Config, listener api.Listener) (*image.Image, error) {
	img, err := l.images.Open(config.ImageID)
	switch {
	case !errors.Is(err, image.ErrMissing):
		return img, err
	case strings.HasPrefix(config.ImageID, image.Host+":"):
		return l.images.Resolve(ctx, image.Host, listener.Say)
	case config.Image != "" && config.Image != config.ImageID:
		err = fmt.Errorf("%w; the session knows it as %q", err, config.Image)
	}
	return nil, api.ReasonNoImage.Mark(err)
}
