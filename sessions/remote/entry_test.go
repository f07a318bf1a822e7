package remote

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/internal/codec/codectest"
)

func TestEveryFieldOfAnEntryNamesItsKey(t *testing.T) {
	require.Empty(t, codectest.UnnamedFields(entry{}))
}
