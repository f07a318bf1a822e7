package workspace

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"
)

// meterInterval is how long work goes on before it says how far it is, and between one such notice and the next.
var meterInterval = 2 * time.Second

type meter struct {
	notify func(string)
	last   time.Time
}

func newMeter(notify func(string)) meter { return meter{notify, time.Now()} }

func (m *meter) say(message func() string) {
	if time.Since(m.last) >= meterInterval {
		m.last = time.Now()
		m.notify(message())
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// WriteTar writes the copy as an archive.
func (c *Copy) WriteTar(w io.Writer) error {
	var done, total int64
	for _, e := range c.entries {
		if e.info.Mode().IsRegular() && !e.unchanged {
			total += e.info.Size()
		}
	}
	archive := tar.NewWriter(w)
	contents := &hider{keys: c.options.Keys, to: writerFunc(func(p []byte) (int, error) {
		if len(p) == 0 {
			return 0, nil
		}
		done += int64(len(p))
		c.meter.say(func() string {
			return fmt.Sprintf("reading the workspace: %s of %s", size(min(done, total)), size(total))
		})
		return archive.Write(p)
	})}
	buffer := make([]byte, 256<<10)
	for i := range c.entries {
		e := &c.entries[i]
		if e.unchanged {
			continue
		}
		err := c.write(e, archive, contents, buffer)
		e.skipped = err != nil
		if errors.Is(err, fs.ErrNotExist) {
			continue // deleted since it was listed, as an editor's and a build's files are
		}
		if err != nil {
			err = c.unreadable(*e, err)
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

func (c *Copy) write(e *entry, archive *tar.Writer, contents *hider, buffer []byte) (err error) {
	header := &tar.Header{Name: e.name, Mode: int64(e.info.Mode().Perm()), ModTime: e.info.ModTime(), Format: tar.FormatPAX}
	switch e.info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
		return archive.WriteHeader(header)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(e.source); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	}
	file, err := os.Open(e.source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat() // it may have changed since it was listed
	if err != nil {
		return err
	}
	e.busy = !os.SameFile(info, e.info) || openForWriting(file)
	header.Size, header.ModTime = info.Size()+int64(len(e.suffix)), info.ModTime()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	n, err := io.CopyBuffer(contents, io.LimitReader(file, info.Size()), buffer)
	if err != nil {
		return err
	}
	if n < info.Size() {
		return fmt.Errorf("%s shrank while it was being copied", e.source)
	}
	if found, err := contents.finish(); err != nil {
		return err
	} else if found {
		c.options.Notify(e.name + " holds the model's key, so the sandbox's copy has x's in its place")
	}
	_, err = io.WriteString(archive, e.suffix)
	return err
}
