package snapshot

import (
	"log/slog"
	"os"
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
	for _, path := range open {
		info, err := root.Lstat(strings.TrimPrefix(path, "/"))
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		file := imageFile{FileVersion: image.VersionOf(path, info)}
		if !s.pinned[file.FileVersion] {
			s.pinned[file.FileVersion] = true
			s.source.PinImageFile(file.FileVersion)
		}
		if opened < maxKeptFiles && bytes+file.Size <= maxKeptBytes && !s.source.Images.HasKept(file.FileVersion) {
			file.unkept, _ = root.Open(strings.TrimPrefix(path, "/")) // without it, the snapshot lasts until the file changes
			opened, bytes = opened+1, bytes+file.Size
		}
		files = append(files, file)
	}
	return files, nil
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
