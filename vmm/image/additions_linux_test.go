package image

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAdditionsAreKnownOnlyToTheirCache(t *testing.T) {
	c := smallHost(t)
	plant(t, c.hostRoot, map[string]string{
		"home/me/.tools/bin/run": "run", "home/me/.tools/.npmrc": "SECRET", "home/me/.tools/envs/a/.condarc": "SECRET",
		"home/me/.tools/cargo/credentials.toml": "SECRET", "home/me/.tools/app/conf/.env.local": "SECRET", "home/me/.tools/lib/credentials.py": "code",
		"home/me/bin/uv": "uv", "home/me/bin/run": "-> ../.tools/bin/run", "home/me/bin/private": "SECRET",
	})
	added := Additions{Paths: []string{"/home/me/.tools", "/home/me/bin/run", "/home/me/bin/uv"}, Env: []string{"A=1"}}
	img, err := c.ExtendHost(t.Context(), added, nil)
	require.NoError(t, err)
	require.NotEqual(t, resolve(t, c, Host).ID, img.ID)

	img, err = c.Open(img.ID)
	require.NoError(t, err)
	require.Equal(t, added.Env, img.Env)
	shown := listing(t, img, "/home")
	for _, want := range []string{".tools/bin/run=run", "credentials.py=code", "bin/uv=uv", "bin/run->../.tools/bin/run"} {
		require.Contains(t, shown, want)
	}
	require.NotContains(t, shown, "SECRET")
	for name, item := range exported(t, img) {
		require.NotContains(t, item.body, "SECRET", name)
	}

	other := newCache(t)
	other.hostRoot = c.hostRoot
	_, err = other.Open(img.ID)
	require.ErrorIs(t, err, ErrMissing)

	before := img.Version()
	require.NoError(t, os.RemoveAll(filepath.Join(c.hostRoot, "home/me/.tools")))
	img, err = c.Open(img.ID)
	require.NoError(t, err, "a toolchain may be uninstalled")
	require.NotEqual(t, before, img.Version())
}

func TestKeptFilesOutlastAnUpgrade(t *testing.T) {
	c := smallHost(t)
	plant(t, c.hostRoot, map[string]string{"usr/bin/twin": "shell"})
	img := resolve(t, c, Host)
	var versions []FileVersion
	for _, name := range []string{"/usr/bin/sh", "/usr/bin/twin", "/etc/ld.so.cache", "/sbin/init"} {
		file, err := img.Open(name)
		require.NoError(t, err)
		info, err := file.Stat()
		require.NoError(t, err)
		versions = append(versions, VersionOf(name, info))
		require.NoError(t, c.Keep(VersionOf(name, info), file))
		require.NoError(t, file.Close())
	}
	require.Len(t, c.SpareKept(nil), 4+3, "equal contents are kept once")
	require.Len(t, c.SpareKept(versions[1:2]), 3+2)

	plant(t, c.hostRoot, map[string]string{"usr/bin/sh": "newer shell", "etc/ld.so.cache": "more libraries"})
	require.NoError(t, os.Remove(filepath.Join(c.hostRoot, "usr/bin/twin")))
	upgraded := resolve(t, c, Host)
	img, replaced, err := c.WithKept(upgraded, versions, t.TempDir())
	require.NoError(t, err)
	require.Equal(t, []string{"/usr/bin/sh", "/usr/bin/twin", "/etc/ld.so.cache"}, replaced)
	for _, version := range versions {
		info, err := img.Lstat(version.Path)
		require.NoError(t, err)
		require.Equal(t, version, VersionOf(version.Path, info))
	}
	require.Contains(t, listing(t, img, "/usr/bin"), "sh=shell")
	require.Contains(t, listing(t, upgraded, "/usr/bin"), "sh=newer shell")

	_, _, err = c.WithKept(upgraded, []FileVersion{{Path: "/usr/bin/sh", Size: 1}}, t.TempDir())
	require.ErrorContains(t, err, "has no copy")
}
