package transfer

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/internal/codec/codectest"
)

func TestEveryFieldOfACatalogNamesItsKey(t *testing.T) {
	require.Empty(t, codectest.UnnamedFields(catalog{}))
}

func TestTheHostFolderNeverTravels(t *testing.T) {
	kept := portable(sessions.Details{Source: &sessions.Source{Dir: "/home/user/project/api", Prefix: "api/", Ignore: []string{"dist/"}}})
	require.Equal(t, &sessions.Source{Prefix: "api/", Ignore: []string{"dist/"}}, kept.Source)
}
