package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/stepwind/stepwind/vmm/image/internal/rootfs"
)

// portableDefault is the default where the host's own programs cannot run in a Linux guest.
const portableDefault = "python:3.12-slim"

var (
	idPrefix = regexp.MustCompile(`^(sha256:[0-9a-f]{4,64}|[0-9a-f]{12,64})$`)
	// pathLike matches what no one means as a name in a registry.
	pathLike = regexp.MustCompile(`^[/.~]|/$|^[^:]*\.(tar|tgz|tzst|txz|tbz2?|tar\.[a-z0-9]+)(:|$)`)
)

// Default names the image that an empty reference stands for on this operating system.
func Default() string {
	if runtime.GOOS == "linux" {
		return Host
	}
	return portableDefault
}

// Resolve prepares the image that ref names, or finds it in the cache. A reference is "host", a
// directory, an archive, a name in a registry, or the ID of a cached image. An empty one means
// Default. A name that is cached causes no request to its registry.
//
// Progress may be nil. It hears a line for each stage, and one every few seconds during a long one.
func (c *Cache) Resolve(ctx context.Context, ref string, progress func(string)) (*Image, error) {
	return c.resolve(ctx, ref, false, progress)
}

// Refresh is like Resolve, but asks the registry whether a cached tag has moved.
// If the registry is out of reach, the cached image comes back with a warning.
func (c *Cache) Refresh(ctx context.Context, ref string, progress func(string)) (*Image, error) {
	return c.resolve(ctx, ref, true, progress)
}

// Pull is Resolve for a name in a registry. It never takes the name for a path.
func (c *Cache) Pull(ctx context.Context, ref string, progress func(string)) (*Image, error) {
	remote, err := name.ParseReference(ref)
	if err != nil || pathLike.MatchString(ref) {
		return nil, fmt.Errorf("%.200q is not a name such as %s", ref, portableDefault)
	}
	return c.resolveRemote(ctx, remote, false, progress)
}

func (c *Cache) resolve(ctx context.Context, ref string, refresh bool, progress func(string)) (img *Image, err error) {
	if progress == nil {
		progress = func(string) {}
	}
	ref = cmp.Or(ref, Default())
	switch {
	case ref == Host:
		return c.resolveHost(ctx, Additions{}, progress)
	case validID.MatchString(ref):
		return c.Open(ref)
	case idPrefix.MatchString(ref):
		found, err := c.Find(ref)
		if err != nil {
			return nil, err
		}
		return c.Open(found.ID)
	}
	local, remote, err := parseRef(ref)
	if err == nil && remote != nil {
		img, err = c.resolveRemote(ctx, remote, refresh, progress)
	} else if err == nil {
		img, err = c.resolveLocal(ctx, local, progress)
	}
	if err != nil {
		return nil, fmt.Errorf("image %s: %w", ref, err)
	}
	return img, nil
}

// parseRef decides whether a reference is a path or a name in a registry.
func parseRef(ref string) (localSource, name.Reference, error) {
	explicit := pathLike.MatchString(ref)
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(ref, "~/") {
		ref = filepath.Join(home, ref[2:]) // shells leave "--image=~/x" as it is
	}
	remote, errRemote := name.ParseReference(ref)
	// A path may hold colons itself, so the longest one that exists wins.
	for end := len(ref); end > 0; end = strings.LastIndex(ref[:end], ":") {
		path, err := realPath(ref[:end])
		if err == nil && (explicit || errRemote != nil || looksLikeImage(path)) {
			return localSource{path: path, member: strings.TrimPrefix(ref[end:], ":")}, nil, nil
		}
		if explicit && errors.Is(err, fs.ErrPermission) {
			return localSource{}, nil, err
		}
	}
	switch {
	case explicit:
		return localSource{}, nil, errors.New("there is no such file or directory")
	case errRemote != nil:
		return localSource{}, nil, fmt.Errorf("it is neither a path that exists nor a name such as %s", portableDefault)
	}
	return localSource{}, remote, nil
}

// looksLikeImage keeps a project's "node" directory or "python" script from standing in for the image of that name.
func looksLikeImage(path string) bool {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		return rootfs.IsArchive(path)
	}
	return slices.ContainsFunc([]string{"usr/bin", "bin/sh", ociMarker}, func(sign string) bool { return exists(filepath.Join(path, sign)) })
}
