package image

import (
	"archive/tar"
	"cmp"
	"fmt"
	"io"
	"path"
	"slices"
	"time"

	"github.com/stepwind/stepwind/vmm/image/internal/rootfs"
)

// WriteTar writes the whole image as one archive, with true owners, modes, hard links and device
// nodes. Names are relative, the root is "./", directories end in a slash, and parents come before
// children. Hidden paths are left out, as are host files that the user may not read.
func (i *Image) WriteTar(w io.Writer) error {
	archive := tar.NewWriter(w)
	for n := range i.Mounts {
		if err := i.writeMount(archive, &i.Mounts[n]); err != nil {
			return fmt.Errorf("archiving image %s: %w", i.Ref, err)
		}
	}
	return archive.Close()
}

func (i *Image) writeMount(w *tar.Writer, m *Mount) error {
	omit := func(name string) bool {
		name = path.Join(m.Point, name)
		return i.hides(name) || i.mountOf(name) != m
	}
	if m.Point == "/" && i.dir != "" {
		return rootfs.WriteTar(w, i.dir, omit)
	}
	// Any directory above the last is a skeleton, which adds nothing but false owners.
	scan := rootfs.Scan{Dir: m.Dirs[len(m.Dirs)-1], Omit: omit}
	return scan.Each(func(h *tar.Header, contents io.Reader) error {
		h.Name, h.ModTime = path.Join(".", m.Point, h.Name), h.ModTime.Truncate(time.Second)
		switch h.Typeflag {
		case tar.TypeDir:
			h.Name += "/"
		case tar.TypeLink:
			h.Linkname = path.Join(".", m.Point, h.Linkname)
		}
		if err := w.WriteHeader(h); err != nil {
			return err
		}
		if _, err := io.CopyN(w, contents, h.Size); err != nil {
			return fmt.Errorf("copying /%s: %w", h.Name, err)
		}
		return nil
	})
}

// Version changes when the contents have probably changed, so whatever is built from the image can
// be cached under it. It is 32 hex digits, differs between images, and costs a few dozen stat calls.
func (i *Image) Version() string {
	if !i.Drifts {
		return fingerprint(i.ID)
	}
	root := cmp.Or(i.hostRoot, "/")
	added := slices.Concat(i.added.Paths, expandBelow(root, i.added.Paths, addedDriftSigns))
	return fingerprint(i.ID, i.Hidden, hostStamp(root)+stampOf(root, added))
}
