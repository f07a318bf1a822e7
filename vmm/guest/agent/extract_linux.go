package agent

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

func (a *Agent) serveExtract(where guest.Extraction, s *wire.Stream) error {
	a.turn.Lock()
	defer a.turn.Unlock()
	id, dir := a.current()
	if where.Owner != "" {
		var err error
		if _, id.credential, err = lookUpUser(where.Owner); err != nil {
			return err
		}
	}
	root := filepath.Clean(where.Path)
	if !filepath.IsAbs(root) {
		root = filepath.Join(dir, root)
	}

	source := s.Reader()
	archive := tar.NewReader(source)
	var dirs []*tar.Header
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("read the archive: %w", err)
		}
		if filepath.Clean(header.Name) == "." && header.Typeflag != tar.TypeDir {
			if info, err := os.Stat(root); strings.HasSuffix(where.Path, "/") || err == nil && info.IsDir() {
				root = filepath.Join(root, where.Name)
			}
		}
		header.Name = filepath.Join(root, filepath.Join("/", header.Name))
		if where.KeepOwners {
			id.credential.Uid, id.credential.Gid = uint32(header.Uid), uint32(header.Gid)
		}
		if err := id.extract(header, root, archive); err != nil {
			return err
		}
		if header.Typeflag == tar.TypeDir && header.Name != root {
			dirs = append(dirs, header)
		}
	}
	// Filling a directory changes its time, so these come last.
	for _, header := range slices.Backward(dirs) {
		if err := setAttributes(header); err != nil {
			return err
		}
	}
	if _, err := io.Copy(io.Discard, source); err != nil {
		return err
	}
	return s.Send(root)
}

func (id identity) extract(header *tar.Header, root string, content io.Reader) error {
	name := header.Name
	if header.Typeflag == tar.TypeDir {
		return id.makeDirs(name)
	}
	create := func() error {
		switch header.Typeflag {
		case tar.TypeReg:
			return writeFile(name, content)
		case tar.TypeSymlink:
			_ = syscall.Unlink(name) // if this fails and it matters, so does the next call
			return os.Symlink(header.Linkname, name)
		case tar.TypeLink:
			_ = syscall.Unlink(name)
			return os.Link(filepath.Join(root, filepath.Join("/", header.Linkname)), name)
		}
		return fmt.Errorf("%s is not a file, a directory or a link", name)
	}
	err := create()
	if errors.Is(err, fs.ErrNotExist) {
		if err = id.makeDirs(filepath.Dir(name)); err == nil {
			err = create()
		}
	}
	if err == nil {
		err = id.own(name)
	}
	if err == nil && header.Typeflag == tar.TypeReg {
		err = setAttributes(header)
	}
	return err
}

func writeFile(name string, content io.Reader) error {
	// Without O_NONBLOCK, a FIFO at this path would hold the guest for ever.
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// setAttributes leaves alone what the archive gives as zero, so that writing
// new contents into a file can keep its mode.
func setAttributes(header *tar.Header) error {
	if header.Mode != 0 {
		if err := os.Chmod(header.Name, header.FileInfo().Mode()); err != nil {
			return err
		}
	}
	if header.ModTime.Unix() <= 0 {
		return nil
	}
	return os.Chtimes(header.Name, header.ModTime, header.ModTime)
}

// makeDirs is os.MkdirAll, with the new directories given to the user.
func (id identity) makeDirs(dir string) error {
	err := os.Mkdir(dir, 0o755)
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		if err = id.makeDirs(filepath.Dir(dir)); err == nil {
			err = os.Mkdir(dir, 0o755)
		}
	}
	if err == nil {
		return id.own(dir)
	}
	if info, statErr := os.Stat(dir); statErr == nil && info.IsDir() {
		return nil
	}
	return err
}
