package toolchain

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// manager is a place where a tool installs programs.
type manager struct {
	dir string
	// depth is how many levels below dir one toolchain's own folder lies.
	depth int
	// needs is a folder that its programs do not run without.
	needs string
}

// location returns the folder that a variable names, or else the usual one.
func location(variable string, usual ...string) string {
	return physical(filepath.Clean(cmp.Or(os.Getenv(variable), filepath.Join(usual...))))
}

func dataHome(home string) string   { return location("XDG_DATA_HOME", home, ".local/share") }
func cargoHome(home string) string  { return location("CARGO_HOME", home, ".cargo") }
func rustupHome(home string) string { return location("RUSTUP_HOME", home, ".rustup") }
func miseHome(home string) string   { return location("MISE_DATA_DIR", dataHome(home), "mise") }
func uvPythons(home string) string {
	return location("UV_PYTHON_INSTALL_DIR", dataHome(home), "uv/python")
}

// knownManagers names only folders of programs. Cargo's home, for one, also has the user's tokens.
func knownManagers(home string) []manager {
	managers := []manager{
		{dir: filepath.Join(cargoHome(home), "bin"), needs: rustupHome(home)},
		{dir: rustupHome(home)},
		{dir: filepath.Join(location("NVM_DIR", home, ".nvm"), "versions"), depth: 2},
		{dir: uvPythons(home), depth: 1},
		{dir: filepath.Join(miseHome(home), "installs"), depth: 2},
		{dir: filepath.Join(location("SDKMAN_DIR", home, ".sdkman"), "candidates"), depth: 2},
		{dir: filepath.Join(goPath(home), "bin")},
		{dir: filepath.Join(location("BUN_INSTALL", home, ".bun"), "bin")},
		{dir: filepath.Join(location("DENO_INSTALL", home, ".deno"), "bin")},
		{dir: physical("/opt"), depth: 1},
	}
	for _, switcher := range switchers {
		managers = append(managers, manager{dir: switcher.root(home)})
	}
	return managers
}

// installSigns tell the folder of a virtual environment, conda, Python, npm, Go or Java, wherever it is.
var installSigns = []string{"pyvenv.cfg", "conda-meta", "lib/python3*/os.py", "lib/node_modules", "pkg/tool/linux_*", "lib/jvm.cfg"}

// folderOf returns the toolchain's own folder that holds a path, or "" if it is in none.
func (f *finder) folderOf(name string) string {
	for _, m := range f.managers {
		below := strings.Split(strings.TrimPrefix(name, m.dir), "/")[1:]
		if !within(name, m.dir) || len(below) < m.depth {
			continue
		}
		if folder := filepath.Join(m.dir, filepath.Join(below[:m.depth]...)); f.check(folder) == nil {
			return folder
		}
	}
	for dir := name; f.check(dir) == nil && dir != filepath.Join(f.home, ".local"); dir = filepath.Dir(dir) {
		for _, sign := range installSigns {
			if matches, _ := fs.Glob(os.DirFS(dir), sign); len(matches) > 0 {
				return dir
			}
		}
	}
	return ""
}

// nodePackageOf returns the outermost node_modules that holds a path, as a package's own needs may lie beside it.
func nodePackageOf(name string) string {
	if before, _, found := strings.Cut(name, "/node_modules/"); found {
		return before + "/node_modules"
	}
	return ""
}
