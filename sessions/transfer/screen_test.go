package transfer_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/sessionstest"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

// The steps of sessionstest are not flagged, as those of older stores are not.
func TestCredentialsDoNotLeaveUnlessAllowed(t *testing.T) {
	s, token := sessionstest.Open(t), sessionstest.Token()
	acrossBlocks := strings.Repeat("\n", blob.BlockSize-10) + token
	sessionstest.Create(t, s, "clean", sessionstest.Step{Command: "true", Write: map[string]string{"/workspace/f": "plain"}})
	for name, step := range map[string]sessionstest.Step{
		"command": {Command: "echo " + token},
		"stderr":  {Stderr: token},
		"file":    {Write: map[string]string{"/workspace/f": acrossBlocks}},
		"name":    {Write: map[string]string{"/workspace/" + token: token}},
		"reply":   {Edit: func(r *sessions.Record) { r.Agent.Reply = token }},
		"note":    {},
		"env":     {},
	} {
		sessionstest.Branch(t, s, "clean", name, step, sessionstest.Step{Write: map[string]string{"/workspace/f": "gone again"}})
	}
	require.NoError(t, s.Update(func(tx *store.Tx) error {
		noted, err := tx.SetDetails("note", func(*sessions.Details) {})
		_, envErr := tx.SetDetails("env", func(d *sessions.Details) { d.Config.Env = []string{"GH=" + token} })
		return errors.Join(err, envErr, tx.AddNote(noted.Head, token))
	}))

	for name, want := range map[string]string{
		"command": "command@2: GitHub token in command", "stderr": "stderr@2: GitHub token in stderr, line 1",
		"file": "file@2: GitHub token in /workspace/f, line 65527", "name": "name@2: GitHub token in a file's name",
		"reply": "reply@2: GitHub token in reply", "note": "note@3: GitHub token in note", "env": "env: GitHub token in --env GH",
	} {
		_, err := transfer.Prepare(t.Context(), s, []string{"clean", name}, transfer.ExportOptions{})
		require.ErrorAs(t, err, new(*transfer.SecretsError))
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), sessionstest.MadeUp(8))
		_, err = transfer.Prepare(t.Context(), s, []string{name}, transfer.ExportOptions{AllowSecrets: true})
		require.NoError(t, err)
	}
	_, err := transfer.Prepare(t.Context(), s, []string{"clean"}, transfer.ExportOptions{})
	require.NoError(t, err, "its branches are not its own")
}
