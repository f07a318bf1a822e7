package sessions

import (
	"fmt"
	"maps"
	"slices"

	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/secret"
)

// MaxFindings bounds the findings that a step lists. Those past it are masked all the same.
const MaxFindings = 100

// Finding says where a step holds a credential, and never what it is.
type Finding struct {
	// Kind describes it, as in "private key". It is "secret" for one of the session's own, which Name names.
	Kind string `cbor:"Kind"`
	Name string `cbor:"Name,omitzero"`
	// In is "file", or another part of the step, such as "command" or "stdout".
	In   string `cbor:"In"`
	Path string `cbor:"Path,omitzero"`
	// Line is the first that has it, or zero.
	Line int `cbor:"Line,omitzero"`
}

func (f Finding) String() string {
	what, where := f.Kind, f.In
	if f.Name != "" {
		what += " " + f.Name
	}
	if f.In == "file" {
		where = f.Path
	} else if f.Path != "" {
		where += " " + f.Path
	}
	if f.Line > 0 {
		where += fmt.Sprint(", line ", f.Line)
	}
	return what + " in " + where
}

// Mask is a span of a stored block that views hide. It lets a reader mask a secret without knowing it.
type Mask struct {
	_          struct{} `cbor:",toarray"`
	Block      object.ID
	Start, End int
	// Secret is set for one of the session's own secrets.
	Secret bool
}

// Masking says how much a Reader hides.
type Masking int

// The degrees of masking.
const (
	// Exact hides nothing that is stored.
	Exact Masking = iota
	// MaskSecrets hides the values that sessions were given as secrets.
	MaskSecrets
	// MaskAll also hides whatever looks like a credential.
	MaskAll
)

// Masker is a Reader that comes in each degree of masking. What a masking Get returns need not match its ID.
type Masker interface {
	Masked(Masking) Reader
}

// Masked returns the Reader of the same recordings that hides as much as is asked, if there is one.
func Masked(r Reader, masking Masking) Reader {
	if masker, ok := r.(Masker); ok {
		return masker.Masked(masking)
	}
	return r
}

// Text is a piece of free text that a step or a session holds in itself.
type Text struct {
	// In is as in a Finding.
	In   string
	Text *string
}

// Texts lists the record's free text.
func (r *Record) Texts() []Text {
	texts := []Text{
		{"command", &r.Command}, {"directory", &r.Dir}, {"prompt", &r.Agent.Prompt}, {"reasoning", &r.Agent.Reasoning}, {"reply", &r.Agent.Reply},
		{"breakpoint", &r.Decision.Original}, {"breakpoint", &r.Decision.Message}, {"sub-agent", &r.Call.SubAgent},
	}
	for i := range r.Notices {
		texts = append(texts, Text{"notice", &r.Notices[i]})
	}
	return texts
}

// Annotations lists the text that was attached to the step after it was recorded.
func (s *Step) Annotations() (texts []Text) {
	if s.Shown != nil {
		texts = append(texts, Text{"what the model was shown", s.Shown})
	}
	for i := range s.Notes {
		texts = append(texts, Text{"note", &s.Notes[i].Text})
	}
	return texts
}

// MaskText hides the credentials in the step's own text. Those in its objects are left to its Masks.
func (s *Step) MaskText() {
	texts := s.Annotations()
	if len(s.Findings) > 0 {
		texts = append(texts, s.Texts()...)
	}
	for _, text := range texts {
		*text.Text = secret.Mask(*text.Text)
	}
}

// MaskText hides the credentials in the session's task, ending, failing tests, labels and environment.
func (d *Details) MaskText() {
	d.Task, d.Ending.Detail = secret.Mask(d.Task), secret.Mask(d.Ending.Detail)
	if d.Verdict != nil && d.Verdict.Tests != nil {
		verdict := *d.Verdict
		verdict.Tests = &Tests{Failed: verdict.Tests.Failed}
		for _, name := range d.Verdict.Tests.Failing {
			verdict.Tests.Failing = append(verdict.Tests.Failing, secret.Mask(name))
		}
		d.Verdict = &verdict
	}
	d.Labels, d.Config.Env = maps.Clone(d.Labels), slices.Clone(d.Config.Env)
	for key, value := range d.Labels {
		d.Labels[key] = secret.Mask(value)
	}
	for i, pair := range d.Config.Env {
		d.Config.Env[i] = secret.Mask(pair)
	}
}
