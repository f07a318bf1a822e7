// Package catalog names the steps that sandboxes start from: built images, and E2B's templates and snapshots.
package catalog

import (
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
	Tags    []string  `json:"tags,omitempty"`
	BuildID string    `json:"build_id,omitempty"`
	Step    string    `json:"step"`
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

// Catalog is that of the store in a directory. Any process may read it, and only the recorder changes it.
type Catalog string

var changing sync.Mutex

func (c Catalog) path() string { return filepath.Join(string(c), "catalog.json") }

// All returns the entries, oldest first.
func (c Catalog) All() (entries []Entry, err error) {
	data, err := os.ReadFile(c.path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil {
		err = json.Unmarshal(data, &entries)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", c.path(), err)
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
	changing.Lock()
	defer changing.Unlock()
	entries, err := c.All()
	if err != nil {
		return err
	}
	file, err := os.OpenFile(c.path()+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(change(entries)), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), c.path())
}
