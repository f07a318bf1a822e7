// Package registries turns the user's package manager settings into what a sandbox needs to install
// packages. It runs in the client, and passes on addresses and certificates, but never a password or token.
package registries

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/recorder/internal/egress"
	"github.com/stepwind/stepwind/vmm/guest"
)

// Packages names the preset for package registries.
const Packages = "packages"

// settingsDir is where a sandbox has the files of a preset. Nothing there is traced.
const settingsDir = guest.RunDir + "/settings"

var publicHosts = []string{
	"pypi.org:443", "files.pythonhosted.org:443",
	"registry.npmjs.org:443", "registry.yarnpkg.com:443",
	"proxy.golang.org:443", "sum.golang.org:443",
	"index.crates.io:443", "static.crates.io:443",
	"deb.debian.org", "security.debian.org", "archive.ubuntu.com", "*.archive.ubuntu.com", "security.ubuntu.com", "ports.ubuntu.com",
}

// Preset is what to add to a session.
type Preset struct {
	// Hosts are patterns to allow, and Env holds KEY=VALUE pairs.
	Hosts, Env []string
	// Files maps paths in the sandbox to their contents.
	Files   map[string]string
	Notices []string
}

type builder struct {
	Preset
	home    string
	mirrors []*url.URL
}

// Find returns the preset with a name. Only the user's own settings count: a project's files cannot open a host.
func Find(ctx context.Context, name string) (Preset, error) {
	if name != Packages {
		return Preset{}, fmt.Errorf("there is no preset %q: choose %s, or name one host with --allow-host", name, Packages)
	}
	b := &builder{Preset: Preset{Hosts: slices.Clone(publicHosts), Files: map[string]string{}}}
	b.home, _ = os.UserHomeDir() // without one, the system's settings remain
	if err := errors.Join(b.followPip(), b.followUV(), b.followNPM(), b.followCargo()); err != nil {
		return Preset{}, err
	}
	b.followGo()
	b.followApt()
	for _, variable := range []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"} {
		b.set(variable, b.certificates(os.Getenv(variable)))
	}
	b.allowMirrors(ctx)
	return b.Preset, nil
}

func (b *builder) set(variable, value string) {
	if value != "" {
		b.Env = append(b.Env, variable+"="+value)
	}
}

// mirror notes an address from a setting, and returns it without credentials. It is "" unless it is on the web.
func (b *builder) mirror(setting, address string) string {
	parsed := parseAddress(address)
	if parsed == nil {
		return ""
	}
	if parsed.User != nil || parsed.RawQuery != "" {
		b.Notices = append(b.Notices, fmt.Sprintf("the credentials in %s were left out; if %s needs them, pass them with --secret", setting, parsed.Host))
	}
	parsed.User, parsed.RawQuery = nil, ""
	b.mirrors = append(b.mirrors, parsed)
	return parsed.String()
}

// mirrorList is mirror for addresses with spaces between them.
func (b *builder) mirrorList(setting, addresses string) string {
	var kept []string
	for address := range strings.FieldsSeq(addresses) {
		kept = append(kept, b.mirror(setting, address))
	}
	return strings.Join(slices.DeleteFunc(kept, func(address string) bool { return address == "" }), " ")
}

// parseAddress takes http and https, also after a protocol such as Cargo's "sparse+".
func parseAddress(address string) *url.URL {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" || !slices.Contains([]string{"http", "https"}, parsed.Scheme[strings.LastIndex(parsed.Scheme, "+")+1:]) {
		return nil
	}
	return parsed
}

// allowMirrors allows each mirror's port. One on the user's own network needs its addresses named too.
func (b *builder) allowMirrors(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var added []string
	for _, mirror := range b.mirrors {
		host, port := strings.ToLower(strings.TrimSuffix(mirror.Hostname(), ".")), cmp.Or(mirror.Port(), "443")
		if mirror.Port() == "" && strings.HasSuffix(mirror.Scheme, "http") {
			port = "80"
		}
		pattern := net.JoinHostPort(host, port)
		if slices.Contains(b.Hosts, pattern) || slices.Contains(b.Hosts, host) {
			continue
		}
		b.Hosts, added = append(b.Hosts, pattern), append(added, pattern)
		if _, err := netip.ParseAddr(host); err == nil || host == "localhost" {
			continue
		}
		addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // a proxy may know the name
		for _, address := range addresses {
			if egress.IsPrivate(address) {
				b.Hosts = append(b.Hosts, net.JoinHostPort(address.Unmap().String(), port))
			}
		}
	}
	if len(added) > 0 {
		b.Notices = append(b.Notices, "allowed the public package registries, and from your settings: "+strings.Join(added, ", "))
	}
}

// certificates copies those in a file, and nothing else of it, and returns the copy's path. It is "" if there are none.
func (b *builder) certificates(file string) string {
	rest, _ := os.ReadFile(file) // a variable may name what is not there
	var kept bytes.Buffer
	for {
		var block *pem.Block
		block, rest = pem.Decode(rest)
		if block == nil {
			break
		}
		if block.Type == "CERTIFICATE" {
			kept.Write(pem.EncodeToMemory(block))
		}
	}
	if kept.Len() == 0 {
		return ""
	}
	name := fmt.Sprintf("%s/%.6x.pem", settingsDir, sha256.Sum256(kept.Bytes()))
	b.Files[name] = kept.String()
	return name
}

func (b *builder) configHome() string {
	return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(b.home, ".config"))
}

// readSettings parses a file if it exists and may be read.
func readSettings(file string, parse func([]byte) error) error {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	if err != nil {
		return err
	}
	// A parser's own message can quote a line that holds a token.
	if parse(bytes.TrimPrefix(data, []byte("\ufeff"))) != nil {
		return fmt.Errorf("the settings in %s cannot be parsed", file)
	}
	return nil
}
