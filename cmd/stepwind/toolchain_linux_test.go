package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// plantFiles writes executable files under dir.
func plantFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755))
	}
}

func TestTheHostImageHasTheShellsToolchain(t *testing.T) {
	c, home := newCLI(t), t.TempDir()
	node := home + "/.nvm/versions/node/v20"
	plantFiles(t, home, map[string]string{
		".nvm/versions/node/v20/bin/tool": "#!/bin/sh\necho from nvm\n", ".nvm/versions/node/v20/etc/npmrc": "SECRET",
		".cargo/bin/crate": "#!/bin/sh\necho from cargo\n", ".cargo/credentials.toml": "SECRET", ".netrc": "SECRET",
		"data/rows": "from data\n", "data/.env": "SECRET",
	})
	c = c.with("STEPWIND_HOME="+c.Store.Dir(), "HOME="+home, "NVM_DIR=", "CARGO_HOME=", "RUSTUP_HOME=", "PATH="+node+"/bin:"+home+"/.cargo/bin:/usr/bin:/bin")
	made := c.try("new", "a", "--backend", "gvisor", "--with", home+"/data")
	require.Contains(t, made.stderr, "read-only: ~/.cargo/bin, ~/.nvm/versions/node/v20, ~/data")

	require.Equal(t, "from nvm\nfrom cargo\nfrom data\n", c.ok("exec", "a", "--", "tool; crate; cat "+home+"/data/rows; ! grep -r SECRET "+home))
	require.Equal(t, "from data\n", c.ok("cat", "a", home+"/data/rows"))
	require.NotZero(t, c.try("cat", "a", home+"/data/.env").code)

	c.ok("exec", "a", "--", "echo new >"+node+"/bin/installed")
	require.NoFileExists(t, node+"/bin/installed")
	c.ok("branch", "a", "b", "--files-only")
	require.Equal(t, "new\nfrom nvm\n", c.ok("exec", "b", "--", "cat "+node+"/bin/installed; tool"))

	c.ok("new", "bare", "--backend", "gvisor", "--no-toolchain")
	require.Equal(t, 127, c.try("exec", "bare", "--", "tool").code)
	require.Contains(t, c.try("new", "c", "--with", home).stderr, "whole home folder")
}

func TestRootCanBecomeAnotherUserOnTheHostImage(t *testing.T) {
	c := newCLI(t)
	c.ok("new", "a", "--backend", "gvisor", "--no-toolchain")
	if c.try("exec", "a", "--", "command -v su runuser useradd && touch f && chown nobody f").code != 0 {
		t.Skip("the host lacks su, runuser or useradd, or this account has no subordinate IDs")
	}
	require.Equal(t, "nobody\ndb\ndb\n", c.ok("exec", "a", "--", "su nobody -s /bin/sh -c 'id -un' && useradd -m db && runuser -u db -- id -un && su - db -c 'id -un'"))
	require.NotZero(t, c.try("exec", "a", "--", "su db -c 'su root -c true'").code)
}
