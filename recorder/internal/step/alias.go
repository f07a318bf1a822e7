package step

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"path"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

// linkToWorkspace makes the path that the workspace has on its user's machine lead to the copy, since virtual
// environments and build caches hold that path.
func (a *Attempt) linkToWorkspace(alias string) error {
	alias = path.Clean(alias)
	if !path.IsAbs(alias) || alias == a.Dir {
		return nil
	}
	// A link inside the workspace would be taken for one of the project's files.
	if _, inside := sessions.Below(a.Dir, alias); !inside {
		var link bytes.Buffer
		archive := tar.NewWriter(&link)
		if err := errors.Join(archive.WriteHeader(&tar.Header{Name: ".", Typeflag: tar.TypeSymlink, Linkname: a.Dir}), archive.Close()); err != nil {
			return err
		}
		_, err := a.Machine.Extract(bytes.NewReader(link.Bytes()), api.Put{Path: alias})
		if !errors.As(err, new(*guest.FileError)) {
			return err
		}
	}
	a.listener.Say(fmt.Sprintf("the sandbox has its own use for %s, so that path does not lead to the workspace; if the project needs it to, pass `--workdir %[1]s`", alias))
	return nil
}
