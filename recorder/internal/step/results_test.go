package step

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/object"
)

func imageLine(t *testing.T, width int) string {
	var picture bytes.Buffer
	require.NoError(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, width, 1))))
	return `{"type":"image","png":"` + base64.StdEncoding.EncodeToString(picture.Bytes()) + `"}`
}

func TestBadResultsAreLeftOutWithANotice(t *testing.T) {
	good := imageLine(t, 8) + "\n"
	for why, bad := range map[string]string{
		"unexpected end":  `{"type":"value","te`,
		"is unknown":      `{"type":"html"}`,
		"do not match":    `{"type":"table"}`,
		"not a PNG":       `{"type":"image","png":"aGk="}`,
		"pixels a side":   imageLine(t, sessions.MaxImageSide+1),
		"do not add up":   `{"type":"table","table":{"columns":["a"],"rows":[[]],"total_rows":1,"total_columns":1}}`,
		"100 rows":        `{"type":"table","table":{"rows":[` + strings.Repeat("[],", 100) + `[]]}}`,
		"limit of 4 MiB":  `{"type":"table","table":{"rows":[` + strings.Repeat("[],", 2<<20) + `[]]}}`,
		"limit of 1 MiB":  `{"type":"value","text":"` + strings.Repeat("x", 2<<20) + `"}`,
		"at most 64 deep": `{"type":"value","json":` + strings.Repeat("[", 65) + strings.Repeat("]", 65) + `}`,
		"at most 32":      strings.Repeat(good, 40),
	} {
		var a Attempt
		a.takeResults([]byte(good + bad))
		require.Len(t, a.Notices, 1, why)
		require.Contains(t, a.Notices[0], why)

		objects := object.Map{}
		stored, err := sessions.StoreResults(objects, a.results)
		require.NoError(t, err)
		loaded, err := sessions.Record{Results: stored}.LoadResults(objects)
		require.NoError(t, err)
		require.Equal(t, a.results, loaded)
		require.NotEmpty(t, loaded, why)
	}
}
