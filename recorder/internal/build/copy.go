package build

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

// Item is a file to copy, or a directory whose contents are copied.
type Item struct {
	Source Source
	File
	// Base is what a file is called if it is copied into a directory.
	Base string
}

// Copy says what to put where.
type Copy struct {
	Items []Item
	// To may be relative to the stage's directory. A final slash makes it a directory.
	To string
	// Owner is a USER[:GROUP]. If it is empty, the files keep their numbers.
	Owner string
	// Mode replaces the files' own, unless it is nil.
	Mode *int64
}

// ParseMode reads an octal mode for a Copy. It is nil if the text is empty.
func ParseMode(text string) (*int64, error) {
	if text == "" {
		return nil, nil
	}
	mode, err := strconv.ParseUint(text, 8, 12)
	if err != nil {
		return nil, sessions.Errorf(sessions.ErrInvalid, "%.20q is not an octal mode, such as 755", text)
	}
	return new(int64(mode)), nil
}

// Path makes a name absolute, and keeps its final slash.
func (s *Stage) Path(name string) string {
	isDir := strings.HasSuffix(name, "/") || path.Base(name) == "."
	if !path.IsAbs(name) {
		name = path.Join(cmp.Or(s.Dir, "/"), name)
	}
	if name = path.Clean(name); isDir && name != "/" {
		name += "/"
	}
	return name
}

// ChangeDir sets the stage's directory, and records its creation as a step.
func (s *Stage) ChangeDir(ctx context.Context, dir string) error {
	s.Dir = path.Clean(s.Path(dir))
	empty, err := OpenArchive(strings.NewReader(""))
	if err != nil {
		return err
	}
	items, err := Match(empty, "/")
	if err != nil {
		return err
	}
	return s.Copy(ctx, "WORKDIR "+s.Dir, Copy{Items: items, To: s.Dir, Owner: cmp.Or(s.User, "root")})
}

// Copy records a copy as a step, which is reused if the files have the same names, modes and contents.
func (s *Stage) Copy(ctx context.Context, command string, what Copy) error {
	what.To = s.Path(what.To)
	spool, err := s.builder.Sessions.Uploads.Spool(strings.NewReader(""))
	if err != nil {
		return err
	}
	defer spool.Close()
	// Each item is an archive of its own, whose root entry is ".".
	sum, ends := sha256.New(), []int64{0}
	for _, item := range what.Items {
		w := packer{tar.NewWriter(spool), sum, what}
		fmt.Fprintf(sum, "item %q\n", item.Base)
		if err := errors.Join(w.pack(ctx, item.Source, item.File, "."), w.archive.Close()); err != nil {
			return err
		}
		end, err := spool.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		ends = append(ends, end)
	}

	var c step.Call
	c.Kind, c.Command = sessions.KindWrite, command
	c.Inputs = map[string]string{"to": what.To, "owner": what.Owner, "digest": fmt.Sprintf("%.16x", sum.Sum(nil))}
	c.Run = func(_ context.Context, a *step.Attempt) (err error) {
		ctx, cancel := machine.FileContext(ends[len(ends)-1])
		defer cancel()
		for i := 0; i < len(what.Items) && err == nil; i++ {
			where := guest.Extraction{Path: what.To, Name: what.Items[i].Base, Owner: what.Owner, KeepOwners: what.Owner == ""}
			_, err = a.Machine.Guest().Extract(ctx, where, io.NewSectionReader(spool, ends[i], ends[i+1]-ends[i]))
		}
		return a.EndFileStep(err)
	}
	return s.Record(ctx, c, true)
}

// modeGiven is a bit above the permissions. Without it, the guest would take a mode of 000 for none.
const modeGiven = 0o100000

// packer writes files to an archive, and all that matters about them to a digest.
type packer struct {
	archive *tar.Writer
	digest  io.Writer
	Copy
}

func (p packer) pack(ctx context.Context, source Source, file File, name string) error {
	if file.Typeflag == tar.TypeFifo { // a socket or a device, which has no contents
		return nil
	}
	header := &tar.Header{Name: name, Typeflag: file.Typeflag, Linkname: file.Linkname, Size: file.Size, ModTime: file.ModTime}
	header.Mode = *cmp.Or(p.Mode, &file.Mode)&0o7777 | modeGiven
	if p.Owner == "" {
		header.Uid, header.Gid = file.Uid, file.Gid
	}
	fmt.Fprintf(p.digest, "%q %c %q %o %d %d %d\n", name, header.Typeflag, header.Linkname, header.Mode, header.Size, header.Uid, header.Gid)
	if err := cmp.Or(ctx.Err(), p.archive.WriteHeader(header)); err != nil {
		return err
	}
	switch file.Typeflag {
	case tar.TypeReg:
		content, err := file.Open()
		if err != nil {
			return err
		}
		_, err = io.Copy(io.MultiWriter(p.archive, p.digest), content)
		return errors.Join(err, content.Close())
	case tar.TypeDir:
		children, err := source.List(file.Name)
		for i := 0; i < len(children) && err == nil; i++ {
			err = p.pack(ctx, source, children[i], path.Join(name, path.Base(children[i].Name)))
		}
		return err
	}
	return nil
}
