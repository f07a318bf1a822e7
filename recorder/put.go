package recorder

import (
	"context"
	"io"
	"path"
	"strings"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

// slowestCopy, in bytes a second, sets how long a guest may take to unpack an archive.
const slowestCopy = 256 << 10

// Put copies an upload into a session's sandbox, as its next step. If the
// guest's file system refuses, the step is recorded with exit code 1.
func (r *Recorder) Put(ctx context.Context, session string, request api.Put, listener api.Listener) (sessions.Step, error) {
	if request.Path == "" || strings.Contains(request.Path, "\x00") {
		return sessions.Step{}, sessions.Errorf(sessions.ErrInvalid, "%q is not a path to put files at", request.Path)
	}
	c := call{Caller: request.Caller, path: request.Path, draft: sessions.Record{Kind: sessions.KindWrite, Command: "put " + request.Path}}
	c.options = checksumOf(request.Upload) + " " + request.Name
	archive, err := r.uploads.open(request.Upload)
	if c.invalid = err; err == nil {
		defer archive.Close()
	}
	c.act = func(_ context.Context, a *attempt) error {
		info, err := archive.Stat()
		if err != nil {
			return err
		}
		// Each run has a reader of its own, since a held call may be tried on a fork.
		written, err := a.extract(io.NewSectionReader(archive, 0, info.Size()), request)
		if err == nil {
			a.Command = "put " + written
		}
		return a.endFileStep(err)
	}
	return r.perform(ctx, session, c, listener)
}

// extract is not cancelled, as the guest would go on writing during the capture.
func (b *sandbox) extract(archive io.ReadSeeker, workspace string, request api.Put) (string, error) {
	size, err := archive.Seek(0, io.SeekEnd)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), silenceLimit+time.Duration(size/slowestCopy)*time.Second, errSilent)
	defer cancel()
	where := guest.Extraction{Path: request.Path, Name: path.Base(request.Name)}
	if !path.IsAbs(where.Path) {
		where.Path = workspace + "/" + where.Path // not joined, which would drop a final slash
	}
	return b.Guest().Extract(ctx, where, archive)
}

// unpack copies an upload into a machine outside any step.
func (r *Recorder) unpack(b *sandbox, workspace string, request api.Put) error {
	archive, err := r.uploads.open(request.Upload)
	if err != nil {
		return err
	}
	defer archive.Close()
	_, err = b.extract(archive, workspace, request)
	return err
}
