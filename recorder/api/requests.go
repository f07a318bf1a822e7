// Package api is the recorder's vocabulary: its requests, replies and events,
// and the HTTP routes that carry them. Requests hold no host paths: clients
// read their own files and upload the bytes.
package api

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
	"github.com/stepwind/stepwind/vmm/guest"
)

// Defaults for what a request leaves out.
const (
	DefaultCPUs      = 2
	DefaultMemory    = 512 << 20
	DefaultDisk      = 2 << 30
	DefaultProcesses = 1024
	DefaultMaxOutput = guest.DefaultMaxOutput
	DefaultWorkDir   = "/workspace"
	DefaultTimeout   = 30 * time.Second
	// AutoBackend picks the strongest backend that can run.
	AutoBackend = "auto"
)

// NewSession asks for a session and its machine.
type NewSession struct {
	// Agent is a program to run inside the sandbox.
	Agent *NewAgent `json:"agent,omitempty"`
	// Name is made up from NamePrefix if it is empty.
	Name       string `json:"name,omitempty"`
	NamePrefix string `json:"name_prefix,omitempty"`
	Backend    string `json:"backend,omitempty"`
	// Image is "host", or an image that the store has, by ID or by the name it was added under.
	Image string `json:"image,omitempty"`
	// ImageName is what to call the image, if Image is an ID.
	ImageName string `json:"image_name,omitempty"`
	// Kernel is the ID of a kernel that the store knows. If empty, a virtual machine finds its own.
	Kernel string `json:"kernel,omitempty"`
	// Workspace is the ID of an upload to unpack in the working directory.
	Workspace string `json:"workspace,omitempty"`
	// WorkspaceBase supplies the files that the upload leaves out.
	WorkspaceBase *WorkspaceBase `json:"workspace_base,omitempty"`
	// Source describes the folder that the upload was made from. The sandbox gets a link from its dir to the
	// workspace. The recorder neither reads that path nor keeps it.
	Source *sessions.Source `json:"source,omitempty"`
	// SetupFiles maps absolute paths to the text of files to write in the sandbox, such as a package manager's settings.
	SetupFiles map[string]string `json:"setup_files,omitempty"`
	// SetupFilesID names another session's setup files, to which those are added.
	SetupFilesID string `json:"setup_files_id,omitempty"`

	CPUs        int      `json:"cpus,omitempty"`
	MemoryBytes int64    `json:"memory_bytes,omitempty"`
	DiskBytes   int64    `json:"disk_bytes,omitempty"`
	WorkDir     string   `json:"workdir,omitempty"`
	User        string   `json:"user,omitempty"`
	Env         []string `json:"env,omitempty"`
	// AddUser creates User, with a home, if the image lacks it, and lets it use sudo.
	AddUser bool `json:"add_user,omitempty"`
	// Secrets are variables, by name, whose values are redacted from what is recorded and masked in every view.
	Secrets map[string]string `json:"secrets,omitempty"`

	// Processes bounds processes and threads together, and MaxOutputBytes what is kept of each of a step's streams.
	Processes      int   `json:"processes,omitempty"`
	MaxOutputBytes int64 `json:"max_output_bytes,omitempty"`
	// AllowHosts lists what the sandbox may reach, such as pypi.org or *.npmjs.org. With none it has no network.
	AllowHosts []string `json:"allow_hosts,omitempty"`
	// Shared lists the directories whose files are in spaces of the recorder's shared database.
	Shared []sessions.SharedPath `json:"shared,omitempty"`

	Task   string            `json:"task,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// Paused holds the first call at a breakpoint.
	Paused bool `json:"paused,omitempty"`
}

// WorkspaceBase lets a new session take unchanged files from an earlier one's step 0.
type WorkspaceBase struct {
	// Step is that step's ID.
	Step string `json:"step"`
	// Kept is the ID of an upload that lists the files and directories to take, relative to the workspace, with a NUL between them.
	Kept string `json:"kept"`
}

// Exec is code to run as a step.
type Exec struct {
	// Lang is sh, python or node. Empty means sh.
	Lang string `json:"lang,omitempty"`
	Code string `json:"code"`
	// CodeBase64 stands in for code that is not UTF-8.
	CodeBase64 []byte `json:"code_base64,omitempty"`
	// Subshell keeps shell code from changing the directory and variables of later steps.
	Subshell bool `json:"subshell,omitempty"`
	// Cache reuses a stored step that ran this code after the same step, in a sandbox with the same settings, and succeeded.
	Cache bool `json:"cache,omitempty"`
	// TimeoutMS is DefaultTimeout if zero, and unlimited if negative.
	TimeoutMS int64 `json:"timeout_ms,omitempty"`
	// Agent is what the model had to do with the step.
	Agent jsonview.Agent `json:"agent,omitzero"`
	// State is the harness's own, as any JSON. Restore and Branch hand it back.
	State json.RawMessage `json:"state,omitempty"`
	Caller
}

// NewExec returns the request to run code. A zero timeout is unlimited.
func NewExec(lang, code string, timeout time.Duration) Exec {
	request := Exec{Lang: lang, TimeoutMS: -1}
	request.Code, request.CodeBase64 = jsonview.Text(code)
	if timeout > 0 {
		request.TimeoutMS = max(1, timeout.Milliseconds())
	}
	return request
}

// Source returns the code's exact bytes.
func (e Exec) Source() string {
	if e.CodeBase64 != nil {
		return string(e.CodeBase64)
	}
	return e.Code
}

// Check says why the request cannot be run, if it cannot.
func (e Exec) Check() error {
	switch source := e.Source(); {
	case !slices.Contains([]string{"", guest.Shell, guest.Python, guest.Node}, e.Lang):
		return sessions.Errorf(sessions.ErrInvalid, "there is no language %q: choose sh, python or node", e.Lang)
	case len(source) > sessions.MaxCommand:
		return sessions.Errorf(sessions.ErrInvalid, "the code is over the limit of %d MiB: copy it in with `stepwind put`, and run the file", sessions.MaxCommand>>20)
	case strings.Contains(source, "\x00"):
		return sessions.Errorf(sessions.ErrInvalid, "the code holds a NUL byte: is it a binary file, or UTF-16?")
	case len(e.State) > 0:
		return sessions.CheckState(e.State)
	}
	return nil
}

// Timeout returns the time allowed, which is zero if it is unlimited.
func (e Exec) Timeout() time.Duration {
	const year = 365 * 24 * time.Hour
	if e.TimeoutMS == 0 {
		return DefaultTimeout
	}
	return time.Duration(min(max(e.TimeoutMS, 0), year.Milliseconds())) * time.Millisecond
}

// Put copies an upload into a sandbox.
type Put struct {
	// Upload is the ID of a tar archive. Its root entry, ".", goes to Path.
	Upload string `json:"upload"`
	// Path may be relative to the workspace.
	Path string `json:"path"`
	// Name is used inside Path when the upload is one file and Path is a directory.
	Name string `json:"name,omitempty"`
	Caller
}

// Upload is a tar archive that the recorder holds for later requests.
type Upload struct {
	ID   string `json:"id"`
	Size int64  `json:"size"`
}

// Revive says how to bring a step's machine back.
type Revive struct {
	// FilesOnly boots a fresh machine with the step's files, and no memory or processes.
	FilesOnly bool `json:"files_only,omitempty"`
	// Backend moves the session to another backend, which needs FilesOnly.
	Backend string `json:"backend,omitempty"`
	// Trust allows a memory snapshot that came from another store.
	Trust bool `json:"trust,omitempty"`
}

// Prepared says whether a step's machine is waiting.
type Prepared struct {
	// Ready is false if the step has no memory of this store's own, or there is no room for another machine.
	Ready bool `json:"ready"`
}

// Restored says where a session is after a restore.
type Restored struct {
	Session string `json:"session"`
	Step    int    `json:"step"`
	// KeptAs is the session that holds the later steps, if there were any.
	KeptAs *string `json:"kept_as"`
	// FilesOnly is set if memory and processes did not come back.
	FilesOnly bool `json:"files_only"`
	// State is the harness's state as of the step, if there is any.
	State *jsonview.State `json:"state,omitempty"`
}

// Branch starts a session at a step.
type Branch struct {
	// Name is the next free NAME.N if it is empty.
	Name string `json:"name,omitempty"`
	// Shared adds to the shared paths that the branch inherits, or takes the place of one.
	Shared []sessions.SharedPath `json:"shared,omitempty"`
	// Experiment makes the branch a sample of the experiment with that ID. It is then labelled so, and writes to no shared space.
	Experiment string `json:"experiment,omitempty"`
	Changes
	Revive
}

// Trial is a command to run in a fork that is thrown away.
type Trial struct {
	Exec
	Puts []Put `json:"puts,omitempty"`
	// Network lets the fork reach the hosts that its session may.
	Network bool `json:"network,omitempty"`
	Revive
}

// Outcome is how a trial ended.
type Outcome struct {
	// ExitCode is null if the machine died.
	ExitCode    *int     `json:"exit_code"`
	TimedOut    bool     `json:"timed_out"`
	Interrupted bool     `json:"interrupted"`
	Stdout      string   `json:"stdout"`
	Stderr      string   `json:"stderr"`
	Truncated   bool     `json:"truncated"`
	DurationMS  int64    `json:"duration_ms"`
	Notices     []string `json:"notices"`
}

// Interrupted says what came of an interrupt.
type Interrupted struct {
	// Interrupted is false if no step was running.
	Interrupted bool `json:"interrupted"`
}

// Tag names a step.
type Tag struct {
	Name string `json:"name"`
}

// Note is a remark on a step.
type Note struct {
	Text string `json:"text"`
}

// Mark is a verdict on a session.
type Mark struct {
	// Verdict is "pass" or "fail".
	Verdict string   `json:"verdict"`
	Score   *float64 `json:"score,omitempty"`
}

// Status describes a running recorder.
type Status struct {
	PID      int       `json:"pid"`
	Machines []Machine `json:"machines"`
	// StoreFormat is the one that the recorder writes. Recorders of format 2 and earlier leave it out.
	StoreFormat int `json:"store_format,omitempty"`
}

// Machine is a session's live sandbox.
type Machine struct {
	SessionID string `json:"session_id"`
	// Running is the step under way, if there is one.
	Running *RunningStep `json:"running,omitempty"`
}

// RunningStep is a step that has started and is not yet recorded.
type RunningStep struct {
	Number  int       `json:"step"`
	Kind    string    `json:"kind"`
	Lang    string    `json:"lang,omitempty"`
	Command string    `json:"command"`
	Started time.Time `json:"started"`
}

// Listener hears what happens while a request is served. Any field may be nil.
type Listener struct {
	// Notice takes progress, and word of anything lost or weakened.
	Notice func(string)
	// Output takes a command's output as it comes. It must not keep the data.
	Output func(sessions.Chunk)
	// Held hears when the call stops at a breakpoint, and when it goes on.
	Held func(bool)
	// Progress hears of each run of a bisect's or a probe's check.
	Progress func(Progress)
}

// Say passes on a notice.
func (l Listener) Say(notice string) {
	if l.Notice != nil {
		l.Notice(notice)
	}
}

// Hold passes on word of a breakpoint.
func (l Listener) Hold(held bool) {
	if l.Held != nil {
		l.Held(held)
	}
}

// Report passes on progress.
func (l Listener) Report(progress Progress) {
	if l.Progress != nil {
		l.Progress(progress)
	}
}

// Print passes on output.
func (l Listener) Print(chunk sessions.Chunk) {
	if l.Output != nil {
		l.Output(chunk)
	}
}
