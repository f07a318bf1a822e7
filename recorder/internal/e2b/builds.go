package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/build"
	"github.com/stepwind/stepwind/recorder/internal/catalog"
	"github.com/stepwind/stepwind/sessions"
)

// UploadPath starts the URLs that a template's files are sent to. Each is its own key.
const UploadPath = "/template-files/"

const (
	// maxLogEntries and maxLogEntry bound a build's log. Its steps have all the output.
	maxLogEntries, maxLogEntry = 5000, 4096
	// buildKept is how long a build's log lasts after it has ended.
	buildKept = time.Hour
)

// templateBuild is a build that a client has asked for.
type templateBuild struct {
	catalog.Entry
	cpus, memoryMB int

	mu     sync.Mutex
	status string
	reason object
	log    []object
}

func (b *templateBuild) note(message string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.log) == maxLogEntries-1 {
		message = "the log ends here; the build's session has all the output"
	}
	if len(b.log) < maxLogEntries {
		b.log = append(b.log, object{"timestamp": time.Now().UTC(), "level": "info", "message": message[:min(len(message), maxLogEntry)]})
	}
}

func (v *server) routeBuilds() {
	handleJSON(v.control, "POST /v3/templates", v.requestBuild)
	handleJSON(v.control, "POST /v2/templates/{id}/builds/{build}", v.startBuild)
	handle(v.control, "GET /templates/{id}/builds/{build}/status", v.buildStatus)
	handle(v.control, "GET /templates/{id}/files/{hash}", func(w http.ResponseWriter, r *http.Request) error {
		hash := r.PathValue("hash")
		file, missing := v.openUploaded(hash)
		if missing == nil {
			defer file.Close()
		}
		at := url.URL{Scheme: cmp.Or(r.Header.Get("X-Forwarded-Proto"), "http"), Host: r.Host, Path: UploadPath + hash + "/" + v.token("upload", hash)}
		at.RawQuery = url.Values{"template": {r.PathValue("id")}}.Encode() // by which a gateway finds the recorder that builds it
		return reply(w, http.StatusCreated, object{"present": missing == nil, "url": at.String()})
	})
	handle(v.control, "PUT "+UploadPath+"{hash}/{token}", func(w http.ResponseWriter, r *http.Request) error {
		if !equal(r.PathValue("token"), v.token("upload", r.PathValue("hash"))) {
			return failure{http.StatusUnauthorized, "invalid signature"}
		}
		archive, err := build.Decompressed(r.Body)
		if err != nil {
			return invalid("the archive cannot be read: %w", err)
		}
		upload, err := v.Uploads.Add(http.MaxBytesReader(w, io.NopCloser(archive), 2*cmp.Or(v.Sandbox.DiskBytes, api.DefaultDisk)))
		if err != nil {
			return err
		}
		v.uploaded.Store(r.PathValue("hash"), upload.ID)
		return reply(w, http.StatusOK, nil)
	})
}

func (v *server) requestBuild(w http.ResponseWriter, _ *http.Request, body struct {
	Name, Alias        string
	Tags               []string
	CPUCount, MemoryMB int
}) error {
	name, tag := splitTag(cmp.Or(body.Name, body.Alias))
	if tag != "" || len(body.Tags) == 0 {
		body.Tags = append(body.Tags, cmp.Or(tag, defaultTag))
	}
	tags, err := plainTags(body.Tags)
	if err = cmp.Or(err, build.CheckName(name)); err != nil {
		return err
	}
	b := &templateBuild{Entry: catalog.Entry{Name: name, Tags: tags, BuildID: newUUID()}, cpus: body.CPUCount, memoryMB: body.MemoryMB, status: "waiting"}
	v.builds.Store(b.BuildID, b)
	return reply(w, http.StatusAccepted, object{"templateID": name, "buildID": b.BuildID, "public": false, "names": []string{name}, "aliases": []string{name}, "tags": tags})
}

func (v *server) findBuild(id string) (*templateBuild, error) {
	if b, ok := v.builds.Load(id); ok {
		return b.(*templateBuild), nil
	}
	entries, err := v.entries(func(e catalog.Entry) bool { return e.BuildID == id })
	if len(entries) > 0 {
		return &templateBuild{Entry: entries[0], status: "ready"}, nil
	}
	return nil, cmp.Or(err, notFound("build %.100q not found", id))
}

func (v *server) startBuild(w http.ResponseWriter, r *http.Request, body template) error {
	b, err := v.findBuild(r.PathValue("build"))
	if err = cmp.Or(err, refuseGiven(map[string]json.RawMessage{"a registry's credentials in a template (use `stepwind image add` first)": body.FromImageRegistry})); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.status != "waiting" {
		return sessions.Errorf(sessions.ErrConflict, "the build has been started already")
	}
	b.status = "building"
	v.Work.Go(func() {
		listener := api.Listener{Notice: b.note, Output: func(chunk sessions.Chunk) { b.note(strings.TrimRight(string(chunk.Data), "\n")) }}
		failedAt, err := v.build(v.Work.Context, b, body, listener)
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.status = "ready"; err != nil {
			b.status, b.reason = "error", object{"message": err.Error(), "step": failedAt}
		}
		time.AfterFunc(buildKept, func() { v.builds.Delete(b.BuildID) })
	})
	return reply(w, http.StatusAccepted, nil)
}

func (v *server) buildStatus(w http.ResponseWriter, r *http.Request) error {
	b, err := v.findBuild(r.PathValue("build"))
	if err != nil {
		return err
	}
	offset, _ := strconv.Atoi(r.URL.Query().Get("logsOffset")) // it is optional
	b.mu.Lock()
	status := object{
		"templateID": b.Name, "buildID": b.BuildID, "status": b.status, "logs": []string{},
		"logEntries": append([]object{}, b.log[min(max(offset, 0), len(b.log)):]...),
	}
	if b.reason != nil {
		status["reason"] = b.reason
	}
	b.mu.Unlock()
	return reply(w, http.StatusOK, status)
}

// build runs a template, and names the result. If it fails, failedAt is the step as the SDKs count them.
func (v *server) build(ctx context.Context, b *templateBuild, t template, listener api.Listener) (failedAt string, err error) {
	builder := &build.Builder{Sessions: v.Manager, Listener: listener, Name: b.Name, Sandbox: v.Sandbox, NoCache: t.Force}
	request := &builder.Sandbox
	request.User, request.AddUser, request.WorkDir = defaultUser, true, defaultHome
	request.CPUs, request.MemoryBytes = cmp.Or(b.cpus, request.CPUs), cmp.Or(int64(b.memoryMB)<<20, request.MemoryBytes)
	defer func() { err = errors.Join(err, builder.Close()) }()
	stage, err := v.firstStage(ctx, builder, t)
	if err != nil {
		return "base", err
	}
	listener.Say("recorded as " + stage.Session.Name)
	for i, instruction := range t.Steps {
		builder.NoCache = builder.NoCache || instruction.Force
		shown := strings.TrimSpace(instruction.Type + " " + strings.Join(instruction.Args, " "))
		listener.Say(shown)
		if err := v.carryOut(ctx, stage, instruction); err != nil {
			return strconv.Itoa(i + 1), fmt.Errorf("%.200s: %w", shown, err)
		}
	}
	if err := startServer(ctx, stage, t); err != nil {
		return "finalize", err
	}
	entry := stage.Entry()
	entry.Kind, entry.Name, entry.Tags, entry.BuildID = catalog.Template, b.Name, b.Tags, b.BuildID
	return "finalize", v.Publish(entry)
}
