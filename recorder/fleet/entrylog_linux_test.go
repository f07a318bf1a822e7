package fleet_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"github.com/stretchr/testify/require"
)

// entryLog has the writes of live entries that the bucket accepted.
type entryLog struct {
	mu     sync.Mutex
	writes []entryWrite
}

type entryWrite struct {
	Name, Head string
	Steps      int
	Owner      struct{ ID string }
	// replaced and version are ETags.
	replaced, version string
}

func (l *entryLog) watch(w http.ResponseWriter, r *http.Request, server http.Handler) {
	if r.Method != http.MethodPut || !strings.HasSuffix(r.URL.Path, "@live") {
		server.ServeHTTP(w, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	// The write is seen through even if its recorder dies meanwhile.
	r = r.WithContext(context.WithoutCancel(r.Context()))
	r.Body = io.NopCloser(bytes.NewReader(body))
	reply := httptest.NewRecorder()
	server.ServeHTTP(reply, r)
	write := entryWrite{replaced: r.Header.Get("If-Match"), version: reply.Header().Get("ETag")}
	if decoder, _ := (cbor.DecOptions{ByteStringToString: cbor.ByteStringToStringAllowed}).DecMode(); reply.Code == http.StatusOK && decoder.Unmarshal(body, &write) == nil {
		l.mu.Lock()
		l.writes = append(l.writes, write)
		l.mu.Unlock()
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w)
}

// of tells who wrote a session's entries, for a failure's message.
func (l *entryLog) of(name string) (story string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, write := range l.writes {
		if write.Name == name {
			story += fmt.Sprintf("step %d by %q; ", write.Steps, write.Owner.ID)
		}
	}
	return story
}

// requireOneOwner checks that a session's entries form one chain, in which only its owner adds steps. It returns the number of moves.
func (l *entryLog) requireOneOwner(t *testing.T, name string, steps []string) (moves int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	after := map[string]entryWrite{}
	for _, write := range l.writes {
		if write.Name == name {
			require.NotContains(t, after, write.replaced, "two recorders replaced one entry of %s", name)
			after[write.replaced] = write
			require.Less(t, write.Steps, len(steps), "an uploaded step of %s is gone", name)
			require.Equal(t, steps[write.Steps], write.Head, "an uploaded step of %s is gone", name)
		}
	}
	last, chained := after[""], 1
	for next, ok := after[last.version]; ok; next, ok = after[last.version] {
		if next.Owner.ID != "" && next.Owner.ID != last.Owner.ID {
			require.Equal(t, last.Head, next.Head, "%s wrote steps of %s before it owned that", next.Owner.ID, name)
			moves++
		}
		last, chained = next, chained+1
	}
	require.Len(t, after, chained)
	return moves
}
