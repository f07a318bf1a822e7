package sessions

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/sessions/object"
)

// MaxSharedPaths bounds the shared paths of one session.
const MaxSharedPaths = 8

// SharedPath lays a space, whose files are in a database, over a directory of a sandbox.
type SharedPath struct {
	// Path is the directory. In a request it may be relative to the workspace.
	Path  string `json:"path"`
	Space string `json:"space"`
	// Mode is empty to read and write, "ro" only to read, or "private" for a copy that the session keeps to itself.
	Mode string `json:"mode,omitempty"`
}

// The modes of a shared path, besides the empty one.
const (
	SharedReadOnly = "ro"
	SharedPrivate  = "private"
)

// ParseSharedPath reads PATH=SPACE or PATH=SPACE:MODE.
func ParseSharedPath(text string) (SharedPath, error) {
	cut := strings.LastIndexByte(text, '=')
	if cut < 1 {
		return SharedPath{}, Errorf(ErrInvalid, "give a directory and a space, such as /workspace/memory=team")
	}
	space, mode, _ := strings.Cut(text[cut+1:], ":")
	return SharedPath{text[:cut], space, mode}, nil
}

func (p SharedPath) String() string { return strings.TrimSuffix(p.Path+"="+p.Space+":"+p.Mode, ":") }

// OverrideShared returns a session's shared paths with others added, or put in their place.
func OverrideShared(paths []SharedPath, workspace string, others []SharedPath) []SharedPath {
	var added []SharedPath
	paths = slices.Clone(paths)
	for _, other := range others {
		if other.Path = path.Clean(other.Path); !path.IsAbs(other.Path) {
			other.Path = path.Join(workspace, other.Path)
		}
		paths, added = slices.DeleteFunc(paths, func(p SharedPath) bool { return p.Path == other.Path }), append(added, other)
	}
	return append(paths, added...)
}

// Below returns a clean path as it would be if dir were the root, and whether it is in dir or is dir.
func Below(dir, name string) (string, bool) {
	rest, ok := strings.CutPrefix(name, strings.TrimSuffix(dir, "/"))
	return path.Join("/", rest), ok && (rest == "" || rest[0] == '/')
}

// SharedView is a space as one step saw it. The paths in its trees start at the space's root.
type SharedView struct {
	Path  string `cbor:"Path"`
	Space string `cbor:"Space"`
	// Version is the space's. Written is when that was made, in nanoseconds, which tells it from another database's.
	Version int64 `cbor:"Version,omitzero"`
	Written int64 `cbor:"Written,omitzero"`
	// Private is set if the files are the session's own, and Version only where they started from.
	Private bool      `cbor:"Private,omitzero"`
	Files   object.ID `cbor:"Files,omitzero"`
	// Seen has each file as the session last read or wrote it.
	Seen object.ID `cbor:"Seen,omitzero"`
}

// ViewOf returns the record's view of a space at a path, or else an empty one.
func (r Record) ViewOf(path, space string) (view SharedView, found bool) {
	for _, view := range r.Shared {
		if view.Path == path && view.Space == space {
			return view, true
		}
	}
	return SharedView{Path: path, Space: space}, false
}

// Use returns the view as a use of its whole directory.
func (v SharedView) Use() SharedUse {
	return SharedUse{Path: v.Path, Space: v.Space, Version: v.Version, Private: v.Private}
}

// SharedUse is the version of a shared file that a step read or wrote, or of a directory that it listed.
type SharedUse struct {
	Path    string `cbor:"Path"`
	Space   string `cbor:"Space"`
	Version int64  `cbor:"Version,omitzero"`
	Wrote   bool   `cbor:"Wrote,omitzero"`
	Private bool   `cbor:"Private,omitzero"`
}

// Label says which version it was.
func (u SharedUse) Label() string {
	if u.Private {
		return fmt.Sprintf("a private copy of %s, from version %d", u.Space, u.Version)
	}
	return fmt.Sprintf("%s, version %d", u.Space, u.Version)
}
