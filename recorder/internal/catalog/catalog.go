// Package catalog names the steps that sandboxes start from: built images, and E2B's templates and snapshots.
package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Kind says what made an entry.
type Kind string

// The kinds. Only an Image's files are used. The others are restored with their memory.
const (
	Image    Kind = "image"
	Template Kind = "template"
	Snapshot Kind = "snapshot"
)

// Entry names a step. It lasts no longer than the step does, so look that up before relying on it.
type Entry struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
	// Tags tell apart the builds of one template or snapshot, and BuildID names this one.
	Tags    []string `json:"tags,omitempty"`
	BuildID string   `json:"build_id,omitempty"`
	Step    string   `json:"step"`
	// Session is the name of one that held the step, by which another recorder of a fleet finds it.
	Session string    `json:"session,omitempty"`
	Created time.Time `json:"created"`
	// Sandbox is the one that a snapshot was taken of.
	Sandbox string `json:"sandbox,omitempty"`
	// FilesOnly is set for a snapshot whose memory is not to be restored.
	FilesOnly bool `json:"files_only,omitempty"`

	// Env, User and Dir are what the build left as defaults for commands.
	Env  []string `json:"env,omitempty"`
	User string   `json:"user,omitempty"`
	Dir  string   `json:"dir,omitempty"`
}

// Shared keeps small values for all the recorders of a fleet.
type Shared interface {
	// Value is empty at first.
	Value(ctx context.Context, name string) ([]byte, error)
	// ChangeValue may call change more than once.
	ChangeValue(ctx context.Context, name string, change func([]byte) ([]byte, error)) error
}

const valueName = "catalog.json"

// Catalog is that of a store or of a fleet.
type Catalog struct{ Shared Shared }

// In returns the catalog of the store in a directory. Any process may read it, and only the recorder changes it.
func In(dir string) Catalog { return Catalog{directory(dir)} }

// All returns the entries, oldest first.
func (c Catalog) All() ([]Entry, error) {
	data, err := c.Shared.Value(context.Background(), valueName)
	if err != nil {
		return nil, err
	}
	return parse(data)
}

func parse(data []byte) (entries []Entry, err error) {
	if data == nil {
		return nil, nil
	} else if err := json.Unmarshal(data, &entries); err != nil {
		return nil, fmt.Errorf("read %s: %w", valueName, err)
	}
	return entries, nil
}

// ImageName gives an image's name one spelling.
func ImageName(name string) string { return strings.TrimSuffix(name, ":latest") }

// Image returns the built image that has a name, or nil.
func (c Catalog) Image(name string) (*Entry, error) {
	entries, err := c.All()
	if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Kind == Image && e.Name == ImageName(name) }); i >= 0 {
		return &entries[i], nil
	}
	return nil, err
}

// Add stores an entry, which takes its tags from others of its name. An image replaces the one of its name.
func (c Catalog) Add(added Entry) error {
	return c.Update(func(entries []Entry) []Entry {
		var kept []Entry
		for _, e := range entries {
			if e.Name == added.Name && (e.Kind == Image) == (added.Kind == Image) {
				e.Tags = slices.DeleteFunc(e.Tags, func(tag string) bool { return slices.Contains(added.Tags, tag) })
				if len(e.Tags) == 0 || e.BuildID == added.BuildID {
					continue
				}
			}
			kept = append(kept, e)
		}
		return append(kept, added)
	})
}

// Remove deletes the entries that match, and returns them.
func (c Catalog) Remove(matches func(Entry) bool) (removed []Entry, err error) {
	err = c.Update(func(entries []Entry) []Entry {
		removed = slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return !matches(e) })
		return slices.DeleteFunc(entries, matches)
	})
	return removed, err
}

// Update replaces the entries in one step.
func (c Catalog) Update(change func([]Entry) []Entry) error {
	return c.Shared.ChangeValue(context.Background(), valueName, func(data []byte) ([]byte, error) {
		entries, err := parse(data)
		if err != nil {
			return nil, err
		}
		return json.Marshal(change(entries))
	})
}

// directory keeps each value in a file.
type directory string

var changing sync.Mutex

func (d directory) Value(_ context.Context, name string) ([]byte, error) {
	data, err := os.ReadFile(filepath.Join(string(d), name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

func (d directory) ChangeValue(ctx context.Context, name string, change func([]byte) ([]byte, error)) error {
	changing.Lock()
	defer changing.Unlock()
	data, err := d.Value(ctx, name)
	if err == nil {
		data, err = change(data)
	}
	if err != nil {
		return err
	}
	path := filepath.Join(string(d), name)
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
