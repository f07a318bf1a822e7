package tcp_test

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/recorder/server/tcp"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

const token = "0123456789abcdef"

func serve(t *testing.T, options tcp.Options, handler http.Handler) string {
	options.Address, options.Token, options.MaxRequest = "0", token, 1000
	listener, err := tcp.Listen(options)
	require.NoError(t, err)
	require.Contains(t, listener.URL, "://127.0.0.1:")
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- listener.Serve(ctx, handler) }()
	t.Cleanup(func() {
		stop()
		require.NoError(t, <-ended)
	})
	return listener.URL
}

// send makes a request with the token, and with headers given as name, value, name, value.
func send(t *testing.T, via *http.Client, method, url string, body io.Reader, headers ...string) *http.Response {
	request, err := http.NewRequestWithContext(t.Context(), method, url, body)
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := via.Do(request)
	require.NoError(t, err)
	return response
}

var ok = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

func TestGuards(t *testing.T) {
	url := serve(t, tcp.Options{HostNames: []string{"box.test"}}, ok)
	for header, want := range map[[2]string]int{
		{"Host", "localhost:1"}:                    200,
		{"Host", "BOX.test"}:                       200,
		{"Host", "[::1]:80"}:                       200,
		{"Host", "localhost.other.test"}:           403,
		{"Origin", url}:                            200,
		{"Origin", "http://other.test"}:            403,
		{api.ProtocolHeader, "0"}:                  400,
		{"Origin", "null"}:                         403,
		{"Authorization", ""}:                      401,
		{"Authorization", "Bearer " + token + "0"}: 401,
	} {
		assert.Equal(t, want, send(t, http.DefaultClient, "GET", url, nil, header[:]...).StatusCode, header)
	}
	assert.Equal(t, 413, send(t, http.DefaultClient, "POST", url, strings.NewReader(strings.Repeat("x", 1001))).StatusCode)
	_, err := tcp.Listen(tcp.Options{Address: "0"})
	assert.ErrorContains(t, err, "token")
}

func TestTLS(t *testing.T) {
	lender := httptest.NewTLSServer(ok) // for its certificate, and a client that trusts it
	defer lender.Close()
	pair := lender.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "pair.pem")
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	require.NoError(t, os.WriteFile(file, both, 0o600))

	url := serve(t, tcp.Options{CertFile: file, KeyFile: file}, ok)
	require.True(t, strings.HasPrefix(url, "https://"))
	assert.Equal(t, 200, send(t, lender.Client(), "GET", url, nil, "Host", lender.Certificate().DNSNames[0]).StatusCode)
}

func TestATokenFileIsMadeOnceAndIsPrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	first, err := tcp.TokenIn(path)
	require.NoError(t, err)
	second, err := tcp.TokenIn(path)
	require.NoError(t, err)
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, []any{first, 26, os.FileMode(0o600)}, []any{second, len(second), info.Mode()})
}

func TestTheAPIOverTCP(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs gVisor")
	}
	d := recordertest.NewDaemon(t)
	url := serve(t, tcp.Options{}, d.Proxy()) + "/v1"
	post := func(path, body string, headers ...string) *http.Response {
		return send(t, http.DefaultClient, "POST", url+path, strings.NewReader(body), headers...)
	}
	until := func(stream *json.Decoder, wanted func(api.Message) bool) (message api.Message) {
		for !wanted(message) {
			message = api.Message{}
			require.NoError(t, stream.Decode(&message))
		}
		return message
	}
	require.Equal(t, 200, post("/sessions", `{"name": "a", "backend": "gvisor"}`).StatusCode)
	events := json.NewDecoder(send(t, http.DefaultClient, "GET", url+"/events", nil).Body)

	const slow = `{"code": "echo go; sleep 600", "timeout_ms": -1}`
	stream := json.NewDecoder(post("/sessions/a/exec", slow, "Accept", api.StreamType, api.RequestHeader, "r", api.IdempotencyHeader, "k").Body)
	assert.Equal(t, "go\n", string(until(stream, func(m api.Message) bool { return m.Output != nil }).Output.Data))
	until(events, func(m api.Message) bool { return m.Event != nil && m.Event.Type == api.StepOutput })
	require.Equal(t, 200, post("/requests/r/cancel", "").StatusCode)
	until(stream, func(m api.Message) bool { return m.Result != nil })

	require.NoError(t, d.Shutdown(t.Context()))
	var step jsonview.Step
	require.NoError(t, json.NewDecoder(post("/sessions/a/exec", slow, api.IdempotencyHeader, "k").Body).Decode(&step))
	assert.Equal(t, []any{1, true}, []any{step.Step, step.Interrupted})

	assert.Equal(t, 400, post("/sessions/a/exec", `{"kode": ""}`).StatusCode)
	unsized := io.MultiReader(strings.NewReader(strings.Repeat("x", 2000)))
	assert.Equal(t, 413, send(t, http.DefaultClient, "POST", url+"/uploads", unsized).StatusCode)
}
