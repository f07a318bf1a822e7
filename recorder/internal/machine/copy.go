package machine

import (
	"context"
	"io"
	"path"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/shared"
	"github.com/stepwind/stepwind/sessions/tree"
	"github.com/stepwind/stepwind/vmm/guest"
)

// slowestCopy, in bytes a second, sets how long a guest may take to take in files.
const slowestCopy = 256 << 10

// FileContext bounds a call that moves so many bytes to or from the guest. No
// caller can cancel it, as the guest would go on writing during the capture.
func FileContext(bytes int64) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(context.Background(), silenceLimit+time.Duration(bytes/slowestCopy)*time.Second, ErrSilent)
}

// Extract unpacks an archive in the machine, and returns the path of its root.
func (m *Machine) Extract(archive io.ReadSeeker, request api.Put) (string, error) {
	size, err := archive.Seek(0, io.SeekEnd)
	if err != nil {
		return "", err
	}
	ctx, cancel := FileContext(size)
	defer cancel()
	where := guest.Extraction{Path: request.Path, Name: path.Base(request.Name)}
	if !path.IsAbs(where.Path) {
		where.Path = m.Config.WorkDir + "/" + where.Path // not joined, which would drop a final slash
	}
	return m.Guest().Extract(ctx, where, archive)
}

// CopyShared makes the machine's read-only copies of shared paths equal to these views.
func (m *Machine) CopyShared(objects object.Getter, views []sessions.SharedView) error {
	ctx, cancel := FileContext(shared.MaxSpaceSize)
	defer cancel()
	var copies []guest.Copy
	for _, view := range views {
		copies = append(copies, guest.Copy{Dir: view.Path, Stamp: view.Files.String(), Files: func() (files []guest.CopiedFile, err error) {
			for entry, err := range tree.Open(objects, view.Files).Walk("/") {
				if err != nil {
					return nil, err
				}
				file := entry.File
				files = append(files, guest.CopiedFile{
					Path: entry.Path[1:], FileStamp: guest.FileStamp{Hash: file.Content.Root, Mode: file.Mode, ModTime: file.ModTime},
					Content: func() ([]byte, error) { return blob.Read(objects, file.Content, shared.MaxFileSize) },
				})
			}
			return files, nil
		}})
	}
	return m.Guest().SetCopies(ctx, copies)
}
