package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/remote/internal/bucket"
)

// DefaultMinAge spares the packs of a push that was cut short, and those that a fleet's recorder is about to refer to.
const DefaultMinAge = time.Hour

// PruneOptions say what to remove from a remote, besides the packs that nothing refers to.
type PruneOptions struct {
	Names []string
	// OlderThan, unless it is zero, removes the sessions that have not been pushed for so long.
	OlderThan time.Duration
	// MinAge spares younger packs. A fleet's remote has at least DefaultMinAge.
	MinAge time.Duration
	DryRun bool
}

// Pruned is what a prune did, or would do.
type Pruned struct {
	DryRun   bool     `json:"dry_run"`
	Sessions []string `json:"sessions_deleted"`
	Packs    int      `json:"packs_deleted"`
	Bytes    int64    `json:"freed_bytes"`
	// YoungPacks counts those that nothing refers to, but that MinAge spared.
	YoungPacks int `json:"young_packs"`
}

// Prune removes sessions, and deletes the packs that no other needs. Pushes and other prunes may run meanwhile.
func (r *Remote) Prune(ctx context.Context, options PruneOptions) (Pruned, error) {
	// Long before its list of condemned packs stops counting, a prune stops deleting.
	ctx, cancel := context.WithTimeout(ctx, listLife/2)
	defer cancel()
	p := &pruner{Remote: r, PruneOptions: options, result: Pruned{DryRun: options.DryRun, Sessions: []string{}}, removed: map[string]bool{}}
	if err := p.run(ctx); err != nil {
		return p.result, fmt.Errorf("prune %s: %w", r.Address(), err)
	}
	return p.result, nil
}

type pruner struct {
	*Remote
	PruneOptions
	result Pruned
	// now is by the remote's own clock, as its files' times are.
	now time.Time
	// removed has the keys of the entries that a dry run would have deleted.
	removed map[string]bool
	// packsOf saves reading an entry twice, as only a fleet's can change.
	packsOf sync.Map
}

func (p *pruner) run(ctx context.Context) error {
	if err := p.checkFormat(ctx); err != nil {
		return err
	}
	if _, err := p.files.Read(ctx, fleetKey, 0, 1); err == nil {
		p.MinAge = max(p.MinAge, DefaultMinAge)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if p.now = time.Now(); !p.DryRun {
		// Builds that know nothing of holds must not push here any more.
		if err := p.files.Write(ctx, markerKey, fmt.Appendf(nil, markerFormat, prunedFormat)); err != nil {
			return err
		}
		written, err := p.listAll(ctx, markerKey)
		if err != nil {
			return err
		} else if len(written) > 0 {
			p.now = written[0].Modified
		}
	}
	if err := p.removeSessions(ctx); err != nil {
		return err
	}
	if err := p.removeLeftovers(ctx); err != nil {
		return err
	}
	return p.collect(ctx)
}

// filesByName lists the entries and claims, by the prefix of their names.
func (p *pruner) filesByName(ctx context.Context) (map[string][]bucket.File, error) {
	files, err := p.listAll(ctx, entryDir)
	byName := map[string][]bucket.File{}
	for _, file := range files {
		if name, _, ours := strings.Cut(file.Key, "@"); ours {
			byName[name+"@"] = append(byName[name+"@"], file)
		}
	}
	return byName, err
}

func (p *pruner) removeSessions(ctx context.Context) error {
	byName, err := p.filesByName(ctx)
	if err != nil {
		return err
	}
	named := map[string]string{}
	for _, name := range p.Names {
		if err := sessions.CheckName(name); err != nil {
			return err
		} else if named[prefixOf(name)] = name; byName[prefixOf(name)] == nil {
			return sessions.Errorf(sessions.ErrNotFound, "it has no session named %q, so nothing was removed; `stepwind list --remote` shows those that it has", name)
		}
	}
	var mu sync.Mutex
	err = inParallel(ctx, slices.Collect(maps.Keys(byName)), func(ctx context.Context, _ int, prefix string) error {
		files := byName[prefix]
		age := p.now.Sub(slices.MaxFunc(files, func(a, b bucket.File) int { return a.Modified.Compare(b.Modified) }).Modified)
		halfRemoved := files[0].Size == int64(len(removedMark)) && age > DefaultMinAge
		if named[prefix] == "" && (p.OlderThan == 0 || age < p.OlderThan) && !halfRemoved {
			return nil
		}
		name, err := p.remove(ctx, files, age)
		if errors.Is(err, sessions.ErrConflict) && named[prefix] == "" || halfRemoved && err == nil {
			return nil
		} else if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		p.result.Sessions = append(p.result.Sessions, name)
		for _, file := range files {
			p.removed[file.Key] = p.DryRun
		}
		return nil
	})
	slices.Sort(p.result.Sessions)
	return err
}

// remove deletes the listed files of one name. A push that has arrived since they were listed stays.
func (p *pruner) remove(ctx context.Context, files []bucket.File, age time.Duration) (name string, err error) {
	keys := inOrderOfPushes(files)
	last := keys[len(keys)-1]
	name, _, _ = strings.Cut(strings.TrimPrefix(last, entryDir), "@")
	data, version, err := p.files.Load(ctx, last, maxEntry)
	if errors.Is(err, fs.ErrNotExist) {
		return name, nil
	} else if err != nil {
		return name, err
	}
	if e, err := parseEntry(data); err == nil {
		name = e.Name
	}
	if isLive(last) {
		now, err := p.listAll(ctx, last)
		if err != nil {
			return name, err
		}
		// After a day with no upload, its owner is taken to have died.
		if e, _ := parseEntry(data); e != nil && e.Owner.ID != "" && age < listLife || len(now) != 1 || !slices.Contains(files, now[0]) {
			return name, sessions.Errorf(sessions.ErrConflict, "a recorder of the fleet has %s: delete it through the gateway, with `stepwind rm %[1]s`", name)
		}
	}
	if p.DryRun {
		return name, nil
	}
	for _, key := range keys {
		if isLive(key) {
			err = p.removeLive(ctx, key, version)
		} else {
			err = p.files.Delete(ctx, key)
		}
		if err != nil {
			return name, err
		}
	}
	return name, nil
}

// inOrderOfPushes puts claims first and each entry before the one that replaced it, so that deleting them in turn never brings an old one back.
func inOrderOfPushes(files []bucket.File) (keys []string) {
	previousOf := map[string]string{}
	for _, file := range files {
		if previous, id := linkOf(file.Key); id != "" {
			previousOf[id] = previous
		}
		keys = append(keys, file.Key)
	}
	depths := map[string]int{}
	var depth func(id string) int
	depth = func(id string) int {
		if _, known := depths[id]; !known && previousOf[id] != "" {
			depths[id] = 1 // in case forged keys make a circle
			depths[id] += depth(previousOf[id])
		}
		return depths[id]
	}
	rank := func(key string) int {
		if isLive(key) {
			return len(keys) + 1
		}
		_, id := linkOf(key)
		return depth(id)
	}
	slices.SortStableFunc(keys, func(a, b string) int { return rank(a) - rank(b) })
	return keys
}

// removeLeftovers deletes what writers that died have left.
func (p *pruner) removeLeftovers(ctx context.Context) error {
	for _, dir := range []string{holdsDir, condemnedDir, uploadsDir, "tmp/"} {
		files, err := p.listAll(ctx, dir)
		if err == nil && !p.DryRun {
			err = p.deleteAll(ctx, slices.DeleteFunc(files, func(file bucket.File) bool { return p.now.Sub(file.Modified) < listLife }))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pruner) deleteAll(ctx context.Context, files []bucket.File) error {
	return inParallel(ctx, files, func(ctx context.Context, _ int, file bucket.File) error { return p.files.Delete(ctx, file.Key) })
}

func (p *pruner) collect(ctx context.Context) error {
	data, dataErr := p.listAll(ctx, dataDir)
	memory, memoryErr := p.listAll(ctx, memoryDir)
	if err := errors.Join(dataErr, memoryErr); err != nil {
		return err
	}
	spare, err := p.unneeded(ctx, slices.DeleteFunc(slices.Concat(data, memory), func(file bucket.File) bool { return indexSize(path.Base(file.Key)) == 0 }))
	if err != nil {
		return err
	}
	all := len(spare)
	spare = slices.DeleteFunc(spare, func(file bucket.File) bool { return p.now.Sub(file.Modified) < p.MinAge })
	if p.result.YoungPacks = all - len(spare); len(spare) > 0 && !p.DryRun {
		var keys []string
		for _, file := range spare {
			keys = append(keys, file.Key)
		}
		pardon, err := p.writeList(ctx, condemnedDir, keys)
		if err == nil {
			spare, err = p.unneeded(ctx, spare)
		}
		if err != nil {
			pardon()
			return err
		}
		// A deletion that seemed to fail may yet happen, so the list must then stay.
		if err := p.deleteAll(ctx, spare); err != nil {
			return err
		}
		pardon()
	}
	for _, file := range spare {
		p.result.Packs, p.result.Bytes = p.result.Packs+1, p.result.Bytes+file.Size
	}
	return nil
}

// unneeded returns those of the packs that no hold and no entry names. Holds are read first, since a push gives up its own only once its entry is there.
func (p *pruner) unneeded(ctx context.Context, packs []bucket.File) ([]bucket.File, error) {
	needed, err := p.readLists(ctx, holdsDir)
	if err != nil {
		return nil, err
	}
	files, err := p.listAll(ctx, entryDir)
	if err != nil {
		return nil, err
	}
	// A claim is a copy of an entry, unless its push died in between.
	completed := map[string]bool{}
	for _, file := range files {
		if previous, id := linkOf(file.Key); id != "" {
			completed[file.Key[:strings.IndexByte(file.Key, '@')+1]+previous+claimSuffix] = true
		}
	}
	var mu sync.Mutex
	err = inParallel(ctx, files, func(ctx context.Context, _ int, file bucket.File) error {
		if _, id := linkOf(file.Key); p.removed[file.Key] || completed[file.Key] || id == "" && !isLive(file.Key) && !strings.HasSuffix(file.Key, claimSuffix) {
			return nil
		}
		keys, err := p.packsIn(ctx, file.Key)
		mu.Lock()
		defer mu.Unlock()
		for _, key := range keys {
			needed[key] = true
		}
		return err
	})
	return slices.DeleteFunc(packs, func(file bucket.File) bool { return needed[file.Key] }), err
}

func (p *pruner) packsIn(ctx context.Context, key string) ([]string, error) {
	if known, ok := p.packsOf.Load(key); ok {
		return known.([]string), nil
	}
	data, err := p.files.Read(ctx, key, 0, maxEntry+1)
	if errors.Is(err, fs.ErrNotExist) || err == nil && string(data) == removedMark {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	e, err := parseEntry(data)
	if _, id := linkOf(key); err != nil || id != "" && e.key != key {
		return nil, damagedf("%s is damaged, so nobody can tell which packs it needs, and none was deleted: prune that session by name", key)
	} else if id != "" {
		p.packsOf.Store(key, e.packKeys())
	}
	return e.packKeys(), nil
}
