package image

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/stepwind/stepwind/vmm/image/internal/rootfs"
)

// request is one reference on its way into the cache.
type request struct {
	// ref is in its canonical form. With stamp, it is the key under which the result is remembered.
	ref, stamp string
	progress   func(string)
}

// build is an image being filled from its source.
type build struct {
	request
	cache    *Cache
	dir      string
	tree     *rootfs.Tree
	manifest manifest
}

// add makes the image for a request. Fill returns its ID, and may stop early if the cache has that.
func (c *Cache) add(ctx context.Context, r request, fill func(*build) (id string, err error)) (*Image, error) {
	work, err := c.begin(ctx, r.ref, r.progress)
	if err != nil {
		return nil, err
	}
	defer work.end()
	if work.waited {
		if img := c.recall(r.ref, r.stamp); img != nil {
			return img, nil
		}
	}
	b := &build{request: r, cache: c, dir: work.dir, manifest: manifest{Ref: r.ref, Added: time.Now().UTC()}}
	if b.tree, err = rootfs.New(work.dir, c.limits); err != nil {
		return nil, err
	}
	id, err := fill(b)
	if err != nil {
		return nil, err
	}
	if !c.has(id) {
		if err := b.finish(); err != nil {
			return nil, err
		}
		if err := work.publish(c.dirOf(id)); err != nil {
			return nil, err
		}
	}
	if err := writeJSON(c.aliasFile(r.ref), alias{Ref: r.ref, ID: id, Stamp: r.stamp}); err != nil {
		return nil, err
	}
	img, err := c.Open(id)
	if err != nil {
		return nil, err
	}
	img.Ref = r.ref
	return img, nil
}

func (b *build) finish() (err error) {
	if b.tree.Empty() {
		return errors.New("it holds no files")
	}
	if _, found := b.tree.Stat("/bin/sh"); !found {
		b.warn("it has no /bin/sh, so shell steps may not run")
	}
	b.progress("writing the image")
	b.supplyBasics()
	if b.manifest.Size, err = b.tree.Finish(); err != nil {
		return err
	}
	return writeJSON(filepath.Join(b.dir, manifestFile), b.manifest)
}

func (b *build) warn(text string) { b.manifest.Warnings = append(b.manifest.Warnings, text) }

// supplyBasics adds what images leave to a container runtime. Where the image has put
// something else in the way, such as a file named /etc, the image wins.
func (b *build) supplyBasics() {
	for _, name := range []string{"/dev", "/proc", "/sys", "/tmp"} {
		if _, found := b.tree.Stat(name); !found {
			_ = b.tree.Add(&tar.Header{Name: name, Typeflag: tar.TypeDir, Mode: hostDirs[name]}, nil)
		}
	}
	const hosts = "/etc/hosts"
	if meta, _ := b.tree.Stat(hosts); meta.Size == 0 && meta.Type != tar.TypeDir {
		text := hostFiles[hosts]
		_ = b.tree.Add(&tar.Header{Name: hosts, Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(text))}, strings.NewReader(text))
	}
}

// countingReader tells of every read.
type countingReader struct {
	io.Reader
	add func(n int64)
}

func (r countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.add(int64(n))
	return n, err
}
