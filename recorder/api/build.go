package api

import "net/http"

// BuildRoute builds an image from a Dockerfile, by running it as a recorded session.
var BuildRoute = Route[Build, Built]{http.MethodPost, "/v1/images/build"}

// Build asks for an image.
type Build struct {
	// Name is what later requests call the image.
	Name string `json:"name"`
	// Dockerfile is its text, and Context the ID of an upload with the files that it copies.
	Dockerfile string `json:"dockerfile"`
	Context    string `json:"context,omitempty"`
	// Args gives values to ARG instructions, and Target names the stage to build in place of the last.
	Args   map[string]string `json:"args,omitempty"`
	Target string            `json:"target,omitempty"`
	// Images maps the names in FROM to the store's IDs. A name that is left out must be one that the store has.
	Images map[string]string `json:"images,omitempty"`
	// NoCache runs every instruction, even if its step is stored.
	NoCache bool `json:"no_cache,omitempty"`
	// Sandbox gives the build's backend, limits and hosts.
	Sandbox NewSession `json:"sandbox,omitzero"`
}

// Built describes a finished build.
type Built struct {
	Name string `json:"name"`
	// Session recorded the last stage, and Head is its last step's ID.
	Session string      `json:"session"`
	Head    string      `json:"head"`
	Steps   []BuildStep `json:"steps"`
}

// BuildStep is an instruction that made a step.
type BuildStep struct {
	Ref     string `json:"ref"`
	ID      string `json:"id"`
	Command string `json:"command"`
	// Cached is set if the step was reused, and not run.
	Cached bool `json:"cached"`
}
