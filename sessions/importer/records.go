package importer

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
	"github.com/stepwind/stepwind/sessions/importer/replay"
	"github.com/stepwind/stepwind/sessions/inspect"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
)

// spooledRecord is a finished record that waits for the transaction.
type spooledRecord struct {
	ref transcript.Ref
	// weight is the size of its objects before compression.
	weight int64
}

// sharedBatch lets several workers fill one batch.
type sharedBatch struct {
	mu             sync.Mutex
	batch          *store.Batch
	objects, bytes int64
}

func (s *sharedBatch) Get(id object.ID) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.batch.Get(id)
}

func (s *sharedBatch) Put(data []byte) (object.ID, error) {
	// A batch holds the place of every object in memory until it is committed.
	const objectsPerCommit = 50_000
	id := object.Sum(data)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects, s.bytes = s.objects+1, s.bytes+int64(len(data))
	if s.objects%objectsPerCommit == 0 {
		if err := s.batch.Commit(func(*store.Tx) error { return nil }); err != nil {
			return object.ID{}, err
		}
	}
	return id, s.batch.PutAll([]object.Item{{ID: id, Data: data}})
}

// stepObjects counts what one step puts, and keeps the small objects, which the step's inspection reads back at once.
type stepObjects struct {
	object.GetPutter
	recent object.Map
	bytes  int64
}

func (s *stepObjects) Put(data []byte) (object.ID, error) {
	const kept = 1 << 20
	id, err := s.GetPutter.Put(data)
	s.bytes += int64(len(data))
	if s.bytes <= kept {
		s.recent[id] = bytes.Clone(data)
	}
	return id, err
}

func (s *stepObjects) Get(id object.ID) ([]byte, error) {
	if data, ok := s.recent[id]; ok {
		return data, nil
	}
	return s.GetPutter.Get(id)
}

// convert stores a run's text as objects, and spools its records from step 0 on. A branch's follow those of the run that it leaves.
// Records depend on nothing but the transcript, so a second import gives the same step IDs.
func (j *job) convert(plan *planned, batch object.GetPutter) error {
	workDir := plan.details.Config.WorkDir
	objects := &stepObjects{GetPutter: batch, recent: object.Map{}}
	files := newKnownFiles(objects)
	record := sessions.Record{Kind: sessions.KindStart, Call: sessions.Call{ID: plan.details.Origin.Key}}
	if plan.from == nil {
		plan.records, plan.rewound = []spooledRecord{{ref: j.spool.Put(record)}}, map[string]bool{}
	} else {
		record = j.record(plan.from, plan.run.Fork)
	}
	for step := range plan.run.Steps() {
		parent, _, err := record.Encode()
		if err != nil {
			return err
		}
		number := record.Number + 1
		objects.bytes = 0
		clear(objects.recent)
		if record, err = newRecord(j.ctx, step, workDir, objects, files); err != nil {
			return err
		}
		record.Parent, record.Number = parent, number
		if plan.from != nil && len(plan.records) == 0 {
			plan.details.Origin.Key = branchKey(plan.trunk, record)
			plan.trunk.rewound[plan.details.Origin.Key] = true
		}
		plan.records = append(plan.records, spooledRecord{j.spool.Put(record), objects.bytes})
		if err := j.ctx.Err(); err != nil {
			return err
		}
	}
	return j.spool.Err()
}

// spooled returns one of the run's steps, be it its own or one that it shares.
func (plan *planned) spooled(number int) spooledRecord {
	for plan.from != nil && number <= plan.run.Fork {
		plan = plan.from
	}
	if plan.from != nil {
		number -= plan.run.Fork + 1
	}
	return plan.records[number]
}

func (j *job) record(plan *planned, number int) (record sessions.Record) {
	j.spool.Get(plan.spooled(number).ref, &record)
	return record
}

// draftRecord returns all of a step's record that needs no objects, and how to make its call again.
func draftRecord(step transcript.Step, workDir string) (sessions.Record, replay.Action) {
	call, result := step.Call, step.Result
	action, dir := actionOf(step), replay.Resolve(workDir, call.Action.Dir)
	record := sessions.Record{
		Kind: call.Kind, Lang: call.Lang, Command: call.Command, Dir: result.Dir, Agent: step.Agent,
		Started: call.Time, Duration: result.Duration, ExitCode: result.Exit, TimedOut: result.TimedOut, Interrupted: result.Interrupted,
		Notices: call.Notices,
		Call:    sessions.Call{ID: call.ID, Tool: call.Tool, Refused: result.Refused, Failed: result.Failed, Unfinished: !step.Answered || result.Running},
	}
	if record.Dir == "" && action.OwnShell {
		record.Dir = dir
	}
	if record.Duration == 0 && !call.Time.IsZero() && result.Time.After(call.Time) {
		record.Duration = result.Time.Sub(call.Time)
	}
	if record.Command == "" && call.Kind != sessions.KindExec {
		record.Command = describeFiles(call, dir, workDir)
	}
	if len(record.Command) > sessions.MaxCommand {
		action.Code, record.Command = record.Command, transcript.Clip(record.Command, sessions.MaxCommand-len("…"))
		record.Notices = append(record.Notices, fmt.Sprintf("the command is shown only as far as the limit of %d MiB", sessions.MaxCommand>>20))
	}
	if result.Notice != "" {
		record.Notices = append(record.Notices, result.Notice)
	}
	return record, action
}

func newRecord(ctx context.Context, step transcript.Step, workDir string, objects object.GetPutter, files *knownFiles) (record sessions.Record, err error) {
	call, result, dir := step.Call, step.Result, replay.Resolve(workDir, step.Call.Action.Dir)
	record, action := draftRecord(step, workDir)
	var output sessions.OutputBuilder
	output.Write(sessions.Stdout, []byte(result.Stdout))
	output.Write(sessions.Stderr, []byte(result.Stderr))
	if record.Output, err = output.Store(objects); err != nil {
		return record, err
	}
	if record.Call.Arguments, err = blob.Store(objects, []byte(call.Arguments)); err != nil {
		return record, err
	}
	if step.Submitted != "" {
		diff, err := blob.Store(objects, []byte(step.Submitted))
		if err != nil {
			return record, err
		}
		record.Call.Submitted = &diff
	}
	if record.Call.Replay, err = action.Store(objects); err != nil {
		return record, err
	}
	trace, err := files.trace(step, action, dir)
	if err != nil {
		return record, err
	}
	if err := record.SetTrace(objects, trace); err != nil {
		return record, err
	}
	err = inspect.New(ctx, objects, nil).Flag(&record, trace)
	return record, err
}

// actionOf completes a call's action with what only its result shows.
func actionOf(step transcript.Step) replay.Action {
	action, result := step.Call.Action, step.Result
	action.Background = action.Background || result.Running
	if edits := action.Edits; len(edits) > 0 {
		edits[0].Before = cmp.Or(result.Before, edits[0].Before)
		if len(edits) == 1 {
			edits[0].After = cmp.Or(result.After, edits[0].After)
		}
	}
	action.Edits = append(action.Edits, result.Edits...)
	return action
}

// describeFiles words a read or an edit in the same way for every agent, so that their runs line up.
func describeFiles(call transcript.Call, dir, workDir string) string {
	const listed = 8
	names := []string{call.Action.Read}
	for _, edit := range call.Action.Edits {
		if len(names) <= listed && !slices.Contains(names, edit.Path) {
			names = append(names, edit.Path)
		}
	}
	words := []string{string(call.Kind)}
	for _, name := range names {
		if name == "" {
			continue
		}
		if name = replay.Resolve(dir, name); workDir != "" {
			name = strings.TrimPrefix(name, workDir+"/")
		}
		words = append(words, name)
	}
	return strings.Join(words, " ")
}
