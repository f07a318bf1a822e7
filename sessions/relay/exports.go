package relay

import (
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/stepwind/stepwind/sessions/transfer"
)

// The objects of an export are kept for a reader that never says that it is done only for so long, and only for so many such readers.
const (
	exportLife = time.Hour
	maxExports = 64
)

type keptExport struct {
	ticket  string
	release func()
}

// exports are those that readers are still fetching, the oldest first.
var exports struct {
	sync.Mutex
	kept []keptExport
}

func keepExport(export *transfer.Export) (ticket string) {
	ticket = rand.Text()
	exports.Lock()
	defer exports.Unlock()
	if len(exports.kept) == maxExports {
		exports.kept[0].release()
		exports.kept = exports.kept[1:]
	}
	exports.kept = append(exports.kept, keptExport{ticket, export.Release})
	time.AfterFunc(exportLife, func() { releaseExport(ticket) })
	return ticket
}

func releaseExport(ticket string) {
	exports.Lock()
	defer exports.Unlock()
	if i := slices.IndexFunc(exports.kept, func(e keptExport) bool { return e.ticket == ticket }); i >= 0 {
		exports.kept[i].release()
		exports.kept = slices.Delete(exports.kept, i, i+1)
	}
}
