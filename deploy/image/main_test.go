package main

import (
	"archive/tar"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/require"
)

func archiveOf(t *testing.T, headers ...tar.Header) string {
	file, err := os.Create(filepath.Join(t.TempDir(), "root.tar"))
	require.NoError(t, err)
	w := tar.NewWriter(file)
	for _, header := range headers {
		require.NoError(t, w.WriteHeader(&header))
	}
	require.NoError(t, errors.Join(w.Close(), file.Close()))
	return file.Name()
}

func dirWith(t *testing.T, name, text string) string {
	dir := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700))
	return dir
}

type built struct {
	v1.Image
	headers   map[string]*tar.Header
	machineID string
}

func build(t *testing.T, o options) (b built) {
	o.arch, o.name, o.output = "arm64", "stepwind:1", filepath.Join(t.TempDir(), "image.tar")
	require.NoError(t, assemble(o))
	image, err := tarball.ImageFromPath(o.output, nil)
	require.NoError(t, err)
	b = built{Image: image, headers: map[string]*tar.Header{}}
	for archive := tar.NewReader(mutate.Extract(image)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return b
		}
		require.NoError(t, err)
		if b.headers[header.Name] = header; header.Name == "etc/machine-id" {
			id, err := io.ReadAll(archive)
			require.NoError(t, err)
			b.machineID = string(id)
		}
	}
}

func TestTheImage(t *testing.T) {
	base := archiveOf(t, tar.Header{Name: "./usr/bin/sh", Mode: 0o755}, tar.Header{Name: "./usr/bin/su", Mode: 0o6755}, tar.Header{Name: "./etc/hostname"},
		tar.Header{Name: "./usr/bin/ping", PAXRecords: map[string]string{"SCHILY.xattr.security.capability": "net_raw"}})
	programs := dirWith(t, "bin/stepwind", "one")
	first := build(t, options{base: base, programs: programs})
	config, err := first.ConfigFile()
	require.NoError(t, err)
	require.Equal(t, []string{"65532:65532", "arm64"}, []string{config.Config.User, config.Architecture})
	require.EqualValues(t, 0o755, first.headers["stepwind/bin/stepwind"].Mode)
	require.EqualValues(t, 0o755, first.headers["usr/bin/su"].Mode)
	require.Empty(t, first.headers["usr/bin/ping"].PAXRecords)
	require.NotContains(t, first.headers, "etc/hostname")
	require.Regexp(t, `^[0-9a-f]{32}\n$`, first.machineID)

	require.Equal(t, first.machineID, build(t, options{base: base, programs: dirWith(t, "bin/stepwind", "two")}).machineID, "the system is the same")
	extended := build(t, options{base: base, programs: programs, files: dirWith(t, "usr/local/bin/firecracker", "")})
	require.Contains(t, extended.headers, "usr/local/bin/firecracker")
	require.NotEqual(t, first.machineID, extended.machineID)

	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	ref, err := name.ParseReference(strings.TrimPrefix(server.URL, "http://") + "/base:1")
	require.NoError(t, err)
	require.NoError(t, remote.Write(ref, extended))
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	require.Contains(t, build(t, options{base: ref.String(), programs: programs}).headers, "usr/local/bin/firecracker")

	require.ErrorContains(t, assemble(options{name: "a", base: archiveOf(t, tar.Header{Name: "manifest.json"})}), "not a root file system")
	require.ErrorIs(t, assemble(options{name: "a", base: "missing.tar"}), os.ErrNotExist)
}
