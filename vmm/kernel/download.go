package kernel

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"github.com/stepwind/stepwind/vmm/internal/cached"
	"github.com/stepwind/stepwind/vmm/internal/download"
)

const (
	debianDir     = "debian-kernel"
	debianMirror  = "https://deb.debian.org/debian"
	debianRelease = "bookworm"
)

// Download puts Debian's cloud kernel in dir, where Find then sees it. The
// mirror's Release file gives the checksum of its package index, and that
// gives the package's. $STEPWIND_DEBIAN_MIRROR names another mirror.
func Download(ctx context.Context, dir string, notify func(string)) error {
	mirror := strings.TrimSuffix(cmp.Or(os.Getenv("STEPWIND_DEBIAN_MIRROR"), debianMirror), "/")
	err := cached.Dir(ctx, filepath.Join(dir, debianDir), func(partial string) error {
		index, err := fetchIndex(ctx, mirror, notify)
		if err != nil {
			return err
		}
		// The package with the lasting name is empty, and depends on the current kernel.
		lasting := "linux-image-cloud-" + runtime.GOARCH
		current, _, _ := strings.Cut(field(index, lasting, "Depends"), " ")
		file := field(index, current, "Filename")
		if file == "" {
			return fmt.Errorf("%s does not list %s", mirror, lasting)
		}
		deb, err := download.Verified(ctx, mirror+"/"+file, field(index, current, "SHA256"), notify)
		if err != nil {
			return err
		}
		if err := extract(deb, partial); err != nil {
			return fmt.Errorf("%s: %w", path.Base(file), err)
		}
		if len(kernelsUnder(partial)) == 0 {
			return fmt.Errorf("%s holds no kernel", path.Base(file))
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("downloading a kernel: %w; install your distribution's, or name one with --kernel", err)
	}
	return nil
}

func fetchIndex(ctx context.Context, mirror string, notify func(string)) (string, error) {
	base, name := mirror+"/dists/"+debianRelease+"/", "main/binary-"+runtime.GOARCH+"/Packages.xz"
	sums, err := download.Checksums(ctx, base+"Release")
	if err != nil {
		return "", err
	}
	sum := regexp.MustCompile(`(?m)^ ([0-9a-f]{64}) +\d+ ` + regexp.QuoteMeta(name) + `$`).FindStringSubmatch(sums)
	if sum == nil {
		return "", fmt.Errorf("%sRelease has no SHA-256 for %s", base, name)
	}
	index, err := download.Verified(ctx, base+name, sum[1], notify)
	if err == nil {
		index, err = decompress(index)
	}
	return "\n" + string(index), err
}

// field reads one field of a package from an index, or returns nothing.
func field(index, pkg, name string) string {
	_, stanza, _ := strings.Cut(index, "\nPackage: "+pkg+"\n")
	stanza, _, _ = strings.Cut(stanza, "\n\n")
	_, value, _ := strings.Cut("\n"+stanza, "\n"+name+": ")
	value, _, _ = strings.Cut(value, "\n")
	return value
}

// extract writes a Debian package's kernel and modules under dir.
func extract(deb []byte, dir string) error {
	data, err := dataMember(deb)
	if err != nil {
		return err
	}
	r, err := decompressor(data)
	if err != nil {
		return err
	}
	defer r.Close()
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	files := tar.NewReader(io.LimitReader(r, maxImage))
	for {
		h, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if h.Typeflag != tar.TypeReg || strings.Contains(h.Name, "/share/") {
			continue
		}
		if err := root.MkdirAll(path.Dir(h.Name), 0o755); err != nil {
			return err
		}
		f, err := root.Create(h.Name)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, files)
		if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
			return err
		}
	}
}

// dataMember finds data.tar in the ar archive that a Debian package is.
func dataMember(deb []byte) ([]byte, error) {
	const headerSize = 60
	rest, ok := bytes.CutPrefix(deb, []byte("!<arch>\n"))
	for ok && len(rest) >= headerSize {
		header, body := rest[:headerSize], rest[headerSize:]
		size, err := strconv.Atoi(strings.TrimSpace(string(header[48:58])))
		if err != nil || size < 0 || size > len(body) {
			break
		}
		if hasMagic(header, 0, "data.tar") {
			return body[:size], nil
		}
		rest = body[min(size+size%2, len(body)):]
	}
	return nil, errors.New("not a Debian package")
}
