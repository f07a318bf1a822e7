// Package kernel finds, downloads and prepares the Linux kernels that virtual machines boot.
//
// It takes uncompressed kernels with their drivers built in, as Firecracker
// publishes them, and distributions' compressed kernels with modules.
package kernel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/stepwind/stepwind/vmm/internal/cached"
)

// ErrNotFound is returned by Find when no kernel is installed.
var ErrNotFound = errors.New("no readable Linux kernel was found")

// Find returns an installed kernel, or else one that Download put in dir.
func Find(dir string) (string, error) { return FindWith(dir, nil) }

// FindWith is Find for a kernel that has the named drivers. It passes over those that lack one.
func FindWith(dir string, drivers []string) (string, error) {
	return firstWith(slices.Concat(kernelsUnder("/"), kernelsUnder(filepath.Join(dir, debianDir))), drivers)
}

func firstWith(paths, drivers []string) (string, error) {
	var unfit error
	for _, path := range paths {
		err := Check(path, drivers)
		if err == nil {
			return path, nil
		}
		unfit = cmp.Or(unfit, fmt.Errorf("%w with the drivers needed (%w)", ErrNotFound, err))
	}
	return "", cmp.Or(unfit, ErrNotFound)
}

// kernelsUnder lists kernels built for virtual machines first, since they boot sooner, and then the newest.
func kernelsUnder(root string) (paths []string) {
	var releases []string
	for _, modules := range moduleRoots {
		entries, _ := os.ReadDir(filepath.Join(root, modules))
		for _, e := range entries {
			releases = append(releases, e.Name())
		}
	}
	slices.SortFunc(releases, func(a, b string) int {
		return cmp.Or(len(virtualFlavour.FindAllString(b, 1))-len(virtualFlavour.FindAllString(a, 1)),
			slices.Compare(numbers(b), numbers(a)))
	})
	for _, release := range releases {
		for _, name := range []string{"boot/vmlinuz-" + release, "boot/Image-" + release, "usr/lib/modules/" + release + "/vmlinuz"} {
			// Some distributions let only root read their kernels.
			if f, err := os.Open(filepath.Join(root, name)); err == nil {
				_ = f.Close() // nothing was written
				paths = append(paths, f.Name())
				break
			}
		}
	}
	return slices.Compact(paths)
}

var (
	virtualFlavour = regexp.MustCompile(`-(cloud|kvm|virt)\b`)
	digits         = regexp.MustCompile(`\d+`)
)

func numbers(release string) (all []int) {
	for _, s := range digits.FindAllString(release, -1) {
		n, _ := strconv.Atoi(s)
		all = append(all, n)
	}
	return all
}

// Prepared is a kernel in the form that a monitor loads.
type Prepared struct {
	// Image is uncompressed: ELF on x86-64, and an Image on arm64.
	Image string
	// Modules is an initramfs archive. It holds the modules that were asked for
	// and their dependencies, under ModuleDir, named in the order to load them.
	Modules string
}

// Prepare unpacks the kernel at path and gathers the named modules, unless
// they are built in. The result is kept in cacheDir.
func Prepare(ctx context.Context, path string, modules []string, cacheDir string) (Prepared, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return Prepared{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return Prepared{}, fmt.Errorf("kernel: %w", err)
	}
	if !info.Mode().IsRegular() || info.Size() > maxImage {
		return Prepared{}, fmt.Errorf("kernel %s: %w", path, errNotKernel)
	}
	base := filepath.Join(cacheDir, "kernels", cached.Key(path, info.Size(), info.ModTime().UnixNano()))
	p := Prepared{Image: base + ".image", Modules: base + "-" + cached.Key(modules) + ".cpio"}

	err = cached.File(ctx, p.Image, func(f *os.File) error {
		image, err := os.ReadFile(path)
		if err == nil {
			image, err = unpack(image)
		}
		if err == nil {
			_, err = f.Write(image)
		}
		return err
	})
	if err == nil {
		err = cached.File(ctx, p.Modules, func(f *os.File) error {
			image, err := os.ReadFile(p.Image)
			if err != nil {
				return err
			}
			return writeModules(f, path, image, modules)
		})
	}
	if err != nil {
		return Prepared{}, fmt.Errorf("kernel %s: %w", path, err)
	}
	return p, nil
}

// moduleName gives the name that the kernel knows a module's file by.
func moduleName(file string) (name string, ok bool) {
	name, suffix, ok := strings.Cut(filepath.Base(file), ".ko")
	return strings.ReplaceAll(name, "-", "_"), ok && slices.Contains([]string{"", ".gz", ".xz", ".zst"}, suffix)
}
