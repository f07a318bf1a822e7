package fleet_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/recorder/e2b"
	"github.com/stepwind/stepwind/recorder/fleet"
	"github.com/stepwind/stepwind/recorder/fleet/gateway"
	"github.com/stepwind/stepwind/recorder/fleet/member"
	"github.com/stepwind/stepwind/recorder/server/tcp"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/vmm"
	"github.com/stepwind/stepwind/vmm/vmmtest/fake"
)

const (
	testToken = "a-token-only-for-tests"
	testKey   = "a-key-only-for-tests"
	// long is how long a test waits for what must happen.
	long = 2 * time.Minute
)

// testFleet is a fleet in this process, with fake machines and a directory for its bucket.
type testFleet struct {
	t      *testing.T
	leases *leaseServer
	bucket string
	pods   map[string]*pod
	// started hears of each "wait" command, which ends when proceed is closed.
	started, proceed chan struct{}
}

type pod struct {
	metrics string
	// stop returns once the pod has ended, with its error.
	stop func() error
}

func newFleet(t *testing.T) *testFleet {
	return &testFleet{t: t, leases: newLeaseServer(t), bucket: t.TempDir(), pods: map[string]*pod{}, started: make(chan struct{}, 1), proceed: make(chan struct{})}
}

// run does the commands "set NAME VALUE" and "get NAME", which use memory, and "write NAME TEXT", "read NAME" and "wait".
func (f *testFleet) run(ctx context.Context, m *fake.Machine, code string) string {
	switch words := strings.Fields(code + " . ."); words[0] {
	case "set":
		m.Memory[words[1]] = words[2]
	case "get":
		return m.Memory[words[1]]
	case "write":
		m.Files["/"+words[1]] = words[2]
	case "read":
		return m.Files["/"+words[1]]
	case "wait":
		f.started <- struct{}{}
		select {
		case <-f.proceed:
		case <-ctx.Done():
		}
	}
	return ""
}

func freeAddress(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func fetch(url string) (body string, ok bool) {
	response, err := (&http.Client{Timeout: 10 * time.Second}).Get(url)
	if err != nil {
		return "", false
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return string(data), err == nil && response.StatusCode == http.StatusOK
}

func (f *testFleet) start(name string, run func(context.Context, fleet.Settings) error) *pod {
	f.t.Setenv("KUBECONFIG", f.leases.kubeconfig(f.t, name))
	settings := fleet.Settings{Name: "test", Remote: f.bucket, Key: testKey, Store: f.t.TempDir(), MetricsAddress: freeAddress(f.t), E2B: api.E2B{Domain: e2b.DefaultDomain}}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, settings) }()
	p := &pod{metrics: "http://" + settings.MetricsAddress, stop: sync.OnceValue(func() error {
		cancel()
		return <-ended
	})}
	f.t.Cleanup(func() { _ = p.stop() })
	require.Eventually(f.t, func() bool {
		_, ready := fetch(p.metrics + "/readyz")
		return ready || len(ended) > 0
	}, long, 5*time.Millisecond)
	if len(ended) > 0 {
		f.t.Fatal(p.stop())
	}
	f.pods[name] = p
	return p
}

// recorder starts one. Change, unless it is nil, adjusts it and its backend.
func (f *testFleet) recorder(name string, change func(*fleet.Recorder, *[]vmm.Backend)) *pod {
	own := &fleet.Recorder{Name: name, Address: "0", LeaseTime: time.Minute, DrainTime: long}
	backends := []vmm.Backend{&fake.Backend{Run: f.run}}
	if change != nil {
		change(own, &backends)
	}
	return f.start(name, func(ctx context.Context, settings fleet.Settings) error {
		settings.Recorder = own
		return member.Run(ctx, settings, backends)
	})
}

// user is a client of one gateway.
type user struct {
	*client.Client
	t   testing.TB
	url string
}

func connect(t testing.TB, url string) user {
	c, err := client.Connect(client.Server{URL: url, Token: testToken})
	require.NoError(t, err)
	return user{c, t, url}
}

func (f *testFleet) gateway(queueTime time.Duration) user {
	address := freeAddress(f.t)
	f.start(fmt.Sprint("gateway-", len(f.pods)), func(ctx context.Context, settings fleet.Settings) error {
		settings.Gateway = &fleet.Gateway{QueueTime: queueTime, CacheBytes: fleet.DefaultCache, Port: tcp.Options{Address: address, Token: testToken, MaxRequest: 1 << 30}}
		return gateway.Run(ctx, settings)
	})
	return connect(f.t, "http://"+address)
}

func (u user) create(name string, commands ...string) jsonview.Session {
	u.t.Helper()
	session, err := u.New(u.t.Context(), api.NewSession{Name: name}, api.Listener{})
	require.NoError(u.t, err)
	for _, command := range commands {
		u.run(name, command)
	}
	return session
}

func (u user) try(session, command string) (jsonview.Step, error) {
	return u.Exec(u.t.Context(), session, api.NewExec("sh", command, 0), api.Listener{})
}

func (u user) run(session, command string) jsonview.Step {
	u.t.Helper()
	step, err := u.try(session, command)
	require.NoError(u.t, err)
	return step
}

// commands reads a session's log.
func (u user) commands(session string) (commands []string) {
	u.t.Helper()
	log, err := api.LogRoute.Call(u.t.Context(), u, session, api.Range{}, api.Listener{})
	require.NoError(u.t, err)
	for _, step := range log.Steps {
		commands = append(commands, step.Command)
	}
	return commands
}

func (u user) names() (names []string) {
	u.t.Helper()
	all, err := api.SessionsRoute.Call(u.t.Context(), u, "", api.None{}, api.Listener{})
	require.NoError(u.t, err)
	for _, session := range all {
		names = append(names, session.Name)
	}
	return names
}
