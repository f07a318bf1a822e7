package step

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/shared"
	"github.com/stepwind/stepwind/sessions/tree"
)

// extract unpacks an archive as part of a step: what falls under a shared path
// into its space, and the rest into the sandbox. It returns the path of the archive's root.
func (a *Attempt) extract(archive io.ReadSeeker, request api.Put) (string, error) {
	root := path.Clean(request.Path)
	if !path.IsAbs(root) {
		root = path.Join(a.session.Config.WorkDir, root)
	}
	if i, _ := sharedAt(a.session.Config, root); i >= 0 {
		return a.putShared(archive, root, request, io.Discard)
	}
	if !slices.ContainsFunc(a.mounts, func(m *mount) bool { _, inside := sessions.Below(root, m.Path); return inside }) {
		return a.Machine.Extract(archive, request)
	}
	rest, err := os.CreateTemp(a.Machine.Dir, "put")
	if err != nil {
		return "", refusef("%v", err)
	}
	defer os.Remove(rest.Name())
	defer rest.Close()
	if _, err = a.putShared(archive, root, request, rest); err == nil {
		err = a.Machine.CopyShared(a.staged, a.sharedViews())
	}
	if err != nil {
		return "", err
	}
	return a.Machine.Extract(rest, request)
}

// putShared writes each space's share of an archive in one transaction, and the other entries to rest.
func (a *Attempt) putShared(archive io.Reader, root string, request api.Put, rest io.Writer) (string, error) {
	root, shares, err := a.divide(tar.NewReader(archive), root, request, tar.NewWriter(rest))
	if err != nil {
		return "", refusef("%v", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), sharedLimit)
	defer cancel()
	for i, share := range shares {
		var changes []shared.Change
		for _, file := range share.Files {
			changes = append(changes, shared.Change{Path: file.Path, Content: file.Content, Executable: &file.Executable})
		}
		if len(changes) > 0 {
			if err := a.mounts[i].change(ctx, changes...); err != nil {
				return "", err
			}
		}
	}
	return root, nil
}

func (a *Attempt) divide(archive *tar.Reader, root string, request api.Put, rest *tar.Writer) (string, []shared.Gathering, error) {
	shares := make([]shared.Gathering, len(a.mounts))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return root, shares, rest.Close()
		} else if err != nil {
			return "", nil, err
		}
		mode := header.FileInfo().Mode()
		if header.Typeflag == tar.TypeLink {
			mode |= fs.ModeIrregular
		}
		if i, name := sharedAt(a.session.Config, root); i >= 0 && path.Clean(header.Name) == "." && !mode.IsDir() {
			there, _ := shared.Stat(tree.Open(a.staged, a.mounts[i].Files), name) // the write would fail too
			if there.Kind == tree.Dir || strings.HasSuffix(request.Path, "/") {
				root = path.Join(root, path.Base(path.Join("/", request.Name)))
			}
		}
		if i, name := sharedAt(a.session.Config, path.Join(root, path.Join("/", header.Name))); i < 0 {
			if err = rest.WriteHeader(header); err == nil {
				_, err = io.Copy(rest, archive)
			}
		} else if !mode.IsDir() {
			err = shares[i].Add(name, mode, archive)
		}
		if err != nil {
			return "", nil, err
		}
	}
}
