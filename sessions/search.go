package sessions

import (
	"context"
	"slices"
	"strings"
)

// Searcher finds text in the steps of all sessions. Like a Reader, it boots no machine.
type Searcher interface {
	Search(ctx context.Context, query Query) (Found, error)
}

// Field is a part of a step that can be searched.
type Field string

// The fields. FieldReasoning also covers the model's reply, and FieldChange
// is the lines that a step added to files or removed from them.
const (
	FieldCommand   Field = "command"
	FieldOutput    Field = "output"
	FieldPrompt    Field = "prompt"
	FieldReasoning Field = "reasoning"
	FieldPath      Field = "path"
	FieldChange    Field = "change"
	// FieldProcess is the arguments of the processes that a step started.
	FieldProcess Field = "process"
)

// MaxPhrase bounds one phrase of a query, in bytes.
const MaxPhrase = 4096

// Query asks for the steps that hold every one of its phrases.
type Query struct {
	// Phrases match anywhere, even inside words, and in either case. No character is special.
	Phrases []string
	// Fields and Within narrow the search, to some parts of a step and to the steps that lead to one.
	Fields []Field
	Within *Position
	// Limit keeps only so many of the newest hits. Zero keeps all.
	Limit int
	// Progress, if set, hears how the index catches up with new steps.
	Progress func(done, total int) `cbor:"-"`
}

// Check says why the query cannot be run, if it cannot.
func (q Query) Check() error {
	if len(q.Phrases) == 0 || slices.ContainsFunc(q.Phrases, func(phrase string) bool { return strings.TrimSpace(phrase) == "" }) {
		return Errorf(ErrInvalid, "the text to search for is empty")
	}
	if slices.ContainsFunc(q.Phrases, func(phrase string) bool { return len(phrase) > MaxPhrase }) {
		return Errorf(ErrInvalid, "the text to search for is over the limit of %d bytes", MaxPhrase)
	}
	for _, field := range q.Fields {
		if !slices.Contains([]Field{FieldCommand, FieldOutput, FieldPrompt, FieldReasoning, FieldPath, FieldChange, FieldProcess}, field) {
			return Errorf(ErrInvalid, "a step has no field %q: choose from command, output, prompt, reasoning, path, change and process", field)
		}
	}
	return nil
}

// Found is the answer to a Query.
type Found struct {
	// Hits come by session, the latest first, and in each session by number.
	Hits []Hit
	// More is set if the limit left older hits out.
	More bool
	// Partial counts the store's steps that are too large to be searched whole.
	Partial int
}

// Hit is a step that matched, with its first few matching lines.
type Hit struct {
	Position
	Matches []Match
}

// Match is a line that holds a phrase. Long lines are cut around it.
type Match struct {
	Field Field
	// Path and Removed are set for a FieldChange.
	Path    string
	Removed bool
	// The phrase is Text[Start:End].
	Text       string
	Start, End int
}

// Where labels a match with its field or, for a changed line, with a sign and its file.
func (m Match) Where(session Session) string {
	file := strings.TrimPrefix(m.Path, session.Config.WorkDir+"/")
	switch {
	case m.Field != FieldChange:
		return string(m.Field)
	case m.Removed:
		return "- " + file
	}
	return "+ " + file
}
