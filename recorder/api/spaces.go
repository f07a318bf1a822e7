package api

import (
	"net/http"

	"github.com/stepwind/stepwind/sessions/shared"
)

// The routes for the spaces behind shared paths.
var (
	// SpacesRoute lists the spaces that have ever been written.
	SpacesRoute = readOnly(Route[None, []shared.Summary]{http.MethodGet, "/v1/spaces"})
	// SpaceFilesRoute lists a space's files.
	SpaceFilesRoute = readOnly(Route[SpaceVersion, []shared.File]{http.MethodGet, "/v1/spaces/{space}/files"})
	// SpaceFileRoute returns one file of a space.
	SpaceFileRoute = readOnly(Route[SpaceRead, SpaceFile]{http.MethodGet, "/v1/spaces/{space}/file"})
	// SpaceLogRoute lists the changes to a space's files, the latest first.
	SpaceLogRoute = readOnly(Route[SpaceLog, []shared.File]{http.MethodGet, "/v1/spaces/{space}/log"})
	// SpacePutRoute writes files to a space, as one version.
	SpacePutRoute = Route[SpacePut, shared.Updated]{http.MethodPost, "/v1/spaces/{space}/put"}
	// SpaceRemoveRoute deletes a file or a directory from a space. Earlier versions keep it.
	SpaceRemoveRoute = Route[SpaceRemove, shared.Updated]{http.MethodPost, "/v1/spaces/{space}/remove"}
)

// SpaceVersion chooses a version of a space.
type SpaceVersion struct {
	// Version is the latest if it is left out.
	Version *int64 `json:"version,omitempty"`
}

// SpaceRead names a file of a space.
type SpaceRead struct {
	Path string `json:"path"`
	// Version is the latest if it is left out.
	Version *int64 `json:"version,omitempty"`
}

// SpaceFile is a file with its contents.
type SpaceFile struct {
	shared.File
	Text string `json:"content"`
	// Exact is there if the contents are not UTF-8.
	Exact []byte `json:"content_base64,omitempty"`
}

// SpaceLog chooses changes to list.
type SpaceLog struct {
	// Path is a file or a directory. It is the whole space if it is empty.
	Path string `json:"path,omitempty"`
	// Limit is 100 if it is left out.
	Limit int `json:"limit,omitempty"`
}

// SpacePut has the files of one version.
type SpacePut struct {
	Files []SpaceWrite `json:"files"`
	// Author is what the space's log shows.
	Author string `json:"author,omitempty"`
}

// SpaceWrite is a file to write.
type SpaceWrite struct {
	Path       string `json:"path"`
	Content    []byte `json:"content_base64"`
	Executable bool   `json:"executable,omitempty"`
}

// SpaceRemove names what to delete.
type SpaceRemove struct {
	// Path is / for every file.
	Path string `json:"path"`
	// Author is what the space's log shows.
	Author string `json:"author,omitempty"`
}
