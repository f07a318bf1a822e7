package client

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/patternmatcher"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// Upload sends a tar archive for later requests to refer to. Delete it when they are done.
func (c *Client) Upload(ctx context.Context, archive io.Reader) (upload api.Upload, err error) {
	response, err := c.starting.send(ctx, api.UploadRoute.Operation(), "", archive, nil)
	if err != nil {
		return upload, err
	}
	defer response.Close()
	err = json.NewDecoder(response).Decode(&upload)
	return upload, err
}

// DeleteUpload frees an upload. The daemon frees them all when it exits, so a failure does not matter.
func (c *Client) DeleteUpload(upload api.Upload) {
	_, _ = api.DeleteUploadRoute.Call(context.Background(), c.watching, upload.ID, api.None{}, api.Listener{})
}

// UploadPath uploads a local file or directory. Symlinks inside a directory
// stay symlinks. Sockets, devices and the store itself are left out, with a notice.
func (c *Client) UploadPath(ctx context.Context, local string, listener api.Listener) (api.Upload, error) {
	root, err := filepath.EvalSymlinks(local)
	if err != nil {
		return api.Upload{}, err
	}
	return c.uploadFrom(ctx, func(w io.Writer) error { return c.writeArchive(w, root, nil, listener) })
}

// uploadFrom sends what write writes, as it does so.
func (c *Client) uploadFrom(ctx context.Context, write func(io.Writer) error) (api.Upload, error) {
	reader, writer := io.Pipe()
	failed := make(chan error, 1)
	go func() {
		err := write(writer)
		failed <- err
		writer.CloseWithError(err)
	}()
	upload, err := c.Upload(ctx, reader)
	_ = reader.Close() // never fails
	if readErr := <-failed; readErr != nil && !errors.Is(readErr, io.ErrClosedPipe) {
		return upload, readErr
	}
	return upload, err
}

// PutPath copies a local file or directory into a session's sandbox, as its next step.
func (c *Client) PutPath(ctx context.Context, session, local, path string, listener api.Listener) (jsonview.Step, error) {
	upload, err := c.UploadPath(ctx, local, listener)
	if err != nil {
		return jsonview.Step{}, err
	}
	defer c.DeleteUpload(upload)
	return c.Put(ctx, session, api.Put{Upload: upload.ID, Path: path, Name: filepath.Base(local)}, listener)
}

// writeArchive leaves out what ignored matches, unless that is nil.
func (c *Client) writeArchive(w io.Writer, root string, ignored *patternmatcher.PatternMatcher, listener api.Listener) error {
	var store fs.FileInfo // nil matches nothing
	if c.daemon != nil {
		store, _ = os.Stat(c.daemon.store)
	}
	archive := tar.NewWriter(w)
	err := filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if name, _ := filepath.Rel(root, path); ignored != nil && name != "." {
			if skip, _ := ignored.MatchesOrParentMatches(name); skip && info != nil && info.IsDir() && !ignored.Exclusions() { // its patterns have been checked
				return filepath.SkipDir
			} else if skip {
				return nil
			}
		}
		switch {
		case err != nil:
			return err
		case os.SameFile(info, store):
			listener.Say("left out " + path + ", which is Stepwind's own store")
			return filepath.SkipDir
		case info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) == 0:
			return addToArchive(archive, root, path, info)
		case path == root:
			return fmt.Errorf("%s is not a file or a directory", path)
		}
		listener.Say("left out " + path + ", which is not a file, a directory or a symlink")
		return nil
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

func addToArchive(archive *tar.Writer, root, path string, info fs.FileInfo) (err error) {
	header := &tar.Header{Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	if header.Name, err = filepath.Rel(root, path); err != nil {
		return err
	}
	switch {
	case info.IsDir():
		header.Typeflag = tar.TypeDir
		return archive.WriteHeader(header)
	case !info.Mode().IsRegular():
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(path); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	header.Size = info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	if _, err = io.CopyN(archive, file, header.Size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s shrank while it was being copied", path)
	}
	return err
}
