package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/relay"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/tree"
)

// Reader looks at the recorder's store through its API, for a front end that cannot open the store.
type Reader struct {
	*relay.Reader
	client *Client
	// listings holds the directories of images that have been listed, by listingKey.
	listings sync.Map
}

var _ files.ImageFinder = (*Reader)(nil)

// NewReader returns a Reader with a cache of its own.
func (c *Client) NewReader() *Reader {
	return &Reader{client: c, Reader: relay.NewReader(func(ctx context.Context, question []byte) (io.ReadCloser, error) {
		return c.starting.send(ctx, api.ReaderRoute.Operation(), "", bytes.NewReader(question), nil)
	})}
}

// Masked implements sessions.Masker.
func (r *Reader) Masked(masking sessions.Masking) sessions.Reader { return store.Mask(r, masking) }

// ImageOf implements files.ImageFinder.
func (r *Reader) ImageOf(session sessions.Session) (files.Image, error) {
	image := remoteImage{r, session}
	_, err := image.listing("/")
	if errors.Is(err, sessions.ErrNotFound) {
		return nil, nil
	}
	return image, err
}

// remoteImage reads a session's image a directory at a time.
type remoteImage struct {
	*Reader
	session sessions.Session
}

type listingKey struct{ image, dir string }

func (f remoteImage) listing(dir string) (map[string]files.Entry, error) {
	key := listingKey{f.session.Config.ImageID, dir}
	if known, ok := f.listings.Load(key); ok {
		return known.(map[string]files.Entry), nil
	}
	listed, err := api.ImageDirRoute.Call(context.Background(), f.client, f.session.ID, api.Path{Path: dir}, api.Listener{})
	if err != nil {
		return nil, err
	}
	entries := map[string]files.Entry{}
	for _, view := range listed {
		if entry := imageEntry(view); entry.Path != dir && entry.Path == path.Join(dir, entry.Name()) {
			entries[entry.Path] = entry
		}
	}
	f.listings.Store(key, entries)
	return entries, nil
}

func imageEntry(view jsonview.Entry) files.Entry {
	mode, _ := strconv.ParseUint(view.Mode, 8, 12) // at worst it shows no permissions
	entry := files.Entry{Path: view.Path, Size: view.Size, InImage: true}
	if view.PathBase64 != nil {
		entry.Path = string(view.PathBase64)
	}
	entry.File = tree.File{Mode: uint32(mode), ModTime: view.Modified.UnixNano(), Target: view.Target}
	for entry.Kind < tree.Device && entry.Kind.String() != view.Type {
		entry.Kind++
	}
	return entry
}

func (f remoteImage) Lstat(name string) (files.Entry, error) {
	if name == "/" {
		return files.Entry{Path: name, File: tree.File{Kind: tree.Dir}, InImage: true}, nil
	}
	// Going down from the root asks nothing about directories that only steps made.
	parent, err := f.Lstat(path.Dir(name))
	var entries map[string]files.Entry
	if err == nil && parent.Kind == tree.Dir {
		entries, err = f.listing(parent.Path)
	}
	entry := entries[name]
	entry.Path, entry.InImage = name, true
	return entry, err
}

func (f remoteImage) List(dir string) (list []files.Entry, err error) {
	entries, err := f.listing(dir)
	for _, entry := range entries {
		list = append(list, entry)
	}
	return list, err
}

func (f remoteImage) Open(entry files.Entry) (io.ReadSeekCloser, error) {
	file := &remoteFile{open: func(offset int64) (io.ReadCloser, error) {
		route := withQuery(api.ImageFileRoute.Operation(), api.Path{Path: entry.Path})
		return f.client.starting.send(context.Background(), route, f.session.ID, nil, http.Header{"Range": {fmt.Sprintf("bytes=%d-", offset)}})
	}}
	return struct {
		io.ReadSeeker
		io.Closer
	}{io.NewSectionReader(file, 0, entry.Size), file}, nil
}

// remoteFile is one download for as long as it is read in order.
type remoteFile struct {
	open func(offset int64) (io.ReadCloser, error)
	body io.ReadCloser
	next int64
}

func (f *remoteFile) ReadAt(p []byte, offset int64) (n int, err error) {
	if f.body == nil || offset != f.next {
		_ = f.Close() // it was only read
		if f.body, err = f.open(offset); err != nil {
			return 0, err
		}
	}
	n, err = io.ReadFull(f.body, p)
	f.next = offset + int64(n)
	return n, err
}

func (f *remoteFile) Close() error {
	if f.body == nil {
		return nil
	}
	return f.body.Close()
}
