package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/vmm/vmmtest"
)

// serveMirror serves a folder over HTTPS on loopback, and returns its address and its authority's certificate.
// The certificate of httptest is its own authority, which uv refuses.
func serveMirror(t *testing.T, dir string) (address, authority string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	from, until := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	ca := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "test authority"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	caDER, err := x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key)
	require.NoError(t, err)
	ca, err = x509.ParseCertificate(caDER)
	require.NoError(t, err)
	leaf := &x509.Certificate{
		SerialNumber: big.NewInt(2), Subject: pkix.Name{CommonName: "mirror"}, NotBefore: from, NotAfter: until,
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	leafDER, err := x509.CreateCertificate(rand.Reader, leaf, ca, key.Public(), key)
	require.NoError(t, err)

	server := httptest.NewUnstartedServer(http.FileServer(http.Dir(dir)))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leafDER}, PrivateKey: key}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: caDER}))
}

const makeWheel = `mkdir -p simple/tiny tiny-1.dist-info; echo 'print("tiny")' >tiny.py; cd tiny-1.dist-info; : >RECORD
	printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1\n' >METADATA; printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL
	cd ..; python3 -m zipfile -c simple/tiny/tiny-1-py3-none-any.whl tiny.py tiny-1.dist-info`

// No command names the mirror: each tool must learn of it from the user's settings.
func TestAllowPackagesFollowsTheUsersMirrors(t *testing.T) {
	site, home := t.TempDir(), t.TempDir()
	mirror, authority := serveMirror(t, site)
	plantFiles(t, home, map[string]string{
		"ca.pem":               authority,
		".config/pip/pip.conf": "[global]\nindex-url = " + mirror + "/simple\ncert = " + home + "/ca.pem\n",
		".config/uv/uv.toml":   "[[index]]\nurl = '" + mirror + "/simple'\ndefault = true\n",
		".npmrc":               "registry=" + mirror + "/npm/\ncafile=" + home + "/ca.pem\n",
		".config/go/env":       "GOPROXY=" + mirror + "/go\nGOSUMDB=off\n",
	})
	c := newCLI(t)
	env := []string{"STEPWIND_HOME=" + c.Store.Dir()}
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if name != "PATH" && name != "HOME" && name != "RUSTUP_HOME" && !strings.HasPrefix(name, "STEPWIND_") {
			env = append(env, name+"=")
		}
	}
	// The toolchain is found from the real home, and the settings from the made-up one.
	c = c.with(env...)
	c.ok("new", "offline", "--backend", "gvisor", "--memory", "1G")
	plantFiles(t, home, map[string]string{".cargo/config.toml": "[source.crates-io]\nreplace-with = 'ours'\n[source.ours]\nregistry = 'sparse+" + mirror + "/crates/'\n[http]\ncainfo = '" + home + "/ca.pem'\n"})
	c.with("HOME="+home, "SSL_CERT_FILE="+home+"/ca.pem", "GIT_SSL_CAINFO="+home+"/ca.pem").ok("branch", "offline", "a", "--allow", "packages")

	for _, tool := range []struct {
		name, build, use string
		slow             bool
	}{
		{"git", `git init -q src; cd src; echo tiny >f; git add f; git -c user.name=t -c user.email=t@example.com commit -qm one
			git clone -q --bare . ../tiny.git; git -C ../tiny.git update-server-info`, "git clone -q " + mirror + "/tiny.git && cat tiny/f", false},
		{"pip", makeWheel, `pip install -q --disable-pip-version-check --no-compile --target pip tiny && python3 pip/tiny.py`, true},
		{"uv", makeWheel, `uv pip install -q --python python3 --target uv tiny && python3 uv/tiny.py`, true},
		{"npm", `mkdir package npm; echo '{"name": "tiny", "version": "1.0.0"}' >package/package.json; echo tiny >package/f; tar czf tiny.tgz package
			echo '{"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": "tiny", "version": "1.0.0", "dist": {"tarball": "'$mirror'/tiny.tgz"}}}}' >npm/tiny`,
			`npm install --loglevel error --fetch-retries 0 --no-audit --no-update-notifier tiny >&2 && cat node_modules/tiny/f`, true},
		{"go", `m=example.com/tiny; mkdir -p go/$m/@v $m@v1.0.0; echo "module $m" | tee go/$m/@v/v1.0.0.mod >$m@v1.0.0/go.mod; echo tiny >$m@v1.0.0/f
			echo '{"Version": "v1.0.0"}' >go/$m/@v/v1.0.0.info; python3 -c "import zipfile; z = zipfile.ZipFile('go/$m/@v/v1.0.0.zip', 'w'); [z.write('$m@v1.0.0/' + f) for f in ('f', 'go.mod')]"`,
			`GOMODCACHE=$PWD/mod go mod download example.com/tiny@v1.0.0 && cat mod/example.com/tiny@v1.0.0/f`, true},
		{"cargo", `mkdir -p crates/ti/ny tiny-1.0.0/src; printf '[package]\nname = "tiny"\nversion = "1.0.0"\n' >tiny-1.0.0/Cargo.toml; echo tiny >tiny-1.0.0/src/lib.rs
			tar czf crates/tiny.crate tiny-1.0.0; echo '{"dl": "'$mirror'/crates/{crate}.crate"}' >crates/config.json
			echo '{"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "yanked": false, "cksum": "'$(sha256sum <crates/tiny.crate | cut -c-64)'"}' >crates/ti/ny/tiny`,
			`cargo new -q --vcs none app && (cd app && echo 'tiny = "1"' >>Cargo.toml && cargo fetch -q) && cat ${CARGO_HOME:-~/.cargo}/registry/src/*/tiny-1.0.0/src/lib.rs`, true},
	} {
		t.Run(tool.name, func(t *testing.T) {
			if tool.slow && !vmmtest.FullSize() {
				t.Skip("this client runs only with STEPWIND_TEST_FULL=1")
			}
			c := c
			c.t = t
			if c.try("exec", "a", "--", "command -v "+tool.name).code != 0 {
				t.Skipf("%s is not installed", tool.name)
			}
			build := exec.Command("sh", "-ec", tool.build)
			build.Dir, build.Env = site, append(os.Environ(), "mirror="+mirror)
			output, err := build.CombinedOutput()
			require.NoError(t, err, "%s", output)

			step := decode[jsonview.Step](t, c.try("exec", "a", "--json", "--timeout", "5m", "--", tool.use).stdout)
			require.Equal(t, "tiny\n", step.Stdout, "%s\n%v", step.Stderr, step.Trace.Requests)
			require.NotEmpty(t, step.Trace.Requests)
		})
	}
}
