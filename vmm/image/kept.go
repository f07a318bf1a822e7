package image

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A snapshot's memory refers to the image files that were open or mapped, so those must outlast an upgrade
// of the host. Each is kept once in keptContents, under its hash and mode. A link in keptVersions leads
// there from its FileVersion.
const (
	keptContents = KeptDir + "/contents"
	keptVersions = KeptDir + "/versions"
)

// KeptDir is where a cache has the files that it was asked to Keep.
const KeptDir = "kept"

// FileVersion identifies one version of a file in an image that drifts.
type FileVersion struct {
	Path string
	Size int64
	// ModTime is in nanoseconds since 1970.
	ModTime int64
}

// VersionOf returns the version of the file at a guest path.
func VersionOf(name string, info fs.FileInfo) FileVersion {
	return FileVersion{Path: name, Size: info.Size(), ModTime: info.ModTime().UnixNano()}
}

func (v FileVersion) key() string { return fingerprint(v.Path, fmt.Sprint(v.Size, v.ModTime)) }

// HasKept says whether Keep has been given a version.
func (c *Cache) HasKept(version FileVersion) bool {
	_, err := os.Stat(filepath.Join(c.dir, keptVersions, version.key()))
	return err == nil
}

// Keep copies a file, which must be that version, into the cache.
func (c *Cache) Keep(version FileVersion, file *os.File) error {
	contents, versions := filepath.Join(c.dir, keptContents), filepath.Join(c.dir, keptVersions)
	if err := errors.Join(os.MkdirAll(contents, 0o700), os.MkdirAll(versions, 0o700)); err != nil {
		return err
	}
	staged := filepath.Join(contents, "new-"+rand.Text())
	defer os.Remove(staged)
	hash := sha256.New()
	if err := writeNew(staged, io.TeeReader(io.LimitReader(file, version.Size), hash)); err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if VersionOf(version.Path, info) != version {
		return fmt.Errorf("%s changed while it was being kept", version.Path)
	}
	name := fmt.Sprintf("%x-%o", hash.Sum(nil), info.Mode().Perm())
	if err := setAttributes(staged, info.Mode().Perm(), version); err != nil {
		return err
	}
	if err := os.Link(staged, filepath.Join(contents, name)); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// The link replaces any whose contents have been lost.
	link := staged + "-link"
	if err := os.Symlink(filepath.Join("..", path.Base(keptContents), name), link); err != nil {
		return err
	}
	return os.Rename(link, filepath.Join(versions, version.key()))
}

// writeNew makes a durable file.
func writeNew(name string, contents io.Reader) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, contents)
	return errors.Join(err, file.Sync(), file.Close())
}

func setAttributes(name string, mode fs.FileMode, version FileVersion) error {
	return errors.Join(os.Chmod(name, mode|0o400), os.Chtimes(name, time.Time{}, time.Unix(0, version.ModTime)))
}

// WithKept returns the image with the given versions of its files, and the paths of those that the host no
// longer has. It lays these out in dir, which must last as long as the image is mounted.
func (c *Cache) WithKept(img *Image, versions []FileVersion, dir string) (_ *Image, replaced []string, err error) {
	patched := *img
	patched.Mounts = slices.Clone(img.Mounts)
	for _, version := range versions {
		if !path.IsAbs(version.Path) || path.Clean(version.Path) != version.Path {
			return nil, nil, fmt.Errorf("it names the image file %q, which is not a clean absolute path", version.Path)
		}
		if info, err := img.Lstat(version.Path); err == nil && VersionOf(version.Path, info) == version {
			continue
		}
		if !c.HasKept(version) || img.hides(version.Path) {
			return nil, nil, fmt.Errorf("it was using the host's %s, which has changed since, and this store has no copy", version.Path)
		}
		mount := patched.mountOf(version.Path)
		top := filepath.Join(dir, fingerprint(mount.Point))
		if mount.Dirs[0] != top {
			mount.Dirs = slices.Concat([]string{top}, mount.Dirs)
		}
		target := filepath.Join(top, strings.TrimPrefix(version.Path, mount.Point))
		if err := mirrorDirs(img, mount.Point, path.Dir(version.Path), top); err != nil {
			return nil, nil, err
		}
		if err := c.layOutKept(version, target); err != nil {
			return nil, nil, fmt.Errorf("bring back the host's earlier %s: %w", version.Path, err)
		}
		replaced = append(replaced, version.Path)
	}
	return &patched, replaced, nil
}

// mirrorDirs makes the directories from a mount's point down to dir, under top. They get the image's
// modes, because an overlay shows those of its topmost layer.
func mirrorDirs(img *Image, point, dir, top string) error {
	if dir != point && dir != "/" {
		if err := mirrorDirs(img, point, path.Dir(dir), top); err != nil {
			return err
		}
	}
	mode := fs.FileMode(0o755)
	if info, err := img.Lstat(dir); err == nil && info.IsDir() {
		mode = info.Mode() | 0o700
	}
	mirror := filepath.Join(top, strings.TrimPrefix(dir, point))
	if err := os.MkdirAll(mirror, 0o700); err != nil {
		return err
	}
	return os.Chmod(mirror, mode)
}

func (c *Cache) layOutKept(version FileVersion, target string) error {
	source, err := filepath.EvalSymlinks(filepath.Join(c.dir, keptVersions, version.key()))
	if err != nil {
		return err
	}
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	sum, octal, _ := strings.Cut(filepath.Base(source), "-")
	mode, err := strconv.ParseUint(octal, 8, 32)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := writeNew(target, io.TeeReader(file, hash)); err != nil {
		return err
	}
	if fmt.Sprintf("%x", hash.Sum(nil)) != sum {
		return fmt.Errorf("its copy, %s, is damaged", source)
	}
	return setAttributes(target, fs.FileMode(mode), version)
}

// SpareKept lists the cache's files that hold none of the needed versions.
func (c *Cache) SpareKept(needed []FileVersion) (spare []string) {
	used := map[string]bool{}
	for _, version := range needed {
		target, _ := os.Readlink(filepath.Join(c.dir, keptVersions, version.key())) // one that was never kept needs nothing
		used[version.key()], used[filepath.Base(target)] = true, true
	}
	for _, dir := range []string{keptVersions, keptContents} {
		entries, _ := os.ReadDir(filepath.Join(c.dir, dir))
		for _, entry := range entries {
			if !used[entry.Name()] {
				spare = append(spare, filepath.Join(c.dir, dir, entry.Name()))
			}
		}
	}
	return spare
}
