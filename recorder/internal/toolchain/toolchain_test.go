package toolchain

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// plant makes a home folder. A value that starts with "-> " is a link, and ~ stands for the folder.
func plant(t *testing.T, files map[string]string) string {
	home := physical(t.TempDir())
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); name != "TMPDIR" {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", home)
	for name, text := range files {
		file, text := filepath.Join(home, name), strings.ReplaceAll(text, "~", home)
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o755))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			require.NoError(t, os.Symlink(target, file))
		} else {
			require.NoError(t, os.WriteFile(file, []byte(text), 0o755))
		}
	}
	return home
}

// find returns what is found, with ~ for the home folder.
func find(t *testing.T, home, path string, request Request) (paths, env, notices string) {
	t.Setenv("PATH", strings.ReplaceAll(path, "~", home))
	request.WorkDir = "/workspace"
	found, err := Find(t.Context(), request)
	require.NoError(t, err)
	show := func(list []string) string { return strings.ReplaceAll(strings.Join(list, " "), home, "~") }
	return show(found.Paths), show(found.Env), show(found.Notices)
}

func TestPathLeadsToToolchainsAndNothingAroundThem(t *testing.T) {
	home := plant(t, map[string]string{
		".pyenv/shims/python": "", ".pyenv/version": "3.9.1\n", ".pyenv/versions/3.9.1/bin/python": "",
		".pyenv/versions/3.12.2/bin/python": "", ".pyenv/versions/3.12.10/bin/python": "", ".python-version": "# ours\r\n3.12\r\n",
		".nvm/current": "-> versions/node/v20", ".nvm/versions/node/v20/bin/node": "", ".nvm/versions/node/v18/bin/node": "",
		".cargo/bin/cargo": "", ".cargo/credentials.toml": "", ".cargo/registry/x": "", ".rustup/settings.toml": "",
		"forge/conda-meta/history": "", "forge/condabin/conda": "",
		".local/share/mise/installs/jq/1.7/bin/jq": "",
		".local/bin/uv": "", ".local/bin/private": "", ".local/bin/ruff": "-> ../share/uv/tools/ruff/bin/ruff",
		".local/share/uv/tools/ruff/bin/ruff": "", ".local/share/uv/tools/ruff/pyvenv.cfg": "home = ~/.local/share/uv/python/cpython-3.13/bin",
		".local/share/uv/python/cpython-3.13/bin/python": "", ".local/share/uv/credentials/x": "",
		".local/lib/node_modules/x": "", "bin/deploy": "", "app/README": "",
	})
	paths, env, notices := find(t, home, "~/.pyenv/shims:~/.nvm/current/bin:~/.cargo/bin:~/forge/condabin:~/.local/share/mise/installs/jq/1.7/bin:~/.local/bin:~/bin:~/gone:.",
		Request{Workspace: home + "/app"})
	require.Equal(t, "~/.cargo/bin ~/.local/bin/ruff ~/.local/bin/uv ~/.local/share/mise/installs/jq/1.7 ~/.local/share/uv/python/cpython-3.13 "+
		"~/.local/share/uv/tools/ruff ~/.nvm/current ~/.nvm/versions/node/v20 ~/.pyenv ~/.rustup ~/forge", paths)
	require.Contains(t, env, "PATH=~/.pyenv/versions/3.12.10/bin:~/.pyenv/shims:~/.nvm/current/bin:~/.cargo/bin:~/forge/condabin:~/.local/share/mise/installs/jq/1.7/bin:~/.local/bin:/usr/local/sbin:")
	require.Contains(t, env, "CARGO_HOME=~/.cargo RUSTUP_HOME=~/.rustup")
	require.Contains(t, notices, "not brought: ~/bin;")
}

func TestAProjectBringsItsPythonAndItsDownloads(t *testing.T) {
	home := plant(t, map[string]string{
		"app/.venv/pyvenv.cfg": "", "app/.venv/bin/python": "-> ~/built/bin/python3", "built/bin/python3": "", "built/lib/python3.12/os.py": "",
		"app/server/go.mod": "", "go/pkg/mod/x": "", "go/src/other/x": "", "app/Cargo.toml": "", ".cargo/registry/x": "",
		".cargo/config.toml": "[source.crates-io]\nreplace-with = 'ours'\n[registries.ours]\nindex = 'sparse+https://me:SECRET@crates.example/'\ntoken = 'SECRET'\n",
	})
	t.Setenv("VIRTUAL_ENV", home+"/app/.venv")
	request := Request{Workspace: home + "/app"}
	paths, env, _ := find(t, home, "~/app/.venv/bin", request)
	require.Equal(t, "~/.cargo/registry ~/built ~/go/pkg/mod", paths)
	require.Regexp(t, `^PATH=/workspace/.venv/bin:\S+ VIRTUAL_ENV=/workspace/.venv CARGO_HOME=~/.cargo GOMODCACHE=~/go/pkg/mod$`, env)

	found, err := Find(t.Context(), request)
	require.NoError(t, err)
	require.Contains(t, found.Files[home+"/.cargo/config.toml"], "sparse+https://crates.example/")
	require.NotContains(t, found.Files[home+"/.cargo/config.toml"], "SECRET")
}

func TestWithBringsAProgramWhole(t *testing.T) {
	home := plant(t, map[string]string{
		".local/bin/agent": "-> ../lib/node_modules/@co/agent/cli.js", ".local/lib/node_modules/@co/agent/cli.js": "#!/usr/bin/env -S node --quiet\n",
		".nvm/versions/node/v20/bin/node": "", ".cargo/bin/cargo": "", "data/rows.csv": "", "app/README": "",
		"bin/native": "-> ~/.local/share/native/versions/2", ".local/share/native/versions/2": "",
	})
	paths, env, _ := find(t, home, "~/.local/bin:~/.nvm/versions/node/v20/bin:~/.cargo/bin:~/bin",
		Request{OnlyWith: true, With: []string{home + "/.local/bin/agent", "~/data", home + "/bin/native"}})
	require.Equal(t, "~/.local/bin/agent ~/.local/lib/node_modules ~/.local/share/native/versions/2 ~/.nvm/versions/node/v20 ~/bin/native ~/data", paths)
	require.Contains(t, env, "PATH=~/.local/bin:~/.nvm/versions/node/v20/bin:~/bin:/usr")

	for name, want := range map[string]string{home: "whole home folder", filepath.Dir(home): "whole home folder", home + "/gone": "no such file", "/etc": "of its own"} {
		_, err := Find(t.Context(), Request{With: []string{name}})
		require.ErrorContains(t, err, want)
	}
}
