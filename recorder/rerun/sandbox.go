package rerun

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/vmm/image"
)

// Setup is the sandbox that a run got.
type Setup struct {
	Name    string   `json:"-"`
	Backend string   `json:"backend"`
	Image   string   `json:"image"`
	WorkDir string   `json:"workdir"`
	Env     []string `json:"env"`
	// TimeoutMS is the limit on each command that names none of its own, or zero.
	TimeoutMS int64 `json:"timeout_ms"`
	// Workspace is the local directory that was copied in, if any.
	Workspace string `json:"workspace,omitempty"`
	// From is the ref of the step that the run branched from, if it did.
	From string `json:"from,omitempty"`
	// Steps counts the steps to run.
	Steps int `json:"-"`
}

func (p *plan) setup(session sessions.Session) Setup {
	session.MaskText()
	config := session.Config
	setup := Setup{
		Name: session.Name, Backend: config.Backend, Image: config.Image, WorkDir: config.WorkDir, Env: jsonview.List(config.Env),
		TimeoutMS: p.timeout().Milliseconds(), Workspace: p.Local.Workspace, Steps: len(p.items),
	}
	if p.fork != nil {
		setup.From = p.fork.String()
	}
	return setup
}

// timeoutLabel carries a transcript's limit over to its reruns, and so to theirs.
const timeoutLabel = "timeout"

func (p *plan) timeout() time.Duration {
	named, _ := time.ParseDuration(p.source.Labels[timeoutLabel])
	if p.source.Origin != nil {
		named = p.source.Origin.Timeout
	}
	return cmp.Or(p.Timeout, max(named, 0), DefaultTimeout)
}

func (p *plan) changesSandbox() bool {
	s := p.Sandbox
	return p.Local.Image+p.Local.Kernel+p.Local.Workspace+s.WorkDir+s.User != "" || len(s.Env)+len(s.Labels)+len(s.Secrets)+len(p.Local.Secrets) > 0 || s.CPUs != 0 || s.MemoryBytes != 0 || s.DiskBytes != 0
}

// needsProfile reports whether the run is in a benchmark's image, whose profile picks the task's environment.
func (p *plan) needsProfile(session sessions.Session) bool {
	return p.fork == nil && p.source.Origin != nil && p.source.Config.Image != "" && session.Config.Image != image.Host
}

func (r Runner) start(ctx context.Context, p *plan, name string) (sessions.Session, error) {
	begin := r.boot
	if p.fork != nil {
		begin = r.branch
	}
	started, err := begin(ctx, p, name)
	if err != nil {
		return sessions.Session{}, err
	}
	return r.Reader.Session(started.ID)
}

func (r Runner) branch(ctx context.Context, p *plan, name string) (jsonview.Session, error) {
	how := api.Revive{Trust: p.Trust}
	if backend := p.Sandbox.Backend; backend != api.AutoBackend && backend != p.source.Config.Backend {
		how.Backend = backend
	}
	if how.FilesOnly = p.FilesOnly || how.Backend != "" || p.fork.Step.Snapshot == sessions.SnapshotFiles; how.FilesOnly && p.fork.Step.Number > 0 {
		p.Listener.Say(fmt.Sprintf("starting from the files of %s, without its processes or shell variables", p.fork))
	}
	return r.Client.Branch(ctx, p.fork.String(), api.Branch{Name: name, Shared: p.shared(), Revive: how}, p.Listener)
}

func (r Runner) boot(ctx context.Context, p *plan, name string) (jsonview.Session, error) {
	request, local, was := p.request(name), p.Local, p.source.Config
	local.Secrets = slices.Concat(was.Secrets, local.Secrets)
	if local.Workspace == "" {
		upload, err := r.uploadStartingFiles(ctx, p)
		if err != nil {
			return jsonview.Session{}, err
		}
		if upload.ID != "" {
			defer r.Client.DeleteUpload(upload)
		}
		request.Workspace, request.Source = upload.ID, p.source.Source
	}
	switch {
	case local.Image != "":
	case was.ImageID != "":
		request.Image, request.ImageName = was.ImageID, was.Image
	case was.Image != "":
		const advice = "pass --image with a copy of it, or --image host"
		if !isRegistryName(was.Image) {
			return jsonview.Session{}, invalid("the transcript names the image %q, which is not a name in a registry: %s", was.Image, advice)
		}
		p.Listener.Say("the transcript names the image " + was.Image)
		if r.Images != nil {
			if _, err := r.Images.Resolve(ctx, was.Image, p.Listener.Notice); err != nil {
				return jsonview.Session{}, fmt.Errorf("%w; %s", err, advice)
			}
		}
		local.Image = was.Image
	}
	return r.Client.NewFrom(ctx, local, request, p.Listener)
}

// request lays the options over what the source says of its sandbox.
func (p *plan) request(name string) api.NewSession {
	request, was := p.Sandbox, p.source.Config
	request.Name, request.NamePrefix, request.Task = name, p.source.Name, cmp.Or(request.Task, p.source.Task)
	request.User, request.CPUs = cmp.Or(request.User, was.User), cmp.Or(request.CPUs, was.CPUs)
	request.MemoryBytes, request.DiskBytes = cmp.Or(request.MemoryBytes, was.Memory), cmp.Or(request.DiskBytes, was.Disk)
	request.Processes, request.MaxOutputBytes = cmp.Or(request.Processes, was.Processes), cmp.Or(request.MaxOutputBytes, was.MaxOutput)
	request.AllowHosts = slices.Concat(was.AllowHosts, request.AllowHosts)
	request.Shared, request.SetupFilesID = p.shared(), was.SetupFiles
	if request.Env = slices.Concat(was.Env, request.Env); path.IsAbs(was.WorkDir) {
		request.WorkDir = cmp.Or(request.WorkDir, was.WorkDir)
	}
	request.Labels = map[string]string{}
	maps.Copy(request.Labels, p.source.Labels)
	if request.Labels["rerun"] = p.source.Name; p.timeout() != DefaultTimeout && p.timeout() > 0 {
		request.Labels[timeoutLabel] = p.timeout().String()
	}
	maps.Copy(request.Labels, p.Sandbox.Labels)
	return request
}

// shared keeps the run's writes out of the source's spaces, unless the options name them again.
func (p *plan) shared() []sessions.SharedPath {
	paths := slices.Clone(p.source.Config.Shared)
	for i := range paths {
		paths[i].Mode = cmp.Or(paths[i].Mode, sessions.SharedPrivate)
	}
	return sessions.OverrideShared(paths, cmp.Or(p.Sandbox.WorkDir, p.source.Config.WorkDir), p.Sandbox.Shared)
}

// uploadStartingFiles sends the source's workspace exactly as it was at step 0. The upload has no ID if there was none.
func (r Runner) uploadStartingFiles(ctx context.Context, p *plan) (none api.Upload, err error) {
	start, err := sessions.Resolve(r.Reader, p.source.Ref(0))
	if err != nil || !start.Step.HasFiles {
		return none, err
	}
	start.Step.Shared = nil // they are not the workspace's own
	view, err := files.Open(r.Reader, nil, start)
	if err != nil {
		return none, err
	}
	workspace := p.source.Config.WorkDir
	if _, err := view.Stat(workspace); err != nil {
		return none, nil //nolint:nilerr // nothing was put there
	}
	dir, err := os.MkdirTemp("", "stepwind-rerun-")
	if err != nil {
		return none, err
	}
	defer os.RemoveAll(dir)
	if _, err := view.Export(ctx, workspace, dir, true); err != nil {
		return none, err
	}
	return r.Client.UploadPath(ctx, dir, p.Listener)
}

var registryName = regexp.MustCompile(`^[a-zA-Z0-9][\w.:@/-]*$`)

// isRegistryName keeps a transcript, which is not trusted, from picking one of this machine's directories as its image.
func isRegistryName(ref string) bool {
	for end := len(ref); end > 0; end = strings.LastIndex(ref[:end], ":") {
		if _, err := os.Lstat(ref[:end]); err == nil {
			return false
		}
	}
	return registryName.MatchString(ref)
}
