package blockmap

import "github.com/stepwind/stepwind/sessions/object"

// nodeSet holds one version's nodes by how they begin and end. A node that
// replaces one of them usually still has its first or its last child.
type nodeSet map[nodeEnd]object.ID

// nodeEnd is enough of a node to hold most of a child's ID.
type nodeEnd [24]byte

func endsOf(node []byte) [2]nodeEnd {
	return [2]nodeEnd{nodeEnd(node), nodeEnd(node[len(node)-len(nodeEnd{}):])}
}

func (s nodeSet) add(id object.ID, node []byte) {
	if len(node) >= len(nodeEnd{}) {
		for _, end := range endsOf(node) {
			s[end] = id
		}
	}
}

// like returns a node that resembles this one, or the zero ID.
func (s nodeSet) like(node []byte) object.ID {
	ends := endsOf(node)
	if id, ok := s[ends[1]]; ok && ends[1] != (nodeEnd{}) { // any node may end in zeros
		return id
	}
	return s[ends[0]]
}

// nodeGetter notes the nodes that are read.
type nodeGetter struct {
	objects object.Getter
	all     nodeSet
}

func (n nodeGetter) Get(id object.ID) ([]byte, error) {
	node, err := n.objects.Get(id)
	n.all.add(id, node)
	return node, err
}

// nodePutter spares the store the nodes that the previous version had, and offers the rest as deltas.
type nodePutter struct {
	objects       Putter
	previous, all nodeSet
}

func (n nodePutter) Put(node []byte) (object.ID, error) {
	id, like := object.Sum(node), n.previous.like(node)
	if n.all.add(id, node); like == id {
		return id, nil
	}
	return id, n.objects.PutAll([]object.Item{{ID: id, Data: node, Like: like}})
}
