// Package helper finds the programs that are installed along with Stepwind.
package helper

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// The helper programs.
const (
	Guest  = "stepwind-guest"
	GVisor = "stepwind-gvisor"
)

// DirVariable names a directory that is searched instead of the usual places.
const DirVariable = "STEPWIND_HELPERS"

const cure = "install Stepwind's package again, or run `make install`, or `CGO_ENABLED=0 go install ./cmd/...`, in a clone of Stepwind"

// Find returns the path of a helper, beside this program or else on PATH, once
// it has checked that the helper is a static Linux binary.
func Find(name string) (string, error) {
	path, err := locate(name)
	if err != nil {
		return "", err
	}
	binary, err := elf.Open(path)
	if err != nil {
		return "", fmt.Errorf("%s is not a Linux program (%w): %s, with GOOS=linux", path, err, cure)
	}
	defer binary.Close()
	for _, segment := range binary.Progs {
		if segment.Type == elf.PT_INTERP {
			return "", fmt.Errorf("%s is linked dynamically and must be static: %s", path, cure)
		}
	}
	return filepath.Abs(path)
}

func locate(name string) (string, error) {
	if dir := os.Getenv(DirVariable); dir != "" {
		path, err := exec.LookPath(filepath.Join(dir, name))
		if err != nil {
			return "", fmt.Errorf("%s is not in %s, which %s names: unset that, or build it there", name, dir, DirVariable)
		}
		return path, nil
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	for _, candidate := range []string{filepath.Join(filepath.Dir(self), name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is neither in %s nor on PATH: %s", name, filepath.Dir(self), cure)
}
