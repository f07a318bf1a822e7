package api

import (
	"net/http"

	"github.com/stepwind/stepwind/sessions/jsonview"
)

// The routes that serve an agent's harness.
var (
	StateRoute = readOnly(Route[None, HarnessState]{http.MethodGet, "/v1/refs/{ref}/state"})
	ShownRoute = Route[Shown, None]{http.MethodPost, "/v1/refs/{ref}/shown"}
)

// HarnessState is a harness's state as of a step.
type HarnessState struct {
	// State is null if neither the step nor any before it came with one.
	State *jsonview.State `json:"state"`
}

// Shown is what the model was shown of a step, where that is not its raw output.
type Shown struct {
	Text string `json:"text"`
}
