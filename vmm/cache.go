package vmm

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// This file names what a Spec's CacheDir holds, so that it can go when what it was made from does.

// FilesDir holds copies of recorded files. It may be removed at any time.
func FilesDir(cacheDir string) string { return filepath.Join(cacheDir, "files") }

// DiskDir holds the disks made from an image.
func DiskDir(cacheDir, imageID string) string {
	return filepath.Join(cacheDir, "disks", imageKey(imageID))
}

// BootedPrefix starts the path of each of an image's booted snapshots. Those of all images share a directory, and its cap.
func BootedPrefix(cacheDir, imageID string) string {
	return filepath.Join(cacheDir, "booted", imageKey(imageID)+"-")
}

func imageKey(id string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(id))) }

// Uncache removes all that was made from an image.
func Uncache(cacheDir, imageID string) error {
	err := os.RemoveAll(DiskDir(cacheDir, imageID))
	dir, prefix := filepath.Split(BootedPrefix(cacheDir, imageID))
	booted, _ := os.ReadDir(dir) // there is none until a VM has booted
	for _, entry := range booted {
		if strings.HasPrefix(entry.Name(), prefix) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
