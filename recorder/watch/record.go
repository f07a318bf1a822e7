package watch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/inspect"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
)

// watcher handles one event, while it holds its session's state.
type watcher struct {
	ctx           context.Context
	store         *store.Store
	options       Options
	claudeSession string
	readUntil     time.Time
	state         state
}

func (w *watcher) wasRefused(c call) bool {
	record, err := c.Record(w.ctx, object.Map{}, w.state.Project, w.store.Dir())
	return err == nil && record.Call.Refused
}

func (w *watcher) recordCall(c call, ended bool) error {
	head, err := w.head()
	if err != nil {
		return err
	}
	batch := w.store.Batch()
	defer batch.Close()
	record, err := c.Record(w.ctx, batch, w.state.Project, w.store.Dir())
	if err != nil {
		return err
	}
	record.Started, record.Agent.Prompt = c.Started, w.state.Prompt
	if ended {
		record.Duration = time.Since(c.Started)
	}
	told, err := record.LoadTrace(batch)
	if err != nil {
		return err
	}
	if c.SubAgent != "" {
		record.Notices, record.Agent.Prompt = append(record.Notices, "a sub-agent made this call"), ""
	}

	// What a reader or a refused call finds changed is another's doing, and waits for its own step.
	found := &scan{tree: head.Tree, stamps: w.state.Stamps}
	if !record.Call.Refused && record.Kind != sessions.KindRead && (c.writes() || !slices.ContainsFunc(w.state.Calls, call.writes)) {
		if found, err = w.scan(batch, head.Tree); err != nil {
			return err
		}
	}
	if found.tree != head.Tree && slices.ContainsFunc(w.state.Calls, call.writes) {
		record.Notices = append(record.Notices, "other calls were under way, and some of these changes may be theirs")
	}
	if record.Kind == sessions.KindExec && !record.Call.Refused && !found.watches(w.state.Project, c.Dir) {
		record.Notices = append(record.Notices, c.Dir+" is ignored or outside the workspace, so what the command changed there is not recorded")
	}
	for _, change := range told.Files {
		if _, watched := found.stamps[change.Path]; !watched && change.After.Exists() {
			record.Notices = append(record.Notices, change.Path+" is ignored or outside the workspace, so its change is not recorded")
		}
	}
	if err := w.append(batch, record, head, found, told.Read); err != nil {
		return err
	}
	if c.SubAgent == "" {
		w.state.Prompt = ""
	}
	if ended {
		w.state.LastCall = c.ID
	}
	return nil
}

// recordOutsideChanges gives what the user or a background job did a step of its own, so that no call is blamed for it.
func (w *watcher) recordOutsideChanges() error {
	head, err := w.head()
	if err != nil {
		return err
	}
	batch := w.store.Batch()
	defer batch.Close()
	found, err := w.scan(batch, head.Tree)
	if err != nil {
		return err
	}
	if found.tree == head.Tree {
		w.state.Stamps = found.stamps
		return nil
	}
	record := sessions.Record{Kind: sessions.KindWrite, Command: "changes made outside tool calls", Started: time.Now(), ExitCode: new(0)}
	return w.append(batch, record, head, found, nil)
}

func (w *watcher) append(batch *store.Batch, record sessions.Record, head sessions.Step, found *scan, read []string) error {
	return w.commit(batch, record, head, found, read, func(tx *store.Tx, step store.NewStep) (sessions.Session, error) {
		if _, err := tx.Append(w.state.Session, step); err != nil {
			return sessions.Session{}, err
		}
		return tx.Session(w.state.Session)
	})
}

// commit completes a record with the files that were found, and has place put it in a session.
func (w *watcher) commit(batch *store.Batch, record sessions.Record, parent sessions.Step, found *scan, read []string,
	place func(*store.Tx, store.NewStep) (sessions.Session, error),
) error {
	record.Parent, record.Tree, record.HasFiles = parent.ID, found.tree, true
	record.Notices = append(record.Notices, found.notices()...)
	changes, err := sessions.Changes(batch, parent.Tree, found.tree, found.moved)
	if err != nil {
		return err
	}
	trace := sessions.Trace{Source: "host", Files: changes, Read: read}
	if err := record.SetTrace(batch, trace); err != nil {
		return err
	}
	if err := inspect.New(context.WithoutCancel(w.ctx), batch, nil).Flag(&record, trace); err != nil {
		return err
	}
	var session sessions.Session
	err = batch.Commit(func(tx *store.Tx) (err error) {
		session, err = place(tx, store.NewStep{Record: record, Snapshot: sessions.SnapshotFiles, Bytes: batch.Bytes()})
		return err
	})
	if err == nil {
		w.state.Session, w.state.Head, w.state.Stamps = session.ID, session.Head, found.stamps
	}
	return err
}

// head returns the step that the next one follows, and starts the session if need be.
func (w *watcher) head() (sessions.Step, error) {
	session, err := w.store.Session(w.state.Session)
	if errors.Is(err, sessions.ErrNotFound) || err == nil && session.Config.Backend != "" {
		session, err = w.findSession()
	}
	if err != nil {
		return sessions.Step{}, err
	}
	if session.Head != w.state.Head {
		w.state.Stamps = nil // an earlier hook died between its commit and its state
	}
	w.state.Session, w.state.Head = session.ID, session.Head
	return w.store.Step(session.Head)
}

// findSession also serves when the user has restored the session into a
// sandbox: the agent goes on from its own last step, under another name.
func (w *watcher) findSession() (session sessions.Session, err error) {
	if w.state.Head == "" {
		return w.createSession()
	}
	last, err := sessions.Resolve(w.store, w.state.Head)
	if errors.Is(err, sessions.ErrNotFound) {
		return w.createSession()
	} else if err != nil || last.IsHead() && last.Session.Config.Backend == "" {
		return last.Session, err
	}
	last.Session.Config = w.config()
	err = w.store.Update(func(tx *store.Tx) error {
		name, err := tx.FreeName(last.Session.Name)
		if err == nil {
			session, err = tx.Branch(last, name)
		}
		return err
	})
	return session, err
}

func (w *watcher) config() sessions.Config {
	return sessions.Config{WorkDir: w.state.Project, Image: w.options.Image}
}

func (w *watcher) createSession() (sessions.Session, error) {
	project, err := checkProject(w.state.Project)
	if err != nil {
		return sessions.Session{}, err
	}
	w.state.Project, w.state.Stamps = project, nil
	forgetOldStates(w.store.Dir())
	batch := w.store.Batch()
	defer batch.Close()
	found, err := w.scan(batch, object.ID{})
	if err != nil {
		return sessions.Session{}, err
	}
	const maxTask = 4096
	details := sessions.Details{
		Config: w.config(), Task: fmt.Sprintf("%.*s", maxTask, w.state.Prompt),
		Labels: map[string]string{"agent": "claude-code", "claude_session": fmt.Sprintf("%.64s", w.claudeSession)},
	}
	err = w.commit(batch, sessions.Record{Dir: project, Started: time.Now()}, sessions.Step{}, found, nil, func(tx *store.Tx, start store.NewStep) (sessions.Session, error) {
		name := sessionName(project, w.claudeSession)
		if _, err := tx.Session(name); err == nil {
			if name, err = tx.FreeName(name); err != nil {
				return sessions.Session{}, err
			}
		}
		return tx.Create(name, details, start)
	})
	if err != nil {
		return sessions.Session{}, err
	}
	return w.store.Session(w.state.Session)
}

// checkProject returns a directory's real path, unless it is no place to copy into a store.
func checkProject(dir string) (string, error) {
	if !filepath.IsAbs(dir) {
		return "", fmt.Errorf("the project's directory, %q, is not an absolute path", dir)
	}
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", fmt.Errorf("%s is not a directory", dir)
	}
	home, _ := os.UserHomeDir() // with none, only the root is refused
	if home, _ = filepath.EvalSymlinks(home); dir == "/" || strings.HasPrefix(home+"/", dir+"/") {
		return "", fmt.Errorf("%s holds your whole home directory, which Stepwind does not record: work in a project's own directory", dir)
	}
	return dir, nil
}

func sessionName(project, claudeSession string) string {
	words := strings.FieldsFunc(fmt.Sprintf("%.20s %.8s", filepath.Base(project), claudeSession), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_'
	})
	if len(words) == 0 {
		return "claude"
	}
	return strings.Join(words, "-")
}
