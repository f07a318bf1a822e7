//go:build linux

package bench

import (
	"archive/zip"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm/guest"
	"github.com/stepwind/stepwind/vmm/image"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

const (
	mixedSteps = 200
	// think is the pause between the steps of an agent with a quick model.
	think = 500 * time.Millisecond
)

// workload is what an agent does: set up a project, then read, edit and test it.
type workload struct {
	title, image string
	cpus         int
	// project is a directory on the host.
	project string
	setUp   []step
	mixed   func(i int) step
	// repeats is how often a quick thing is timed. A slow one is timed a quarter as often.
	repeats int
}

type step struct {
	lang, code string
	// small is set if the step neither runs tests nor computes.
	small bool
}

func sh(format string, args ...any) step {
	return step{guest.Shell, fmt.Sprintf(format, args...), false}
}
func small(format string, args ...any) step {
	return step{guest.Shell, fmt.Sprintf(format, args...), true}
}
func python(format string, args ...any) step {
	return step{guest.Python, fmt.Sprintf(format, args...), false}
}

var nothing = small(":")

// The project is toolz, whose wheel has its tests. The packages come to about 20,000 files.
const project, packages = "toolz==1.0.0", "pandas==2.2.3 numpy==2.1.3 plotly==5.24.1 pytest==8.3.4"

const (
	install      = "python3 -m pip install -q --no-index --no-compile --find-links wheels --target site " + packages + " && rm -r wheels"
	findPackages = "export PYTHONPATH=/workspace/site"
)

func agentWorkload(b *testing.B) workload {
	dir := b.TempDir()
	require.NoError(b, os.CopyFS(filepath.Join(dir, "wheels"), os.DirFS(download(b, "packages", packages))))
	wheels, err := filepath.Glob(filepath.Join(download(b, "project", project), "*.whl"))
	require.NoError(b, err)
	source, err := zip.OpenReader(wheels[0])
	require.NoError(b, err)
	defer source.Close()
	require.NoError(b, os.CopyFS(dir, source))

	modules := []string{"itertoolz", "dicttoolz", "functoolz", "recipes"}
	return workload{
		title: "toolz, 20,000 installed files, pandas loaded", image: image.Host, cpus: 2, project: dir, repeats: 40,
		setUp: []step{
			sh(findPackages + "; " + install),
			python("import pandas as pd; assert pd.__file__.startswith('/workspace'); runs = pd.DataFrame({'step': range(1000)})"),
		},
		mixed: func(i int) step {
			module := modules[i/10%len(modules)]
			return []step{
				small("ls -l toolz toolz/tests"),
				small("cat toolz/%s.py", module),
				small("grep -rn 'def merge' toolz --include '*.py'"),
				small("sed -n 1,60p toolz/tests/test_%s.py", module),
				small(`printf '\n\ndef added_%d(x):\n    return x + 1\n' >> toolz/%s.py`, i, module),
				small("sed -i 's/return x + 1$/return x + %d/' toolz/%s.py", i, module),
				small("tail -n 5 toolz/%s.py", module),
				sh("python3 -m pytest -q toolz/tests/test_recipes.py toolz/tests/test_dicttoolz.py"),
				python("runs['c%d'] = runs.step * %[1]d; runs.describe().to_csv('runs.csv')", i),
				small("echo 'step %d passed' >> NOTES.md", i),
			}[i%10]
		},
	}
}

// installedWorkload is agentWorkload with the packages installed on the host beforehand, which saves a minute for each sandbox.
func installedWorkload(b *testing.B) workload {
	w := agentWorkload(b)
	command := exec.Command("sh", "-c", "/usr/bin/"+install)
	command.Dir = w.project
	output, err := command.CombinedOutput()
	require.NoError(b, err, "%s", output)
	w.setUp[0] = sh(findPackages)
	return w
}

// download fetches wheels once, with the host's pip.
func download(b *testing.B, name, requirements string) string {
	cache, err := os.UserCacheDir()
	require.NoError(b, err)
	dir := filepath.Join(cache, "stepwind-bench", name)
	if _, err := os.Stat(dir); err != nil {
		fetch := "/usr/bin/python3 -m pip download -q --only-binary :all: -d \"$1.part\" " + requirements
		if output, err := exec.Command("sh", "-c", fetch, "sh", dir).CombinedOutput(); err != nil {
			b.Skipf("the workload needs /usr/bin/python3 with pip, and PyPI on its first run: %v\n%s", err, output)
		}
		require.NoError(b, os.Rename(dir+".part", dir))
	}
	return dir
}

// emulatedWorkload has no install, which would take an emulator hours.
func emulatedWorkload(b *testing.B) workload {
	return workload{
		title: "EMULATED, so only bytes and ratios hold; a small project", image: vmmtest.SmallImage(b), cpus: 1, project: b.TempDir(), repeats: 20,
		setUp: []step{python("import json")},
		mixed: func(i int) step {
			module := fmt.Sprint("m", i/10)
			return []step{
				small(`for n in $(seq 50); do echo "def f$n(x): return x + $n"; done > %s.py`, module),
				small("ls -l"),
				small("cat %s.py", module),
				small("grep -c return *.py"),
				small("sed -i 's/x + /x * /' %s.py", module),
				small("tail -n 5 %s.py", module),
				small("sed -n 1,20p %s.py", module),
				sh(`python3 -c 'import %s as m; assert m.f7(6) == 42'`, module),
				python("%s = {str(n): n * n for n in range(5000)}", module),
				small("echo 'step %d passed' >> NOTES.md", i),
			}[i%10]
		},
	}
}
