package vmmtest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"

	"github.com/stepwind/stepwind/vmm/internal/helper"
)

// Programs returns a directory with Stepwind's programs as they are in this
// checkout, and makes backends find their helpers there. It builds them unless
// STEPWIND_HELPERS already names such a directory.
func Programs(t testing.TB) string {
	t.Helper()
	dir, err := buildPrograms()
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// FullSize reports whether STEPWIND_TEST_FULL asks for the sizes that take minutes each.
func FullSize() bool { return os.Getenv("STEPWIND_TEST_FULL") != "" }

// Slow skips a test unless all are wanted at full size.
func Slow(t testing.TB) {
	t.Helper()
	if !FullSize() {
		t.Skip("it is slow here, so only `make test-full` runs it")
	}
}

var buildPrograms = sync.OnceValues(func() (string, error) {
	if dir := os.Getenv(helper.DirVariable); dir != "" {
		return dir, nil
	}
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	// One lasting directory per checkout lets go skip linking when nothing changed.
	dir := filepath.Join(cache, "stepwind-tests", fmt.Sprintf("%.6x", sha256.Sum256([]byte(root))))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	build := exec.Command("go", "build", "-o", dir+"/", "./cmd/...")
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the programs: %w\n%s", err, output)
	}
	return dir, os.Setenv(helper.DirVariable, dir)
})

// PutProgramsOnPath is for the TestMain of examples, which have no testing.TB and find stepwind as users do.
func PutProgramsOnPath() error {
	dir, err := buildPrograms()
	if err != nil {
		return err
	}
	return os.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
}
