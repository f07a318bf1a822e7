// Package doctor says what can run on this machine, and how to mend the rest.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/gvisor"
	"github.com/stepwind/stepwind/vmm/kernel"
)

// Report is the state of this machine.
type Report struct {
	// OK is set if a session could be recorded, and Auto is the backend it would get.
	OK     bool    `json:"ok"`
	Auto   string  `json:"auto"`
	Checks []Check `json:"checks"`
	// Next is the one thing to do now. Fix is set if that can be done for the user.
	Next string `json:"next"`
	Fix  *Fix   `json:"fix,omitempty"`
}

// Check is one finding. The detail of a failure names its cure.
type Check struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
}

// Examine checks the store in dir, and the backends in the order that "auto" tries them.
func Examine(ctx context.Context, dir string, backends []vmm.Backend) Report {
	detail, count, err := examineStore(dir)
	report := Report{Checks: []Check{newCheck("store", detail, err)}}
	var auto vmm.Backend
	var failures []failure
	for _, backend := range backends {
		info, err := backend.Info(), backend.Probe(ctx)
		report.Checks = append(report.Checks, newCheck(info.Name, info.Isolation, err))
		if err != nil && auto == nil {
			failures = append(failures, failure{backend, err})
		} else if auto == nil {
			report.Auto, auto = info.Name, backend
		}
	}
	if auto != nil {
		report.Checks = append(report.Checks, examineLimits(ctx, auto))
	}
	report.OK = err == nil && auto != nil

	switch {
	case err != nil:
		report.Next = mend("store", err)
	case report.offerFix(failures):
	case auto == nil:
		report.Next = easiest(failures)
	case count == 0:
		report.Next = "run `stepwind demo`, which records an agent and needs no key"
	default:
		report.Next = "run `stepwind` to look at your sessions"
	}
	return report
}

// Blocked is the report on a machine that cannot be examined until a fault is mended.
func Blocked(name string, fault error, fix Fix) Report {
	report := Report{Checks: []Check{newCheck(name, "", fault)}}
	report.offer(fix)
	return report
}

// failure is a backend that "auto" would have preferred, and why it cannot run.
type failure struct {
	backend vmm.Backend
	err     error
}

func (r *Report) offer(fix Fix) { r.Fix, r.Next = &fix, "run `stepwind doctor --fix` to "+fix.Summary }

// offerFix offers a profile whenever gVisor lacks one, but a download only if nothing else can run.
func (r *Report) offerFix(failures []failure) bool {
	for _, f := range failures {
		if errors.Is(f.err, gvisor.ErrAppArmor) {
			if profile, err := gvisor.AppArmorProfile(); err != nil {
				r.Next = mend(gvisor.Name, err)
			} else {
				r.offer(appArmorFix("/", profile))
			}
			return true
		}
	}
	for _, f := range failures {
		if installer, ok := f.backend.(vmm.Installer); ok && r.Auto == "" && errors.Is(f.err, kernel.ErrNotFound) {
			r.offer(kernelFix(f.backend.Info().Name, installer))
			return true
		}
	}
	return false
}

// easiest names the cure for gVisor, which needs nothing installed, or else for the last resort.
func easiest(failures []failure) (next string) {
	for _, f := range failures {
		name := f.backend.Info().Name
		if next = mend(name, f.err); name == gvisor.Name && runtime.GOOS == "linux" {
			break
		}
	}
	return next
}

func mend(name string, err error) string {
	return "mend " + name + ": " + newCheck(name, "", err).Detail
}

func newCheck(name, detail string, err error) Check {
	if err != nil {
		detail = strings.TrimPrefix(err.Error(), vmm.ErrUnavailable.Error()+": ")
	}
	return Check{Name: name, OK: err == nil, Detail: detail}
}

// examineLimits says which limits would not hold on a backend.
func examineLimits(ctx context.Context, backend vmm.Backend) Check {
	var err error
	if limited, ok := backend.(vmm.Limited); ok {
		var gaps []string
		if gaps, err = limited.Unenforced(ctx); len(gaps) > 0 {
			err = errors.New(strings.Join(gaps, "; "))
		}
	}
	return newCheck("limits", "memory, CPUs, processes, disk, time and output are enforced on "+backend.Info().Name, err)
}

func examineStore(dir string) (detail string, sessions int, err error) {
	s, err := store.Open(dir)
	if err != nil {
		return "", 0, fmt.Errorf("%w; choose another with --store or STEPWIND_HOME", err)
	}
	defer s.Close()
	all, err := s.Sessions()
	if err != nil {
		return "", 0, err
	}
	probe, err := os.CreateTemp(s.Dir(), "doctor")
	if err == nil {
		_, err = probe.WriteString("can the store be written?")
		err = errors.Join(err, probe.Close(), os.Remove(probe.Name()))
	}
	return fmt.Sprintf("%s (format %d, sessions: %d)", s.Dir(), store.FormatVersion, len(all)), len(all), err
}
