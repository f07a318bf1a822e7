package api

import (
	"net/http"

	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/vmm/image"
)

// The routes for a store's images, snapshots and raw contents.
var (
	// ReaderRoute answers a front end on another host, in a binary form that is Stepwind's own. It never sends memory.
	ReaderRoute = readOnly(Route[Bytes, Bytes]{http.MethodPost, "/v1/reader"})
	// ImageDirRoute lists a directory of a session's image.
	ImageDirRoute = readOnly(Route[Path, []jsonview.Entry]{http.MethodGet, "/v1/sessions/{session}/image/dir"})
	// ImageFileRoute returns a file of a session's image. It honours Range headers.
	ImageFileRoute = readOnly(Route[Path, Bytes]{http.MethodGet, "/v1/sessions/{session}/image/file"})
	// ImagesRoute lists the store's images, the newest first.
	ImagesRoute = readOnly(Route[None, []image.Summary]{http.MethodGet, "/v1/images"})
	// RemoveImageRoute removes an image, by name or ID, unless a session or a machine needs it.
	RemoveImageRoute = Route[None, image.Summary]{http.MethodDelete, "/v1/images/{image}"}
	// SnapshotsRoute lists memory snapshots and what each costs, the oldest first.
	SnapshotsRoute = readOnly(Route[Snapshots, []store.SnapshotCost]{http.MethodGet, "/v1/snapshots"})
	// ImportRoute adds the sessions of an uploaded bundle.
	ImportRoute = Route[Import, Imported]{http.MethodPost, "/v1/imports"}
)

// Snapshots says whose snapshots to list.
type Snapshots struct {
	// Sessions means all of them if it is empty.
	Sessions []string `json:"session,omitempty"`
}

// Import names a bundle to import.
type Import struct {
	// Upload is the ID of an upload that is a bundle.
	Upload string `json:"upload"`
	// Name names the session. If there are several, it begins each name.
	Name   string            `json:"name,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// Trust vouches for its memory snapshots.
	Trust bool `json:"trust,omitempty"`
}

// Imported is what came of an import.
type Imported struct {
	Sessions []ImportedSession `json:"sessions"`
	Warnings []string          `json:"warnings"`
}

// ImportedSession adds what an import did to a session.
type ImportedSession struct {
	jsonview.Session
	Existed    bool `json:"existed"`
	StepsAdded int  `json:"steps_added"`
}
