package e2b

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	_ "embed"
	"encoding/pem"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/stepwind/stepwind/recorder/server/tcp"
)

// Many systems do not resolve names under localhost. These teach Python and Node to, as they start.
var (
	//go:embed sitecustomize.py
	pythonHook []byte
	//go:embed resolve.cjs
	nodeHook []byte
)

// systemBundles are where systems keep the certificates that they trust.
var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// ServeLocally serves the API on a free port of loopback for as long as run runs. Run gets the
// KEY=VALUE pairs that send a program's SDK there, and that let it trust the hosts of sandboxes' ports.
func (s *Server) ServeLocally(ctx context.Context, maxRequest int64, run func(env []string) error) error {
	certificate, authority, err := newCertificate(s.Domain())
	if err != nil {
		return err
	}
	listener, err := tcp.Listen(tcp.Options{Address: "0", Token: s.token, MaxRequest: maxRequest, Companion: s, AlsoTLS: &certificate})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	served := make(chan error, 1)
	go func() { served <- listener.Serve(ctx, http.NotFoundHandler()) }()
	dir, err := os.MkdirTemp("", "stepwind-e2b")
	if err == nil {
		defer os.RemoveAll(dir)
		var env []string
		if env, err = s.environment(dir, listener.URL, authority); err == nil {
			err = run(env)
		}
	}
	stop()
	return cmp.Or(err, <-served)
}

// environment writes the files that its variables name.
func (s *Server) environment(dir, address string, authority []byte) ([]string, error) {
	parsed, err := url.Parse(address)
	write := func(name string, data []byte) string {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		return filepath.Join(dir, name)
	}
	if err != nil {
		return nil, err
	}
	// A variable that is set already keeps what it has.
	prepend := func(name, value, separator string) string {
		return name + "=" + strings.TrimSuffix(value+separator+os.Getenv(name), separator)
	}
	env := []string{
		"E2B_API_KEY=" + s.settings.Key, "E2B_API_URL=" + address, "E2B_SANDBOX_URL=" + address, "E2B_DOMAIN=" + s.Domain() + ":" + parsed.Port(),
		prepend("PYTHONPATH", filepath.Dir(write("sitecustomize.py", pythonHook)), string(os.PathListSeparator)),
		prepend("NODE_OPTIONS", "--require "+strconv.Quote(write("resolve.cjs", nodeHook)), " "),
	}
	direct := strings.TrimSuffix("127.0.0.1,."+s.Domain()+","+cmp.Or(os.Getenv("no_proxy"), os.Getenv("NO_PROXY")), ",")
	if !strings.HasSuffix(direct, ",*") {
		env = append(env, "no_proxy="+direct, "NO_PROXY="+direct)
	}
	for _, name := range []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"} {
		for _, bundle := range append([]string{os.Getenv(name)}, systemBundles...) {
			if trusted, err := os.ReadFile(bundle); err == nil {
				env = append(env, name+"="+write(name+".pem", append(append(trusted, '\n'), authority...)))
				break
			}
		}
	}
	return env, err
}

// newCertificate returns one for the names under a domain, and in PEM the authority that signed it, whose key is thrown away.
func newCertificate(domain string) (certificate tls.Certificate, authority []byte, err error) {
	signerKey, signerErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err = errors.Join(signerErr, err); err != nil {
		return certificate, nil, err
	}
	from, until := time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	signed := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Stepwind"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	signerDER, err := x509.CreateCertificate(rand.Reader, signed, signed, signerKey.Public(), signerKey)
	if err != nil {
		return certificate, nil, err
	}
	signer, err := x509.ParseCertificate(signerDER)
	if err != nil {
		return certificate, nil, err
	}
	leaf, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: domain}, DNSNames: []string{"*." + domain}, NotBefore: from, NotAfter: until,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, signer, key.Public(), signerKey)
	return tls.Certificate{Certificate: [][]byte{leaf}, PrivateKey: key}, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signerDER}), err
}
