package relay

import (
	"crypto/rand"
	"sync"
	"time"

	"github.com/stepwind/stepwind/sessions/transfer"
)

// exportLife bounds how long the objects of an export are kept for a reader that never says that it is done.
const exportLife = time.Hour

// exports maps a ticket to the function that releases its export.
var exports sync.Map

func keepExport(export *transfer.Export) (ticket string) {
	ticket = rand.Text()
	exports.Store(ticket, export.Release)
	time.AfterFunc(exportLife, func() { releaseExport(ticket) })
	return ticket
}

func releaseExport(ticket string) {
	if release, ok := exports.LoadAndDelete(ticket); ok {
		release.(func())()
	}
}
