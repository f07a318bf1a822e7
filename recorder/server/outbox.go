package server

import (
	"encoding/json"
	"net/http"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

// lineWriter sends messages as lines of JSON.
type lineWriter struct {
	encoder  *json.Encoder
	response *http.ResponseController
}

func newLineWriter(w http.ResponseWriter) lineWriter {
	w.Header().Set("Content-Type", api.StreamType)
	return lineWriter{json.NewEncoder(w), http.NewResponseController(w)}
}

func (l lineWriter) write(messages ...api.Message) error {
	for _, message := range messages {
		if err := l.encoder.Encode(message); err != nil {
			return err
		}
	}
	return l.response.Flush()
}

// Once maxQueued messages wait, output joins its stream's last one, up to
// maxJoined bytes. A guest could otherwise make a message of every byte.
const (
	maxQueued = 4096
	maxJoined = 64 << 10
)

// outbox queues a streamed reply, so that a slow client never holds up a
// step. The limit on a step's output bounds the queue.
type outbox struct {
	lines lineWriter
	wake  chan struct{}

	mu       sync.Mutex
	queue    []api.Message
	finished bool
	// latest has each stream's last output in the queue.
	latest [sessions.Background + 1]*api.Output
}

func newOutbox(w http.ResponseWriter) *outbox {
	return &outbox{lines: newLineWriter(w), wake: make(chan struct{}, 1)}
}

func (o *outbox) listener() api.Listener {
	return api.Listener{
		Notice: func(text string) { o.post(api.Message{Notice: text}, false) },
		Held:   func(held bool) { o.post(api.Message{Held: &held}, false) },
		Output: o.print,
	}
}

func (o *outbox) print(chunk sessions.Chunk) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if latest := o.latest[chunk.Stream]; latest != nil && len(o.queue) >= maxQueued && len(latest.Data) < maxJoined {
		latest.Data = append(latest.Data, chunk.Data...)
		return
	}
	o.latest[chunk.Stream] = api.NewOutput(chunk)
	o.postLocked(api.Message{Output: o.latest[chunk.Stream]}, false)
}

func (o *outbox) finish(result any, err error) {
	var last api.Message
	if err == nil {
		last.Result, err = json.Marshal(result)
	}
	if err != nil {
		last.Error, _ = api.NewError(err)
	}
	o.post(last, true)
}

func (o *outbox) post(message api.Message, last bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.postLocked(message, last)
}

func (o *outbox) postLocked(message api.Message, last bool) {
	if !o.finished {
		o.queue, o.finished = append(o.queue, message), last
	}
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// deliver writes messages until the last. If the client has gone, it still waits for the last.
func (o *outbox) deliver() {
	// The headers go first: they tell the client that its request can now be cancelled.
	err := o.lines.write()
	for finished := false; !finished; {
		<-o.wake
		o.mu.Lock()
		queue := o.queue
		o.queue, finished = nil, o.finished
		clear(o.latest[:])
		o.mu.Unlock()
		if err == nil {
			err = o.lines.write(queue...)
		}
	}
}
