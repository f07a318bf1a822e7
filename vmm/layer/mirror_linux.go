package layer

import (
	"math/rand/v2"
	"slices"
	"strings"
)

// mirror is the layer as it was last captured or laid out.
type mirror struct {
	root   *node
	inodes map[uint64][]*inode // by number, which overlays may share or reuse
	// unnamed inodes are kept to the end of a capture, as they may turn up elsewhere.
	unnamed []*inode
}

// node is a path in an upper directory, or a deleted one of the image's.
type node struct {
	parent   *node
	name     string
	children map[string]*node

	kind    Kind
	inImage bool
	stamp   stamp
	inode   *inode
	// round is the last capture that sent it.
	round int
}

// inode gathers the names of one file.
type inode struct {
	id    inodeID
	names []*node
	// link is the Entry.Link of a file with several names.
	link uint64
	// former is a name that it has lost during this capture.
	former string
}

func newMirror() mirror {
	return mirror{root: &node{kind: Dir, inImage: true}, inodes: map[uint64][]*inode{}}
}

func (n *node) path() string {
	if n.parent == nil {
		return "/"
	}
	return join(n.parent.path(), n.name)
}

func (n *node) add(name string) *node {
	if n.children == nil {
		n.children = map[string]*node{}
	}
	child := &node{parent: n, name: strings.Clone(name)}
	n.children[child.name] = child
	return child
}

func (m *mirror) find(path string) *node {
	n := m.root
	for name := range strings.SplitSeq(path[1:], "/") {
		if n = n.children[name]; n == nil {
			break
		}
	}
	return n
}

// nearest cuts a path after its first name that the mirror lacks. A capture looks at
// all of a new directory anyway, and marks for paths that a guest made up would only take memory.
func (m *mirror) nearest(path string) string {
	n, end := m.root, 0
	for name := range strings.SplitSeq(path[1:], "/") {
		if n, end = n.children[name], end+1+len(name); n == nil {
			break
		}
	}
	return path[:end]
}

// bind makes n a name of the file with the given status. It returns where
// else that file was known to be, if n is a new name for it.
func (m *mirror) bind(n *node, s status) (from string) {
	n.kind, n.stamp = s.kind, s.stamp
	if n.inode != nil && n.inode.id == s.id {
		return ""
	}
	m.unbind(n)
	same := m.inodes[s.id.number]
	i := slices.IndexFunc(same, func(file *inode) bool { return file.id == s.id })
	if i < 0 {
		i, same = len(same), append(same, &inode{id: s.id})
		m.inodes[s.id.number] = same
	}
	n.inode = same[i]
	if from = n.inode.former; from == "" && len(n.inode.names) > 0 {
		from = n.inode.names[0].path()
	}
	n.inode.names = append(n.inode.names, n)
	return from
}

func (m *mirror) unbind(n *node) {
	if file := n.inode; file != nil {
		file.names = slices.DeleteFunc(file.names, func(other *node) bool { return other == n })
		file.former, n.inode = n.path(), nil
		m.unnamed = append(m.unnamed, file)
	}
}

func (m *mirror) forgetUnnamed() {
	for _, file := range m.unnamed {
		if file.former = ""; len(file.names) == 0 {
			number := file.id.number
			if m.inodes[number] = slices.DeleteFunc(m.inodes[number], func(other *inode) bool { return other == file }); len(m.inodes[number]) == 0 {
				delete(m.inodes, number)
			}
		}
	}
	m.unnamed = nil
}

func (m *mirror) pathsOf(number uint64) (paths []string) {
	for _, file := range m.inodes[number] {
		for _, n := range file.names {
			paths = append(paths, n.path())
		}
	}
	return paths
}

// linkID returns the file's link group. It is random, since groups made
// before and after a restore must differ.
func (file *inode) linkID() uint64 {
	for file.link == 0 {
		file.link = rand.Uint64()
	}
	return file.link
}

// marks is a tree of the paths that a capture must look at.
type marks struct {
	children map[string]*marks
	touched  bool // send it, whatever its times say
	list     bool // look at everything directly in it
}

func (m *marks) at(path string) *marks {
	for name := range strings.SplitSeq(path[1:], "/") {
		if name == "" {
			break
		}
		if m.children == nil {
			m.children = map[string]*marks{}
		}
		if m.children[name] == nil {
			m.children[name] = &marks{}
		}
		m = m.children[name]
	}
	return m
}
