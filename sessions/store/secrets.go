package store

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/secret"
)

// A session's secrets are in a file of their own, sealed with a key that is in
// its details. So neither a copy of the database nor one of the file gives them away.

// NewSecretsKey returns a value for Config.SecretsKey.
func NewSecretsKey() string { return rand.Text() }

func (s *Store) secretsDir() string { return filepath.Join(s.dir, "secrets") }

func secretsName(key string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte("name "+key))) }

func sealer(key string) cipher.AEAD {
	sum := sha256.Sum256([]byte("seal " + key))
	block, _ := aes.NewCipher(sum[:]) // neither fails with a key of this size
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// KeepSecrets makes values durable. It takes the transaction that adds their session, lest DropUnusedSecrets come between.
func (s *Store) KeepSecrets(_ *Tx, key string, values map[string]string) error {
	data, err := codec.Encode(values)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.secretsDir(), 0o700); err != nil {
		return err
	}
	path := filepath.Join(s.secretsDir(), secretsName(key))
	if err := os.WriteFile(path, sealer(key).Seal(nil, nil, data, nil), 0o600); err != nil {
		return err
	}
	for _, path := range []string{path, s.secretsDir(), s.dir} {
		file, err := os.Open(path)
		if err == nil {
			err = errors.Join(file.Sync(), file.Close())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Secrets returns those that were kept under a key, which is empty for none.
func (s *Store) Secrets(key string) (*secret.Set, error) {
	if key == "" {
		return nil, nil
	}
	var values map[string]string
	data, err := os.ReadFile(filepath.Join(s.secretsDir(), secretsName(key)))
	if err == nil {
		data, err = sealer(key).Open(nil, nil, data, nil)
	}
	if err == nil {
		err = codec.Decode(data, &values)
	}
	if err != nil {
		return nil, fmt.Errorf("the session's secrets cannot be read (%w)", err)
	}
	return secret.NewSet(values)
}

// DropUnusedSecrets deletes the secrets that no session has any longer. Beside the wrong database it deletes none.
func (s *Store) DropUnusedSecrets() error {
	files, err := os.ReadDir(s.secretsDir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil || len(files) == 0 {
		return err
	}
	return s.Update(func(tx *Tx) error {
		if err := s.checkStamp(tx.sql); errors.Is(err, errWrongDatabase) {
			return nil
		} else if err != nil {
			return err
		}
		all, err := tx.Sessions()
		used := map[string]bool{}
		for _, session := range all {
			used[secretsName(session.Config.SecretsKey)] = true
		}
		for _, file := range files {
			if err == nil && !used[file.Name()] {
				err = os.RemoveAll(filepath.Join(s.secretsDir(), file.Name()))
			}
		}
		return err
	})
}
