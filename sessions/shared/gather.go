package shared

import (
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/stepwind/stepwind/sessions"
)

// Gathering is files on their way to one space. It refuses them as soon as they are too many or too large.
type Gathering struct {
	Files []File
	size  int64
	added map[string]bool
}

// Add reads one more file, or replaces one.
func (g *Gathering) Add(name string, mode fs.FileMode, content io.Reader) error {
	if !mode.IsRegular() {
		return sessions.Errorf(sessions.ErrInvalid, "%s is not a regular file, and a space holds nothing else", name)
	}
	data, err := io.ReadAll(io.LimitReader(content, MaxFileSize+1))
	if err != nil {
		return err
	}
	if g.added == nil {
		g.added = map[string]bool{}
	} else if g.added[name] {
		g.Files = slices.DeleteFunc(g.Files, func(f File) bool { return f.Path == name })
	}
	file := File{Path: name, Executable: mode&0o100 != 0, Content: data}
	g.Files, g.size, g.added[name] = append(g.Files, file), g.size+int64(len(data)), true
	if err := file.check(); err != nil {
		return err
	}
	return checkTotals(int64(len(g.Files)), g.size)
}

// Gather reads a local file, to go at a path in a space, or a local directory's contents, to go below it.
// A file keeps its own name if the path is empty or ends in a slash.
func Gather(local, to string) ([]File, error) {
	root, err := filepath.EvalSymlinks(local)
	if err != nil {
		return nil, err
	}
	var g Gathering
	err = filepath.Walk(root, func(name string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		relative, _ := filepath.Rel(root, name) // it is below the root
		if _, base := path.Split(to); name == root && base == "" {
			relative = filepath.Base(local)
		}
		if !info.Mode().IsRegular() {
			return g.Add(name, info.Mode(), nil)
		}
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		return g.Add(path.Join("/", to, relative), info.Mode(), file)
	})
	return g.Files, err
}
