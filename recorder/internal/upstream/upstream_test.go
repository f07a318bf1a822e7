package upstream

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

const key = "made-up-key-0123456789"

func TestOnlyModelRoutesAreKnown(t *testing.T) {
	for _, target := range []string{"/v1/files", "/v1/messages/batches", "/v1/messages/../files", "/v1/responses/resp_1", "/v1/v1/messages"} {
		_, found := RouteOf(httptest.NewRequest(http.MethodPost, target, nil))
		require.False(t, found, target)
	}
	_, found := RouteOf(httptest.NewRequest(http.MethodDelete, "/v1/responses", nil))
	require.False(t, found)
}

func TestTheAddressIsChosenInOrder(t *testing.T) {
	agent := sessions.ResidentAgent{Kind: "claude", ModelURL: "http://recorded-flag", BaseURLs: map[string]string{api.Anthropic: "http://recorded-variable"}}
	access := api.ModelAccess{URL: "http://flag/", Vendors: map[string]api.Vendor{api.Anthropic: {BaseURL: "http://variable", Key: key}}}
	next := func(want string) {
		e, err := New(agent, access)
		require.NoError(t, err)
		require.Equal(t, want, e.vendors[api.Anthropic].BaseURL)
		require.Len(t, e.vendors, 1)
	}
	next("http://flag")
	access.URL = ""
	next("http://recorded-flag")
	agent.ModelURL = ""
	next("http://variable")
	access.Vendors[api.Anthropic] = api.Vendor{Key: key}
	next("http://recorded-variable")
	agent.BaseURLs = nil
	next("https://api.anthropic.com")

	_, err := New(agent, api.ModelAccess{})
	require.ErrorContains(t, err, "ANTHROPIC_API_KEY")
	for _, address := range []string{"localhost:80", "ftp://host", "http://me:hunter2@host", "http://host?key=hunter2"} {
		_, err = New(agent, api.ModelAccess{URL: address})
		require.ErrorIs(t, err, sessions.ErrInvalid)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestTheKeyGoesOutAndNeverComesBack(t *testing.T) {
	var seen []*http.Request
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen = append(seen, r)
		w.Header().Set("X-Echo", key)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(http.StatusTemporaryRedirect)
		_, _ = io.WriteString(w, "bad key "+key)
	}))
	defer model.Close()
	for _, each := range []struct {
		target, vendor string
		kind           api.KeyKind
		want           [4]string
	}{
		{"/v1/messages?beta=true", api.Anthropic, api.APIKey, [4]string{"/base/v1/messages?beta=true", key, "", "own"}},
		{"/messages", api.Anthropic, api.SubscriptionKey, [4]string{"/base/v1/messages", "", "Bearer " + key, "own," + subscriptionBeta}},
		{"/v1/responses", api.OpenAI, api.APIKey, [4]string{"/base/responses", "", "Bearer " + key, "own"}},
	} {
		seen = nil
		e, err := New(sessions.ResidentAgent{MaxCalls: 1}, api.ModelAccess{URL: model.URL + "/base", Vendors: map[string]api.Vendor{each.vendor: {Key: key, KeyKind: each.kind}}})
		require.NoError(t, err)
		from := httptest.NewRequest(http.MethodPost, each.target, nil)
		from.Header = http.Header{"Authorization": {"Bearer placeholder"}, "X-Api-Key": {"placeholder"}, "Anthropic-Beta": {"own"}}
		route, _ := RouteOf(from)
		response, err := e.Send(t.Context(), route, from, nil)
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, "[key] bad key [key]", response.Header.Get("X-Echo")+" "+string(e.HideKeys(body, true)))

		_, err = e.Send(t.Context(), route, from, nil)
		require.ErrorContains(t, err, "--max-calls")
		require.Len(t, seen, 1, "neither the redirect nor the call past the cap is made")
		header := seen[0].Header
		require.Equal(t, each.want, [4]string{seen[0].RequestURI, header.Get("X-Api-Key"), header.Get("Authorization"), header.Get("Anthropic-Beta")})
	}
}

func TestALaterClientChangesOnlyWhatItGives(t *testing.T) {
	agent := sessions.ResidentAgent{Kind: "claude", ModelURL: "http://first", MaxCalls: 1}
	e, err := New(agent, api.ModelAccess{Vendors: map[string]api.Vendor{api.Anthropic: {Key: key}}})
	require.NoError(t, err)
	e.calls.Add(1)
	same, err := e.With(agent, api.ModelAccess{})
	require.NoError(t, err)
	require.Equal(t, e, same)

	moved, err := e.With(agent, api.ModelAccess{URL: "http://second", MaxCalls: new(5)})
	require.NoError(t, err)
	require.Equal(t, api.Vendor{BaseURL: "http://second"}, moved.vendors[api.Anthropic], "one client's key does not go to another's address")
	require.Equal(t, []int64{0, 5}, []int64{moved.calls.Load(), moved.maxCalls})
	require.Equal(t, key, e.vendors[api.Anthropic].Key)
}
