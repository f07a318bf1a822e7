package bench

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/e2b"
	"github.com/stepwind/stepwind/recorder/recordertest"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/gvisor"
)

// e2bSandbox sends the requests that E2B's SDKs do.
type e2bSandbox struct {
	url                        string
	SandboxID, EnvdAccessToken string
}

const e2bToken = "made-up-for-a-benchmark"

func (s *e2bSandbox) send(method, path string, body []byte, headers ...string) (io.ReadCloser, error) {
	request, err := http.NewRequest(method, s.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	} else if response.StatusCode >= 300 {
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%s %s: %s", method, path, text)
	}
	return response.Body, nil
}

func (s *e2bSandbox) create() error {
	body, err := s.send(http.MethodPost, "/v2/sandboxes", []byte(`{"timeout":3600}`), "X-API-Key", e2bToken)
	if err != nil {
		return err
	}
	defer body.Close()
	return json.NewDecoder(body).Decode(s)
}

func (s *e2bSandbox) kill() error {
	body, err := s.send(http.MethodDelete, "/sandboxes/"+s.SandboxID, nil, "X-API-Key", e2bToken)
	if err != nil {
		return err
	}
	return body.Close()
}

// run returns when the command's stream first had the output that it should print.
func (s *e2bSandbox) run(command, output string) (printed time.Time, err error) {
	message := fmt.Appendf(nil, `{"process":{"cmd":"/bin/bash","args":["-l","-c",%q]},"stdin":false}`, command)
	body, err := s.send(http.MethodPost, "/process.Process/Start", append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...),
		"Content-Type", "application/connect+json", "E2b-Sandbox-Id", s.SandboxID, "X-Access-Token", s.EnvdAccessToken)
	if err != nil {
		return printed, err
	}
	defer body.Close()
	var stream []byte
	for buffer := make([]byte, 4096); err == nil; {
		var n int
		n, err = body.Read(buffer)
		if stream = append(stream, buffer[:n]...); printed.IsZero() && bytes.Contains(stream, []byte(base64.StdEncoding.EncodeToString([]byte(output)))) {
			printed = time.Now()
		}
	}
	if printed.IsZero() {
		return printed, fmt.Errorf("%s did not print %q: %q", command, output, stream)
	}
	return printed, nil
}

// BenchmarkE2B compares a sandbox's start with that of a session, and runs many at once.
func BenchmarkE2B(b *testing.B) {
	const repeats, atOnce, commands = 15, 20, 3
	r := recordertest.NewDaemon(b)
	server, err := e2b.New(b.Context(), r.Client, e2bToken, api.E2B{Domain: e2b.DefaultDomain, Sandbox: api.NewSession{Backend: gvisor.Name}})
	require.NoError(b, err)
	port := httptest.NewServer(server)
	defer port.Close()
	t := newTable("gvisor: E2B's API")
	defer t.Flush()

	var own, created samples
	for i := range repeats {
		name, began := fmt.Sprint("new", i), time.Now()
		r.Start(name)
		_, err := r.Exec(b.Context(), name, api.Exec{Code: "echo up"}, api.Listener{Output: func(sessions.Chunk) { own = append(own, time.Since(began)) }})
		require.NoError(b, err)
		_, err = r.Stop(b.Context(), name)
		require.NoError(b, err)

		box, began := &e2bSandbox{url: port.URL}, time.Now()
		require.NoError(b, box.create())
		printed, err := box.run("echo up", "up\n")
		require.NoError(b, err)
		created = append(created, printed.Sub(began))
		require.NoError(b, box.kill())
	}
	t.times("new to first output", own, "")
	t.times("Sandbox.create() to first output", created, created.against(own, "new"))

	boxes := make([]e2bSandbox, atOnce)
	each := func(do func(*e2bSandbox) error) {
		var all errgroup.Group
		for i := range boxes {
			boxes[i].url = port.URL
			all.Go(func() error { return do(&boxes[i]) })
		}
		require.NoError(b, all.Wait())
	}
	took := timed(func() {
		each((*e2bSandbox).create)
		for n := 1; n <= commands; n++ {
			each(func(box *e2bSandbox) error {
				_, err := box.run("echo >> count; wc -l < count", fmt.Sprintln(n))
				return err
			})
		}
		each((*e2bSandbox).kill)
	})
	for _, box := range boxes {
		at, err := sessions.Resolve(r.Store, box.SandboxID)
		require.NoError(b, err)
		assert.Equal(b, []any{commands, sessions.SnapshotFull}, []any{at.Step.Number, at.Step.Snapshot})
	}
	t.figure(fmt.Sprintf("%d sandboxes at once, %d commands each", atOnce, commands), milliseconds(took), "every output and step is there")
}
