package registries

import (
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/internal/egress"
)

func withHome(t *testing.T, files map[string]string) string {
	home := t.TempDir()
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		t.Setenv(name, "")
	}
	t.Setenv("HOME", home)
	t.Setenv("GOENV", home+"/go.env")
	aptSources = []string{home + "/sources.list"}
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(home, name), []byte(strings.ReplaceAll(text, "~", home)), 0o644))
	}
	return home
}

func TestMirrorsAreFollowedWithoutTheirCredentials(t *testing.T) {
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("ours")}))
	withHome(t, map[string]string{
		"ca.pem": "SECRET\n" + certificate + string(pem.EncodeToMemory(&pem.Block{Type: "KEY", Bytes: []byte("key")})),
		".config/pip/pip.conf": "\ufeff[global]\r\nindex_url = https://me:SECRET@127.0.0.1:1/simple\r\ncert = ~/ca.pem\r\n" +
			"[install]\r\nextra-index-url =\r\n  http://127.0.0.2/a\r\n  /srv/wheels\r\n",
		".config/uv/uv.toml": "[[index]]\nurl = 'https://127.0.0.3/simple'\ndefault = true\n[[index]]\nname = 'ours'\nurl = 'https://SECRET@127.0.0.4/'\n",
		".npmrc":             "registry = \"https://127.0.0.5/\"\r\n; @old:registry=https://127.0.0.99/\r\n@co:registry=https://127.0.0.6/\r\n//127.0.0.5/:_authToken=SECRET\r\n",
		"go.env":             "GOPROXY=https://me:SECRET@127.0.0.7|file:///srv/go,direct\nGOSUMDB=off\n",
		".cargo/config.toml": "[source.crates-io]\nreplace-with = 'ours'\n[source.ours]\nregistry = 'sparse+http://127.0.0.8/'\n[registry]\ntoken = 'SECRET'\n",
		"sources.list":       "# deb http://127.0.0.99/ x main\ndeb [arch=amd64] http://127.0.0.9/debian x main\n",
	})
	preset, err := Find(t.Context(), Packages)
	require.NoError(t, err)
	require.NotContains(t, fmt.Sprint(preset), "SECRET")
	require.Subset(t, preset.Hosts, []string{
		"pypi.org:443", "127.0.0.1:1", "127.0.0.2:80", "127.0.0.3:443", "127.0.0.4:443", "127.0.0.5:443", "127.0.0.6:443", "127.0.0.7:443", "127.0.0.8:80", "127.0.0.9:80",
	})
	require.NotContains(t, fmt.Sprint(preset), "127.0.0.99")
	require.Subset(t, preset.Env, []string{
		"PIP_INDEX_URL=https://127.0.0.1:1/simple", "PIP_EXTRA_INDEX_URL=http://127.0.0.2/a", "UV_DEFAULT_INDEX=https://127.0.0.3/simple",
		"UV_INDEX=ours=https://127.0.0.4/", "GOPROXY=https://127.0.0.7|direct", "GOSUMDB=off",
	})
	require.Equal(t, "@co:registry=https://127.0.0.6/\nregistry=https://127.0.0.5/\n", preset.Files[settingsDir+"/npmrc"])
	require.Contains(t, preset.Files["/.cargo/config.toml"], "replace-with = 'ours'")
	require.Contains(t, fmt.Sprint(preset.Files), ".pem:"+certificate+" ")
	require.Contains(t, preset.Notices[0], "--secret")
	_, err = egress.ParseRules(preset.Hosts)
	require.NoError(t, err)
}

func TestBadInputIsNamed(t *testing.T) {
	home := withHome(t, map[string]string{".cargo/config.toml": "token = SECRET"})
	_, err := Find(t.Context(), Packages)
	require.EqualError(t, err, "the settings in "+home+"/.cargo/config.toml cannot be parsed")
	_, err = Find(t.Context(), "pypi.org")
	require.ErrorContains(t, err, "--allow-host")
}
