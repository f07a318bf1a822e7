package session

import (
	"io"
	"path"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/tree"
)

// maxKeptNames bounds the list of files that a new session takes from an earlier one, in bytes.
const maxKeptNames = 1 << 30

// takeBase returns the earlier step that a workspace is based on, with only the files that it keeps of that.
// The caller must hold off collections until a machine has the tree.
func (m *Manager) takeBase(base api.WorkspaceBase, config sessions.Config) (sessions.Record, error) {
	unfit := api.ReasonUnfitBase.Mark(sessions.Errorf(sessions.ErrConflict, "the step %.64q cannot supply this workspace's files; send them all", base.Step))
	step, err := m.Store.Step(base.Step)
	if err != nil || step.Kind != sessions.KindStart {
		return sessions.Record{}, unfit
	}
	// Its files have that session's owner, and were searched for that session's secrets alone.
	owner, err := m.Store.Session(step.Session)
	if was := owner.Config; err != nil || was.ImageID != config.ImageID || was.User != config.User || len(was.Secrets)+len(config.Secrets) > 0 {
		return sessions.Record{}, unfit
	}
	kept, err := m.keptPaths(base.Kept, config.WorkDir)
	if err != nil {
		return sessions.Record{}, err
	}
	var others []string
	for entry, err := range tree.Open(m.Store, step.Tree).Walk("/") {
		if err != nil {
			return sessions.Record{}, unfit
		}
		if kept[entry.Path] && entry.File.Exists() {
			delete(kept, entry.Path)
		} else if _, above := sessions.Below(entry.Path, config.WorkDir); !above || entry.File.Kind != tree.Dir {
			others = append(others, entry.Path)
		}
	}
	if delete(kept, config.WorkDir); len(kept) > 0 { // the workspace itself may be the image's
		return sessions.Record{}, unfit
	}
	step.Tree, err = m.forget(step.Tree, others)
	return step.Record, err
}

func (m *Manager) keptPaths(upload, workDir string) (map[string]bool, error) {
	file, err := m.Uploads.Open(upload)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	names, err := io.ReadAll(io.LimitReader(file, maxKeptNames+1))
	if err != nil {
		return nil, err
	} else if len(names) > maxKeptNames {
		return nil, sessions.Errorf(sessions.ErrInvalid, "the list of kept files is over the limit of %d GiB", maxKeptNames>>30)
	}
	kept := make(map[string]bool, strings.Count(string(names), "\x00"))
	for name := range strings.SplitSeq(string(names), "\x00") {
		kept[path.Join(workDir, name)] = true
	}
	return kept, nil
}

func (m *Manager) forget(root object.ID, paths []string) (object.ID, error) {
	batch := m.Store.Batch()
	defer batch.Close()
	root, err := tree.Forget(batch, root, paths)
	if err != nil {
		return root, err
	}
	return root, batch.Commit(func(*store.Tx) error { return nil })
}
