package store

import (
	"bytes"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/stepwind/stepwind/sessions/internal/pack"
	"github.com/stepwind/stepwind/sessions/object"
)

// Objects are checked against the index and compressed this many at a time.
const (
	maxQueuedObjects = 1024
	maxQueuedBytes   = 8 << 20
)

// Batch adds objects to the store, then commits the records that refer to
// them. It reads back what it was given. It is not safe for concurrent use.
type Batch struct {
	store   *Store
	objects *objects
	lease   *lease // taken before the batch first counts on what is stored

	queue       []object.Item // not yet written
	queued      map[object.ID][]byte
	queuedBytes int

	writer *pack.Writer
	added  map[object.ID]pack.Location // written, but not yet indexed
	bytes  int64
	// damaged says where the index has the unreadable copies that this batch replaces.
	damaged map[object.ID]pack.Location
}

// Batch starts a batch of output, traces and files. The caller must close it.
func (s *Store) Batch() *Batch { return s.newBatch(s.data) }

// MemoryBatch starts a batch of snapshot objects. The caller must close it.
func (s *Store) MemoryBatch() *Batch { return s.newBatch(s.memory) }

func (s *Store) newBatch(o *objects) *Batch {
	return &Batch{store: s, objects: o, queued: map[object.ID][]byte{}, added: map[object.ID]pack.Location{}, damaged: map[object.ID]pack.Location{}}
}

// Put implements object.Putter.
func (b *Batch) Put(data []byte) (object.ID, error) {
	id := object.Sum(data)
	return id, b.PutAll([]object.Item{{ID: id, Data: data}})
}

// PutAll implements object.BulkPutter.
func (b *Batch) PutAll(items []object.Item) error {
	for _, item := range items {
		if len(item.Data) > object.MaxSize {
			return fmt.Errorf("an object of %d bytes is over the limit of %d", len(item.Data), object.MaxSize)
		}
		if _, queued := b.queued[item.ID]; queued || b.added[item.ID].Length > 0 {
			continue
		}
		item.Data = bytes.Clone(item.Data)
		b.queue, b.queued[item.ID] = append(b.queue, item), item.Data
		b.queuedBytes += len(item.Data)
		if len(b.queue) >= maxQueuedObjects || b.queuedBytes >= maxQueuedBytes {
			if err := b.writeQueue(); err != nil {
				return withAdvice(err)
			}
		}
	}
	return nil
}

// Get implements object.Getter, for this batch's objects and the store's alike.
func (b *Batch) Get(id object.ID) ([]byte, error) {
	if data, ok := b.queued[id]; ok {
		return data, nil
	}
	at, ok := b.added[id]
	if !ok {
		return b.objects.Get(id)
	}
	if err := b.writer.Flush(); err != nil {
		return nil, err
	}
	record, err := b.objects.recordAt(id, at)
	if err != nil {
		return nil, err
	}
	return b.objects.expand(record, nil)
}

// Bytes returns how much the batch has added to the packs. It is complete inside Commit.
func (b *Batch) Bytes() int64 { return b.bytes }

// Flush writes what is queued, so that Bytes counts it. It makes nothing durable.
func (b *Batch) Flush() error { return withAdvice(b.writeQueue()) }

// Commit makes the objects durable, then indexes them and runs change in one
// transaction. If it succeeds, the batch may be used again.
func (b *Batch) Commit(change func(*Tx) error) error {
	if err := b.writeQueue(); err != nil {
		return withAdvice(err)
	}
	return withAdvice(b.commitWritten(change))
}

// Close drops whatever was not committed. Until then, a collection frees nothing that the batch was given.
func (b *Batch) Close() {
	if b.writer != nil {
		_ = b.writer.Close() // at worst spare bytes stay in the pack
		b.writer = nil
	}
	if b.lease != nil {
		b.lease.release()
		b.lease = nil
	}
}

// writeQueue compresses and writes the queued objects that the store lacks.
func (b *Batch) writeQueue() (err error) {
	if b.lease == nil {
		if b.lease, err = b.store.lease(); err != nil {
			return err
		}
	}
	fresh, err := b.lacking(b.queue)
	if err != nil {
		return err
	}
	b.queue, b.queuedBytes = nil, 0
	clear(b.queued)
	for _, record := range b.compress(fresh) {
		if err := b.write(record); err != nil {
			return err
		}
	}
	return nil
}

// lacking returns the items of which the store has no copy that a new step could count on.
func (b *Batch) lacking(items []object.Item) (fresh []object.Item, err error) {
	ids := make([]object.ID, len(items))
	for i, item := range items {
		ids[i] = item.ID
	}
	locations, err := b.objects.index.locate(ids)
	if err != nil {
		return nil, err
	}
	var stored []int
	for i, item := range items {
		if locations[i].Length == 0 || b.lease.condemned[locations[i].Pack] {
			fresh = append(fresh, item)
		} else {
			stored = append(stored, i)
		}
	}
	damaged, err := b.objects.unreadable(ids, locations, stored)
	for _, i := range damaged {
		// It is not stored as a delta, since the damaged copy may be the base of others.
		fresh, b.damaged[ids[i]] = append(fresh, object.Item{ID: ids[i], Data: items[i].Data}), locations[i]
	}
	if len(damaged) > 0 {
		b.objects.forget() // another process may have replaced them already
	}
	return fresh, err
}

func (b *Batch) compress(items []object.Item) []pack.Record {
	records := make([]pack.Record, len(items))
	workers := runtime.GOMAXPROCS(0)
	if b.objects == b.store.memory { // which is stored beside the next step, so that keeps a core
		workers = max(workers-1, 1)
	}
	workers = min(workers, len(items))
	var group errgroup.Group
	for worker := range workers {
		group.Go(func() error {
			for i := worker; i < len(items); i += workers {
				records[i] = b.compressOne(items[i])
			}
			return nil
		})
	}
	_ = group.Wait() // no worker fails
	return records
}

// compressOne takes only indexed objects as bases, since another writer might
// yet index one of ours as a delta. An unreadable base just means no delta.
// So does a collection: the base could be going, and our copy could replace a base.
func (b *Batch) compressOne(item object.Item) pack.Record {
	if !item.Like.IsZero() && !b.lease.collecting() {
		if record, base, err := b.objects.baseFor(item.Like); err == nil {
			return pack.CompressAgainst(item.ID, item.Data, record, base)
		}
	}
	return pack.Compress(item.ID, item.Data)
}

func (b *Batch) write(record pack.Record) (err error) {
	if b.writer == nil {
		if b.writer, err = b.objects.takeWriter(b.lease.number); err != nil {
			return err
		}
	}
	at, err := b.writer.Append(record)
	if err != nil {
		return err
	}
	b.added[record.ID] = at
	b.bytes += at.Length
	if b.writer.Size() >= fullPack {
		// Indexing each full pack at once keeps a huge batch's memory bounded.
		return b.commitWritten(func(*Tx) error { return nil })
	}
	return nil
}

func (b *Batch) commitWritten(change func(*Tx) error) error {
	counted := func(tx *Tx) error {
		if err := b.store.countCommit(tx); err != nil {
			return err
		}
		return change(tx)
	}
	if b.writer == nil {
		return b.store.Update(counted)
	}
	if err := b.writer.Sync(); err != nil {
		return err
	}
	sorted := slices.SortedFunc(maps.Keys(b.added), func(a, b object.ID) int { return bytes.Compare(a[:], b[:]) })
	err := b.store.Update(func(tx *Tx) error {
		if err := b.objects.index.dropReplaced(tx, b.damaged, b.added); err != nil {
			return err
		}
		if err := b.objects.index.insert(tx, b.lease.era, b.added, sorted); err != nil {
			return err
		}
		return counted(tx)
	})
	if err != nil {
		return err
	}
	for id, at := range b.added {
		b.objects.index.remember(id, at)
		delete(b.damaged, id)
	}
	clear(b.added)
	writer := b.writer
	b.writer = nil
	if writer.Size() >= fullPack {
		return writer.Close()
	}
	b.objects.returnWriter(writer, b.lease.number)
	return nil
}
