// Package upstream sends an agent's model calls on to the model. It is the only
// code that holds a key, and it calls only model routes, at the configured address.
package upstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/conversation/protocol"
)

// Route is a call that an agent may make. All are POSTs.
type Route struct {
	vendor string
	// path follows the vendor's base URL.
	path string
	// Protocol is nil if the call is no part of a conversation.
	Protocol protocol.Protocol
}

var routes = map[string]Route{
	"/messages":              {api.Anthropic, "/v1/messages", protocol.Messages},
	"/messages/count_tokens": {api.Anthropic, "/v1/messages/count_tokens", nil},
	"/responses":             {api.OpenAI, "/responses", protocol.Responses},
	"/responses/compact":     {api.OpenAI, "/responses/compact", protocol.Responses},
	"/chat/completions":      {api.OpenAI, "/chat/completions", protocol.Chat},
}

// RouteOf finds a request's route. Clients differ on whether /v1 belongs to the base URL, so it is optional.
func RouteOf(request *http.Request) (Route, bool) {
	route, found := routes[strings.TrimPrefix(request.URL.Path, "/v1")]
	return route, found && request.Method == http.MethodPost
}

// VendorsOf lists the vendors that a kind of agent may call.
func VendorsOf(kind string) []string {
	switch kind {
	case "claude":
		return []string{api.Anthropic}
	case "codex":
		return []string{api.OpenAI}
	}
	return []string{api.Anthropic, api.OpenAI}
}

var noKey = map[string]string{
	api.Anthropic: "there is no key for Anthropic: set ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN, or for a subscription put the output of `claude setup-token` in CLAUDE_CODE_OAUTH_TOKEN",
	api.OpenAI:    "there is no key for OpenAI: set OPENAI_API_KEY or CODEX_API_KEY, or for a ChatGPT workspace CODEX_ACCESS_TOKEN",
}

// Refusal is the error for a call that was not sent, and that no retry will help.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Endpoint makes the calls of one run of an agent.
type Endpoint struct {
	vendors  map[string]api.Vendor
	maxCalls int64
	calls    *atomic.Int64
}

// client follows no redirect, which would take the key to another address.
var client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// New settles where each vendor's calls go. A vendor's own address is used only with a key for it.
func New(agent sessions.ResidentAgent, access api.ModelAccess) (*Endpoint, error) {
	blank := Endpoint{vendors: map[string]api.Vendor{}, maxCalls: int64(agent.MaxCalls), calls: new(atomic.Int64)}
	return blank.With(agent, access)
}

// With returns an endpoint that has the keys, the address and the cap that an access gives, and otherwise this one's.
func (e Endpoint) With(agent sessions.ResidentAgent, access api.ModelAccess) (*Endpoint, error) {
	e.vendors = maps.Clone(e.vendors)
	if access.MaxCalls != nil {
		e.maxCalls, e.calls = int64(*access.MaxCalls), new(atomic.Int64)
	}
	if e.maxCalls < 0 {
		return nil, sessions.Errorf(sessions.ErrInvalid, "the cap on model calls cannot be negative")
	}
	for _, name := range VendorsOf(agent.Kind) {
		vendor := access.Vendors[name]
		if _, settled := e.vendors[name]; settled && vendor.Key == "" && access.URL == "" {
			continue
		}
		vendor.BaseURL = strings.TrimRight(cmp.Or(access.URL, agent.ModelURL, vendor.BaseURL, agent.BaseURLs[name], ownAddress(name, vendor)), "/")
		if vendor.BaseURL == "" && agent.Kind != "" {
			return nil, sessions.Errorf(sessions.ErrInvalid, "%s; a stored login is never read, and a model that needs no key takes --model-url", noKey[name])
		} else if vendor.BaseURL == "" {
			continue
		}
		if err := CheckURL(vendor.BaseURL); err != nil {
			return nil, err
		}
		if !httpguts.ValidHeaderFieldValue(vendor.Key) {
			return nil, sessions.Errorf(sessions.ErrInvalid, "the key for %s holds a line break or a control character", name)
		}
		e.vendors[name] = vendor
	}
	return &e, nil
}

func ownAddress(name string, vendor api.Vendor) string {
	switch {
	case vendor.Key == "":
		return ""
	case name == api.Anthropic:
		return "https://api.anthropic.com"
	case vendor.KeyKind == api.SubscriptionKey:
		return "https://chatgpt.com/backend-api/codex"
	}
	return "https://api.openai.com/v1"
}

// CheckURL says why an address cannot be a model's. Its error never repeats a password.
func CheckURL(address string) error {
	parsed, err := url.Parse(address)
	switch {
	case err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		return sessions.Errorf(sessions.ErrInvalid, "the model's address must be an http or https URL, such as http://127.0.0.1:8080")
	case parsed.User != nil || parsed.RawQuery != "" || parsed.Fragment != "":
		return sessions.Errorf(sessions.ErrInvalid, "the model's address is stored with the session, so it may hold no password or query: put the key in its own variable")
	}
	return nil
}

// Send makes a call with the headers and the query of the agent's request. The caller closes the body.
func (e *Endpoint) Send(ctx context.Context, route Route, from *http.Request, body []byte) (*http.Response, error) {
	vendor, found := e.vendors[route.vendor]
	if !found {
		return nil, Refusal(noKey[route.vendor] + "; then attach again")
	}
	if e.calls.Add(1) > e.maxCalls && e.maxCalls > 0 {
		return nil, Refusal(fmt.Sprintf("this run has made the %d model calls that --max-calls allows; attach or retry with that flag for more", e.maxCalls))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, vendor.BaseURL+route.path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery, request.Header = from.URL.RawQuery, requestHeader(from.Header, route.vendor, vendor)
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("the model at %s cannot be reached: %w", vendor.BaseURL, failure.Err)
	}
	response.Header = e.responseHeader(response.Header)
	return response, nil
}

// OutOfCalls reports whether a call has been refused for being over the cap.
func (e *Endpoint) OutOfCalls() bool { return e.maxCalls > 0 && e.calls.Load() > e.maxCalls }
