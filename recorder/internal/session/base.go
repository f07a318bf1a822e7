package session

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/tree"
)

// maxKeptNames bounds the list of files that a new session takes from an earlier one, in bytes.
const maxKeptNames = 1 << 30

var errUnfitBase = api.ReasonUnfitBase.Mark(sessions.Errorf(sessions.ErrConflict, "the workspace's base cannot supply its files; send them all"))

// boot starts a new session's machine, with the files of its image if that is a built one.
// If the workspace has a base, the machine has the kept files, and boot returns that step.
func (m *Manager) boot(ctx context.Context, config sessions.Config, built sessions.ResumePoint, base *api.WorkspaceBase, listener api.Listener) (*machine.Machine, *sessions.Record, error) {
	if base == nil {
		booted, err := m.Pool.Start(ctx, config, built, listener)
		return booted, nil, err
	} else if built.Tree != (object.ID{}) {
		return nil, nil, errUnfitBase
	}
	allowGC, err := m.Store.Hold() // until the machine has the tree
	if err != nil {
		return nil, nil, err
	}
	defer allowGC()
	step, err := m.Store.Step(base.Step)
	if err != nil || step.Kind != sessions.KindStart {
		return nil, nil, errUnfitBase
	}
	// Its files belong to that session's user, and were searched for that session's secrets alone.
	owner, err := m.Store.Session(step.Session)
	if was := owner.Config; err != nil || was.ImageID != config.ImageID || was.User != config.User || len(was.Secrets)+len(config.Secrets) > 0 {
		return nil, nil, errUnfitBase
	}
	kept, err := m.keptNames(base.Kept)
	if err != nil {
		return nil, nil, err
	}
	files, blocks, err := m.keepOnly(step.Tree, kept, config.WorkDir)
	if err != nil {
		return nil, nil, err
	}
	// The client has the files at hand, so a new session must not come to depend on a damaged copy.
	intact := make(chan bool, 1)
	go func() { intact <- m.Store.Intact(blocks) }()
	booted, err := m.Pool.Start(ctx, config, sessions.ResumePoint{Tree: files}, listener)
	if !<-intact {
		return nil, nil, errors.Join(errUnfitBase, booted.Close())
	}
	return booted, &step.Record, err
}

// keepOnly stores a tree of just the workspace, some names in it and the directories above, and lists the blocks of its files.
// The names are in the tree's order.
func (m *Manager) keepOnly(root object.ID, kept []string, workDir string) (_ object.ID, blocks []object.ID, err error) {
	note := func(content blob.Blob) error {
		return blob.Walk(m.Store, content, func(_ int64, part blob.Blob) (bool, error) {
			blocks = append(blocks, part.Root)
			return true, nil
		})
	}
	var others []string
	inside := strings.TrimSuffix(workDir, "/") + "/"
	blocks = make([]object.ID, 0, len(kept))
	for entry, err := range tree.Open(m.Store, root).Walk("/") {
		if name, ok := strings.CutPrefix(entry.Path, inside); ok && len(kept) > 0 && name == kept[0] && entry.File.Exists() {
			kept = kept[1:]
			err = errors.Join(note(entry.File.Content), note(entry.Before().Content))
		} else if _, above := sessions.Below(entry.Path, workDir); !above || entry.File.Kind != tree.Dir {
			others = append(others, entry.Path)
		}
		if err != nil {
			return root, nil, errUnfitBase
		}
	}
	if len(kept) > 0 {
		return root, nil, errUnfitBase
	}
	batch := m.Store.Batch()
	defer batch.Close()
	if root, err = tree.Forget(batch, root, others); err != nil {
		return root, nil, err
	}
	return root, blocks, batch.Commit(func(*store.Tx) error { return nil })
}

// keptNames leaves out the workspace itself, which is always kept, and may be the image's.
func (m *Manager) keptNames(upload string) ([]string, error) {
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
	kept := slices.DeleteFunc(strings.Split(string(names), "\x00"), func(name string) bool { return name == "." || name == "" })
	slices.SortFunc(kept, tree.Compare)
	return slices.Compact(kept), nil
}
