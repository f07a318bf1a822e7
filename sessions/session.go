// Package sessions is Stepwind's data model: sessions, their steps, and the
// refs that name them. Front ends read all of it through a Reader. The
// subpackage store keeps it on disk.
package sessions

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Session is a name that points at a head step.
type Session struct {
	ID   string
	Name string
	// Head is the ID of the last step, and Steps is its number.
	Head  string
	Steps int
	// LastExit is the head's exit code, if it has one.
	LastExit *int
	// Parent is the ID of the session that this one left after step Fork.
	Parent string
	Fork   int
	// Bytes counts what this session's own steps added to the store.
	Bytes            int64
	Created, Updated time.Time

	Details
}

// Details are the parts of a session that its users set.
type Details struct {
	Config  Config            `cbor:"Config"`
	Task    string            `cbor:"Task,omitzero"`
	Labels  map[string]string `cbor:"Labels,omitzero"`
	Verdict *Verdict          `cbor:"Verdict,omitzero"`
	// Ending is read through Session.Ended.
	Ending Ending `cbor:"Ending,omitzero"`
	// Origin is set if the session was imported from a transcript.
	Origin *Origin `cbor:"Origin,omitzero"`
	// SharedAs is the ID that the session had in the store it came from, if it came from one.
	SharedAs string `cbor:"SharedAs,omitzero"`
	// PulledAs is the name by which a pull finds the session, if that was taken when it arrived.
	PulledAs string `cbor:"PulledAs,omitzero"`
	// Source is set if the workspace was copied from a folder of the host.
	Source *Source `cbor:"Source,omitzero"`
	// Sandbox is set if the session, or one that it branched from, was started through E2B's API.
	Sandbox *Sandbox `cbor:"Sandbox,omitzero"`
	// Loss says what went with a fleet's recorder, until the session's client has been told.
	Loss string `cbor:"Loss,omitzero"`
}

// Source says where a session's workspace was copied from.
type Source struct {
	// Dir is the folder's absolute path. It is empty unless the folder is on the store's own host, and never travels to another store.
	Dir string `cbor:"Dir,omitzero" json:"dir,omitempty"`
	// Prefix is the folder's place in its git repository, such as "services/api/". It is empty at the top, and outside any.
	Prefix string `cbor:"Prefix,omitzero" json:"prefix,omitempty"`
	// Ignore holds the ignore patterns that applied to the folder from outside it, written as if at the repository's top.
	Ignore []string `cbor:"Ignore,omitzero" json:"ignore,omitempty"`
}

// Config describes a session's sandbox. Backend is empty if it never had one.
type Config struct {
	Backend string `cbor:"Backend,omitzero"`
	// Image is the name that the user gave, and ImageID what it stood for.
	Image   string `cbor:"Image,omitzero"`
	ImageID string `cbor:"ImageID,omitzero"`
	CPUs    int    `cbor:"CPUs,omitzero"`
	// Memory and Disk are in bytes.
	Memory int64 `cbor:"Memory,omitzero"`
	Disk   int64 `cbor:"Disk,omitzero"`
	// Processes bounds processes and threads together, and MaxOutput the bytes kept of each of a step's streams.
	Processes int   `cbor:"Processes,omitzero"`
	MaxOutput int64 `cbor:"MaxOutput,omitzero"`
	// AllowHosts lists what the sandbox may reach. With none it has no network.
	AllowHosts []string `cbor:"AllowHosts,omitzero"`
	// Shared lists the directories whose files are in the shared database.
	Shared []SharedPath `cbor:"Shared,omitzero"`
	// WorkDir is the workspace: the directory that the session starts in.
	WorkDir string `cbor:"WorkDir,omitzero"`
	User    string `cbor:"User,omitzero"`
	// AddUser has the guest create User if the image lacks it, and let it use sudo.
	AddUser bool `cbor:"AddUser,omitzero"`
	// Env holds KEY=VALUE pairs.
	Env []string `cbor:"Env,omitzero"`
	// Secrets names the variables whose values are kept apart, under SecretsKey.
	Secrets    []string `cbor:"Secrets,omitzero"`
	SecretsKey string   `cbor:"SecretsKey,omitzero"`
	// SetupFiles identifies files that the recorder writes in the sandbox, in the store that recorded the session.
	SetupFiles string `cbor:"SetupFiles,omitzero"`
	// Revised is set if a branch changed the hosts, variables or secrets, so that a snapshot may have earlier ones.
	Revised bool `cbor:"Revised,omitzero"`
	// Kernel identifies the kernel that the user chose, if any, in the store that recorded the session.
	Kernel string `cbor:"Kernel,omitzero"`
	// Agent is set if an agent's own program runs in the sandbox.
	Agent *ResidentAgent `cbor:"Agent,omitzero"`
}

// Verdict is someone's judgement of a session as a whole.
type Verdict struct {
	Pass  bool     `cbor:"Pass"`
	Score *float64 `cbor:"Score,omitzero"`
	// Step is the number of the head that was marked. A grader's verdict has none.
	Step *int `cbor:"Step,omitzero"`
	// Tests is set if a grader named the tests that failed.
	Tests *Tests `cbor:"Tests,omitzero"`
}

// JudgedStep returns the number of the step that the verdict is about: the head, unless steps have followed the mark.
func (s Session) JudgedStep() int {
	if s.Verdict != nil && s.Verdict.Step != nil {
		return *s.Verdict.Step
	}
	return s.Steps
}

func (v Verdict) String() string {
	if v.Pass {
		return "pass"
	}
	return "fail"
}

// MaxNameLength bounds the names of sessions and tags, in bytes.
const MaxNameLength = 128

// CheckName says why name cannot name a session, if it cannot.
func CheckName(name string) error { return checkWord("session name", name) }

// CheckTag says why tag cannot name a step, if it cannot.
func CheckTag(tag string) error {
	if _, err := strconv.Atoi(tag); err == nil || tag != "" && strings.Trim(tag, "0123456789") == "" {
		return Errorf(ErrInvalid, "tag %q is a number, which would be read as a step; start it with a letter", tag)
	}
	return checkWord("tag", tag)
}

func checkWord(what, word string) error {
	var problem string
	switch {
	case word == "":
		return Errorf(ErrInvalid, "the %s is empty", what)
	case len(word) > MaxNameLength:
		return Errorf(ErrInvalid, "the %s is %d bytes long; the limit is %d", what, len(word), MaxNameLength)
	case strings.ContainsAny(word, "@/"):
		problem = "may not hold @ or /"
	case word[0] == '-':
		problem = "may not start with -"
	case word == "." || word == "..":
		problem = "would be taken for a directory"
	case !utf8.ValidString(word) || strings.ContainsFunc(word, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }):
		problem = "may not hold spaces or control characters"
	default:
		return nil
	}
	return Errorf(ErrInvalid, "%s %q %s", what, word, problem)
}

// Matches reports whether the session has every wanted value, as a label or
// else as its name, backend, image, verdict or ending. The last two may be "none".
func (s Session) Matches(wanted map[string]string) bool {
	own := map[string]string{"name": s.Name, "backend": s.Config.Backend, "image": s.Config.Image, "ending": string(s.Ended().Kind)}
	if s.Verdict != nil {
		own["verdict"] = s.Verdict.String()
	}
	for key, want := range wanted {
		value, labelled := s.Labels[key]
		if !labelled {
			value = own[key]
		}
		if value == "" && want == "none" && (key == "verdict" || key == "ending") {
			continue
		}
		if value != want {
			return false
		}
	}
	return true
}

// Ref returns the ref of one of the session's steps.
func (s Session) Ref(step int) string { return fmt.Sprintf("%s@%d", s.Name, step) }
