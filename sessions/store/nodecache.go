package store

import (
	"sync/atomic"

	"github.com/stepwind/stepwind/sessions/object"
)

// maxCachedBytes is enough for the nodes of several thousand snapshots.
const maxCachedBytes = 256 << 20

// nodeCache reads a scanned inventory's objects with no query, and expands each only once. It is safe for concurrent use.
type nodeCache struct {
	inventory *inventory
	expanded  []atomic.Pointer[[]byte]
	bytes     atomic.Int64
}

func newNodeCache(v *inventory) *nodeCache {
	return &nodeCache{inventory: v, expanded: make([]atomic.Pointer[[]byte], len(v.items))}
}

// Get implements object.Getter.
func (c *nodeCache) Get(id object.ID) ([]byte, error) {
	i, listed := c.inventory.find(id)
	if !listed {
		return nil, notIndexed(id)
	}
	return c.read(i)
}

func (c *nodeCache) read(i int) ([]byte, error) {
	if data := c.expanded[i].Load(); data != nil {
		return *data, nil
	}
	items := c.inventory.items
	record, err := c.inventory.recordAt(items[i].id, items[i].at)
	var data, base []byte
	if b := items[i].base - 1; err == nil && b >= 0 && !items[b].delta { // a base that is a delta is damage, which Expand finds
		base, err = c.read(int(b))
	}
	if err == nil {
		data, err = record.Expand(nil, base)
	}
	if err == nil && c.bytes.Add(int64(cap(data))) <= maxCachedBytes {
		c.expanded[i].Store(&data)
	}
	return data, err
}
