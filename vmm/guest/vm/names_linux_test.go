package vm

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/vmm/proctree"
)

func TestAWriterThatMayBeWrongIsNotNamed(t *testing.T) {
	w := &nameWatcher{forks: map[int][]int64{}}
	w.noteFork(7, 100)
	w.noteFork(8, 150)
	w.noteFork(7, 200)
	for name, test := range map[string]struct {
		born, written, ended int64
		doubt                bool
	}{
		"written between two children":  {born: 110, written: 190},
		"written before any child":      {born: 10, written: 20, ended: 300},
		"written after a child started": {born: 110, written: 210, doubt: true},
		"written after its maker ended": {born: 210, written: 310, ended: 300, doubt: true},
		"born at an unknown time":       {written: 190, doubt: true},
	} {
		by := &startedProcess{writer: &proctree.Writer{PID: 7}, ended: test.ended}
		require.Equal(t, test.doubt, w.inDoubt(by, test.written, func() int64 { return test.born }), name)
	}
}
