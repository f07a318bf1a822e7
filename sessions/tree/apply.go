package tree

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"sort"

	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/object"
)

// Apply stores the tree that results from setting each edit's path to its
// file, and returns the new root. A path keeps the first Original it was
// given. Deleting a directory takes an edit for everything in it. If a path
// is edited twice, the later edit wins.
func Apply(objects object.GetPutter, root object.ID, edits []Entry) (object.ID, error) {
	return updater{Tree: Open(objects, root), putter: objects}.apply(edits)
}

// Forget stores the tree in which some paths were never written, and so are as the image has them.
func Forget(objects object.GetPutter, root object.ID, paths []string) (object.ID, error) {
	edits := make([]Entry, len(paths))
	for i, path := range paths {
		edits[i].Path = path
	}
	return updater{Tree: Open(objects, root), putter: objects, dropOriginals: true}.apply(edits)
}

func (u updater) apply(edits []Entry) (object.ID, error) {
	root := u.root
	if len(edits) == 0 {
		return root, nil
	}
	edits = slices.Clone(edits)
	slices.SortStableFunc(edits, func(a, b Entry) int { return Compare(a.Path, b.Path) })
	top := &node{}
	if !root.IsZero() {
		var err error
		if top, err = u.load(root); err != nil {
			return object.ID{}, err
		}
	}
	children, err := u.update(top, edits)
	for height := top.Height + 1; err == nil && len(children) > 1; height++ {
		children, err = u.store(&node{Height: height, Children: children})
	}
	if err != nil || len(children) == 0 {
		return object.ID{}, err
	}
	return children[0].ID, nil
}

type updater struct {
	*Tree
	putter        object.Putter
	dropOriginals bool
}

// update returns the nodes that replace n: none if it is emptied, several if it splits.
func (u updater) update(n *node, edits []Entry) ([]child, error) {
	if n.Height == 0 {
		return u.store(&node{Entries: u.merge(n.Entries, edits)})
	}
	var children []child
	for i, sub := range n.Children {
		count := len(edits)
		if i+1 < len(n.Children) {
			next := n.Children[i+1].First
			count = sort.Search(count, func(j int) bool { return Compare(edits[j].Path, next) >= 0 })
		}
		if count == 0 {
			children = append(children, sub)
			continue
		}
		old, err := u.load(sub.ID)
		if err != nil {
			return nil, err
		}
		replaced, err := u.update(old, edits[:count])
		if err != nil {
			return nil, err
		}
		children, edits = append(children, replaced...), edits[count:]
	}
	return u.store(&node{Height: n.Height, Children: children})
}

func (u updater) merge(entries, edits []Entry) []Entry {
	var merged []Entry
	for _, edit := range edits {
		for len(entries) > 0 && Compare(entries[0].Path, edit.Path) <= 0 {
			merged, entries = append(merged, entries[0]), entries[1:]
		}
		if last := len(merged) - 1; last >= 0 && merged[last].Path == edit.Path {
			merged[last].File = edit.File
			if u.dropOriginals {
				merged[last].Original = nil
			}
		} else {
			merged = append(merged, edit)
		}
	}
	return slices.DeleteFunc(append(merged, entries...), func(e Entry) bool {
		return !e.File.Exists() && e.Original == nil
	})
}

// store writes n as however many nodes it needs.
func (u updater) store(n *node) (pieces []child, err error) {
	for from, to := 0, 0; from < n.len(); from = to {
		to = n.cutAfter(from)
		piece := node{Height: n.Height}
		if n.Height == 0 {
			piece.Entries = n.Entries[from:to]
		} else {
			piece.Children = n.Children[from:to]
		}
		data, err := codec.Encode(piece)
		if err != nil {
			return nil, err
		}
		id, err := u.putter.Put(data)
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, child{First: n.key(from), ID: id, Digest: piece.digest()})
	}
	return pieces, nil
}

// cutAfter says where the piece that starts at from should end. The paths
// decide, so that two runs that write much the same files cut them alike.
func (n *node) cutAfter(from int) int {
	const minFanout, odds = 16, 24
	if n.len() <= maxFanout {
		return n.len()
	}
	to := from + minFanout
	for to < min(from+maxFanout, n.len()) && crc32.Update(uint32(n.Height), crc32.IEEETable, []byte(n.key(to)))%odds != 0 {
		to++
	}
	return min(to, n.len())
}

func (n *node) digest() [16]byte {
	var data []byte
	for _, sub := range n.Children {
		data = append(data, sub.Digest[:]...)
	}
	for _, entry := range n.Entries {
		file := entry.File
		for _, number := range []int{len(entry.Path), len(file.Target), int(file.Kind), int(file.Mode), int(file.UID), int(file.GID), int(file.Size())} {
			data = binary.AppendUvarint(data, uint64(number))
		}
		data = append(append(append(data, entry.Path...), file.Target...), file.Content.Root[:]...)
	}
	sum := object.Sum(append(data, n.Height))
	return [16]byte(sum[:])
}
