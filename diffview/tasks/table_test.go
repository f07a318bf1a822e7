package tasks

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/sessions"
)

// batch makes sessions from words such as t1:small:pf?, which is a pass, a failure and an ungraded run.
func batch(words string) (all []sessions.Session) {
	for word := range strings.FieldsSeq(words) {
		parts := strings.Split(word, ":")
		for i, result := range parts[2] {
			s := sessions.Session{ID: fmt.Sprint(word, i), Name: fmt.Sprint(parts[0], parts[1], i), LastExit: new(0)}
			if s.Labels = map[string]string{"instance": parts[0], "size": parts[1]}; result != '?' {
				s.Verdict = &sessions.Verdict{Pass: result == 'p'}
			}
			all = append(all, s)
		}
	}
	return all
}

func load(t *testing.T, words string) *Table {
	table, err := Load(t.Context(), nil, Heads(batch(words)), Query{PairBy: "instance", GroupBy: "size"})
	require.NoError(t, err)
	return table
}

func TestTasksAgainstGroups(t *testing.T) {
	table := load(t, "1:a:p 1:b:p  2:a:f 2:b:f  3:a:p 3:b:f  4:a:f 4:b:p?  5:a:pf 5:b:p  6:a:? 6:b:p  7:a:p  :a:p")
	var rows []string
	for _, task := range table.Tasks {
		rows = append(rows, fmt.Sprintf("%s %s: %s | %s", task.Key, task.Class.Name, task.Cells[0], task.Cells[1]))
	}
	assert.Equal(t, []string{
		"3 only a passes: pass | fail", "4 only b passes: fail | pass 1/1 (1 not graded)", "5 mixed: mixed 1/2 | pass", "2 both fail: fail | fail",
		"1 both pass: pass | pass", "6 not graded for both: not graded | pass", "7 not graded for both: pass | -",
	}, rows)

	a := table.Groups[0]
	assert.Equal(t, []int{8, 4, 3, 1}, []int{a.Runs, a.Passes, a.Fails, a.Ungraded})
	assert.InDelta(t, 3.5/6, *a.Rate, 1e-9, "each task weighs the same, however many attempts it had")
	assert.Equal(t, "100.0% of 1 task", a.PassAtK(2))
	assert.Equal(t, []string{
		"On the 5 tasks graded for both, b is ahead by 10.0 points, better on 2 and worse on 1. That could well be chance (paired test, p = 1).",
		"Left out: 1 run without the label instance.",
	}, table.Notes())
	assert.Equal(t, map[string]diffview.Result{"a": "unknown", "b": "pass"}, table.JSON().Pairs[5].Outcomes)
}

func TestOnlyEnoughTasksMakeAWin(t *testing.T) {
	words := ""
	for i := range 6 {
		words += fmt.Sprintf("%d:a:ppppp %[1]d:b:fffff ", i)
		assert.Equal(t, i == 5, load(t, words).Test.Significant, "with %d tasks", i+1)
	}
	assert.Nil(t, load(t, "1:a:p 2:b:p").Test)
	assert.Nil(t, load(t, "1:a:? 1:b:?").Groups[0].Rate)
}

func TestContrast(t *testing.T) {
	for words, want := range map[string]string{"1:a:p 1:b:pf": "1b1 1a0", "1:a:?p 1:b:?p": "1a1 1b1", "1:a:pppf": "1a3 1a0"} {
		a, b, ok := load(t, words).Tasks[0].Contrast()
		require.True(t, ok)
		assert.Equal(t, want, a.Session.Name+" "+b.Session.Name, words)
	}
	_, _, ok := load(t, "1:a:p").Tasks[0].Contrast()
	assert.False(t, ok)
}

func TestChoosingRuns(t *testing.T) {
	all := batch("1:a:p?? 1:b:f 1:c:p")
	all[1].Origin, all[2].Origin = &sessions.Origin{Caller: all[0].ID}, &sessions.Origin{Rewound: true}
	runs, parts := Query{Where: map[string][]string{"size": {"a", "b"}, "instance": {"1"}}}.Select(all)
	assert.Equal(t, []sessions.Session{all[0], all[3]}, runs)
	assert.Equal(t, 2, parts)

	require.ErrorContains(t, Query{Where: map[string][]string{"size": {"a", "B"}}}.CheckWhere(all), "no session has size=B: its values are a, b, c")
	require.ErrorContains(t, Query{PairBy: "task"}.Check(Heads(all)), "their labels are instance, size")
}
