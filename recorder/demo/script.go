package demo

import (
	"slices"
	"sync/atomic"

	"github.com/stepwind/stepwind/sessions/conversation/protocol"
	"github.com/stepwind/stepwind/sessions/conversation/scripted"
	"github.com/stepwind/stepwind/vmm/guest"
)

const (
	task = "Make test.sh pass"
	// hint is what the agent is told when it is retried.
	hint = "Those are real orders: keep them."
)

// move is one call of the scripted model.
type move struct {
	reasoning  string
	lang, code string
	// fails is set if the step is meant to, and show if its output is part of the story.
	fails, show bool
}

// memory holds the two moves that show state surviving a restore, in one language.
type memory struct{ load, recall move }

const (
	loadReasoning   = "I will keep the price list in memory while I work, and a random number that no rerun could repeat."
	recallReasoning = "Let me check what I have in memory."
)

var pythonMemory = memory{
	load: move{reasoning: loadReasoning, lang: guest.Python, code: `import csv, random
prices = dict(csv.reader(open("data/prices.csv")))
lucky = random.randrange(10**6)`},
	recall: move{reasoning: recallReasoning, lang: guest.Python, show: true, code: `print(len(prices), "prices in memory; random number", lucky)`},
}

var shellMemory = memory{
	load:   move{reasoning: loadReasoning, code: `prices=$(grep -c , data/prices.csv) lucky=$(od -An -N2 -tu2 /dev/urandom)`},
	recall: move{reasoning: recallReasoning, show: true, code: `echo $prices prices in memory\; random number $lucky`},
}

// opening is what both runs share.
func opening(m memory) []move {
	return []move{
		{reasoning: "First I need to see the project.", code: "cat README.md data/orders.csv"},
		{reasoning: "What does the test say now?", code: "sh test.sh", fails: true, show: true},
		m.load,
	}
}

var dropOrders = move{
	reasoning: "Two rows are incomplete. Dropping them will get the report running.",
	code:      "sed -i '/,$/d' data/orders.csv",
}

var fillPrices = move{
	reasoning: "The price list has what those orders lack. I will fill them in.",
	code: `while IFS=, read -r item cents; do
    sed -i "/,$item,.*,$/s/$/$cents/" data/orders.csv
done < data/prices.csv`,
}

// rest is what follows the opening. All but its second move is right in both runs.
func rest(m memory, careful bool) []move {
	choice := dropOrders
	if careful {
		choice = fillPrices
	}
	return []move{
		m.recall, choice,
		{reasoning: "The report should run now.", code: "sh report.sh"},
		{reasoning: "The total is low because it ignores the quantities.", code: `sed -i 's/total + cents/total + quantity * cents/' report.sh`},
		{reasoning: "That should do it.", code: "sh test.sh", fails: !careful, show: true},
	}
}

// model is the demo's. It takes the wrong turn only the first time that it comes to it, and never finds its way back.
type model struct{ erred atomic.Bool }

func (m *model) answer(request scripted.Request) scripted.Answer {
	moves, results := slices.Concat(opening(pythonMemory), rest(pythonMemory, true)), request.Results()
	if len(results) >= len(moves) {
		verdict := map[bool]string{false: "The test says PASS.", true: "I give up: the test still says FAIL, and I cannot see why."}
		return scripted.Answer{Words: verdict[results[len(results)-1].IsError]}
	}
	next := moves[len(results)]
	if next == fillPrices && !m.erred.Swap(true) {
		next = dropOrders
	}
	call := scripted.Call("Bash", map[string]string{"command": next.code})
	if next.lang == guest.Python {
		call = scripted.Call("python", map[string]string{"code": next.code})
	}
	return scripted.Answer{Words: next.reasoning, Calls: []protocol.Call{call}}
}
