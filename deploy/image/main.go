// Command image assembles Stepwind's container image, as an archive in the form of `docker save`.
package main

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const (
	// programsDir is outside /usr, so that it is no part of the sandboxes' host image.
	programsDir = "stepwind"
	storeDir    = "var/lib/stepwind"
	// userID is also the chart's.
	userID = 65532
)

type options struct{ arch, base, files, programs, name, output string }

func main() {
	var o options
	flag.StringVar(&o.arch, "arch", "amd64", "the architecture")
	flag.StringVar(&o.base, "base", "", "a tar archive of a root file system, or an image in a registry")
	flag.StringVar(&o.files, "files", "", "a directory to lay over the base")
	flag.StringVar(&o.programs, "programs", "", "the directory with bin/ and the licences")
	flag.StringVar(&o.name, "name", "stepwind", "the image's name and tag")
	flag.StringVar(&o.output, "o", "", "the archive to write")
	flag.Parse()
	if err := assemble(o); err != nil {
		fmt.Fprintln(os.Stderr, "make image:", err)
		os.Exit(1)
	}
	fmt.Printf("%s has the image %s\n", o.output, o.name)
}

func assemble(o options) error {
	tag, err := name.NewTag(o.name)
	if err != nil {
		return fmt.Errorf("the image's name: %w", err)
	}
	work, err := os.MkdirTemp("", "stepwind-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	root, err := openBase(o.base, o.arch)
	if err != nil {
		return fmt.Errorf("the base %s: %w", o.base, err)
	}
	defer root.Close()

	// Stepwind names a host image by its machine-id. This one follows from the system's
	// files, so that all pods of an image count as one system, even after an upgrade of Stepwind.
	system := sha256.New()
	base, err := newLayer(work, system, func(w *tar.Writer) error { return copyBase(w, root) })
	if err != nil {
		return fmt.Errorf("the base %s: %w", o.base, err)
	}
	layers := []v1.Layer{base}
	if o.files != "" {
		files, err := newLayer(work, system, func(w *tar.Writer) error { return copyDir(w, o.files, "") })
		if err != nil {
			return err
		}
		layers = append(layers, files)
	}
	programs, err := newLayer(work, io.Discard, func(w *tar.Writer) error {
		return errors.Join(copyDir(w, o.programs, programsDir),
			w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: storeDir + "/", Mode: 0o700, Uid: userID, Gid: userID, ModTime: fixedTime}),
			writeFile(w, "etc/machine-id", fmt.Sprintf("%.16x\n", system.Sum(nil))))
	})
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: o.arch, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{
		User: fmt.Sprintf("%d:%[1]d", userID), Entrypoint: []string{"stepwind"}, WorkingDir: "/",
		Env: []string{
			"PATH=/" + programsDir + "/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
			"USER=stepwind", "HOME=/" + storeDir, "STEPWIND_HOME=/" + storeDir + "/store",
		},
	}})
	if err == nil {
		image, err = mutate.AppendLayers(image, append(layers, programs)...)
	}
	if err != nil {
		return err
	}
	return tarball.WriteToFile(o.output, tag, image)
}

// openBase returns a root file system as a tar stream. What looks like a path is never asked of a registry.
func openBase(base, arch string) (io.ReadCloser, error) {
	if _, err := os.Stat(base); !errors.Is(err, fs.ErrNotExist) || strings.Contains(base, ".tar") || strings.IndexAny(base, "./") == 0 {
		archive, err := tarball.LayerFromFile(base)
		if err != nil {
			return nil, err
		}
		return archive.Uncompressed()
	}
	ref, err := name.ParseReference(base)
	if err != nil {
		return nil, err
	}
	image, err := remote.Image(ref, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	if err != nil {
		return nil, err
	}
	return mutate.Extract(image), nil
}
