package store

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/stepwind/stepwind/sessions"
)

// ShareNames keeps the store's names apart from those of other stores. Every name of a new session goes
// through reserve, perhaps twice, which refuses it with NameTaken if another store has it. Call it before the store is used.
func (s *Store) ShareNames(reserve func(name string) error) { s.reserveName = &reserve }

// NameTaken returns the error for a name that a session has already.
func NameTaken(name string) error {
	return sessions.ReasonNameTaken.Mark(sessions.Errorf(sessions.ErrConflict, "a session named %q already exists: choose another name, or delete it with `stepwind rm %s`", name, name))
}

// CheckFree says why a new session cannot take a name, if it cannot.
func (s *Store) CheckFree(name string) error { return checkFree(s.reads, name) }

// checkFree counts IDs as well, so that looking a session up by ID is never ambiguous.
func checkFree(q querier, name string) error {
	if err := sessions.CheckName(name); err != nil {
		return err
	}
	var taken bool
	err := q.QueryRow(`SELECT EXISTS (SELECT 1 FROM sessions WHERE name = ?1 OR id = ?1)`, name).Scan(&taken)
	if err == nil && taken {
		err = NameTaken(name)
	}
	return err
}

func (tx *Tx) reserve(name string) error {
	if tx.store.reserveName == nil {
		return nil
	}
	return (*tx.store.reserveName)(name)
}

// FreeName returns the first of base.1, base.2… that no session has. With ShareNames it may skip some, as each try is slow.
func (tx *Tx) FreeName(base string) (string, error) {
	const triedInOrder = 8
	for n, refused := 1, 0; ; n++ {
		suffix := fmt.Sprintf(".%d", n)
		stem := []rune(base)
		for len(string(stem))+len(suffix) > sessions.MaxNameLength {
			stem = stem[:len(stem)-1]
		}
		name := string(stem) + suffix
		err := checkFree(tx.sql, name)
		if errors.Is(err, sessions.ReasonNameTaken) {
			continue
		} else if err == nil {
			err = tx.reserve(name)
		}
		if !errors.Is(err, sessions.ReasonNameTaken) {
			return name, err
		}
		if refused++; refused > triedInOrder {
			n += rand.N(4 * n)
		}
	}
}
