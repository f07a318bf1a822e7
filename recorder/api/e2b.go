package api

import "net/http"

// E2BRoute has the recorder serve E2B's API for as long as the connection lasts. It streams one notice, which is an ID.
// A request that has that ID in its E2BHeader is then one for E2B's API, whatever its path.
var E2BRoute = Route[E2B, None]{http.MethodPost, "/v1/e2b"}

// E2BHeader names the E2BRoute that a request belongs to.
const E2BHeader = "Stepwind-E2B"

// E2B is what an operator grants to the clients of E2B's API.
type E2B struct {
	// Key must come with their requests.
	Key string `json:"key"`
	// Domain ends the host names of sandboxes' ports.
	Domain string `json:"domain"`
	// Sandbox describes the default template. Its hosts are all that any sandbox or build may reach.
	Sandbox NewSession `json:"sandbox,omitzero"`
	// Pull lets a template's build fetch its image from a registry.
	Pull bool `json:"pull,omitempty"`
}
