package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/vmm/image/internal/rootfs"
)

// Additions are what a host image shows besides the system's directories.
type Additions struct {
	// Paths appear where they are on the host. A directory is mounted, less its credential files. A file
	// or a symbolic link is copied. None may lead through a link, or lie within another.
	Paths []string `json:"paths,omitempty"`
	// Files maps paths to the contents of generated files.
	Files map[string]string `json:"files,omitempty"`
	// Env holds KEY=VALUE pairs.
	Env []string `json:"env,omitempty"`
}

const additionsDir = "additions"

// credentialPaths are where tools keep tokens in their own folders, and are hidden in every added directory.
var credentialPaths = []string{
	".config", ".git/config", "credentials", "credentials.*", "auth.json", "conf/settings.xml",
	"lib/node_modules/npm/npmrc", "versions/*/etc/npmrc", "envs/*/etc/npmrc", "versions/*/envs/*/pip.conf",
	"pkgs/urls", "pkgs/urls.txt", "conda-meta/state", "envs/*/conda-meta/state", "versions/*/conda-meta/state", "versions/*/envs/*/conda-meta/state",
}

// credentialNames are hidden down to credentialDepth, since a folder such as /opt/tools holds several tools' own.
var credentialNames = []string{
	".aws", ".azure", ".docker", ".gnupg", ".kube", ".ssh", ".env", ".env.*", ".git-credentials", ".netrc", ".credentials*", "credentials.toml",
	".npmrc", "npmrc", ".yarnrc*", ".pypirc", "pip.conf", "uv.toml", ".condarc", "condarc", "condarc.d", ".mambarc",
}

const credentialDepth = 3

// addedDriftSigns are touched by installing software in an added directory.
var addedDriftSigns = []string{"*", "*/*", "lib/python3*/site-packages", "lib/node_modules/*", "versions/*/lib/python3*/site-packages", "src/*"}

// sandboxOwned are the directories that an addition may not replace, and sandboxOnly those that it may not even enter.
var (
	sandboxOwned = []string{"/", "/etc", "/home", "/root", "/run", "/tmp", "/var"}
	sandboxOnly  = []string{"/.stepwind", "/dev", "/proc", "/sys"}
)

// ShownByHost says whether the plain host image has a clean absolute path, if the host has it.
func ShownByHost(name string) bool {
	return withinAny(name, systemDirs) && !withinAny(name, privatePaths) || within(name, "/etc/alternatives")
}

// CheckAddition says why a clean absolute path cannot be added to the host image, if it cannot.
func CheckAddition(name string) error {
	switch {
	case slices.Contains(sandboxOwned, name) || withinAny(name, sandboxOnly):
		return fmt.Errorf("the sandbox has a %s of its own", name)
	case withinAny(name, systemDirs):
		return fmt.Errorf("%s is among the system's settings, which are never shown", name)
	}
	return nil
}

// ExtendHost returns the host image with additions. It has an ID of its own, which only this cache can open,
// so a request that names an image can reach no more of the host than someone here has chosen.
func (c *Cache) ExtendHost(ctx context.Context, added Additions, progress func(string)) (*Image, error) {
	if progress == nil {
		progress = func(string) {}
	}
	for _, name := range added.Paths {
		if !path.IsAbs(name) || path.Clean(name) != name {
			return nil, fmt.Errorf("%q is not a clean absolute path", name)
		}
		if err := CheckAddition(name); err != nil {
			return nil, err
		}
	}
	if err := c.register(ctx, added); err != nil {
		return nil, err
	}
	return c.resolveHost(ctx, added, progress)
}

func (c *Cache) register(ctx context.Context, added Additions) error {
	id := c.extendedID(added)
	if id == c.hostID() || exists(c.additionsFile(id)) {
		return nil
	}
	work, err := c.begin(ctx, id, func(string) {})
	if err != nil {
		return err
	}
	defer work.end()
	return writeJSON(c.additionsFile(id), added)
}

func (c *Cache) extendedID(added Additions) string {
	if len(added.Paths)+len(added.Files)+len(added.Env) == 0 {
		return c.hostID()
	}
	return hostPrefix + fingerprint(c.hostID(), added.Paths, added.Files, added.Env)
}

func (c *Cache) additionsFile(id string) string {
	return filepath.Join(c.dir, additionsDir, strings.TrimPrefix(id, hostPrefix)+".json")
}

// copied lists the added paths that are not directories.
func (a Additions) copied(hostRoot string) []string {
	return slices.DeleteFunc(slices.Clone(a.Paths), func(name string) bool {
		info, err := os.Lstat(filepath.Join(hostRoot, name))
		return err != nil || info.IsDir()
	})
}

// fill adds the files, the links and the mount points. What has gone from the host since is left out.
func (a Additions) fill(tree *rootfs.Tree, hostRoot string) error {
	if slices.ContainsFunc(a.Paths, func(name string) bool { return within(name, "/root") }) {
		// Every user of the sandbox needs to reach them.
		if err := tree.Add(&tar.Header{Name: "/root", Typeflag: tar.TypeDir, Mode: 0o755}, strings.NewReader("")); err != nil {
			return err
		}
	}
	for _, name := range a.Paths {
		if err := copyEntry(tree, filepath.Join(hostRoot, name), name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.Files)) {
		header := &tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(a.Files[name]))}
		if err := tree.Add(header, strings.NewReader(a.Files[name])); err != nil {
			return err
		}
	}
	return nil
}

// expandBelow returns the paths in dirs that match relative patterns, without passing through a link.
func expandBelow(hostRoot string, dirs, patterns []string) []string {
	var names []string
	for _, dir := range dirs {
		top := filepath.Join(hostRoot, dir)
		for _, pattern := range patterns {
			matches, _ := fs.Glob(os.DirFS(top), pattern)
			for _, match := range matches {
				parent := filepath.Dir(filepath.Join(top, match))
				if physical, _ := filepath.EvalSymlinks(parent); physical == parent {
					names = append(names, path.Join(dir, match))
				}
			}
		}
	}
	return names
}

// credentialsIn lists the paths to hide in added directories.
func credentialsIn(hostRoot string, dirs []string) []string {
	found := expandBelow(hostRoot, dirs, credentialPaths)
	for range credentialDepth {
		var deeper []string
		for _, dir := range dirs {
			if info, err := os.Lstat(filepath.Join(hostRoot, dir)); err != nil || !info.IsDir() {
				continue
			}
			entries, _ := os.ReadDir(filepath.Join(hostRoot, dir)) // one that is closed to us shows empty
			for _, entry := range entries {
				if name := path.Join(dir, entry.Name()); isCredential(entry.Name()) {
					found = append(found, name)
				} else if entry.IsDir() {
					deeper = append(deeper, name)
				}
			}
		}
		dirs = deeper
	}
	return found
}

func isCredential(name string) bool {
	return slices.ContainsFunc(credentialNames, func(pattern string) bool {
		start, open := strings.CutSuffix(pattern, "*")
		return name == pattern || open && strings.HasPrefix(name, start)
	})
}
