package snapshot

import (
	"log/slog"
	"os"
	"path"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/image"
)

// The guest says which files it has open, so these bound what one snapshot can have the store copy.
const (
	maxKeptFiles = 4096
	maxKeptBytes = 8 << 30
)

// imageFiles are those that a snapshot has open or mapped, of an image that can drift.
type imageFiles []imageFile

type imageFile struct {
	image.FileVersion
	// unkept is the open file, if the store has no copy yet.
	unkept *os.File
}

// openImageFiles must come while the machine lives, since the host may have replaced a file that it still uses.
func (s *Series) openImageFiles(open []string) (files imageFiles, err error) {
	viewer, isViewer := s.source.Machine.(vmm.ImageViewer)
	if !isViewer || !s.source.Image.Drifts {
		return nil, nil
	}
	root, err := viewer.ViewImage()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var opened, bytes int64
	for _, version := range versionsIn(root, open) {
		file := imageFile{FileVersion: version}
		if !s.pinned[file.FileVersion] {
			s.pinned[file.FileVersion] = true
			s.source.PinImageFile(file.FileVersion)
		}
		if opened < maxKeptFiles && bytes+file.Size <= maxKeptBytes && !s.source.Images.HasKept(file.FileVersion) {
			file.unkept, _ = root.Open(strings.TrimPrefix(file.Path, "/")) // without it, the snapshot lasts until the file changes
			opened, bytes = opened+1, bytes+file.Size
		}
		files = append(files, file)
	}
	return files, nil
}

// versionsIn describes those of the paths that are regular files. A root opens every
// directory on the way to a file, so neighbours in the list share that work.
func versionsIn(root *os.Root, paths []string) (versions []image.FileVersion) {
	for len(paths) > 0 {
		name, count := path.Dir(paths[0]), 1
		for count < len(paths) && path.Dir(paths[count]) == name {
			count++
		}
		if dir, err := root.OpenRoot(path.Join(".", name)); err == nil {
			for _, file := range paths[:count] {
				if info, err := dir.Lstat(path.Base(file)); err == nil && info.Mode().IsRegular() {
					versions = append(versions, image.VersionOf(file, info))
				}
			}
			_ = dir.Close() // only read from
		}
		paths = paths[count:]
	}
	return versions
}

// keep copies into the cache the files that the sandbox has not replaced with its own, and lists them.
func (files imageFiles) keep(images *image.Cache, recorded *tree.Tree) (inUse []sessions.ImageFile, err error) {
	for _, file := range files {
		_, replaced, err := recorded.Lookup(file.Path)
		if err != nil {
			return nil, err
		}
		if replaced {
			continue
		}
		inUse = append(inUse, sessions.ImageFile{Path: file.Path, Size: file.Size, ModTime: file.ModTime})
		if file.unkept == nil || images.HasKept(file.FileVersion) {
			continue
		}
		if err := images.Keep(file.FileVersion, file.unkept); err != nil {
			slog.Error("keep an image file that a snapshot uses", "error", err) // the next snapshot tries again
		}
	}
	return inUse, nil
}

func (files imageFiles) close() {
	for _, file := range files {
		if file.unkept != nil {
			_ = file.unkept.Close() // only read from
		}
	}
}

// Versions returns a snapshot's image files as the image cache knows them.
func Versions(files []sessions.ImageFile) (versions []image.FileVersion) {
	for _, file := range files {
		versions = append(versions, image.FileVersion{Path: file.Path, Size: file.Size, ModTime: file.ModTime})
	}
	return versions
}
