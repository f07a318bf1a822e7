package e2b

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

type pathRequest struct {
	Path, Source, Destination string
	Depth                     int
}

func (v *server) routeFiles() {
	const service = "/filesystem.Filesystem/"
	handle(v.envd, "GET /files", download)
	handle(v.envd, "POST /files", upload)
	unary(v.envd, service+"Stat", func(c call, ctx context.Context, request pathRequest) (object, error) {
		found, err := c.look(ctx, "stat", guest.OpPathStat, c.pathRequest(request.Path))
		return object{"entry": entryJSON(found.Entry)}, err
	})
	unary(v.envd, service+"ListDir", func(c call, ctx context.Context, request pathRequest) (object, error) {
		what := c.pathRequest(request.Path)
		what.Depth = request.Depth
		found, err := c.look(ctx, "list", guest.OpPathList, what)
		entries := []object{}
		for _, entry := range found.Entries {
			entries = append(entries, entryJSON(entry))
		}
		return object{"entries": entries}, err
	})
	unary(v.envd, service+"MakeDir", func(c call, ctx context.Context, request pathRequest) (object, error) {
		return c.alter(ctx, "mkdir "+request.Path, guest.OpPathMkdir, c.pathRequest(request.Path))
	})
	unary(v.envd, service+"Move", func(c call, ctx context.Context, request pathRequest) (object, error) {
		what := guest.PathRequest{User: c.user, Path: request.Source, To: request.Destination}
		if what.Path == "" || what.To == "" {
			return nil, invalid("a move needs a source and a destination")
		}
		return c.alter(ctx, fmt.Sprintf("move %s to %s", what.Path, what.To), guest.OpPathMove, what)
	})
	unary(v.envd, service+"Remove", func(c call, ctx context.Context, request pathRequest) (object, error) {
		if request.Path == "" {
			return nil, invalid("give the path to remove")
		}
		_, err := c.alter(ctx, "remove "+request.Path, guest.OpPathRemove, c.pathRequest(request.Path))
		return nil, err
	})
}

func (c call) pathRequest(name string) guest.PathRequest {
	return guest.PathRequest{User: c.user, Path: cmp.Or(name, c.dir(""))}
}

var pathStatuses = map[guest.PathCause]int{
	guest.PathMissing: http.StatusNotFound, guest.PathExists: http.StatusConflict,
	guest.PathNoUser: http.StatusUnauthorized, guest.PathNoSpace: http.StatusInsufficientStorage,
}

func statusOfPath(err error) (int, bool) {
	if refusal, ok := errors.AsType[*guest.PathError](err); ok {
		return cmp.Or(pathStatuses[refusal.Cause], http.StatusBadRequest), true
	}
	return 0, false
}

// endStep makes a refusal the step's result.
func endStep(a *step.Attempt, err error) error {
	if _, refused := statusOfPath(err); refused {
		err = &guest.FileError{Message: err.Error()}
	}
	return a.EndFileStep(err)
}

func entryJSON(entry guest.Entry) object {
	info := object{
		"name": path.Base(entry.Path), "path": entry.Path, "type": "FILE_TYPE_FILE", "size": entry.Size, "mode": entry.Mode.Perm(),
		"permissions": entry.Mode.String(), "owner": entry.Owner, "group": entry.Group, "modifiedTime": time.Unix(0, entry.Modified).UTC(),
	}
	if entry.IsDir {
		info["type"] = "FILE_TYPE_DIRECTORY"
	}
	if entry.Mode.Type() == fs.ModeSymlink {
		info["symlinkTarget"] = entry.Target
	}
	if len(entry.Metadata) > 0 {
		info["metadata"] = entry.Metadata
	}
	return info
}

// look reads something, and records that as a step which shares its parent's snapshot.
func (c call) look(ctx context.Context, verb, op string, what guest.PathRequest) (found guest.PathReply, refusal error) {
	var read step.Call
	read.Kind, read.Command = sessions.KindRead, fmt.Sprintf("%s %.4096s", verb, what.Path)
	read.Begin = func(decided step.Call, m *machine.Machine) error {
		limit, cancel := machine.FileContext(0)
		defer cancel()
		read.Decision = decided.Decision
		found, refusal = m.Guest().Path(limit, op, what)
		if _, refused := statusOfPath(refusal); refused {
			return nil
		}
		return refusal
	}
	if _, err := c.perform(ctx, read); err != nil {
		return found, err
	}
	read.SharesSnapshot, read.FollowsSnapshot = true, true
	read.Run = func(_ context.Context, a *step.Attempt) error {
		if refusal == nil {
			describe(a, verb, found)
		}
		return endStep(a, refusal)
	}
	_, err := c.Record(context.WithoutCancel(ctx), c.name, api.Listener{}, read.Draft)
	return found, cmp.Or(err, refusal)
}

// describe gives a read's step its output.
func describe(a *step.Attempt, verb string, found guest.PathReply) {
	var text bytes.Buffer
	if verb == "stat" {
		found.Entries = []guest.Entry{found.Entry}
	}
	for _, entry := range found.Entries {
		fmt.Fprintf(&text, "%s %s %d %s\n", entry.Mode, entry.Owner, entry.Size, strings.ReplaceAll(entry.Path, "\n", `\n`))
	}
	if verb != "read" {
		a.Print(sessions.Stdout, text.Bytes())
		return
	}
	a.Command = "read " + found.Entry.Path[:min(len(found.Entry.Path), guest.MaxTextLength)]
	whole := len(found.Data) < guest.ReadPiece
	if bytes.ContainsRune(found.Data, 0) || whole && !utf8.Valid(found.Data) {
		a.Notices = append(a.Notices, fmt.Sprintf("the file's %d bytes are not text, so they are not shown", found.Entry.Size))
		return
	}
	if a.Print(sessions.Stdout, found.Data); !whole && found.Entry.Size > guest.ReadPiece {
		a.Take(guest.Output{Cut: found.Entry.Size - guest.ReadPiece})
	}
}

// change records a step that changes files, and returns the guest's refusal if there is one.
func (c call) change(ctx context.Context, command string, size int64, do func(context.Context, *step.Attempt) error) (refusal error) {
	var write step.Call
	write.Kind, write.Command = sessions.KindWrite, fmt.Sprintf("%.8192s", command)
	write.Run = func(_ context.Context, a *step.Attempt) error {
		limit, cancel := machine.FileContext(size)
		defer cancel()
		refusal = do(limit, a)
		return endStep(a, refusal)
	}
	made, err := c.perform(ctx, write)
	if err == nil && made.ExitCode == nil {
		err = errors.New(strings.Join(made.Notices, "; "))
	}
	return cmp.Or(err, refusal)
}

func (c call) alter(ctx context.Context, command, op string, what guest.PathRequest) (object, error) {
	var altered guest.PathReply
	err := c.change(ctx, command, 0, func(ctx context.Context, a *step.Attempt) (err error) {
		altered, err = a.Machine.Guest().Path(ctx, op, what)
		return err
	})
	return object{"entry": entryJSON(altered.Entry)}, err
}

func download(w http.ResponseWriter, r *http.Request) error {
	ctx, c := r.Context(), callOf(r.Context())
	what := c.pathRequest(r.URL.Query().Get("path"))
	piece, err := c.look(ctx, "read", guest.OpPathRead, what)
	if err != nil {
		return err
	}
	m, err := c.machine(ctx)
	if err != nil {
		return err
	}
	defer m.Keep()()
	// The file is the guest's, so no browser may take it for a page.
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	for {
		if _, err = w.Write(piece.Data); err == nil && len(piece.Data) < guest.ReadPiece {
			return nil
		}
		if what.Offset += guest.ReadPiece; err == nil {
			piece, err = m.Guest.Path(ctx, guest.OpPathRead, what)
		}
		if err != nil {
			panic(http.ErrAbortHandler) // or part of the file would pass for all of it
		}
	}
}

// received is a file on its way in.
type received struct {
	name       string
	start, end int64
}

func upload(w http.ResponseWriter, r *http.Request) error {
	c, metadata := callOf(r.Context()), map[string]string{}
	for header := range r.Header {
		if key, ok := strings.CutPrefix(strings.ToLower(header), "x-metadata-"); ok {
			metadata[key] = r.Header.Get(header)
		}
	}
	// It all arrives first, so that a slow client does not hold up the session.
	spool, err := c.Uploads.Spool(strings.NewReader(""))
	if err != nil {
		return err
	}
	defer spool.Close()
	var files []received
	var size int64
	if err := eachFile(r, func(name string, content io.Reader) error {
		room := c.session.Config.Disk - size
		n, err := io.Copy(spool, io.LimitReader(content, room+1))
		if n > room {
			return failure{http.StatusInsufficientStorage, "the upload is larger than the sandbox's disk"}
		} else if name == "" || len(files) == guest.MaxEntries {
			return invalid("an upload has up to %d files, each with a path", guest.MaxEntries)
		}
		files, size = append(files, received{name, size, size + n}), size+n
		return err
	}); err != nil {
		return err
	}
	command := func(first string) string {
		if len(files) > 1 {
			return fmt.Sprintf("write %s and %d more", first, len(files)-1)
		}
		return "write " + first
	}
	if len(files) == 0 {
		return reply(w, http.StatusOK, []object{})
	}
	var written []object
	if err := c.change(r.Context(), command(files[0].name), size, func(ctx context.Context, a *step.Attempt) error {
		written = nil
		for i, file := range files {
			what := guest.PathRequest{User: c.user, Path: file.name, Metadata: metadata}
			entry, err := a.Machine.Guest().WritePath(ctx, what, io.NewSectionReader(spool, file.start, file.end-file.start))
			if err != nil {
				return err
			}
			info := object{"name": path.Base(entry.Path), "path": entry.Path, "type": "file"}
			if written = append(written, info); len(entry.Metadata) > 0 {
				info["metadata"] = entry.Metadata
			}
			if i == 0 {
				a.Command = fmt.Sprintf("%.8192s", command(entry.Path))
			}
		}
		return nil
	}); err != nil {
		return err
	}
	return reply(w, http.StatusOK, written)
}

// eachFile reads an upload, which is a form of files or the bytes of one.
func eachFile(r *http.Request, take func(name string, content io.Reader) error) (err error) {
	if r.Header.Get("Content-Encoding") == "gzip" {
		if r.Body, err = gzip.NewReader(r.Body); err != nil {
			return invalid("the upload is not in gzip: %w", err)
		}
	}
	name := r.URL.Query().Get("path")
	form, err := r.MultipartReader()
	if errors.Is(err, http.ErrNotMultipart) {
		return take(name, r.Body)
	}
	for err == nil {
		part, err := form.NextPart()
		if errors.Is(err, io.EOF) && errors.Unwrap(err) == nil { // a form that is cut short wraps it
			return nil
		} else if err != nil {
			return invalid("the upload cannot be read: %w", err)
		}
		// FileName would drop the directories.
		_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		if part.FormName() != "file" {
			continue
		}
		if err := take(cmp.Or(name, disposition["filename"]), part); err != nil {
			return err
		}
	}
	return invalid("the upload cannot be read: %w", err)
}
