package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm/qemu"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

const e2bTests = "../../recorder/e2b/tests"

// e2bSDKs returns the folder in which .ci/run has installed them.
func e2bSDKs(t *testing.T) string {
	cache, _ := os.UserCacheDir()
	dir := cmp.Or(os.Getenv("STEPWIND_TEST_E2B"), filepath.Join(cache, "stepwind-ci", "e2b"))
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("E2B's SDKs are not in %s; .ci/run installs them", dir)
	}
	return dir
}

// runWithE2B runs a program under `stepwind e2b`, with a store of its own.
func runWithE2B(t *testing.T, backend, variable string, program ...string) {
	c := newCLI(t)
	command := exec.CommandContext(t.Context(), c.Program, append([]string{"e2b", "--backend", backend, "--no-toolchain", "--"}, program...)...)
	command.Env = append(os.Environ(), variable, "STEPWIND_HOME="+c.Store.Dir(), "STEPWIND_PROGRAM="+c.Program, "E2B_API_KEY=")
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func runPytestWithE2B(t *testing.T, backend, version, tests string) {
	python := cmp.Or(os.Getenv("STEPWIND_TEST_PYTHON"), "python3")
	if exec.Command(python, "-c", "import pytest").Run() != nil {
		t.Skipf("%s has no pytest; .ci/run installs it", python)
	}
	runWithE2B(t, backend, "PYTHONPATH="+filepath.Join(e2bSDKs(t), version), python, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", tests)
}

func TestE2B(t *testing.T) {
	t.Run("Python", func(t *testing.T) { runPytestWithE2B(t, "gvisor", "current", e2bTests) })
	t.Run("OlderPython", func(t *testing.T) { runPytestWithE2B(t, "gvisor", "older", e2bTests+"/test_basics.py") })
	t.Run("JavaScript", func(t *testing.T) {
		runWithE2B(t, "gvisor", "NODE_PATH="+filepath.Join(e2bSDKs(t), "node_modules"), "node", e2bTests+"/sdk.cjs")
	})
}

func TestVirtualMachineWithE2B(t *testing.T) {
	vmmtest.NeedBackend(t, qemu.New(qemu.Options{}))
	c, image := newCLI(t), vmmtest.SmallImage(t)
	command := exec.CommandContext(t.Context(), c.Program, "e2b", "--store", c.Store.Dir(), "--backend", "qemu", "--image", image, "--", "node", e2bTests+"/small.cjs")
	command.Env = append(os.Environ(), "NODE_PATH="+filepath.Join(e2bSDKs(t), "node_modules"), "E2B_API_KEY=")
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestE2BEndsAsItsProgramDoes(t *testing.T) {
	c := newCLI(t)
	require.Equal(t, 7, c.try("e2b", "--no-toolchain", "--", "sh", "-c", "exit 7").code)
	require.Contains(t, c.try("serve", "--allow-host", "example.invalid").stderr, "needs --e2b")
}
