package toolchain

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/stepwind/stepwind/recorder/internal/registries"
)

// bringForProject brings what a project needs that is not on PATH: the Python behind its virtual environments,
// and the downloaded packages that Go and Cargo keep outside it.
func (f *finder) bringForProject() {
	if f.Workspace == "" {
		return
	}
	entries, _ := os.ReadDir(f.Workspace) // copying it will say what is wrong
	for _, entry := range entries {
		if dir := filepath.Join(f.Workspace, entry.Name()); exists(filepath.Join(dir, "pyvenv.cfg")) {
			f.bringToolchainOf(dir) // if it is a link to one elsewhere
			f.bringBasePython(dir)
		}
	}
	if f.projectHas("go.mod", "go.work") {
		f.bringItself(goModules(f.home))
	}
	if cargo := cargoHome(f.home); f.projectHas("Cargo.toml") {
		f.bringItself(filepath.Join(cargo, "registry"))
		f.bringItself(filepath.Join(cargo, "git"))
		// Cargo files its downloads under the mirror's address, so it finds them only with the same mirror.
		if config := registries.CargoSources(cargo); config != "" {
			f.files[filepath.Join(cargo, "config.toml")] = config
		}
	}
}

// projectHas looks for a file in the workspace and one level down.
func (f *finder) projectHas(names ...string) bool {
	entries, _ := os.ReadDir(f.Workspace)
	for _, name := range names {
		if exists(filepath.Join(f.Workspace, name)) {
			return true
		}
		for _, entry := range entries {
			if entry.IsDir() && exists(filepath.Join(f.Workspace, entry.Name(), name)) {
				return true
			}
		}
	}
	return false
}

// bringBasePython brings the Python that a virtual environment was made from, if dir is one.
func (f *finder) bringBasePython(dir string) {
	config, err := os.ReadFile(filepath.Join(dir, "pyvenv.cfg"))
	if err != nil {
		return
	}
	f.bringToolchainOf(filepath.Join(dir, "bin", "python"))
	for line := range strings.Lines(string(config)) {
		key, value, _ := strings.Cut(line, "=")
		if home := strings.TrimSpace(value); strings.TrimSpace(key) == "home" && filepath.IsAbs(home) {
			f.bringToolchainOf(home)
		}
	}
}

func goPath(home string) string {
	first, _, _ := strings.Cut(registries.GoSetting("GOPATH"), ":")
	return physical(cmp.Or(first, filepath.Join(home, "go")))
}

func goModules(home string) string {
	return physical(cmp.Or(registries.GoSetting("GOMODCACHE"), filepath.Join(goPath(home), "pkg", "mod")))
}
