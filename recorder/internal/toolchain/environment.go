package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/vmm/image"
)

// activeFolders are the variables by which a shell says which toolchain it has chosen.
var activeFolders = []string{"VIRTUAL_ENV", "CONDA_PREFIX", "GOROOT", "JAVA_HOME"}

// environment returns the variables that lead to what was brought. The sandbox's HOME is not the user's,
// so tools must be told where their folders are.
func (f *finder) environment(search []string) (env []string) {
	var path []string
	for _, dir := range search {
		if inside, ok := f.inSandbox(dir); ok {
			path = append(path, inside)
		}
	}
	system := filepath.SplitList(image.SystemPath)
	if slices.ContainsFunc(path, func(dir string) bool { return !slices.Contains(system, dir) }) {
		system = slices.DeleteFunc(system, func(dir string) bool { return slices.Contains(path, dir) })
		env = append(env, "PATH="+strings.Join(slices.Concat(path, system), ":"))
	}
	for _, variable := range activeFolders {
		if inside, ok := f.inSandbox(os.Getenv(variable)); ok {
			env = append(env, variable+"="+inside)
		}
	}
	homes := [][2]string{
		{"CARGO_HOME", cargoHome(f.home)}, {"RUSTUP_HOME", rustupHome(f.home)},
		{"GOMODCACHE", goModules(f.home)}, {"UV_PYTHON_INSTALL_DIR", uvPythons(f.home)},
	}
	for _, switcher := range switchers {
		homes = append(homes, [2]string{strings.ToUpper(switcher.name) + "_ROOT", switcher.root(f.home)})
	}
	for _, home := range homes {
		if f.has(home[1]) {
			env = append(env, home[0]+"="+home[1])
		}
	}
	if chosen := os.Getenv("RUSTUP_TOOLCHAIN"); chosen != "" && f.has(rustupHome(f.home)) {
		env = append(env, "RUSTUP_TOOLCHAIN="+chosen)
	}
	return env
}

// inSandbox returns the path at which the sandbox has one of the host's folders, if it does.
func (f *finder) inSandbox(dir string) (string, bool) {
	target, links, err := resolve(dir)
	if err != nil || !filepath.IsAbs(dir) || !f.has(target) {
		return "", false
	}
	if f.inWorkspace(target) {
		return filepath.Join(f.WorkDir, strings.TrimPrefix(target, f.Workspace)), true
	}
	f.addLinks(links)
	return dir, true
}
