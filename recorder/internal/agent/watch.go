package agent

import (
	"time"

	"github.com/stepwind/stepwind/recorder/internal/session"
	"github.com/stepwind/stepwind/vmm/guest"
)

// No protocol says that an agent waits for its user, so that is told from its silence.
const (
	watchInterval = 100 * time.Millisecond
	// After the reply that ends a turn, it has settled when it has been silent for settleTime, or at the latest after longestSettle.
	settleTime    = time.Second
	longestSettle = 5 * time.Second
	// In the middle of a turn it takes stuckTime, and an agent that shows a spinner while it works or retries.
	stuckTime = 15 * time.Second
	// keptOutput is how much of a failed program's last output its step shows.
	keptOutput = 4 << 10
)

// follow reads the program's output for as long as it runs, and then records its exit.
func (r *run) follow() {
	var last []byte
	code, err := r.guest.FollowProgram(r.life, programID, 0, func(piece guest.ProgramOutput) {
		var answers []byte
		r.update(func() {
			old := r.drawn < r.woke
			r.drawn, r.lastOutput = r.drawn+piece.Length(), time.Now()
			if r.screen == nil {
				last = append(last[max(len(last)-keptOutput, 0):], piece.Data...)
			} else if answers = r.screen.Write(piece); old || r.viewers > 0 {
				answers = nil
			}
		})
		if len(answers) > 0 {
			_ = r.guest.SendInput(r.life, programID, guest.Input{Data: answers}) // if this fails, so does the following
		}
	})
	if err != nil {
		r.end(session.ErrMachineGone)
		return
	}
	if code == 0 {
		last = nil
	}
	// A program may exit on reading the last words of a reply, before that call has been noted.
	if r.await(r.life, func() bool { return r.calls == 0 }) != nil {
		return
	}
	r.update(func() {
		if !r.memo.Ended {
			r.memo.Exit(code, string(last[max(len(last)-keptOutput, 0):]), time.Now())
		}
		r.memo.Ended = true
	})
	r.cut(func() {})
	r.releaseDecided()
	if r.life.Err() == nil {
		r.update(func() { r.exitCode, r.waiting = &code, false })
	}
}

// watch records the end of a turn when the agent has come to wait for its user, and tidies up after the run.
func (r *run) watch() {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-r.life.Done():
			r.update(func() {
				if r.screen != nil {
					r.screen.Close()
				}
			})
			r.releaseDecided()
			return
		case <-ticker.C:
		}
		r.mu.Lock()
		settled := !r.waiting && r.settled()
		r.mu.Unlock()
		if settled {
			r.cut(func() {})
			r.releaseDecided()
			r.rest()
		}
	}
}

// rest notes that the agent waits for its user, unless there is a prompt for it. That is then typed, as no request will come to carry it.
func (r *run) rest() {
	prompt := ""
	r.update(func() {
		r.waiting = r.settled()
		if r.waiting && r.memo.Prompt != "" {
			prompt, r.memo.Prompt = r.memo.Prompt, ""
			r.waiting, r.memo.Working, r.lastCall = false, true, time.Now()
		}
	})
	if prompt == "" {
		return
	}
	if err := r.typeMessage(prompt); err != nil {
		r.end(err)
	}
}

// settled reports whether the agent waits for its user. The caller holds the lock.
func (r *run) settled() bool {
	if r.calls > 0 || r.memo.Ended || r.agent.OneShot || r.memo.InputEnded {
		return false
	}
	sinceCall := time.Since(r.lastCall)
	silence := min(sinceCall, time.Since(r.lastOutput))
	if !r.memo.Working && len(r.memo.Awaited) == 0 {
		return silence > settleTime || sinceCall > longestSettle
	}
	return silence > stuckTime && (r.agent.Kind != "" || r.failed || len(r.memo.Awaited) == 0)
}
