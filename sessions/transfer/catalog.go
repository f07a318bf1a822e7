// Package transfer moves sessions between stores, whatever carries them.
//
// What travels is a catalog, which lists sessions and their steps, and the
// objects that those refer to. Prepare chooses them. Import trusts none of it:
// it verifies everything before it stores anything.
package transfer

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
)

// Limits on one transfer.
const (
	// MaxCatalog is in bytes. It holds commands and reasoning, but no output or files.
	MaxCatalog  = 256 << 20
	MaxSessions = 10_000

	maxDetails     = 16 << 20
	maxAnnotations = 10_000
	maxParts       = 64
)

// catalog lists a session after those that it refers to, and a step after its parent.
type catalog struct {
	Sessions []listedSession `cbor:"Sessions"`
	Steps    []listedStep    `cbor:"Steps"`
}

type listedSession struct {
	ID      string           `cbor:"ID"`
	Name    string           `cbor:"Name"`
	Head    string           `cbor:"Head"`
	Parent  string           `cbor:"Parent,omitzero"`
	Fork    int              `cbor:"Fork,omitzero"`
	Created time.Time        `cbor:"Created"`
	Details sessions.Details `cbor:"Details"`
}

type listedStep struct {
	// Record is the encoded record, whose hash is the step's ID.
	Record []byte          `cbor:"Record"`
	Tags   []string        `cbor:"Tags,omitzero"`
	Notes  []sessions.Note `cbor:"Notes,omitzero"`
	Shown  *string         `cbor:"Shown,omitzero"`
	// Snapshot is left out unless memory travels.
	Snapshot *sessions.Snapshot `cbor:"Snapshot,omitzero"`

	// Only a Sender sets these. Pending says that the memory is to follow, and Lost why it is not.
	Pending bool        `cbor:"Pending,omitzero"`
	Lost    string      `cbor:"Lost,omitzero"`
	Keys    []store.Key `cbor:"Keys,omitzero"`
	Bytes   int64       `cbor:"Bytes,omitzero"`
}

// portable returns the part of a session's details that means the same in any
// store. It names what it keeps, so that secrets, network grants and host paths
// neither leave a store nor arrive in one, whatever a Config comes to hold.
func portable(d sessions.Details) sessions.Details {
	c := d.Config
	kept := sessions.Details{Task: d.Task, Labels: d.Labels, Verdict: d.Verdict, Ending: d.Ending, Config: sessions.Config{
		Backend: c.Backend, Image: c.Image, ImageID: c.ImageID, CPUs: c.CPUs, Memory: c.Memory, Disk: c.Disk,
		WorkDir: c.WorkDir, AddUser: c.AddUser, User: c.User, Env: c.Env, Processes: c.Processes, MaxOutput: c.MaxOutput, Agent: c.Agent.Portable(),
	}}
	if strings.IndexAny(c.Image, "/.~") == 0 || strings.Contains(c.Image, "..") {
		kept.Config.Image = c.ImageID
	}
	if s := d.Source; s != nil {
		// Another store must never choose the folder that apply writes to.
		kept.Source = &sessions.Source{Prefix: s.Prefix, Ignore: s.Ignore}
	}
	if o := d.Origin; o != nil {
		// Without its key, importing a transcript here can never rewrite the session.
		kept.Origin = &sessions.Origin{Format: o.Format, Timeout: o.Timeout, Caller: o.Caller, CallerStep: o.CallerStep, Continues: o.Continues, Rewound: o.Rewound}
	}
	return kept
}

// contents is a catalog that has been found to hang together.
type contents struct {
	sessions []listedSession
	steps    []*arrival
	byID     map[string]*arrival
}

type arrival struct {
	store.ReceivedStep
	listed   listedStep
	snapshot *sessions.Snapshot
	held     bool
}

// lineage returns the steps from step 0 to head.
func (c *contents) lineage(head string) []store.ReceivedStep {
	steps := make([]store.ReceivedStep, c.byID[head].Number+1)
	for step := c.byID[head]; step != nil; step = c.byID[step.Parent] {
		steps[step.Number] = step.ReceivedStep
	}
	return steps
}

func parseCatalog(data []byte) (*contents, error) {
	var listed catalog
	if len(data) > MaxCatalog {
		return nil, damagedf("its catalog is over the limit of %d MiB", MaxCatalog>>20)
	}
	if err := decodeUntrusted(data, &listed); err != nil {
		return nil, fmt.Errorf("its catalog: %w", err)
	}
	if n := len(listed.Sessions); n == 0 || n > MaxSessions {
		return nil, damagedf("it lists %d sessions, and must have from 1 to %d", n, MaxSessions)
	}
	c := &contents{sessions: listed.Sessions, byID: map[string]*arrival{}}
	for _, step := range listed.Steps {
		if err := c.addStep(step); err != nil {
			return nil, fmt.Errorf("step %s: %w", sessions.StepID(step.Record), err)
		}
	}
	earlier := map[string]listedSession{}
	for _, session := range c.sessions {
		if err := c.checkSession(session, earlier); err != nil {
			return nil, fmt.Errorf("session %.140q: %w", session.Name, err)
		}
		earlier[session.ID] = session
		for step := c.byID[session.Head]; step != nil && !step.held; step = c.byID[step.Parent] {
			step.held = true
		}
	}
	for _, step := range c.steps {
		if !step.held {
			return nil, damagedf("step %s belongs to no session", step.ID)
		}
	}
	return c, nil
}

func (c *contents) addStep(listed listedStep) error {
	step := &arrival{listed: listed, snapshot: listed.Snapshot}
	if err := decodeUntrusted(listed.Record, &step.Record); err != nil {
		return err
	}
	// A field that this build does not know might refer to objects, which would be left behind.
	var err error
	if step.ID, _, err = step.Encode(); err != nil || step.ID != sessions.StepID(listed.Record) {
		return damagedf("its record is not as this build writes them; if a newer Stepwind made it, upgrade")
	}
	parent := c.byID[step.Parent]
	switch isStart := step.Kind == sessions.KindStart; {
	case c.byID[step.ID] != nil:
		return damagedf("it is listed twice")
	case isStart && (step.Parent != "" || step.Number != 0), !isStart && (parent == nil || step.Number != parent.Number+1):
		return damagedf("it does not follow from an earlier step")
	case len(listed.Tags)+len(listed.Notes) > maxAnnotations:
		return damagedf("it has more than %d tags and notes", maxAnnotations)
	case listed.Shown != nil && len(*listed.Shown) > store.MaxShown:
		return damagedf("what the model was shown is over the limit of %d bytes", store.MaxShown)
	case !finite(step.Agent.CostUSD):
		return damagedf("its cost is not a number")
	case listed.Snapshot != nil && (!step.HasFiles || len(listed.Snapshot.Parts) > maxParts):
		return damagedf("its snapshot is of no machine")
	}
	for _, tag := range listed.Tags {
		if err := sessions.CheckTag(tag); err != nil {
			return damagedf("%v", err)
		}
	}
	for _, note := range listed.Notes {
		if len(note.Text) > store.MaxNote {
			return damagedf("a note is over the limit of %d bytes", store.MaxNote)
		}
	}
	step.Tags, step.Notes, step.Shown, step.Snapshot = listed.Tags, listed.Notes, listed.Shown, sessions.SnapshotNone
	if step.HasFiles {
		step.Snapshot, step.SnapshotNote = sessions.SnapshotFiles, "it was shared without its memory"
	}
	c.steps, c.byID[step.ID] = append(c.steps, step), step
	return nil
}

func (c *contents) checkSession(s listedSession, earlier map[string]listedSession) error {
	if err := sessions.CheckName(s.Name); err != nil {
		return damagedf("%v", err)
	}
	details, err := codec.Encode(s.Details)
	_, twice := earlier[s.ID]
	parent, hasParent := earlier[s.Parent]
	head, verdict := c.byID[s.Head], s.Details.Verdict
	switch {
	case err != nil || len(details) > maxDetails:
		return damagedf("its details are over the limit of %d MiB", maxDetails>>20)
	case twice || s.ID == "" || len(s.ID) > sessions.MaxNameLength:
		return damagedf("it has no id of its own")
	case head == nil:
		return damagedf("its head is not among the steps")
	case s.Parent != "" && !hasParent, s.Fork < 0, s.Fork > head.Number, hasParent && s.Fork > c.byID[parent.Head].Number:
		return damagedf("it branches from nothing that is listed before it")
	case verdict != nil && verdict.Score != nil && !finite(*verdict.Score):
		return damagedf("its score is not a number")
	case strings.ContainsFunc(string(s.Details.Ending.Kind), func(r rune) bool { return r < 'a' || r > 'z' }):
		return damagedf("its ending is not a word")
	}
	return nil
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

func decodeUntrusted(data []byte, value any) error {
	if err := codec.CheckUntrusted(data); err != nil {
		return err
	}
	return codec.Decode(data, value)
}

func damagedf(format string, args ...any) error {
	return sessions.Errorf(object.ErrDamaged, format, args...)
}
