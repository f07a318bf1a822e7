package vmm

import "os"

// ImageViewer is a Machine that reads its image straight from the host. It goes on seeing a file that it has in use
// after the host has replaced it, so only the machine can say which version that is.
type ImageViewer interface {
	// ViewImage opens the root of the image as the machine sees it. It is of use only until the machine ends.
	ViewImage() (*os.Root, error)
}
