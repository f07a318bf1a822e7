package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/gvisor"
	"github.com/stepwind/stepwind/vmm/kernel"
)

// probed is a backend of which only the probe is used.
type probed struct {
	vmm.Backend
	name string
	err  error
}

func (p probed) Info() vmm.Info              { return vmm.Info{Name: p.name} }
func (p probed) Probe(context.Context) error { return p.err }

func TestTheNextStep(t *testing.T) {
	absent := probed{name: "firecracker", err: fmt.Errorf("%w: no KVM", vmm.ErrAbsent)}
	noQEMU := probed{name: "qemu", err: fmt.Errorf("%w: install QEMU", vmm.ErrAbsent)}
	next := func(dir string, backends ...vmm.Backend) string { return Examine(t.Context(), dir, backends).Next }
	dir := t.TempDir()

	require.Contains(t, next(dir, absent, probed{name: "gvisor"}), "stepwind demo")
	require.Equal(t, "mend gvisor: allow namespaces", next(dir, absent, probed{name: "gvisor", err: errors.New("allow namespaces")}, noQEMU))
	require.Equal(t, "mend qemu: install QEMU", next(dir, absent, noQEMU))
	require.Contains(t, next(filepath.Join(dir, "stepwind.db", "x"), probed{name: "gvisor"}), "choose another with --store")
}

// installable lacks a kernel until it is installed.
type installable struct{ *probed }

func (i installable) Install(context.Context, func(string)) error {
	i.err = nil
	return nil
}

func TestAKernelIsOfferedOnlyIfNothingRuns(t *testing.T) {
	dir, qemu := t.TempDir(), installable{&probed{name: "qemu", err: kernel.ErrNotFound}}
	require.Nil(t, Examine(t.Context(), dir, []vmm.Backend{qemu, probed{name: "gvisor"}}).Fix)
	report := Examine(t.Context(), dir, []vmm.Backend{qemu})
	require.Equal(t, "run `stepwind doctor --fix` to download a kernel for qemu", report.Next)
	require.NoError(t, report.Fix.Apply(t.Context()))
	require.True(t, Examine(t.Context(), dir, []vmm.Backend{qemu}).OK)
}

func TestTheAppArmorFixOnAScratchRoot(t *testing.T) {
	root, programs := t.TempDir(), t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(root, "etc/apparmor.d"), 0o755))
	script := func(name, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(programs, name), []byte("#!/bin/sh\n"+text), 0o755))
	}
	script("sudo", `exec "$@"`)
	script("apparmor_parser", `cp "$2" "$2.loaded"`)
	t.Setenv("PATH", programs+":"+os.Getenv("PATH"))

	profile := gvisor.Profile{Name: "helper", Program: "/opt/helper", Text: "profile helper {}\n"}
	fix, file := appArmorFix(root, profile), filepath.Join(root, "etc/apparmor.d/helper")
	require.Contains(t, fix.Plan, profile.Text)
	require.Contains(t, fix.Plan, "apparmor_parser --replace "+file)
	require.NoFileExists(t, file)

	require.NoError(t, fix.Apply(t.Context()))
	loaded, err := os.ReadFile(file + ".loaded")
	require.NoError(t, err)
	require.Equal(t, profile.Text, string(loaded))

	script("apparmor_parser", "exit 3")
	require.ErrorContains(t, fix.Apply(t.Context()), "apparmor_parser --replace "+file+"` failed")
}
