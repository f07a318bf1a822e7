package sessions

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// minIDPrefix keeps short words from being taken for step IDs.
const minIDPrefix = 4

// Position is a step as seen from one session.
type Position struct {
	Session Session
	Step    Step
}

// IsHead reports whether the step is the session's last.
func (p Position) IsHead() bool { return p.Step.ID == p.Session.Head }

// String returns the position as NAME@NUMBER.
func (p Position) String() string { return p.Session.Ref(p.Step.Number) }

// Resolve finds the step that a ref names: NAME, NAME@3, NAME@-1, NAME@TAG or a step ID.
func Resolve(r Reader, ref string) (Position, error) {
	name, where, hasStep := strings.Cut(ref, "@")
	session, err := r.Session(name)
	if errors.Is(err, ErrNotFound) {
		if !hasStep && len(name) >= minIDPrefix && strings.Trim(name, "0123456789abcdef") == "" {
			if position, err := resolveID(r, name); !errors.Is(err, ErrNotFound) {
				return position, err
			}
		}
		err = unknownSession(r, name)
	}
	if err != nil {
		return Position{}, err
	}
	number := session.Steps
	if hasStep {
		if number, err = stepNumber(r, session, where); err != nil {
			return Position{}, err
		}
	}
	steps, err := r.Steps(session.Head, number, number)
	if err != nil {
		return Position{}, err
	}
	if len(steps) == 0 {
		return Position{}, ReasonNoStep.Mark(Errorf(ErrNotFound, "%s was deleted", session.Ref(number)))
	}
	return Position{session, steps[0]}, nil
}

// Find looks up a session by name, and suggests others if there is none.
func Find(r Reader, name string) (Session, error) {
	if before, _, isRef := strings.Cut(name, "@"); isRef {
		return Session{}, Errorf(ErrInvalid, "%q names a step, and this takes a session: use %q, or start a new one there with `stepwind branch %s NAME`", name, before, name)
	}
	session, err := r.Session(name)
	if errors.Is(err, ErrNotFound) {
		err = unknownSession(r, name)
	}
	return session, err
}

func resolveID(r Reader, id string) (Position, error) {
	step, err := r.Step(id)
	if err != nil {
		return Position{}, err
	}
	session, err := r.Session(step.Session)
	return Position{session, step}, err
}

func stepNumber(r Reader, session Session, where string) (int, error) {
	number, err := strconv.Atoi(where)
	switch {
	case where == "":
		return 0, Errorf(ErrInvalid, "nothing follows the @ in %q: give a step from 0 to %d, or a tag", session.Name+"@", session.Steps)
	case errors.Is(err, strconv.ErrSyntax):
		return taggedStep(r, session, where)
	case where[0] == '-':
		number += session.Steps
	}
	if err != nil || number < 0 || number > session.Steps {
		return 0, ReasonNoStep.Mark(Errorf(ErrNotFound, "%s has no step %s: its steps are 0 to %d", session.Name, where, session.Steps))
	}
	return number, nil
}

func taggedStep(r Reader, session Session, name string) (int, error) {
	tags, err := r.Tags(session.Head)
	if err != nil {
		return 0, err
	}
	var names []string
	for _, tag := range tags {
		if tag.Name == name {
			return tag.Number, nil
		}
		names = append(names, tag.Name)
	}
	if len(names) == 0 {
		return 0, ReasonNoStep.Mark(Errorf(ErrNotFound, "%s has no tag %q, nor any other: add one with `stepwind tag %s TAG`", session.Name, name, session.Ref(session.Steps)))
	}
	slices.Sort(names)
	return 0, ReasonNoStep.Mark(Errorf(ErrNotFound, "%s has no tag %q: its tags are %s", session.Name, name, strings.Join(slices.Compact(names), ", ")))
}
