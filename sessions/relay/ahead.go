package relay

import (
	"sync"
	"time"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/tree"
)

const (
	// A queue's batches start at minBatch bytes and double, so that the work
	// takes few round trips and a glance fetches little. A pause starts them again.
	minBatch = 128 << 10
	pause    = 3 * time.Second
	// bytesPerID bounds the IDs in a question, by a guess at how small objects are.
	bytesPerID = 256
)

// role is what an object is for. Whoever reads one usually goes on to others of the same role.
type role int

// An object with several roles takes the first.
const (
	traces role = iota
	outputs
	nodes
	changedFiles
	otherFiles
	blocks
	roleCount
)

// readAhead guesses what will be read next. It queues each object that a step
// or another object refers to, and on a miss offers its neighbours in the queue.
type readAhead struct {
	mu     sync.Mutex
	places map[object.ID]*place
	queues [roleCount]queue
}

type queue struct {
	places []*place
	batch  int
	used   time.Time
}

type place struct {
	// blob has the object as its root. Its size is zero where that is unknown.
	blob    blob.Blob
	role    role
	index   int
	arrived bool
}

// plan returns the objects to ask for when one is missing, that one first, and how many bytes of them to take.
func (r *readAhead) plan(id object.ID, cached func(object.ID) bool) (ids []object.ID, budget int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	missed := r.places[id]
	if missed == nil {
		return []object.ID{id}, 0
	}
	q := &r.queues[missed.role]
	if q.batch = min(2*q.batch, maxBatch); time.Since(q.used) > pause {
		q.batch = minBatch
	}
	room := q.batch
	add := func(p *place) {
		if p.blob.Depth > 0 {
			room -= bytesPerID
		} else {
			room -= max(int(min(p.blob.Size, maxBatch)), bytesPerID)
		}
		ids = append(ids, p.blob.Root)
	}
	add(missed)
	// Both ways, as blame goes backwards. What has come and gone behind is not wanted again.
	for distance := 1; room > 0 && distance < len(q.places); distance++ {
		if i := missed.index + distance; i < len(q.places) && !cached(q.places[i].blob.Root) {
			add(q.places[i])
		}
		if i := missed.index - distance; i >= 0 && !q.places[i].arrived && !cached(q.places[i].blob.Root) {
			add(q.places[i])
		}
	}
	return ids, q.batch
}

func (r *readAhead) noteSteps(steps ...sessions.Step) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, step := range steps {
		r.enqueue(traces, step.Trace)
		r.enqueue(outputs, step.Blobs()...)
		r.enqueue(nodes, blob.Blob{Root: step.Tree})
	}
}

// noteObjects takes objects that will be read in this order.
func (r *readAhead) noteObjects(ids []object.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		r.enqueue(traces, blob.Blob{Root: id})
	}
}

// noteArrival queues what an object refers to. One that does not parse is left for its reader to report.
func (r *readAhead) noteArrival(id object.ID, data []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.places[id]
	if p == nil {
		return
	}
	p.arrived, r.queues[p.role].used = true, time.Now()
	switch only := (object.Map{id: data}); {
	case p.blob.Depth > 0:
		_ = blob.Walk(only, p.blob, func(_ int64, part blob.Blob) (bool, error) {
			r.enqueue(blocks, part)
			return part == p.blob, nil
		})
	case p.role == nodes:
		node, _ := tree.ParseNode(id, data)
		for _, subtree := range node.Subtrees {
			r.enqueue(nodes, blob.Blob{Root: subtree.ID})
		}
		for _, entry := range node.Entries {
			r.enqueue(otherFiles, entry.File.Content, entry.Before().Content)
		}
	case p.role == traces && p.blob.Size == int64(len(data)):
		trace, _ := sessions.Record{Trace: p.blob}.LoadTrace(only)
		for _, change := range trace.Files {
			r.enqueue(changedFiles, change.Before.Content, change.After.Content)
		}
	}
}

func (r *readAhead) enqueue(as role, blobs ...blob.Blob) {
	if r.places == nil {
		r.places = map[object.ID]*place{}
	}
	q := &r.queues[as]
	for _, b := range blobs {
		if known := r.places[b.Root]; !b.Root.IsZero() && (known == nil || as < known.role) {
			r.places[b.Root] = &place{blob: b, role: as, index: len(q.places)}
			q.places = append(q.places, r.places[b.Root])
		}
	}
}
