package textedit

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnEditKeepsTheFilesLineEndings(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		edit Edit
		want string
	}{
		"LF":                        {"a\nb\nc\n", Edit{Old: "a\nb", New: "1\n2"}, "1\n2\nc\n"},
		"CRLF":                      {"a\r\nb\r\nc\r\n", Edit{Old: "b\nc", New: "1\n2"}, "a\r\n1\r\n2\r\n"},
		"CR":                        {"a\rb\rc\r", Edit{Old: "b\nc", New: "1\n2\n3"}, "a\r1\r2\r3\r"},
		"one line becomes two":      {"a\r\nb\r\n", Edit{Old: "a", New: "1\n2"}, "1\r\n2\r\nb\r\n"},
		"a last line with no end":   {"a\r\nb", Edit{Old: "b", New: "1\n2"}, "a\r\n1\r\n2"},
		"a file of one line":        {"a", Edit{Old: "a", New: "1\n2"}, "1\n2"},
		"a leading line break":      {"a\r\nb\r\n", Edit{Old: "\nb"}, "a\r\n"},
		"a trailing line break":     {"a\r\nb\r\n", Edit{Old: "a\n"}, "b\r\n"},
		"after a byte order mark":   {"\ufeffa\r\nb\r\n", Edit{Old: "a\nb", New: "c"}, "\ufeffc\r\n"},
		"a stray CR stays":          {"a\r\r\nb\rc\r\n", Edit{Old: "c\n", New: "d\n"}, "a\r\r\nb\rd\r\n"},
		"mixed, each keeps its own": {"a\r\nx\na\nx\na", Edit{Old: "a", New: "1\n2", All: true}, "1\r\n2\r\nx\n1\n2\nx\n1\n2"},
		"mixed, all":                {"a\r\nb\r\na\nb\n", Edit{Old: "a\nb", New: "c", All: true}, "c\r\nc\n"},
		"mixed, one exact":          {"a\r\nb\r\na\nb\n", Edit{Old: "a\nb", New: "c"}, "a\r\nb\r\nc\n"},
		"CRLF quoted exactly":       {"a\r\nb\r\n", Edit{Old: "a\r\nb", New: "1\r\n2"}, "1\r\n2\r\n"},
		"CRLF quoted for LF":        {"a\nb\n", Edit{Old: "a\r\nb", New: "1\r\n2"}, "1\n2\n"},
		"converting to LF":          {"a\r\nb\r\n", Edit{Old: "\r\n", New: "\n", All: true}, "a\nb\n"},
		"converting to CRLF":        {"a\nb\n", Edit{Old: "\n", New: "\r\n", All: true}, "a\r\nb\r\n"},
	} {
		got, err := c.edit.Apply("f", c.text, 100)
		require.NoError(t, err, name)
		require.Equal(t, c.want, got, name)
	}
}

func TestARefusedEditSaysWhy(t *testing.T) {
	for text, why := range map[string]string{
		"a\r\nb\r\na\r\nb\r\n":     "occurs 2 times in f",
		"a b":                      "white space included",
		"\xff\xfea\x00\n\x00b\x00": "UTF-16",
		"caf\xe9":                  "not UTF-8",
	} {
		_, err := Edit{Old: "a\nb"}.Apply("f", text, 100)
		require.ErrorContains(t, err, why)
	}
	_, err := Edit{Old: "a", New: strings.Repeat("b", 1<<20), All: true}.Apply("f", strings.Repeat("a", 1<<20), 2<<20)
	require.ErrorIs(t, err, ErrTooLarge)
}
