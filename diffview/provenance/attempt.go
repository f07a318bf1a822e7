package provenance

import (
	"cmp"
	"context"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/importer/replay"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/secret"
)

// Attempt is an edit that did not take effect.
type Attempt struct {
	// Path is as the agent gave it. It is empty if the call could not be understood.
	Path string
	// Diff numbers its lines from the start of the edit, not of the file.
	Diff *textdiff.Diff
}

// Attempts returns what a failed or refused edit tried to do. Credentials in it are always masked, since the store has no masks for a replay action.
func Attempts(ctx context.Context, objects object.Getter, step sessions.Record) ([]Attempt, error) {
	if !step.Failed() || step.Counts.Changed() > 0 || step.Call.Replay.Size+step.Call.Arguments.Size == 0 {
		return nil, nil
	}
	action, err := replay.Load(objects, step)
	if err != nil {
		return nil, err
	}
	if len(action.Edits) == 0 && (step.Kind == sessions.KindEdit || step.Kind == sessions.KindWrite) {
		return attemptInArguments(ctx, objects, step.Call.Arguments)
	}
	attempts := make([]Attempt, len(action.Edits))
	for i, edit := range action.Edits {
		before, after := edit.Excerpts()
		attempts[i].Path = secret.Mask(edit.Path)
		if attempts[i].Diff, err = CompareExcerpts(ctx, secret.Mask(before), secret.Mask(after)); err != nil {
			return nil, err
		}
		if edit.Op == replay.Delete {
			attempts[i].Diff.Notes = append(attempts[i].Diff.Notes, "delete the file")
		}
	}
	return attempts, nil
}

// attemptInArguments reads the arguments of Stepwind's own write or edit. Any others, such as a malformed patch, become unchanged lines.
func attemptInArguments(ctx context.Context, objects object.Getter, arguments blob.Blob) ([]Attempt, error) {
	data, err := blob.Read(objects, arguments, textdiff.MaxBytes)
	if err != nil {
		return nil, err
	}
	if own := gjson.GetManyBytes(data, "path", "old", "new", "content"); own[0].Exists() && (own[2].Exists() || own[3].Exists()) {
		diff, err := CompareExcerpts(ctx, own[1].Str, own[2].Str+own[3].Str)
		return []Attempt{{own[0].Str, diff}}, err
	}
	var text strings.Builder
	gjson.ParseBytes(data).ForEach(func(key, value gjson.Result) bool {
		if key.Str != "" {
			text.WriteString(key.Str + ": ")
		}
		text.WriteString(cmp.Or(value.Str, value.Raw) + "\n")
		return true
	})
	diff, err := CompareExcerpts(ctx, text.String(), text.String())
	return []Attempt{{Diff: diff}}, err
}

// CompareExcerpts compares two parts of a file, which need not end in a newline.
func CompareExcerpts(ctx context.Context, before, after string) (*textdiff.Diff, error) {
	var texts [2][]byte
	for i, text := range [...]string{before, after} {
		if text != "" {
			texts[i] = []byte(strings.TrimSuffix(text, "\n") + "\n")
		}
	}
	return textdiff.Compare(ctx, texts[0], texts[1])
}
