package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/stepwind/stepwind/vmm/image/internal/rootfs"
)

const (
	hostPrefix = "host:"
	// hostFormat is raised whenever what is generated for the host image changes.
	hostFormat  = 3
	skeletonDir = "skeleton"
	inUseFile   = "in-use"
	// keepStale is how long an outdated generation outlives its last use.
	keepStale = 24 * time.Hour
)

// systemDirs are what the host image shows, where they exist.
var systemDirs = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}

// privatePaths lie in system directories, yet hold the host's settings and data.
var privatePaths = []string{
	"/usr/etc", "/usr/home", "/usr/pip.conf", "/usr/local/etc", "/usr/local/var", "/usr/local/pip.conf",
	"/usr/app", "/usr/src/app", "/usr/local/cargo/credentials", "/usr/local/cargo/credentials.toml",
}

// driftSigns are touched by installing software, with a package manager or without.
var driftSigns = []string{
	"/var/lib/dpkg/status", "/var/lib/rpm/Packages*", "/var/lib/rpm/rpmdb.sqlite", "/var/lib/pacman/local", "/lib/apk/db/installed",
	"/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/include", "/usr/share", "/usr/local/*",
	"/usr/lib*/python3*/*-packages", "/usr/local/lib*/python3*/*-packages", "/usr/lib/node_modules", "/usr/local/lib/node_modules",
}

// hostID is the same for as long as the operating system stays installed, and does not reveal the machine id.
func (c *Cache) hostID() string {
	for _, name := range []string{"etc/machine-id", "var/lib/dbus/machine-id"} {
		if id, _ := os.ReadFile(filepath.Join(c.hostRoot, name)); len(bytes.TrimSpace(id)) == 32 {
			return hostPrefix + fingerprint(runtime.GOARCH, bytes.TrimSpace(id))
		}
	}
	name, _ := os.Hostname()
	return hostPrefix + fingerprint(runtime.GOARCH, name)
}

// hostStamp changes when software is installed on the host, or something that the image copies is replaced.
func hostStamp(root string) string {
	return fmt.Sprintln(hostFormat) + stampOf(root, expand(root, slices.Concat(systemDirs, driftSigns, copiedFromHost)))
}

func stampOf(root string, names []string) string {
	var stamp strings.Builder
	for _, name := range names {
		if info, err := os.Lstat(filepath.Join(root, name)); err == nil {
			fmt.Fprintln(&stamp, name, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp.String()
}

// expand returns the absolute paths, as seen from root, that match the patterns.
func expand(root string, patterns []string) []string {
	var names []string
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(filepath.Join(root, pattern))
		for _, match := range matches {
			names = append(names, path.Join("/", strings.TrimPrefix(match, root)))
		}
	}
	return names
}

func (c *Cache) openHost(id string) (*Image, error) {
	var added Additions
	if err := readJSON(c.additionsFile(id), &added); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if id != c.extendedID(added) || runtime.GOOS != "linux" {
		return nil, fmt.Errorf("%w: %s is the system of another machine", ErrMissing, id)
	}
	return c.resolveHost(context.Background(), added, func(string) {})
}

// resolveHost returns the host image. What is generated for it lives in one directory for each
// state of the host, a generation, so that a refresh never alters what a machine has mounted.
func (c *Cache) resolveHost(ctx context.Context, added Additions, progress func(string)) (*Image, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("the host image needs Linux; name another, such as --image " + portableDefault)
	}
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return nil, err
	}
	img := &Image{Ref: Host, ID: c.extendedID(added), Drifts: true, Env: added.Env, hostRoot: c.hostRoot, added: added}
	var shown []string
	for _, dir := range slices.Concat(systemDirs, added.Paths) {
		if info, err := os.Lstat(filepath.Join(c.hostRoot, dir)); err == nil && info.IsDir() {
			shown = append(shown, dir)
		}
	}
	img.Hidden = c.hiddenIn(shown, added.Paths)
	shown, split := c.splitAroundMounts(shown, img)
	uid := os.Geteuid()
	img.dir = filepath.Join(c.dirOf(img.ID), fingerprint(fmt.Sprint(uid), shown, img.Hidden, hostStamp(c.hostRoot), stampOf(c.hostRoot, added.copied(c.hostRoot))))
	img.Mounts = []Mount{{Point: "/", Dirs: []string{filepath.Join(img.dir, rootfs.Dir)}}}
	for _, dir := range shown {
		m := Mount{Point: dir, Dirs: []string{filepath.Join(c.hostRoot, dir)}}
		if uid != 0 {
			m.Dirs = slices.Insert(m.Dirs, 0, filepath.Join(img.dir, skeletonDir, dir))
		}
		img.Mounts = append(img.Mounts, m)
	}
	if !exists(img.dir) {
		if err := c.generateHost(ctx, img, split, progress); err != nil {
			return nil, fmt.Errorf("preparing the host image: %w", err)
		}
	}
	return img, c.hold(img.dir)
}

// hiddenIn lists the private paths that exist in the shown directories, with none beneath another.
func (c *Cache) hiddenIn(shown, added []string) []string {
	candidates := []string{filepath.Dir(c.dir), c.dir, os.Getenv("HOME")}
	if u, err := user.Current(); err == nil {
		candidates = append(candidates, u.HomeDir)
	}
	for _, name := range privatePaths {
		candidates = append(candidates, filepath.Join(c.hostRoot, name))
	}
	var found []string
	for _, name := range candidates {
		if name, err := filepath.EvalSymlinks(name); err == nil && within(name, c.hostRoot) {
			found = append(found, path.Join("/", strings.TrimPrefix(name, c.hostRoot)))
		}
	}
	found = append(found, credentialsIn(c.hostRoot, added)...)
	slices.Sort(found)
	var hidden []string
	for _, name := range found {
		// Service accounts have such "homes" as /usr/sbin.
		system := slices.Contains(systemDirs, name) || slices.Contains(systemDirs, strings.TrimPrefix(name, "/usr"))
		if !system && withinAny(name, shown) && !withinAny(name, hidden) {
			hidden = append(hidden, name)
		}
	}
	return hidden
}

func (c *Cache) generateHost(ctx context.Context, img *Image, split []string, progress func(string)) error {
	work, err := c.begin(ctx, Host, progress)
	if err != nil {
		return err
	}
	defer work.end()
	if exists(img.dir) {
		return nil
	}
	progress("preparing the host image")
	tree, err := rootfs.New(work.dir, c.limits)
	if err != nil {
		return err
	}
	if err := fillHostRoot(tree, c.hostRoot); err != nil {
		return err
	}
	if err := img.added.fill(tree, c.hostRoot); err != nil {
		return err
	}
	if err := c.copySplitDirs(tree, split, img); err != nil {
		return err
	}
	if _, err := tree.Finish(); err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		if err := writeSkeleton(ctx, filepath.Join(work.dir, skeletonDir), c.hostRoot, img); err != nil {
			return err
		}
	}
	pruneGenerations(filepath.Dir(img.dir))
	return work.publish(img.dir)
}

// hold marks a generation as in use for the life of this process, and notes the time.
func (c *Cache) hold(generation string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	marker := filepath.Join(generation, inUseFile)
	if c.held[generation] == nil || !exists(marker) {
		lock := flock.New(marker)
		if err := lock.RLock(); err != nil {
			return err
		}
		c.held[generation] = lock
	}
	return os.Chtimes(generation, time.Time{}, time.Now())
}

// pruneGenerations removes those that no process holds and none has asked for lately.
func pruneGenerations(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if info, err := e.Info(); err != nil || time.Since(info.ModTime()) < keepStale {
			continue
		}
		generation := filepath.Join(dir, e.Name())
		lock := flock.New(filepath.Join(generation, inUseFile))
		if locked, _ := lock.TryLock(); locked {
			// Renamed first, so that a half-removed generation is never taken for a whole one.
			if old := generation + ".old"; os.Rename(generation, old) == nil {
				_ = rootfs.RemoveAll(old)
			}
			_ = lock.Unlock()
		}
	}
}
