package ui

import "context"

// maxCached is far more than a screen has rows.
const maxCached = 4096

// Cache holds values that are slow to work out and never change, so that a
// row can ask for one on every frame. The zero Cache is empty.
type Cache[K comparable, V any] struct {
	// Loaded, if set, is called when a value has come.
	Loaded  func()
	entries map[K]*cached[V]
}

type cached[V any] struct {
	value V
	task  Task
}

// Get returns a value, or starts loading it. A value that fails to load stays
// zero: what a row adds from here is not worth a dialog, and the pane that shows the whole reports the error.
func (c *Cache[K, V]) Get(loop *Loop, key K, load func(context.Context) (V, error)) (value V, ready bool) {
	entry := c.entries[key]
	if entry == nil {
		if c.entries == nil || len(c.entries) == maxCached {
			c.entries = map[K]*cached[V]{}
		}
		entry = new(cached[V])
		c.entries[key] = entry
		Start(loop, &entry.task, "", load, func(value V, err error) {
			if err == nil {
				entry.value = value
			}
			if c.Loaded != nil {
				c.Loaded()
			}
		})
	}
	return entry.value, !entry.task.Busy()
}
