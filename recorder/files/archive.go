package files

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/tree"
)

// archiveSlack is how far an archive's recorded files may exceed their sandbox's disk.
const archiveSlack = 4 << 30

var tarTypes = map[tree.Kind]byte{tree.Regular: tar.TypeReg, tree.Dir: tar.TypeDir, tree.Symlink: tar.TypeSymlink}

// Archive writes a file or a directory as a tar archive whose root entry is
// ".". Special files, owners and setuid bits are left out. An error that
// matches sessions.ErrInvalid comes before anything is written.
func (v *View) Archive(ctx context.Context, w io.Writer, top Entry) (err error) {
	items := []exportItem{{top, "."}}
	if top.Kind == tree.Dir {
		if items, err = v.collect(ctx, top.Path, top, items); err != nil {
			return err
		}
	}
	// Holes and hard links are written out in full, and cost a guest nothing.
	room := v.at.Session.Config.Disk + archiveSlack
	for _, item := range items {
		if room -= item.Content.Size; room < 0 {
			return sessions.Errorf(sessions.ErrInvalid, "with its sparse files and hard links written out, %s is over %d GiB larger than its sandbox's disk: copy it with `stepwind export`, which keeps them", top.Path, archiveSlack>>30)
		}
	}
	archive := tar.NewWriter(w)
	for _, item := range items {
		if err := errors.Join(ctx.Err(), v.archiveItem(archive, item)); err != nil {
			return fmt.Errorf("export %s: %w", item.Path, err)
		}
	}
	return archive.Close()
}

func (v *View) archiveItem(archive *tar.Writer, item exportItem) error {
	kind, ok := tarTypes[item.Kind]
	if !ok {
		return nil
	}
	header := &tar.Header{Typeflag: kind, Name: item.local, Linkname: item.Target, Mode: int64(item.Mode & 0o777), ModTime: time.Unix(0, item.ModTime), Format: tar.FormatPAX}
	if kind != tar.TypeReg {
		return archive.WriteHeader(header)
	}
	content, err := v.read(v.exact, item.Entry)
	if err != nil {
		return err
	}
	defer content.Close()
	header.Size = item.Size
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(archive, content)
	return err
}
