// Package image prepares the read-only root file systems that sandboxes start from.
package image

// Host names the image that shows this machine's system directories.
const Host = "host"

// Image is a root file system that is ready to be mounted.
type Image struct {
	// Ref is what the user asked for: "host", a path or a registry reference.
	Ref string
	// ID identifies the contents. A file tree is a set of changes over one ID.
	ID string
	// Mounts make up the file system. The first is "/", and parents come before children.
	Mounts []Mount
	// Hidden lists guest paths that exist in a mount and must not be shown.
	Hidden []string
	// Drifts is set when the contents can change under the same ID.
	Drifts bool

	// Env, WorkDir and User are the image's defaults for commands. Each may be empty.
	Env     []string
	WorkDir string
	User    string

	// Warnings say what of the source could not be carried over. Show them to the user.
	Warnings []string

	// dir is the image's directory in the cache, which holds Mounts[0] and its index.
	dir string
	// hostRoot is where a drifting image looks for signs of change.
	hostRoot string
	// added is what a host image shows besides the system.
	added Additions
}

// Mount stacks host directories at one path in the guest.
type Mount struct {
	Point string
	// Dirs are absolute, topmost first. They hold no whiteouts and are never written.
	Dirs []string
}
