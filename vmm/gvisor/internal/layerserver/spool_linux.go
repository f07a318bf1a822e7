package layerserver

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"sort"

	"github.com/stepwind/stepwind/vmm/layer"
)

// spool is a layer.Tree for a caller that has only a layer.Source. It holds a copy of all the contents.
type spool struct {
	file  *os.File
	size  int64
	all   []*spooledFile
	files map[string]*spooledFile
	dirs  map[string][]layer.Entry
}

type spooledFile struct {
	entry layer.Entry
	file  *os.File
	runs  []spooledRun
	sum   []byte
}

type spooledRun struct{ offset, place, length int64 }

func newSpool(dir string, source layer.Source) (s *spool, err error) {
	s = &spool{files: map[string]*spooledFile{"/": {entry: layer.Entry{Kind: layer.Dir}}}, dirs: map[string][]layer.Entry{}}
	if s.file, err = namelessFile(dir); err != nil {
		return nil, err
	}
	if source != nil {
		err = source(s.add)
	}
	return s, err
}

func (s *spool) add(entry layer.Entry, content layer.Content) error {
	if err := entry.Check(); err != nil {
		return err
	}
	dir := path.Dir(entry.Path)
	if parent := s.files[dir]; parent == nil || parent.entry.Kind != layer.Dir && entry.Kind != layer.Deleted || s.files[entry.Path] != nil {
		return fmt.Errorf("lay out %q: it does not follow its directory", entry.Path)
	}
	f, hash := &spooledFile{entry: entry, file: s.file}, sha256.New()
	for content != nil {
		offset, data, err := content.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			_, err = s.file.Write(data)
		}
		if err != nil {
			return err
		}
		hash.Write(fmt.Appendln(nil, offset, len(data)))
		hash.Write(data)
		f.runs, s.size = append(f.runs, spooledRun{offset, s.size, int64(len(data))}), s.size+int64(len(data))
	}
	f.sum = hash.Sum(nil)
	s.all, s.files[entry.Path], s.dirs[dir] = append(s.all, f), f, append(s.dirs[dir], entry)
	return nil
}

func (s *spool) Walk(visit func(layer.Entry, int64) error) error {
	for _, f := range s.all {
		var stored int64
		for _, run := range f.runs {
			stored += run.length
		}
		if err := visit(f.entry, stored); err != nil {
			return err
		}
	}
	return nil
}

func (s *spool) List(dir string) ([]layer.Entry, error) { return s.dirs[dir], nil }

func (s *spool) Open(path string) (layer.StoredFile, error) {
	if f := s.files[path]; f != nil {
		return f, nil
	}
	return nil, os.ErrNotExist
}

func (f *spooledFile) Size() int64 { return f.entry.Size }

func (f *spooledFile) Key(offset, length int64) ([]byte, error) {
	return fmt.Appendf(nil, "spooled %x %d %d", f.sum, offset, length), nil
}

func (f *spooledFile) DataFrom(offset int64) (int64, []byte, error) {
	i := sort.Search(len(f.runs), func(i int) bool { return f.runs[i].offset+f.runs[i].length > offset })
	if i == len(f.runs) {
		return 0, nil, io.EOF
	}
	run := f.runs[i]
	skip := max(0, offset-run.offset)
	data := make([]byte, run.length-skip)
	_, err := f.file.ReadAt(data, run.place+skip)
	return run.offset + skip, data, err
}
