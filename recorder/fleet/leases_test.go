package fleet_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordination "k8s.io/api/coordination/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// leaseServer stands in for the Kubernetes API in the quick tests, which must run without one. TestKubernetes uses the real thing.
type leaseServer struct {
	url string

	mu     sync.Mutex
	leases map[string]coordination.Lease
	// events has every change. A resource version counts them.
	events []leaseEvent
	cutOff map[string]bool
}

type leaseEvent struct {
	Type   string             `json:"type"`
	Object coordination.Lease `json:"object"`
}

func newLeaseServer(t testing.TB) *leaseServer {
	s := &leaseServer{leases: map[string]coordination.Lease{}, cutOff: map[string]bool{}}
	mux := http.NewServeMux()
	const path = "/{client}/apis/coordination.k8s.io/v1/namespaces/default/leases"
	mux.HandleFunc(path, s.serve)
	mux.HandleFunc(path+"/{name}", s.serve)
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.url = server.URL
	return s
}

// kubeconfig returns the path of one for a client.
func (s *leaseServer) kubeconfig(t testing.TB, client string) string {
	return writeKubeconfig(t, s.url+"/"+client, "")
}

func writeKubeconfig(t testing.TB, server, token string) string {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": "default"}}],
		"clusters": [{"name": "c", "cluster": {"server": %q, "insecure-skip-tls-verify": %t}}], "users": [{"name": "u", "user": {"token": %q}}]}`, server, token != "", token), 0o600))
	return path
}

func (s *leaseServer) setCutOff(cutOff bool, clients ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, client := range clients {
		s.cutOff[client] = cutOff
	}
}

// ownerOf returns the name of a session's recorder, or "".
func (s *leaseServer) ownerOf(session string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return ownerAmong(slices.Collect(maps.Values(s.leases)), session)
}

func ownerAmong(leases []coordination.Lease, session string) string {
	for _, l := range leases {
		if l.Annotations["stepwind/session"] == session {
			name, _, _ := strings.Cut(*l.Spec.HolderIdentity, "_")
			return name
		}
	}
	return ""
}

func (s *leaseServer) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if query := r.URL.Query(); query.Has("watch") && !query.Has("sendInitialEvents") {
		s.watch(r.Context(), w, query.Get("resourceVersion"))
		return
	}
	reply, status := s.apply(r)
	if reason, failed := reply.(meta.StatusReason); failed {
		reply = meta.Status{TypeMeta: meta.TypeMeta{Kind: "Status", APIVersion: "v1"}, Status: meta.StatusFailure, Reason: reason, Message: string(reason), Code: int32(status)}
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply)
}

func (s *leaseServer) apply(r *http.Request) (reply any, status int) {
	var body struct {
		coordination.Lease
		Preconditions *meta.Preconditions
	}
	_ = json.NewDecoder(r.Body).Decode(&body)
	s.mu.Lock()
	defer s.mu.Unlock()
	name := r.PathValue("name")
	old, exists := s.leases[cmp.Or(name, body.Name)]
	switch {
	case s.cutOff[r.PathValue("client")] || r.URL.Query().Has("watch"):
		return meta.StatusReasonBadRequest, http.StatusBadRequest
	case r.Method == http.MethodGet && name == "":
		return coordination.LeaseList{ListMeta: meta.ListMeta{ResourceVersion: fmt.Sprint(len(s.events) + 1)}, Items: slices.Collect(maps.Values(s.leases))}, http.StatusOK
	case r.Method == http.MethodPost && exists:
		return meta.StatusReasonAlreadyExists, http.StatusConflict
	case r.Method == http.MethodPost:
		body.UID = types.UID(fmt.Sprint("uid-", len(s.events)))
		return s.record("ADDED", body.Lease), http.StatusCreated
	case !exists:
		return meta.StatusReasonNotFound, http.StatusNotFound
	case r.Method == http.MethodGet:
		return old, http.StatusOK
	case r.Method == http.MethodPut && body.ResourceVersion == old.ResourceVersion:
		return s.record("MODIFIED", body.Lease), http.StatusOK
	case r.Method == http.MethodDelete && (body.Preconditions == nil || *body.Preconditions.ResourceVersion == old.ResourceVersion):
		defer delete(s.leases, name)
		return s.record("DELETED", old), http.StatusOK
	}
	return meta.StatusReasonConflict, http.StatusConflict
}

func (s *leaseServer) record(kind string, l coordination.Lease) coordination.Lease {
	l.Kind, l.APIVersion, l.ResourceVersion = "Lease", "coordination.k8s.io/v1", fmt.Sprint(len(s.events)+2)
	s.leases[l.Name], s.events = l, append(s.events, leaseEvent{kind, l})
	return l
}

func (s *leaseServer) watch(ctx context.Context, w http.ResponseWriter, version string) {
	var seen int
	_, _ = fmt.Sscan(version, &seen)
	for seen--; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		s.mu.Lock()
		events := s.events[seen:]
		s.mu.Unlock()
		for _, event := range events {
			_ = json.NewEncoder(w).Encode(event)
		}
		seen += len(events)
		_ = http.NewResponseController(w).Flush()
	}
}
