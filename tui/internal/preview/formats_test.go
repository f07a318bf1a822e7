package preview

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAPageIsShownAsItsText(t *testing.T) {
	page := "<style>p{}</style><h1>Totals &amp; more</h1><!-- p --><table><tr><th>a<th>b<tr><td>1<td><b>2</b></table><script>alert(1)</script>"
	assert.Equal(t, "Totals & more\na │ b\n1 │ 2", pageText(page))
}
