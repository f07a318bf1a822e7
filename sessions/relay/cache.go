package relay

import (
	"sync"

	"github.com/stepwind/stepwind/sessions/object"
)

// generationSize is half of what a cache holds, in bytes.
const generationSize = 64 << 20

// cache keeps the objects that were used last. When the young generation is full, the old one is dropped.
type cache struct {
	mu         sync.Mutex
	young, old object.Map
	size       int
}

func (c *cache) has(id object.ID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.young[id] != nil || c.old[id] != nil
}

func (c *cache) get(id object.ID) ([]byte, bool) {
	c.mu.Lock()
	young, old := c.young[id], c.old[id]
	c.mu.Unlock()
	if young == nil && old != nil {
		c.put(id, old)
		return old, true
	}
	return young, young != nil
}

func (c *cache) put(id object.ID, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.young == nil || c.size > generationSize {
		c.young, c.old, c.size = object.Map{}, c.young, 0
	}
	c.young[id], c.size = data, c.size+len(id)+len(data)
}
