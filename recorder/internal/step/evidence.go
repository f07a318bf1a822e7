package step

import (
	"context"
	"fmt"
	"strings"

	"github.com/stepwind/stepwind/diffview"
	"github.com/stepwind/stepwind/diffview/textdiff"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/secret"
	"github.com/stepwind/stepwind/sessions/tree"
)

// maxEvidence bounds each text that a failed edit keeps, and the diff of a tried call, in bytes.
const maxEvidence = 256 << 10

func shortened(text string) string {
	if len(text) <= maxEvidence {
		return text
	}
	return strings.ToValidUTF8(text[:maxEvidence], "") + "\n[the rest is left out]\n"
}

// keepArguments stores the step's inputs, or what a write or an edit was to do if it failed and so has no trace to show that.
func (a *Attempt) keepArguments(objects object.Putter) (err error) {
	if a.Failed() && a.arguments != nil {
		a.Call.Arguments, err = storeArguments(objects, a.arguments, a.secrets)
	} else if a.Inputs != nil {
		a.Call.Arguments, err = storeArguments(objects, a.Inputs, a.secrets)
	}
	return err
}

// diffOf returns the changes to a step's own files as a unified diff, for a step that no store will have.
func diffOf(ctx context.Context, objects object.Getter, step sessions.Record) (string, error) {
	trace, err := step.LoadTrace(objects)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for _, change := range trace.Files {
		if text.Len() > maxEvidence {
			break
		}
		if diffview.IsCache(change.Path) || change.Before.Kind != tree.Regular && change.After.Kind != tree.Regular {
			continue
		}
		diff, err := textdiff.CompareFiles(ctx, objects, change.Before, change.After)
		if err != nil {
			return "", err
		}
		if hunks := diff.Unified(); hunks != "" {
			fmt.Fprintf(&text, "--- %[1]q\n+++ %[1]q\n%s", change.Path, hunks)
		}
	}
	return shortened(secret.Mask(text.String())), nil
}
