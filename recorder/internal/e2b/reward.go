package e2b

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/files"
	"github.com/stepwind/stepwind/sessions"
)

// rewardFile, with .json or .txt, is where Harbor's verifier leaves a task's reward.
const rewardFile = "/logs/verifier/reward"

// markReward makes that reward the session's verdict. E2B's API has no call by which a harness could say it.
func (sb *sandbox) markReward(at sessions.Position) error {
	read := files.Reader(sb.Store, nil)
	var named struct{ Reward *float64 }
	// A file that is missing or unreadable is no verdict.
	if data, _ := read(at, rewardFile+".json"); data != nil {
		_ = json.Unmarshal(data, &named)
	} else if data, _ = read(at, rewardFile+".txt"); data != nil {
		if reward, err := strconv.ParseFloat(strings.TrimSpace(string(data)), 64); err == nil && !math.IsNaN(reward) && !math.IsInf(reward, 0) {
			named.Reward = &reward
		}
	}
	if named.Reward == nil || at.Session.Verdict != nil {
		return nil
	}
	_, err := sb.Mark(sb.name, api.Mark{Verdict: sessions.Verdict{Pass: *named.Reward >= 1}.String(), Score: named.Reward})
	return err
}
