package main

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// fixedTime is that of every file that is added, so that the same inputs give the same image.
var fixedTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// buildersOwn tell of the machine that made the base. A container gets its own.
var buildersOwn = []string{"etc/hostname", "etc/resolv.conf", "etc/machine-id"}

// newLayer keeps what fill writes in a file in dir, and also passes it to seen.
func newLayer(dir string, seen io.Writer, fill func(*tar.Writer) error) (v1.Layer, error) {
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return nil, err
	}
	packed, _ := gzip.NewWriterLevel(file, gzip.BestSpeed) // the level is valid
	archive := tar.NewWriter(io.MultiWriter(packed, seen))
	if err = fill(archive); err == nil {
		err = archive.Close()
	}
	if err = errors.Join(err, packed.Close(), file.Close()); err != nil {
		return nil, err
	}
	return tarball.LayerFromFile(file.Name())
}

// copyBase takes away set-ID bits and files' capabilities, so that the pod's user cannot become root even in a privileged container.
func copyBase(w *tar.Writer, root io.Reader) error {
	hasShell := false
	for archive := tar.NewReader(root); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) && !hasShell {
			return errors.New("it has no /bin/sh, so it is not a root file system")
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read it as a tar archive, plain or with gzip or zstd: %w", err)
		}
		name := strings.TrimPrefix(path.Join("/", header.Name), "/")
		if strings.HasPrefix(name, "dev/") || slices.Contains(buildersOwn, name) {
			continue
		}
		hasShell = hasShell || name == "bin/sh" || name == "usr/bin/sh"
		if header.Typeflag != tar.TypeDir {
			header.Mode &^= 0o6000
		}
		delete(header.PAXRecords, "SCHILY.xattr.security.capability")
		delete(header.Xattrs, "security.capability") //nolint:staticcheck // the reader still fills it in, and the writer uses it
		if err := w.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(w, archive); err != nil {
			return err
		}
	}
}

// copyDir adds a directory's contents below a path, as root's and for all to read. It adds
// no entry for a directory, which would replace a link of the base's, such as /lib.
func copyDir(w *tar.Writer, dir, below string) error {
	files := os.DirFS(dir)
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		header := &tar.Header{Name: path.Join(below, name), Mode: 0o644, ModTime: fixedTime}
		if info.Mode()&0o100 != 0 {
			header.Mode = 0o755
		}
		if info.Mode().Type() == fs.ModeSymlink {
			header.Typeflag = tar.TypeSymlink
			header.Linkname, err = fs.ReadLink(files, name)
			return errors.Join(err, w.WriteHeader(header))
		} else if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is neither a file nor a link", path.Join(dir, name))
		}
		file, err := files.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		header.Size = info.Size()
		if err = w.WriteHeader(header); err == nil {
			_, err = io.Copy(w, file)
		}
		return err
	})
}

func writeFile(w *tar.Writer, name, text string) error {
	err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text)), ModTime: fixedTime})
	if err == nil {
		_, err = io.WriteString(w, text)
	}
	return err
}
