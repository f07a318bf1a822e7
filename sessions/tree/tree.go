// Package tree stores the files of a sandbox, as changes over its image.
//
// A tree is a copy-on-write B+ tree keyed by whole path. It shares all
// unchanged nodes with the tree it came from, so updating or comparing costs
// what changed, however many files there are and however they are spread.
package tree

import (
	"cmp"
	"fmt"
	"iter"
	"strings"
	"sync"

	"github.com/stepwind/stepwind/sessions/object"
)

const (
	maxFanout   = 64
	maxHeight   = 16
	cachedNodes = 256
)

// node is a leaf with entries at height 0, and otherwise has children.
type node struct {
	_        struct{} `cbor:",toarray"`
	Height   uint8
	Entries  []Entry
	Children []child
}

type child struct {
	_     struct{} `cbor:",toarray"`
	First string   // the least path below
	ID    object.ID
	// Digest covers the paths below and all that File.Same compares. It lets a
	// diff pass over files that two runs each wrote, at different times.
	Digest [16]byte
}

// Tree reads one stored tree. It is safe for concurrent use.
type Tree struct {
	objects object.Getter
	root    object.ID

	mu    sync.Mutex
	cache map[object.ID]*node
}

// Open returns the tree with the given root. The zero root is the bare image.
func Open(objects object.Getter, root object.ID) *Tree {
	return &Tree{objects: objects, root: root, cache: map[object.ID]*node{}}
}

// Lookup returns the entry for a path, if the path was ever written.
func (t *Tree) Lookup(path string) (Entry, bool, error) {
	entry, ok, err := t.firstFrom(path)
	if err != nil || !ok || entry.Path != path {
		return Entry{}, false, err
	}
	return entry, true, nil
}

// Walk yields every entry below dir, parents before children, deleted ones included.
func (t *Tree) Walk(dir string) iter.Seq2[Entry, error] {
	prefix := strings.TrimSuffix(dir, "/") + "/"
	return func(yield func(Entry, error) bool) {
		c, err := t.seek(prefix)
		for err == nil {
			var entry *Entry
			if entry, err = c.nextEntry(); entry == nil || !strings.HasPrefix(entry.Path, prefix) {
				break
			}
			if !yield(*entry, nil) {
				return
			}
		}
		if err != nil {
			yield(Entry{}, err)
		}
	}
}

// List returns the entries directly in dir, by name, deleted ones included.
func (t *Tree) List(dir string) ([]Entry, error) {
	prefix := strings.TrimSuffix(dir, "/") + "/"
	var entries []Entry
	for from := prefix; ; {
		entry, ok, err := t.firstFrom(from)
		if err != nil || !ok || !strings.HasPrefix(entry.Path, prefix) {
			return entries, err
		}
		name, _, deeper := strings.Cut(entry.Path[len(prefix):], "/")
		if deeper {
			entry = Entry{Path: prefix + name, File: File{Kind: Dir, Mode: 0o755}}
		}
		entries = append(entries, entry)
		from = prefix + name + "\x00" // sorts just after everything below name
	}
}

func (t *Tree) firstFrom(path string) (Entry, bool, error) {
	c, err := t.seek(path)
	if err != nil {
		return Entry{}, false, err
	}
	entry, err := c.nextEntry()
	if entry == nil {
		return Entry{}, false, err
	}
	return *entry, true, nil
}

func (t *Tree) load(id object.ID) (*node, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := t.cache[id]; n != nil {
		return n, nil
	}
	data, err := t.objects.Get(id)
	if err != nil {
		return nil, err
	}
	n, err := parseNode(id, data)
	if err != nil {
		return nil, err
	}
	if len(t.cache) == cachedNodes {
		clear(t.cache)
	}
	t.cache[id] = n
	return n, nil
}

func parseNode(id object.ID, data []byte) (*node, error) {
	n, ok := decodeNode(data)
	if !ok || !n.valid() {
		return nil, damaged(id)
	}
	return n, nil
}

func (n *node) len() int { return len(n.Entries) + len(n.Children) }

func (n *node) key(i int) string {
	if n.Height == 0 {
		return n.Entries[i].Path
	}
	return n.Children[i].First
}

func (n *node) valid() bool {
	leaf := n.Height == 0
	if leaf != (len(n.Entries) > 0) || leaf == (len(n.Children) > 0) {
		return false
	}
	for i := range n.len() {
		if !strings.HasPrefix(n.key(i), "/") || i > 0 && Compare(n.key(i-1), n.key(i)) >= 0 {
			return false
		}
	}
	return true
}

func damaged(id object.ID) error {
	return fmt.Errorf("file tree node %s is %w", id, object.ErrDamaged)
}

// Compare orders paths so that a directory's contents directly follow it.
func Compare(a, b string) int {
	const stride = 8 // neighbours in a tree have long prefixes in common
	for len(a) >= stride && len(b) >= stride && a[:stride] == b[:stride] {
		a, b = a[stride:], b[stride:]
	}
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}
