package image

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/stepwind/stepwind/vmm/internal/progress"
)

const (
	maxLayers = 512
	// maxDocument bounds a manifest, an index or a configuration.
	maxDocument = 8 << 20
)

// platform is what sandboxes run here. Guests are Linux on any host.
var platform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}

// config is the part of an OCI image's configuration that matters to a sandbox.
type config struct {
	// id is the digest of the whole document. It covers the layers' digests, and is what Docker calls the image ID.
	id string

	OS           string `json:"os"`
	Architecture string `json:"architecture"`
	Defaults     struct {
		Env        []string
		WorkingDir string
		User       string
	} `json:"config"`
	RootFS struct {
		DiffIDs []string `json:"diff_ids"`
	} `json:"rootfs"`
}

func parseConfig(data []byte) (*config, error) {
	c := &config{id: fmt.Sprintf("%s%x", digestPrefix, sha256.Sum256(data))}
	if err := json.Unmarshal(data, c); err != nil {
		return nil, fmt.Errorf("its configuration is damaged: %w", err)
	}
	return c, nil
}

func (c *config) platform() string { return c.OS + "/" + c.Architecture }

// runsHere gives images that name no platform the benefit of the doubt.
func (c *config) runsHere() bool {
	return (c.OS == "" || c.OS == platform.OS) && (c.Architecture == "" || c.Architecture == platform.Architecture)
}

func errPlatform(offered []string) error {
	slices.Sort(offered)
	offered = slices.DeleteFunc(slices.Compact(offered), func(p string) bool { return p == "unknown/unknown" })
	return fmt.Errorf("it is built for %.200q, and this machine needs %s", strings.Join(offered, ", "), platform)
}

// check refuses what cannot become a sandbox, before any layer is fetched.
func (c *config) check(layers int) error {
	switch {
	case len(c.RootFS.DiffIDs) == 0:
		return errors.New("it is not a container image: its configuration lists no layers")
	case !c.runsHere():
		return errPlatform([]string{c.platform()})
	case layers > maxLayers:
		return fmt.Errorf("it is over the limit of %d layers", maxLayers)
	case layers != len(c.RootFS.DiffIDs):
		return fmt.Errorf("its manifest lists %d layers and its configuration %d", layers, len(c.RootFS.DiffIDs))
	}
	return nil
}

// applyLayers unpacks an image. Every layer is checked against the configuration, so that no
// source can put other contents in the cache under an ID.
func (b *build) applyLayers(ctx context.Context, c *config, open func(layer int) (io.ReadCloser, error)) error {
	m := progress.Start(b.progress, "unpacking the layers", 0)
	for n, want := range c.RootFS.DiffIDs {
		label := fmt.Sprintf("layer %d of %d", n+1, len(c.RootFS.DiffIDs))
		layer, err := open(n)
		if err != nil {
			return fmt.Errorf("%s: %w", label, err)
		}
		sum, err := b.tree.AddLayer(ctx, countingReader{layer, m.Add})
		if err := errors.Join(err, layer.Close()); err != nil {
			return fmt.Errorf("%s: %w", label, err)
		}
		if digestPrefix+sum != want {
			return fmt.Errorf("%s does not match its digest %.80q", label, want)
		}
	}
	b.manifest.User = c.Defaults.User
	if dir := c.Defaults.WorkingDir; dir != "" {
		b.manifest.WorkDir = path.Join("/", dir)
	}
	for _, setting := range c.Defaults.Env {
		// No process could start with anything else in its environment.
		if strings.Index(setting, "=") > 0 && !strings.Contains(setting, "\x00") {
			b.manifest.Env = append(b.manifest.Env, setting)
		}
	}
	return nil
}
