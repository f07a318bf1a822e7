package agent

import (
	"context"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/stepwind/stepwind/recorder/api"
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
	// enterDelay comes between the echo of a typed message and its Enter.
	enterDelay = 500 * time.Millisecond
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
			r.waiting, r.memo.Working = false, true
		}
	})
	if prompt == "" {
		return
	}
	if err := r.typeMessage(prompt); err != nil {
		r.end(err)
	}
}

// typeMessage enters a message as the agent's user would, and waits for the model call that should follow.
func (r *run) typeMessage(text string) error {
	if r.screen == nil {
		return r.send(keys(text + "\n"))
	}
	text = strings.ReplaceAll(text, "\x1b", "")
	r.mu.Lock()
	drawn, turns := r.drawn, r.turns
	if r.screen.Pastes() {
		text = ansi.BracketedPasteStart + text + ansi.BracketedPasteEnd
	}
	r.mu.Unlock()
	if err := r.send(keys(text)); err != nil {
		return err
	}
	// An Enter that a program reads together with the text is taken for a part of it.
	r.awaitFor(stuckTime, func() bool { return r.drawn > drawn })
	time.Sleep(enterDelay)
	if err := r.send(keys("\r")); err != nil {
		return err
	}
	if !r.awaitFor(stuckTime, func() bool { return r.turns > turns || r.memo.Ended }) {
		r.say("the prompt was typed, but the agent has made no model call for it: attach to see its screen", false)
	}
	return nil
}

// awaitFor is await with a time limit. It reports whether the condition came to hold.
func (r *run) awaitFor(limit time.Duration, condition func() bool) bool {
	ctx, cancel := context.WithTimeout(r.life, limit)
	defer cancel()
	return r.await(ctx, condition) == nil
}

func keys(text string) api.AgentInput {
	return api.AgentInput{TerminalInput: api.TerminalInput{Keys: []byte(text)}}
}

// settled reports whether the agent waits for its user. The caller holds the lock.
func (r *run) settled() bool {
	if r.calls > 0 || r.drawn < r.woke || r.memo.Ended || r.agent.OneShot || r.memo.InputEnded {
		return false
	}
	sinceCall := time.Since(r.lastCall)
	silence := min(sinceCall, time.Since(r.lastOutput))
	if !r.memo.Working && len(r.memo.Awaited) == 0 {
		return silence > settleTime || sinceCall > longestSettle
	}
	return silence > stuckTime && (r.agent.Kind != "" || r.failure != "" || len(r.memo.Awaited) == 0)
}
