package server

import (
	"encoding/json"
	"net/http"
	"sync"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

// lineWriter sends messages as lines of JSON, and calls gone if the client cannot take them.
type lineWriter struct {
	mu   sync.Mutex
	w    http.ResponseWriter
	gone func()
}

func newLineWriter(w http.ResponseWriter, gone func()) *lineWriter {
	w.Header().Set("Content-Type", api.StreamType)
	return &lineWriter{w: w, gone: gone}
}

// write with no messages sends the headers, which tell the client that its request can now be cancelled.
func (l *lineWriter) write(messages ...api.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, message := range messages {
		_ = json.NewEncoder(l.w).Encode(message) // Flush fails too
	}
	if http.NewResponseController(l.w).Flush() != nil {
		l.gone()
	}
}

func listenerOf(send func(...api.Message)) api.Listener {
	return api.Listener{
		Notice:   func(text string) { send(api.Message{Notice: text}) },
		Output:   func(chunk sessions.Chunk) { send(api.Message{Output: api.NewOutput(chunk)}) },
		Held:     func(held bool) { send(api.Message{Held: &held}) },
		Progress: func(progress api.Progress) { send(api.Message{Progress: &progress}) },
	}
}

func lastMessage(result json.RawMessage, err error) api.Message {
	if err != nil {
		failure, _ := api.NewError(err)
		return api.Message{Error: failure}
	}
	return api.Message{Result: result}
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
	lines *lineWriter
	wake  chan struct{}

	mu       sync.Mutex
	queue    []api.Message
	finished bool
	// latest has each stream's last output in the queue.
	latest map[string]*api.Output
}

func newOutbox(w http.ResponseWriter) *outbox {
	return &outbox{lines: newLineWriter(w, func() {}), wake: make(chan struct{}, 1), latest: map[string]*api.Output{}}
}

func (o *outbox) post(messages ...api.Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, message := range messages {
		if !o.finished && !o.join(message.Output) {
			o.queue, o.finished = append(o.queue, message), message.Result != nil || message.Error != nil
		}
	}
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// join reports whether it has added output to a message that is already in the queue.
func (o *outbox) join(output *api.Output) bool {
	if output == nil {
		return false
	}
	if latest := o.latest[output.Stream]; latest != nil && len(o.queue) >= maxQueued && len(latest.Data) < maxJoined {
		latest.Data = append(latest.Data, output.Data...)
		return true
	}
	o.latest[output.Stream] = output
	return false
}

// deliver writes messages until the last. If the client has gone, it still waits for the last.
func (o *outbox) deliver() {
	o.lines.write()
	for finished := false; !finished; {
		<-o.wake
		o.mu.Lock()
		queue := o.queue
		o.queue, finished = nil, o.finished
		clear(o.latest)
		o.mu.Unlock()
		o.lines.write(queue...)
	}
}
