package jsonview

import (
	"maps"
	"time"

	"github.com/stepwind/stepwind/sessions"
)

// Session is the JSON form of a session.
type Session struct {
	Name    string `json:"name"`
	ID      string `json:"id"`
	Steps   int    `json:"steps"`
	Head    string `json:"head"`
	Backend string `json:"backend"`
	Image   string `json:"image"`
	WorkDir string `json:"workdir"`
	// AllowHosts lists what the sandbox may reach.
	AllowHosts []string `json:"allow_hosts"`
	// Secrets names the session's secrets.
	Secrets []string `json:"secrets"`
	// Shared lists the directories whose files are in the shared database.
	Shared []sessions.SharedPath `json:"shared,omitempty"`
	// ParentID and ForkStep say where a branch left its parent.
	ParentID string `json:"parent_id,omitempty"`
	ForkStep *int   `json:"fork_step,omitempty"`

	Task   string            `json:"task"`
	Labels map[string]string `json:"labels"`
	// Verdict is "pass" or "fail" once the session is marked.
	Verdict string   `json:"verdict,omitempty"`
	Score   *float64 `json:"score,omitempty"`
	// VerdictStep is the step that was marked, if others have followed it.
	VerdictStep *int `json:"verdict_step,omitempty"`
	// FailingTests names the first of the tests that the grader saw fail, and FailedTests counts them all.
	FailingTests []string `json:"failing_tests,omitempty"`
	FailedTests  int      `json:"failed_tests,omitempty"`
	// Ending is submitted, crashed, limit or interrupted, if it is known how the run stopped.
	Ending       string `json:"ending,omitempty"`
	EndingDetail string `json:"ending_detail,omitempty"`
	LastExitCode *int   `json:"last_exit_code"`

	StoredBytes int64     `json:"stored_bytes"`
	Created     time.Time `json:"created"`
	Updated     time.Time `json:"updated"`

	Imported *Origin `json:"imported,omitempty"`
	// Agent is there if an agent's own program runs in the sandbox.
	Agent *ResidentAgent `json:"agent,omitempty"`
	// State is the harness's state at the fork. Only the reply to a branch has it.
	State *State `json:"state,omitempty"`
}

// Origin is the JSON form of where an imported session came from.
type Origin struct {
	Format     string `json:"format"`
	Path       string `json:"path,omitempty"`
	CallerID   string `json:"caller_id,omitempty"`
	CallerStep int    `json:"caller_step,omitempty"`
	Continues  bool   `json:"continues,omitempty"`
	Rewound    bool   `json:"rewound,omitempty"`
}

// NewSession returns the JSON form of a session.
func NewSession(s sessions.Session) Session {
	view := Session{
		Name: s.Name, ID: s.ID, Steps: s.Steps, Head: s.Head,
		Backend: s.Config.Backend, Image: s.Config.Image, WorkDir: s.Config.WorkDir, ParentID: s.Parent, AllowHosts: List(s.Config.AllowHosts),
		Secrets: List(s.Config.Secrets), Shared: s.Config.Shared,
		Task: s.Task, Labels: map[string]string{}, LastExitCode: s.LastExit,
		StoredBytes: s.Bytes, Created: s.Created.UTC(), Updated: s.Updated.UTC(),
	}
	maps.Copy(view.Labels, s.Labels)
	view.Agent = newResidentAgent(s.Config.Agent)
	if s.Parent != "" {
		view.ForkStep = &s.Fork
	}
	if o := s.Origin; o != nil {
		view.Imported = &Origin{o.Format, o.Path, o.Caller, o.CallerStep, o.Continues, o.Rewound}
	}
	if s.Verdict != nil {
		view.Verdict, view.Score = s.Verdict.String(), s.Verdict.Score
		if tests := s.Verdict.Tests; tests != nil {
			view.FailingTests, view.FailedTests = tests.Failing, tests.Failed
		}
	}
	view.Ending, view.EndingDetail = string(s.Ended().Kind), s.Ended().Detail
	if judged := s.JudgedStep(); judged != s.Steps {
		view.VerdictStep = &judged
	}
	return view
}

// NewSessions returns the JSON form of a list of sessions.
func NewSessions(all []sessions.Session) []Session {
	views := make([]Session, len(all))
	for i, session := range all {
		views[i] = NewSession(session)
	}
	return views
}

// Log is the JSON form of a session's history, from step 1 to the head.
type Log struct {
	Session Session `json:"session"`
	Steps   []Step  `json:"steps"`
}

// NewLog loads a session's history.
func NewLog(r sessions.Reader, session sessions.Session) (Log, error) {
	return NewPartialLog(r, session, 1, session.Steps)
}

// NewPartialLog loads the steps numbered from through to.
func NewPartialLog(r sessions.Reader, session sessions.Session, from, to int) (Log, error) {
	subAgents, err := sessions.SubAgents(r, session)
	if err != nil {
		return Log{}, err
	}
	steps, err := r.Steps(session.Head, from, to)
	log := Log{NewSession(session), make([]Step, len(steps))}
	for i := 0; err == nil && i < len(steps); i++ {
		log.Steps[i], err = NewStep(r, steps[i], Page{})
		for _, called := range subAgents[steps[i].Number] {
			log.Steps[i].SubAgents = append(log.Steps[i].SubAgents, called.Name)
		}
	}
	return log, err
}
