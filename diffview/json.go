package diffview

import (
	"encoding/json"
	"slices"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// Scripts depend on the keys below: add, but never rename.

type comparisonJSON struct {
	A               runJSON     `json:"a"`
	B               runJSON     `json:"b"`
	ForkStep        *int        `json:"fork_step"`
	Differs         bool        `json:"differs"`
	Summary         []string    `json:"summary"`
	Lead            *leadJSON   `json:"lead"`
	FirstDivergence *pointJSON  `json:"first_divergence"`
	FirstCommand    *pointJSON  `json:"first_command"`
	FirstResult     *pointJSON  `json:"first_result"`
	FirstFiles      *pointJSON  `json:"first_files"`
	Rows            []rowJSON   `json:"rows"`
	Files           filesJSON   `json:"files"`
	LeftOut         leftOutJSON `json:"left_out"`
}

type runJSON struct {
	Session    string              `json:"session"`
	Steps      int                 `json:"steps"`
	DurationMS int64               `json:"duration_ms"`
	Outcome    Result              `json:"outcome"`
	Basis      Basis               `json:"outcome_basis"`
	Ending     sessions.EndingKind `json:"ending,omitempty"`
}

type leadJSON struct {
	*pointJSON
	// About is edits, tests, or else steps.
	About string `json:"about"`
}

type pointJSON struct {
	A      *int   `json:"a"`
	B      *int   `json:"b"`
	Reason Status `json:"reason"`
}

type rowJSON struct {
	A      *int   `json:"a"`
	B      *int   `json:"b"`
	Status Status `json:"status"`
}

type filesJSON struct {
	Compared    bool     `json:"compared"`
	OnlyA       []string `json:"only_a"`
	OnlyB       []string `json:"only_b"`
	Changed     []string `json:"changed"`
	DeletedInA  []string `json:"deleted_in_a"`
	DeletedInB  []string `json:"deleted_in_b"`
	ModeChanged []string `json:"mode_changed"`
	// PathsBase64 gives the exact bytes of the paths that are not UTF-8.
	PathsBase64 [][]byte `json:"paths_base64,omitempty"`
}

type leftOutJSON struct {
	NoisySteps int `json:"noisy_steps"`
	LeftOut
}

// MarshalJSON writes what `stepwind diff --json` prints.
func (c *Comparison) MarshalJSON() ([]byte, error) {
	out := comparisonJSON{
		A: newRunJSON(c.A), B: newRunJSON(c.B), Differs: c.Differs(), Summary: c.Summary(),
		FirstDivergence: c.point(c.FirstDivergence), FirstCommand: c.point(c.FirstCommand),
		FirstResult: c.point(c.FirstResult), FirstFiles: c.point(c.FirstFiles),
		Rows: make([]rowJSON, len(c.Rows)), Files: newFilesJSON(c.Files), LeftOut: leftOutJSON{c.noisySteps(), c.Files.LeftOut},
	}
	if c.Lead != None {
		out.Lead = &leadJSON{c.point(c.Lead), "steps"}
		if i := slices.IndexFunc(c.findings, func(f finding) bool { return f.row == c.Lead }); i >= 0 {
			out.Lead.About = c.findings[i].about
		}
	}
	if c.Fork != None {
		out.ForkStep = &c.Fork
	}
	if len(c.Start.Changes) > 0 {
		out.FirstFiles = &pointJSON{new(0), new(0), OtherResult}
	}
	for i, row := range c.Rows {
		out.Rows[i] = rowJSON{number(row.A), number(row.B), row.Status}
	}
	return json.Marshal(out)
}

func newRunJSON(r Run) runJSON {
	outcome := r.Outcome()
	return runJSON{r.Session.Name, r.Step.Number, r.Duration().Milliseconds(), outcome.Result, outcome.Basis, outcome.Ending.Kind}
}

func (c *Comparison) point(index int) *pointJSON {
	if index == None {
		return nil
	}
	row := c.Rows[index]
	return &pointJSON{number(row.A), number(row.B), row.Status}
}

func number(step *sessions.Step) *int {
	if step == nil {
		return nil
	}
	return &step.Number
}

func newFilesJSON(state State) filesJSON {
	paths := func(match func(Change) bool) []string {
		paths := []string{}
		for _, change := range state.Changes {
			if match(change) {
				paths = append(paths, change.Path)
			}
		}
		return paths
	}
	files := filesJSON{
		Compared:    state.Known,
		OnlyA:       paths(func(c Change) bool { return !c.B.Exists() }),
		OnlyB:       paths(func(c Change) bool { return !c.A.Exists() }),
		Changed:     paths(func(c Change) bool { return c.A.Exists() && c.B.Exists() }),
		DeletedInA:  paths(func(c Change) bool { return c.Deleted && !c.A.Exists() }),
		DeletedInB:  paths(func(c Change) bool { return c.Deleted && !c.B.Exists() }),
		ModeChanged: paths(func(c Change) bool { return c.A.Kind == c.B.Kind && c.A.Mode != c.B.Mode }),
	}
	for _, change := range state.Changes {
		if _, exact := jsonview.Text(change.Path); exact != nil {
			files.PathsBase64 = append(files.PathsBase64, exact)
		}
	}
	return files
}
