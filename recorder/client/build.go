package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/dockerfile"
	"github.com/stepwind/stepwind/vmm/image"
)

// BuildFrom builds the Dockerfile in a local folder, or another one that file names. It fetches
// the images that the build needs, and uploads the folder less what .dockerignore leaves out.
func (c *Client) BuildFrom(ctx context.Context, dir, file string, local Local, request api.Build, listener api.Listener) (built api.Built, err error) {
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return built, err
	}
	file = cmp.Or(file, filepath.Join(dir, "Dockerfile"))
	text, err := os.ReadFile(file)
	if err != nil {
		return built, err
	}
	request.Dockerfile, request.Images = string(text), map[string]string{}
	parsed, err := dockerfile.Parse(request.Dockerfile, request.Args, request.Target)
	if err != nil {
		return built, err
	}
	if request.Sandbox, err = c.Complete(ctx, local, request.Sandbox, listener); err != nil {
		return built, err
	}
	for _, name := range parsed.Images {
		if name == image.Host {
			request.Images[name] = cmp.Or(request.Sandbox.Image, name)
		} else if request.Images[name], err = c.findImage(ctx, name, listener); err != nil {
			return built, err
		}
	}
	ignored, err := readIgnored(file+".dockerignore", filepath.Join(dir, ".dockerignore"))
	if err != nil {
		return built, err
	}
	upload, err := c.uploadFrom(ctx, func(w io.Writer) error { return c.writeArchive(w, dir, ignored, listener) })
	if err != nil {
		return built, err
	}
	defer c.DeleteUpload(upload)
	request.Context = upload.ID
	return api.BuildRoute.Call(ctx, c, "", request, listener)
}

// readIgnored returns the patterns in the first of the files that exists, or nil.
func readIgnored(files ...string) (*patternmatcher.PatternMatcher, error) {
	for _, name := range files {
		file, err := os.Open(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		patterns, err := ignorefile.ReadAll(file)
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
		return patternmatcher.New(patterns)
	}
	return nil, nil
}
