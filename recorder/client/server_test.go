package client_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/client"
)

func TestOnlyPlainHTTPOffLoopbackIsExposed(t *testing.T) {
	for url, want := range map[string]bool{"http://box.test": true, "http://192.0.2.1:1": true, "https://box.test": false, "http://localhost:1": false, "http://[::1]:1": false} {
		c, err := client.Connect(client.Server{URL: url, Token: "t"}) // which sends nothing
		require.NoError(t, err)
		require.Equal(t, want, c.Exposed(), url)
	}
}

func TestAnotherKindOrVersionOfServerIsNamed(t *testing.T) {
	for protocol, want := range map[string]string{"": "not as `stepwind serve` does", "99": `speaks protocol "99" and this Stepwind speaks "1"`} {
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(api.ProtocolHeader, protocol) }))
		defer other.Close()
		c, err := client.Connect(client.Server{URL: other.URL, Token: "t"})
		require.NoError(t, err)
		_, err = c.Sessions(t.Context())
		require.ErrorContains(t, err, want)
	}
}
