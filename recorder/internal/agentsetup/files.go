package agentsetup

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
)

const (
	// maxSettings bounds the user's own files that are copied, in bytes.
	maxSettings = 128 << 20
	// maxDepth ends a loop of links.
	maxDepth = 16
	// shortestKey is the least that counts as a key, and not as a word that a local model takes for one.
	shortestKey = 12
)

// file is to be put below the sandbox's home.
type file struct {
	data []byte
	mode fs.FileMode
}

func (p *Plan) add(name string, data []byte, mode fs.FileMode) {
	if slices.ContainsFunc(p.keys, func(key string) bool { return len(key) >= shortestKey && bytes.Contains(data, []byte(key)) }) {
		p.say("~/%s is left out, since it holds the model's key", name)
		return
	}
	p.files[name], p.size = file{data, mode}, p.size+len(data)
}

// copyMatches copies what some globs match in a folder. It follows links, since many people keep their settings elsewhere.
func (p *Plan) copyMatches(from, to string, globs ...string) {
	for _, glob := range globs {
		names, _ := fs.Glob(os.DirFS(from), glob) // the globs are valid
		for _, name := range names {
			p.copy(filepath.Join(from, name), path.Join(to, name), 0)
		}
	}
}

func (p *Plan) copy(from, to string, depth int) {
	info, err := os.Stat(from)
	switch name := path.Base(to); {
	case err != nil || depth > maxDepth || slices.Contains([]string{".git", ".credentials.json", "auth.json", ".env"}, name):
	case info.IsDir():
		entries, _ := os.ReadDir(from) // as good as empty
		for _, entry := range entries {
			p.copy(filepath.Join(from, entry.Name()), path.Join(to, entry.Name()), depth+1)
		}
	case !info.Mode().IsRegular():
	case p.size+int(info.Size()) > maxSettings:
		p.say("some of the agent's skills and plugins are left out, since together they are over the limit of %d MiB", maxSettings>>20)
	default:
		if data, err := os.ReadFile(from); err != nil {
			p.say("a setting is left out: %v", err)
		} else {
			p.add(to, data, info.Mode().Perm())
		}
	}
}

// readSettings returns nothing for a file that is missing or blank, and drops the mark that some editors start one with.
func readSettings(name string) ([]byte, error) {
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF"))), err
}

// Archive returns the files for the sandbox's home, as a tar archive.
func (p *Plan) Archive() ([]byte, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := w.WriteHeader(&tar.Header{Name: ".", Typeflag: tar.TypeDir, Mode: 0o755}); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(p.files)) {
		f := p.files[name]
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: int64(f.mode | 0o600), Size: int64(len(f.data))}); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.data); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return archive.Bytes(), err
}
