package e2b

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/catalog"
	"github.com/stepwind/stepwind/sessions"
)

const (
	// envdVersion tells clients which features they may use.
	envdVersion = "0.6.4"
	defaultUser = "user"
	defaultHome = "/home/" + defaultUser
	maxTimeout  = 365 * 24 * time.Hour
	pageSize    = 100

	namePrefix     = "e2b"
	nameRandomness = 17
)

type newSandbox struct {
	TemplateID string
	timeout
	CPUCount, MemoryMB int
	AutoPause          bool
	AutoPauseMemory    *bool
	AutoResume         struct{ Enabled bool }
	Metadata, EnvVars  map[string]string
	Network            network
	AllowInternet      *bool `json:"allow_internet_access"`

	IAM, VolumeMounts, PausedRetentionSeconds json.RawMessage
}

// timeout is part of several requests. It is in seconds.
type timeout struct{ Timeout *int64 }

func (t timeout) duration() time.Duration {
	if t.Timeout == nil {
		return defaultTimeout
	}
	return time.Duration(min(max(*t.Timeout, 0), int64(maxTimeout/time.Second))) * time.Second
}

type keepMemory struct{ Memory *bool }

func (k keepMemory) wanted() bool { return k.Memory == nil || *k.Memory }

// handleSandbox adds a route about one sandbox, which must be running or paused.
func handleSandbox[Body any](v *server, pattern string, serve func(http.ResponseWriter, *http.Request, call, Body) error) {
	handleJSON(v.control, pattern, func(w http.ResponseWriter, r *http.Request, body Body) error {
		sb, found, err := v.find(r.PathValue("id"))
		if err == nil && r.Method == http.MethodPost && slices.Contains([]string{"pause", "snapshots", "fork"}, path.Base(r.URL.Path)) {
			err = v.reportLoss(found, notCarriedOut)
		}
		if err != nil {
			return err
		}
		return serve(w, r, call{sandbox: sb, session: found}, body)
	})
}

// whileRunning is change for what a paused sandbox refuses.
func (sb *sandbox) whileRunning(do func() error) error {
	return sb.change(func(now sessions.Session) error {
		if now.Sandbox.State != sessions.SandboxRunning {
			return sessions.Errorf(sessions.ErrConflict, "the sandbox %s is paused", sb.name)
		}
		return do()
	})
}

func noContent(w http.ResponseWriter, err error) error {
	if err != nil {
		return err
	}
	return reply(w, http.StatusNoContent, nil)
}

func (v *server) routeSandboxes() {
	for _, prefix := range []string{"", "/v2"} {
		handleJSON(v.control, "POST "+prefix+"/sandboxes", func(w http.ResponseWriter, r *http.Request, body newSandbox) error {
			made, err := v.create(r.Context(), body)
			if err != nil {
				return err
			}
			return reply(w, http.StatusCreated, v.connection(r, made))
		})
		handle(v.control, "GET "+prefix+"/sandboxes", func(w http.ResponseWriter, r *http.Request) error { return List(w, r, v.Store.Sessions) })
		handleSandbox(v, "POST "+prefix+"/sandboxes/{id}/connect", v.connect)
	}
	handleSandbox(v, "POST /sandboxes/{id}/resume", v.connect)
	handleSandbox(v, "GET /sandboxes/{id}/metrics", metrics)
	handleSandbox(v, "GET /sandboxes/{id}", func(w http.ResponseWriter, r *http.Request, c call, _ struct{}) error {
		info := infoOf(c.session)
		maps.Copy(info, v.connection(r, c.session))
		return reply(w, http.StatusOK, info)
	})
	handleSandbox(v, "DELETE /sandboxes/{id}", func(w http.ResponseWriter, _ *http.Request, c call, _ struct{}) error {
		return noContent(w, c.sandbox.change(func(now sessions.Session) error {
			loss := v.reportLoss(now, "the sandbox has now been killed")
			return cmp.Or(c.endLocked(sessions.SandboxKilled, true), loss)
		}))
	})
	handleSandbox(v, "POST /sandboxes/{id}/pause", func(w http.ResponseWriter, _ *http.Request, c call, body keepMemory) error {
		return noContent(w, c.whileRunning(func() error { return c.endLocked(sessions.SandboxPaused, body.wanted()) }))
	})
	handleSandbox(v, "POST /sandboxes/{id}/timeout", func(w http.ResponseWriter, _ *http.Request, c call, body timeout) error {
		return noContent(w, c.whileRunning(func() error {
			_, err := c.runUntil(time.Now().Add(body.duration()))
			return err
		}))
	})
	handleSandbox(v, "PUT /sandboxes/{id}/network", func(w http.ResponseWriter, r *http.Request, c call, body network) error {
		hosts, err := v.hosts(body)
		if err != nil {
			return err
		}
		return noContent(w, v.SetHosts(r.Context(), c.name, hosts))
	})
}

// checkRoom refuses a sandbox that could only wait, as no machine can be stopped to make way for it.
func (s *Service) checkRoom() error {
	busy := 0
	for _, known := range s.sandboxes.Range {
		sb := known.(*sandbox)
		sb.mu.Lock()
		if slices.ContainsFunc(sb.processes, func(p *process) bool { return p.recorded && !p.hasExited() }) {
			busy++
		}
		sb.mu.Unlock()
	}
	if busy >= s.Pool.Size() {
		return failure{http.StatusTooManyRequests, fmt.Sprintf("the maximum number of concurrent sandboxes with background commands, %d, has been reached; STEPWIND_MAX_MACHINES sets it", busy)}
	}
	return nil
}

func (v *server) create(ctx context.Context, body newSandbox) (made sessions.Session, err error) {
	body.Network.AllowInternetAccess = body.AllowInternet
	hosts, hostsErr := v.hosts(body.Network)
	env, envErr := pairs(body.EnvVars)
	refused := refuseGiven(map[string]json.RawMessage{"IAM tokens": body.IAM, "volumes": body.VolumeMounts, "a retention for paused sandboxes": body.PausedRetentionSeconds})
	from, fromErr := v.findTemplate(cmp.Or(body.TemplateID, "base"))
	if err := cmp.Or(hostsErr, envErr, refused, fromErr); err != nil {
		return made, err
	}
	state := sessions.Sandbox{
		Template: cmp.Or(body.TemplateID, "base"), AutoResume: body.AutoResume.Enabled, MaskHost: body.Network.MaskRequestHost,
		PrivatePorts: body.Network.AllowPublicTraffic != nil && !*body.Network.AllowPublicTraffic,
		Defaults:     sessions.SandboxDefaults{User: from.User, Dir: from.Dir},
	}
	if body.AutoPause {
		state.AutoPause = map[bool]string{true: "memory", false: "files"}[keepMemory{body.AutoPauseMemory}.wanted()]
	}
	changes := api.Changes{CPUs: body.CPUCount, MemoryBytes: int64(body.MemoryMB) << 20, AllowHosts: hosts, Env: env}
	return v.start(ctx, from, state, body.duration(), body.Metadata, changes)
}

// start makes a session for a sandbox: a new one on an image, or else a branch.
func (v *server) start(ctx context.Context, from catalog.Entry, state sessions.Sandbox, lasts time.Duration, metadata map[string]string, changes api.Changes) (made sessions.Session, err error) {
	if err := v.checkRoom(); err != nil {
		return made, err
	}
	// The name is a label in host names, and all that guards the sandbox's public ports.
	state.Name, state.State = namePrefix+strings.ToLower(rand.Text()[:nameRandomness]), sessions.SandboxRunning
	request, labels := v.Sandbox, map[string]string{}
	maps.Copy(labels, request.Labels)
	maps.Copy(labels, metadata)
	amend := func(d *sessions.Details) {
		if d.Sandbox != nil && from.Kind != catalog.Template {
			state.Defaults = d.Sandbox.Defaults
		} else if from.Kind == "" && from.Step != "" {
			state.Defaults.Dir = d.Config.WorkDir
		}
		state.Ends, d.Sandbox = time.Now().Add(lasts), &state
	}
	if from.Kind == catalog.Image {
		if from.Name != "" {
			request.Image, request.ImageName = from.Name, ""
		}
		request.Name, request.Labels, request.User, request.AddUser, request.WorkDir = state.Name, labels, defaultUser, true, cmp.Or(from.Dir, defaultHome)
		request.CPUs, request.MemoryBytes = cmp.Or(changes.CPUs, request.CPUs), cmp.Or(changes.MemoryBytes, request.MemoryBytes)
		request.AllowHosts, request.Env = changes.AllowHosts, slices.Concat(request.Env, changes.Env)
		made, err = v.NewWith(ctx, request, api.Listener{}, amend)
	} else {
		if from.Kind == catalog.Template {
			changes.Env = slices.Concat(request.Env, from.Env, changes.Env)
		}
		changes.NoNetwork, changes.Secrets, changes.SetupFiles = true, request.Secrets, request.SetupFiles
		branch := api.Branch{Name: state.Name, Changes: changes, Revive: api.Revive{FilesOnly: from.FilesOnly}}
		made, err = v.BranchWith(ctx, from.Step, branch, api.Listener{}, func(d *sessions.Details) {
			secrets := v.Keyring.Of(sessions.Session{Details: *d})
			for key, value := range labels {
				labels[key] = secrets.Redact(value)
			}
			d.Labels = labels
			amend(d)
		})
	}
	if err != nil {
		return made, err
	}
	// Starting may have used up a short timeout.
	sb := &sandbox{Service: v.Service, name: made.Name, watchers: map[string]*watcher{}}
	v.sandboxes.Store(made.Name, sb)
	if time.Until(state.Ends) < lasts-lasts/20 {
		made, err = sb.runUntil(time.Now().Add(lasts))
	} else {
		sb.expireAt(state.Ends)
	}
	if err == nil && from.Kind != catalog.Image {
		_, err = sb.machine(ctx) // to follow the commands that it has inherited
	}
	return made, err
}

// connection is what a client needs to reach inside a sandbox.
func (v *server) connection(r *http.Request, s sessions.Session) object {
	domain := v.Domain
	if port := (&url.URL{Host: r.Host}).Port(); port != "" {
		domain += ":" + port
	}
	return object{
		"templateID": s.Sandbox.Template, "sandboxID": s.Name, "clientID": "stepwind", "envdVersion": envdVersion, "domain": domain,
		"envdAccessToken": v.token("access", s.Name), "trafficAccessToken": v.token("traffic", s.Name),
	}
}

func infoOf(s sessions.Session) object {
	s.MaskText()
	metadata, onTimeout := map[string]string{}, "kill"
	if maps.Copy(metadata, s.Labels); s.Sandbox.AutoPause != "" {
		onTimeout = "pause"
	}
	return object{
		"templateID": s.Sandbox.Template, "alias": s.Sandbox.Template, "sandboxID": s.Name, "clientID": "stepwind", "envdVersion": envdVersion,
		"startedAt": s.Created.UTC(), "endAt": s.Sandbox.Ends.UTC(), "state": s.Sandbox.State, "metadata": metadata,
		"cpuCount": s.Config.CPUs, "memoryMB": s.Config.Memory >> 20, "diskSizeMB": s.Config.Disk >> 20, "pausedRetentionSeconds": nil, "expiresAt": nil,
		"allowInternetAccess": len(s.Config.AllowHosts) > 0, "lifecycle": object{"autoResume": s.Sandbox.AutoResume, "onTimeout": onTimeout},
		"network": object{"allowPublicTraffic": !s.Sandbox.PrivatePorts, "allowOut": append([]string{}, s.Config.AllowHosts...), "denyOut": []string{allTraffic}},
	}
}

func (v *server) connect(w http.ResponseWriter, r *http.Request, c call, body struct {
	timeout
	keepMemory
	CPUCount, MemoryMB int
}) error {
	status := http.StatusOK
	if body.CPUCount != 0 || body.MemoryMB != 0 {
		return unsupported("resizing a sandbox")
	}
	if err := v.checkGrant(c.session); err != nil {
		return err
	}
	if c.session.Sandbox.State == sessions.SandboxPaused {
		if status = http.StatusCreated; !body.wanted() {
			if err := v.StopFilesOnly(r.Context(), c.name); err != nil {
				return err
			}
		}
	}
	connected, err := c.connect(r.Context(), body.duration())
	if err != nil {
		return err
	}
	return reply(w, status, v.connection(r, connected))
}

// List answers a request for the sandboxes. It may fail only before it writes.
func List(w http.ResponseWriter, r *http.Request, listSessions func() ([]sessions.Session, error)) error {
	query := r.URL.Query()
	metadata, err := url.ParseQuery(query.Get("metadata"))
	var after time.Time
	if err == nil && query.Has("startedAfter") {
		after, err = time.Parse(time.RFC3339Nano, query.Get("startedAfter"))
	}
	if err != nil {
		return invalid("the filter cannot be read: %w", err)
	}
	states := cmp.Or(strings.Join(query["state"], ","), map[bool]string{true: "running,paused", false: "running"}[strings.HasPrefix(r.URL.Path, "/v2")])
	all, err := listSessions()
	if err != nil {
		return err
	}
	listed := map[string]object{}
	for _, s := range all {
		if s.Sandbox = sandboxOf(s); s.Sandbox != nil && s.Sandbox.State != sessions.SandboxKilled && strings.Contains(states, string(s.Sandbox.State)) &&
			!s.Created.Before(after) && cmp.Or(query.Get("template"), s.Sandbox.Template) == s.Sandbox.Template && hasLabels(s, metadata) {
			listed[fmt.Sprintf("%020d%s", s.Created.UnixNano(), s.Name)] = infoOf(s)
		}
	}
	return replyWithPage(w, r, listed)
}

// hasLabels takes metadata that the SDKs have escaped twice.
func hasLabels(s sessions.Session, metadata url.Values) bool {
	unescape := func(text string) string {
		plain, _ := url.PathUnescape(text) // empty if it was escaped only once
		return cmp.Or(plain, text)
	}
	for key := range metadata {
		if value, has := s.Labels[unescape(key)]; !has || value != unescape(metadata.Get(key)) {
			return false
		}
	}
	return true
}

// replyWithPage sends some of a list, in the order of its keys. A page's token is the last key before it.
func replyWithPage(w http.ResponseWriter, r *http.Request, items map[string]object) error {
	query, keys := r.URL.Query(), slices.Sorted(maps.Keys(items))
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(pageSize)))
	if err != nil || limit < 1 {
		return invalid("the limit must be a number above zero")
	}
	token, ascending := query.Get("nextToken"), query.Get("order") == "asc"
	if !ascending {
		slices.Reverse(keys)
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return token != "" && (key == token || key < token == ascending) })
	if len(keys) > limit {
		keys = keys[:limit]
		w.Header().Set("X-Next-Token", keys[limit-1])
	}
	page := []object{}
	for _, key := range keys {
		page = append(page, items[key])
	}
	return reply(w, http.StatusOK, page)
}
