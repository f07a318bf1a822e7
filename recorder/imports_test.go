package recorder_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// mayImport lists what each package here may import, besides api and the helpers. A name
// covers its subpackages. A helper is a package under internal/ with no row, and may import only those.
var mayImport = map[string]string{
	".": "internal/e2b internal/build internal/agent internal/session internal/upkeep internal/breakpoint internal/step internal/pool internal/machine internal/snapshot",

	"internal/e2b":        "files internal/build internal/session internal/step internal/machine",
	"internal/build":      "files internal/session internal/step internal/machine",
	"internal/agent":      "internal/session internal/breakpoint internal/step internal/pool internal/machine internal/snapshot",
	"internal/session":    "internal/breakpoint internal/step internal/pool internal/machine internal/snapshot",
	"internal/upkeep":     "internal/pool internal/machine internal/snapshot",
	"internal/breakpoint": "",
	"internal/step":       "internal/machine internal/snapshot",
	"internal/pool":       "internal/machine internal/snapshot",
	"internal/machine":    "internal/snapshot",
	"internal/snapshot":   "",

	"api":     "",
	"service": ". bisect files",
	"server":  ". service files",
	"daemon":  ". server",
	"client":  "files",

	"e2b":          "client server",
	"fleet":        ". server e2b client internal/e2b",
	"mcp":          "client",
	"rerun":        "client files",
	"why":          "client bisect",
	"demo":         "client why",
	"recordertest": ". client",
	"bench":        "",
	"bisect":       "",
	"doctor":       "",
	"files":        "",
	"watch":        "",
}

// rowOf returns the row of mayImport that covers a package, or "" for a helper.
func rowOf(t *testing.T, name string) string {
	for row := name; row != "." || name == "."; row = path.Dir(row) {
		if _, listed := mayImport[row]; listed {
			return row
		}
	}
	assert.True(t, strings.HasPrefix(name, "internal/"), "%s needs a row in mayImport", name)
	return ""
}

func TestPackagesImportOnlyWhatTheyMay(t *testing.T) {
	const root = "github.com/stepwind/stepwind/recorder"
	require.NoError(t, fs.WalkDir(os.DirFS("."), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		own := rowOf(t, path.Dir(name))
		allowed := append(strings.Fields(mayImport[own]), own, "api", "")
		for _, spec := range file.Imports {
			if imported, inside := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), root); inside {
				assert.True(t, slices.Contains(allowed, rowOf(t, path.Join(".", imported))), "%s may not import %s", name, spec.Path.Value)
			}
		}
		return nil
	}))
}
