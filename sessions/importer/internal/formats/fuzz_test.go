package formats

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions/importer/internal/source"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

// FuzzRead gives the input to every parser, as --format can.
func FuzzRead(f *testing.F) {
	fixtures, _ := filepath.Glob("../../testdata/*.*")
	for _, path := range fixtures {
		text, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(string(text))
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, err := source.Open(t.Context(), strings.NewReader(text), "")
		if err != nil {
			return
		}
		defer file.Close()
		_, _ = Detect(file, "")
		for _, format := range Names() {
			spool := transcript.NewSpool("")
			runs, _ := Read(format, file.Preview(), spool, "")
			for _, run := range runs {
				steps := 0
				for range run.Steps() {
					steps++
				}
				require.Equal(t, run.Len(), steps)
			}
			spool.Close()
		}
	})
}
