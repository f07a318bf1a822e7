package store

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/stepwind/stepwind/sessions/internal/reach"
	"github.com/stepwind/stepwind/sessions/object"
)

// A pin is a file that lists objects, each as its class and its ID. It counts for as long as its
// reader has it locked, so even a crash gives it up. It is written while no collection runs.

const pinnedSize = 1 + len(object.ID{})

func (s *Store) pinsDir() string { return filepath.Join(s.dir, "pins") }

// Pin keeps objects in the store, after the view is closed and whatever is deleted, until release is called. Collections do not wait for it.
func (v *View) Pin(data, memory []object.ID) (release func()) {
	list := make([]byte, 0, (len(data)+len(memory))*pinnedSize)
	for class, ids := range [][]object.ID{reach.Data: data, reach.Memory: memory} {
		for _, id := range ids {
			list = append(append(list, byte(class)), id[:]...)
		}
	}
	path := filepath.Join(v.store.pinsDir(), rand.Text())
	lock := flock.New(path)
	release = func() { _, _ = os.Remove(path), lock.Close() } // a collection deletes a pin that is left
	if errors.Join(os.MkdirAll(v.store.pinsDir(), 0o700), os.WriteFile(path, list, 0o600), lock.Lock()) != nil {
		// Sessions must still be able to leave a disk that is full, so there collections wait instead.
		release()
		release, v.unlock = v.unlock, func() {}
	}
	return release
}

// eachPinned visits the objects that readers have pinned, and deletes the pins of readers that are gone.
func (s *Store) eachPinned(visit func(reach.Class, object.ID)) error {
	entries, err := os.ReadDir(s.pinsDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		list, err := readPin(filepath.Join(s.pinsDir(), entry.Name()))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for pinned := range slices.Chunk(list, pinnedSize) {
			visit(reach.Class(pinned[0]), object.ID(pinned[1:]))
		}
	}
	return nil
}

func readPin(path string) ([]byte, error) {
	lock := flock.New(path)
	defer lock.Close()
	if abandoned, err := lock.TryLock(); err != nil {
		return nil, err
	} else if abandoned {
		return nil, os.Remove(path)
	}
	return os.ReadFile(path)
}
