package remote_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/sessions/remote/remotetest"
	"github.com/stepwind/stepwind/sessions/sessionstest"
)

type handler = func(w http.ResponseWriter, request *http.Request, server http.Handler)

func TestS3(t *testing.T) {
	endpoint := remotetest.Start(t)
	at := func(t *testing.T) string { return fmt.Sprint("s3://", remotetest.Bucket, "/", t.Name()) }
	through := func(t *testing.T, handle handler) string {
		return at(t) + "?endpoint=" + remotetest.Proxy(t, endpoint, handle)
	}
	for name, test := range suite {
		t.Run(name, func(t *testing.T) { test(t, at(t)) })
	}

	t.Run("APruneMayComeAtAnyPointOfAPush", func(t *testing.T) {
		aPruneMayComeAtAnyPointOfAPush(t, at(t), func(handle handler) string { return through(t, handle) })
	})
	t.Run("AFeedOutlastsAReplyThatIsLost", func(t *testing.T) {
		aFeedOutlastsAReplyThatIsLost(t, func(handle handler) string { return through(t, handle) })
	})
	t.Run("AServerThatIgnoresConditionsCannotHoldAFleet", func(t *testing.T) {
		_, err := remote.OpenFleet(t.Context(), through(t, func(w http.ResponseWriter, request *http.Request, server http.Handler) {
			if request.Header.Get("If-Match") != "" {
				w.Header().Set("ETag", `"any"`)
			} else {
				server.ServeHTTP(w, request)
			}
		}), fleetKey, remote.Listener{})
		require.ErrorContains(t, err, "ignores If-Match")
	})

	t.Run("AServerThatIgnoresConditionsKeepsEveryRival", func(t *testing.T) {
		var claims sync.WaitGroup
		claims.Add(8)
		address := through(t, func(w http.ResponseWriter, request *http.Request, server http.Handler) {
			if request.Method == http.MethodPut && strings.HasSuffix(request.URL.Path, ".claim") {
				claims.Done()
				claims.Wait() // all have found the name free
				return        // and each is told that it has won
			}
			server.ServeHTTP(w, request)
		})
		heads, errs := race(t, address, func(int) string { return "run" })
		require.Equal(t, make([]error, 8), errs)
		m := newMachine(t, at(t))
		require.Len(t, m.list(remote.ListOptions{}), 8)
		require.ElementsMatch(t, heads, headsOf(m.pull("run")))
		require.ElementsMatch(t, heads, headsOf(m.pull("run")))
		all, err := m.Sessions()
		require.NoError(t, err)
		require.Len(t, all, 8)
	})

	t.Run("FailedRequestsAreTriedAgain", func(t *testing.T) {
		var tried sync.Map
		address := through(t, func(w http.ResponseWriter, request *http.Request, server http.Handler) {
			if _, again := tried.LoadOrStore(request.Method+request.URL.String(), true); again {
				server.ServeHTTP(w, request)
			} else if request.Method == http.MethodPut && !strings.Contains(request.URL.Path, "/packs/") {
				server.ServeHTTP(httptest.NewRecorder(), request) // it is stored, but its sender never hears
				panic(http.ErrAbortHandler)
			} else {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
		a := newMachine(t, address)
		fix := sessionstest.Create(t, a.Store, "fix", writes("f", 100_000))
		require.Equal(t, remote.Created, a.push("fix").Sessions[0].Status)
		require.Equal(t, []string{fix.Head}, headsOf(newMachine(t, address).pull("fix")))
	})

	t.Run("APullResumes", func(t *testing.T) {
		const size = 9 << 20
		a := newMachine(t, at(t))
		sessionstest.Create(t, a.Store, "fix", writes("f", size))
		a.push("fix")
		var broken atomic.Bool
		var large atomic.Int32
		broken.Store(true)
		b := newMachine(t, at(t))
		flaky := b.via(through(t, func(w http.ResponseWriter, request *http.Request, server http.Handler) {
			var first, last int
			_, _ = fmt.Sscanf(request.Header.Get("Range"), "bytes=%d-%d", &first, &last)
			if broken.Load() && last-first > 1<<20 && strings.Contains(request.URL.Path, "/packs/") && large.Add(1) > 1 {
				awaitSpooled(request.Context(), b.Dir())
				w.WriteHeader(http.StatusForbidden)
				return
			}
			server.ServeHTTP(w, request)
		}))
		_, err := flaky.tryPull("fix")
		require.ErrorContains(t, err, "refuses")
		broken.Store(false)
		require.Less(t, flaky.pull("fix").Bytes, int64(size-900<<10))
	})

	t.Run("DamageOnTheWayIsRefused", func(t *testing.T) {
		a := newMachine(t, at(t))
		sessionstest.Create(t, a.Store, "fix", writes("f", 100_000))
		a.push("fix")
		b := newMachine(t, through(t, func(w http.ResponseWriter, request *http.Request, server http.Handler) {
			reply := httptest.NewRecorder()
			if server.ServeHTTP(reply, request); reply.Body.Len() > 50_000 {
				reply.Body.Bytes()[40_000]++
			}
			maps.Copy(w.Header(), reply.Header())
			w.WriteHeader(reply.Code)
			_, _ = reply.Body.WriteTo(w)
		}))
		_, err := b.tryPull("fix")
		require.ErrorIs(t, err, object.ErrDamaged)
	})

	t.Run("AListingCrossesTheServersPages", func(t *testing.T) {
		if os.Getenv("STEPWIND_TEST_FULL") == "" {
			t.Skip("pushing 1,100 sessions is slow: set STEPWIND_TEST_FULL")
		}
		m := newMachine(t, at(t))
		var names []string
		for i := range 1100 {
			names = append(names, sessionstest.Create(t, m.Store, fmt.Sprintf("run-%04d", i)).Name)
		}
		m.push(names...)
		require.Equal(t, names, m.list(remote.ListOptions{}))
	})

	t.Run("ErrorsNameTheirCause", func(t *testing.T) {
		failure := func(address string) error {
			_, err := newMachine(t, address).tryPull("fix")
			return err
		}
		require.ErrorContains(t, failure(at(t)), "nothing has been pushed there")
		require.ErrorContains(t, failure("s3://absent"), "no bucket named absent")
		t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
		require.ErrorContains(t, failure(at(t)), "refuses these credentials")
	})
}

// awaitSpooled returns once a pull has kept a good part of what it fetched.
func awaitSpooled(ctx context.Context, store string) {
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		spools, _ := filepath.Glob(filepath.Join(store, "cache", "remote", "spool-*"))
		for _, spool := range spools {
			if info, err := os.Stat(spool); err == nil && info.Size() > 1<<20 {
				return
			}
		}
	}
}
