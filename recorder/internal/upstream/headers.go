package upstream

import (
	"bytes"
	"net/http"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
)

// subscriptionBeta is the flag that Anthropic wants with a subscription's token.
const subscriptionBeta = "oauth-2025-04-20"

// Local models take any word for a key, and such a word may well be part of what a
// model writes. So a key is hidden only if it has this many bytes.
const (
	shortestKeyInError = 8
	shortestKeyInReply = 20
)

var (
	// ofConnection are the headers that describe one hop.
	ofConnection = []string{"Connection", "Keep-Alive", "Te", "Trailer", "Transfer-Encoding", "Upgrade", "Content-Length", "Accept-Encoding", "Expect"}
	// ofCaller are those by which an agent could pass for someone else, or ask a gateway for another route.
	ofCaller = []string{
		"Authorization", "X-Api-Key", "Api-Key", "Cookie", "Proxy-Authorization", "Forwarded", "X-Forwarded-For", "X-Forwarded-Host",
		"X-Http-Method", "X-Http-Method-Override", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url",
	}
)

func without(header http.Header, lists ...[]string) http.Header {
	header = header.Clone()
	for _, list := range lists {
		for _, name := range list {
			header.Del(name)
		}
	}
	return header
}

func requestHeader(from http.Header, name string, vendor api.Vendor) http.Header {
	header := without(from, ofConnection, ofCaller)
	switch {
	case vendor.Key == "":
	case name == api.Anthropic && (vendor.KeyKind == "" || vendor.KeyKind == api.APIKey):
		header.Set("X-Api-Key", vendor.Key)
	default:
		header.Set("Authorization", "Bearer "+vendor.Key)
	}
	// The agent may have been started with another kind of key.
	if betas := strings.Join(header.Values("Anthropic-Beta"), ","); name == api.Anthropic && vendor.KeyKind == api.SubscriptionKey && !strings.Contains(betas, subscriptionBeta) {
		header.Set("Anthropic-Beta", strings.TrimPrefix(betas+","+subscriptionBeta, ","))
	}
	for field, value := range vendor.Headers {
		header.Set(field, value)
	}
	return header
}

func (e *Endpoint) responseHeader(from http.Header) http.Header {
	header := without(from, ofConnection, []string{"Set-Cookie"})
	for _, values := range header {
		for i, value := range values {
			values[i] = string(e.HideKeys([]byte(value), true))
		}
	}
	return header
}

// Keys returns the keys that are too long to be in a project's files by chance.
func Keys(access api.ModelAccess) (keys []string) {
	for _, name := range VendorsOf("") {
		if key := access.Vendors[name].Key; len(key) >= shortestKeyInReply {
			keys = append(keys, key)
		}
	}
	return keys
}

// HideKeys takes the keys out of something that a server sent, as some repeat the one that they refuse.
func (e *Endpoint) HideKeys(data []byte, isError bool) []byte {
	shortest := shortestKeyInReply
	if isError {
		shortest = shortestKeyInError
	}
	for _, vendor := range e.vendors {
		if len(vendor.Key) >= shortest && bytes.Contains(data, []byte(vendor.Key)) {
			data = bytes.ReplaceAll(data, []byte(vendor.Key), []byte("[key]"))
		}
	}
	return data
}
