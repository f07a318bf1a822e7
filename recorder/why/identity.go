package why

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// identify names an experiment by all that decides its samples, so that a later one can go on from them.
// Plain is the name that it would have without the agent's Change.
func (e Experiment) identify() (own, plain string, err error) {
	text := fmt.Sprintf("%q %q %v %v %v", e.Agent.Identity, e.Check.Command, e.Check.Timeout, e.Check.Network, e.Check.FilesOnly)
	for _, files := range e.Check.Copies {
		sum, err := hashFiles(files.Local)
		if err != nil {
			return "", "", err
		}
		text += fmt.Sprintf(" %q %s", files.Path, sum)
	}
	if plain = digest(text); e.Agent.Change == "" {
		return plain, plain, nil
	}
	return plain + "-" + digest(e.Agent.Change), plain, nil
}

func digest(text string) string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(text))) }

// hashFiles sums up a file, or the names and contents of those in a directory.
func hashFiles(root string) (string, error) {
	hash := sha256.New()
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return "", err
	}
	err = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		relative, _ := filepath.Rel(root, name) // it lies within
		fmt.Fprintf(hash, "%q", relative)
		_, err = io.Copy(hash, file)
		return err
	})
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

func isScript(name string, mode fs.FileMode) bool {
	return mode&0o111 != 0 || slices.Contains([]string{".py", ".js", ".mjs", ".ts", ".sh", ".rb", ".go", ".yaml", ".yml", ".toml"}, filepath.Ext(name))
}
