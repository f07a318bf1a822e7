package agent

import (
	"bytes"
	"maps"
	"slices"
)

// pathSet gathers the paths that are in use at each step. They seldom change,
// and it then allocates nothing, which keeps fresh pages out of the snapshot.
type pathSet struct {
	// added says of each path whether it has been added since the last take.
	added map[string]*bool
	count int
	// sorted is nil if it is out of date.
	sorted []string
}

// add leaves out deleted files, and any past the limit.
func (s *pathSet) add(path []byte) {
	added := s.added[string(path)]
	if added != nil && *added || s.count == maxOpenFiles || bytes.HasSuffix(path, []byte(deletedSuffix)) {
		return
	}
	if added == nil {
		if s.added == nil {
			s.added = map[string]*bool{}
		}
		added, s.sorted = new(bool), nil
		s.added[string(path)] = added
	}
	*added = true
	s.count++
}

// take empties the set, and returns what it held in order. The caller must not change the list.
func (s *pathSet) take() []string {
	for path, added := range s.added {
		if !*added {
			delete(s.added, path)
			s.sorted = nil
		}
		*added = false
	}
	if s.count = 0; s.sorted == nil {
		s.sorted = slices.Sorted(maps.Keys(s.added))
	}
	return s.sorted
}
