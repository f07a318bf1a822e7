// Package gvisorroot takes the guest from the directory that gVisor boots in to the sandbox's own files.
package gvisorroot

const (
	// FileSystem is the type under which gVisor's kernel offers the sandbox's files.
	FileSystem = "stepwind"
	// MountPoint is an empty directory in the one that gVisor boots in.
	MountPoint = "/sandbox"
)
