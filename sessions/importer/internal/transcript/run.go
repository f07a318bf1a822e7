package transcript

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"iter"
	"path"
	"strings"
	"time"
	"unique"

	"github.com/stepwind/stepwind/sessions"
)

// The limits on a run. Lengths are in bytes.
const (
	MaxSteps  = 1_000_000
	maxProse  = 1 << 20
	maxTask   = 64 << 10
	maxWord   = 256
	maxDetail = 300
	maxPath   = 4096
)

// Run is one agent's work on one task. A parser tells it what happened, in order.
type Run struct {
	Format string
	// Agent is set if the format does not imply it.
	Agent string
	// ID is the agent's own name for the run, and Instance the benchmark's for the task.
	ID, Instance string
	Task, Model  string
	// Config holds what the transcript says of the image, the workspace and the environment.
	Config  sessions.Config
	Timeout time.Duration
	// Total is the usage of the whole run. It stands in for what no step accounts for.
	Total   Usage
	Verdict *sessions.Verdict
	Ending  sessions.Ending
	// Started is the earliest time that the transcript gives.
	Started time.Time
	Links   []Link
	// Branches are the parts of the conversation that were taken back, once the run is finished.
	// Each shares its first Fork steps with From, and comes after it.
	Branches []*Run
	From     *Run
	Fork     int
	// Path is the file that the run was read from.
	Path string

	spool   *Spool
	entries []entry
	byID    map[Key]int
	// tip is the call that the next one follows. It is the latest, except after a rewind.
	tip       int
	submitted Ref
	err       error

	// What has been said and spent since the last call.
	prompt, said prose
	unspent      Usage
	editedDir    string
}

// Link leads from a step to a sub-agent's run, or to the run's own continuation.
type Link struct {
	Step      int
	Continues bool
	// Run is set if it is in the same file. Otherwise it is in the first of
	// Files that exists: patterns in which the last element may start with *.
	Run   *Run
	Files []string
	// Optional is set if nothing is lost when that run made no call.
	Optional bool
}

type entry struct {
	parent           int
	call             Ref
	results, replies []Ref
	usage            Usage
	tool             unique.Handle[string]
	kind             sessions.Kind
}

type spooledCall struct {
	Call  Call
	Agent sessions.Agent
}

// Key stands for an ID in a map, in less memory than the ID would take.
type Key [12]byte

// KeyOf returns an ID's key.
func KeyOf(id string) Key {
	sum := sha256.Sum256([]byte(id))
	return Key(sum[:len(Key{})])
}

// NewRun starts a run whose text waits in spool.
func NewRun(format string, spool *Spool) *Run {
	return &Run{Format: format, spool: spool, byID: map[Key]int{}}
}

// Len returns the number of calls so far, which is also the latest one's number. Finish
// takes out those that were rewound, and it is then the number of the last step.
func (r *Run) Len() int { return r.Fork + len(r.entries) }

// Last returns the number of the call that the conversation has reached, or 0.
func (r *Run) Last() int { return r.tip }

// Err says why the run could not be read whole, if it could not.
func (r *Run) Err() error { return r.err }

// Began notes a time at which the run was under way.
func (r *Run) Began(at time.Time) {
	if !at.IsZero() && (r.Started.IsZero() || at.Before(r.Started)) {
		r.Started = at
	}
}

// End notes how the run stopped, which holds unless it goes on. A mishap is not undone by a tidy stop after it.
func (r *Run) End(kind sessions.EndingKind, detail string) {
	if kind != "" && (kind != sessions.Submitted || !r.Ending.Abnormal()) {
		detail = strings.Join(strings.Fields(prefix(detail, 2*maxDetail)), " ")
		r.Ending = sessions.Ending{Kind: kind, Detail: Clip(detail, maxDetail)}
	}
}

// Submit notes what the run handed in, if that is a diff.
func (r *Run) Submit(text string) {
	if strings.Contains(text, "\n+++ ") || strings.Contains("\n"+text, "\ndiff --git ") {
		r.submitted = r.spool.Put(text)
	}
}

// Prompt notes what the user said. The first is the task.
func (r *Run) Prompt(text string) {
	if text = strings.TrimSpace(text); text == "" {
		return
	}
	if r.Task == "" {
		r.Task = Clip(text, maxTask)
	}
	r.endTurn()
	r.prompt.add(text)
	r.Ending = sessions.Ending{}
}

// Restart forgets the conversation before the first call, which belonged to another run.
func (r *Run) Restart() {
	r.Task, r.prompt, r.said, r.unspent = "", prose{}, prose{}, Usage{}
}

// Say notes the model's reasoning or remarks.
func (r *Run) Say(text string) {
	if text = strings.TrimSpace(text); text != "" {
		r.said.add(text)
		r.Ending = sessions.Ending{}
	}
}

// endTurn makes what the model last said its reply, since no call followed.
func (r *Run) endTurn() {
	if last := r.tip - 1; last >= 0 && len(r.said.text) > 0 {
		r.entries[last].replies = append(r.entries[last].replies, r.spool.Put(r.said.take()))
	}
}

// Spend counts usage towards the next call.
func (r *Run) Spend(usage Usage) { r.unspent = r.unspent.Plus(usage) }

// SpendOnLast counts usage towards the last call, or the next if there is none yet.
func (r *Run) SpendOnLast(usage Usage) {
	if last := r.tip - 1; last >= 0 {
		r.entries[last].usage = r.entries[last].usage.Plus(usage)
	} else {
		r.Spend(usage)
	}
}

// Add appends a call and returns its step number.
func (r *Run) Add(call Call) int {
	if len(r.entries) == MaxSteps {
		r.err = fmt.Errorf("it has more than the limit of %d tool calls", MaxSteps)
		return 0
	}
	call.ID, call.Tool = Clip(call.ID, maxWord), Clip(call.Tool, maxWord)
	agent := sessions.Agent{Prompt: r.prompt.take(), Reasoning: r.said.take(), Model: Clip(r.Model, maxWord)}
	r.entries = append(r.entries, entry{parent: r.tip, call: r.spool.Put(spooledCall{call, agent}), usage: r.unspent, tool: unique.Make(call.Tool), kind: call.Kind})
	r.tip, r.unspent, r.Ending = len(r.entries), Usage{}, sessions.Ending{}
	r.Began(call.Time)
	r.noteEdits(call)
	if call.ID != "" {
		r.byID[KeyOf(call.ID)] = len(r.entries)
	}
	return len(r.entries)
}

func (r *Run) noteEdits(call Call) {
	for _, edit := range call.Action.Edits {
		if name := path.Clean(edit.Path); path.IsAbs(name) && len(name) < maxPath {
			r.editedDir = cmp.Or(r.editedDir, strings.Clone(path.Dir(name)))
			for r.editedDir != "/" && !strings.HasPrefix(name, r.editedDir+"/") {
				r.editedDir = path.Dir(r.editedDir)
			}
		}
	}
}

// EditedDir returns the deepest directory, short of the root, that holds all the files edited by absolute path.
func (r *Run) EditedDir() string { return strings.TrimSuffix(r.editedDir, "/") }

// Find returns the step number of the latest call with an ID, or 0.
func (r *Run) Find(id string) int { return r.byID[KeyOf(Clip(id, maxWord))] }

// ForgetIDs lets later calls use the IDs of earlier ones.
func (r *Run) ForgetIDs() { clear(r.byID) }

// Tool returns the tool and the kind of a step's call.
func (r *Run) Tool(step int) (string, sessions.Kind) {
	if step == 0 {
		return "", ""
	}
	return r.entries[step-1].tool.Value(), r.entries[step-1].kind
}

// Answer gives a step a result. It ignores step 0, which stands for a call that is not there.
func (r *Run) Answer(step int, result Result) {
	if step > 0 {
		r.entries[step-1].results = append(r.entries[step-1].results, r.spool.Put(result))
	}
}

// Finish settles what came after the last call.
func (r *Run) Finish() {
	// Prompts that led to no call have no step of their own, and are kept with the last reply.
	if unanswered := r.prompt.take(); unanswered != "" {
		said := r.said.take()
		r.said.add("User: " + unanswered)
		r.said.add(said)
	}
	r.endTurn()
	r.SpendOnLast(r.unspent)
	r.unspent, r.byID = Usage{}, nil
	r.splitBranches()
}

// Steps yields the finished run, from after its fork if it is a branch. The spool's error says whether that was all of it.
func (r *Run) Steps() iter.Seq[Step] {
	return func(yield func(Step) bool) {
		var counted Usage
		for i, entry := range r.entries {
			step := r.load(entry)
			if counted = counted.Plus(entry.usage); i == len(r.entries)-1 {
				entry.usage = entry.usage.Plus(r.unaccounted(counted, &step.Call))
				if r.submitted != (Ref{}) {
					r.spool.Get(r.submitted, &step.Submitted)
				}
			}
			step.Agent.InputTokens, step.Agent.OutputTokens, step.Agent.CostUSD = entry.usage.Input, entry.usage.Output, entry.usage.Cost
			if r.spool.Err() != nil || !yield(step) {
				return
			}
		}
	}
}

// unaccounted returns the totals of which no step has a share, and says so on the call that will bear them.
func (r *Run) unaccounted(counted Usage, last *Call) (rest Usage) {
	var what []string
	if counted.Input+counted.Output == 0 && r.Total.Input+r.Total.Output > 0 {
		rest.Input, rest.Output, what = r.Total.Input, r.Total.Output, append(what, "tokens")
	}
	if counted.Cost == 0 && r.Total.Cost > 0 {
		rest.Cost, what = r.Total.Cost, append(what, "cost")
	}
	if len(what) > 0 && len(r.entries) > 1 {
		last.Notices = append(last.Notices, "this step bears the whole run's "+strings.Join(what, " and ")+", which the transcript gives only in total")
	}
	return rest
}

func (r *Run) load(entry entry) Step {
	var spooled spooledCall
	r.spool.Get(entry.call, &spooled)
	step := Step{Call: spooled.Call, Agent: spooled.Agent}
	var stdout strings.Builder
	for _, ref := range entry.results {
		var result Result
		r.spool.Get(ref, &result)
		step.Result.merge(result)
		step.Answered = step.Answered || !result.Aside
		if result.More && stdout.Len() < sessions.MaxOutput {
			stdout.WriteString(result.Stdout)
		} else if !result.More && result.Stdout+result.Stderr != "" {
			stdout.Reset()
			step.Result.Stdout, step.Result.Stderr = result.Stdout, result.Stderr
		}
	}
	step.Result.Stdout += stdout.String()

	var reply prose
	for _, ref := range entry.replies {
		var text string
		r.spool.Get(ref, &text)
		reply.add(text)
	}
	step.Agent.Reply = reply.take()
	step.Agent.Model = cmp.Or(step.Agent.Model, Clip(r.Model, maxWord))
	return step
}
