package sessions

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
)

// InName is the In of a finding in a file's name or a symlink's target.
const InName = "a file's name or link"

// MaskedNames has the paths and link targets that a Reader masks in traces. It cannot mask
// them in trees, which are ordered by path, so a view of a tree asks here. The zero value has none.
type MaskedNames struct{ masked, exact map[string]string }

// Mask returns a name from a tree as traces show it.
func (n MaskedNames) Mask(name string) string { return cmp.Or(n.masked[name], name) }

// MaskIn hides the masked parts of names wherever a text has them, as a path that was followed through symlinks may.
func (n MaskedNames) MaskIn(text string) string {
	var parts []string
	for exact, masked := range n.masked {
		for start, i := 0, 0; len(masked) == len(exact) && i <= len(exact); i++ {
			if i == len(exact) || masked[i] != '*' {
				if exact[start:i] != masked[start:i] {
					parts = append(parts, exact[start:i])
				}
				start = i + 1
			}
		}
	}
	slices.SortFunc(parts, func(a, b string) int { return len(b) - len(a) }) // one may hold another
	for _, part := range parts {
		text = strings.ReplaceAll(text, part, strings.Repeat("*", len(part)))
	}
	return text
}

// Exact returns a name from a trace as trees have it.
func (n MaskedNames) Exact(name string) string { return cmp.Or(n.exact[name], name) }

// Add takes in the names that some steps wrote.
func (n *MaskedNames) Add(r Reader, steps ...Step) error {
	for i := range steps {
		if !slices.ContainsFunc(steps[i].Findings, func(f Finding) bool { return f.In == InName }) {
			continue
		}
		masked, maskedErr := steps[i].LoadTrace(r)
		exact, exactErr := steps[i].LoadTrace(Masked(r, Exact))
		if err := errors.Join(maskedErr, exactErr); err != nil {
			return err
		}
		for j, change := range exact.Files[:min(len(exact.Files), len(masked.Files))] {
			n.set(change.Path, masked.Files[j].Path)
			n.set(change.After.Target, masked.Files[j].After.Target)
		}
	}
	return nil
}

func (n *MaskedNames) set(exact, masked string) {
	if n.masked == nil {
		n.masked, n.exact = map[string]string{}, map[string]string{}
	}
	if exact != masked {
		n.masked[exact], n.exact[masked] = masked, exact
	}
}

// MaskedNamesAt returns the names that r masks in the trees at some positions.
func MaskedNamesAt(ctx context.Context, r Reader, positions ...Position) (names MaskedNames, err error) {
	if store, ok := Masked(r, Exact).(interface{ HasMasks() bool }); !ok || !store.HasMasks() {
		return names, nil
	}
	for _, at := range positions {
		for step, err := range Walk(ctx, r, at.Step.ID, 0, at.Step.Number) {
			if err := cmp.Or(err, names.Add(r, step)); err != nil {
				return names, err
			}
		}
	}
	return names, nil
}
