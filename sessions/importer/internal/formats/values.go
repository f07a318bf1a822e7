package formats

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/stepwind/stepwind/sessions/importer/internal/source"
	"github.com/stepwind/stepwind/sessions/importer/internal/transcript"
)

// maxWord bounds the names and paths that are kept in memory.
const maxWord = 4096

func has(v value, paths ...string) bool {
	for _, path := range paths {
		if !v.Get(path).Exists() {
			return false
		}
	}
	return true
}

// first returns the first of the fields that is neither missing, null nor an empty string.
func first(v value, paths ...string) value {
	for _, path := range paths {
		if field := v.Get(path); field.Type != gjson.Null && field.Raw != `""` {
			return field
		}
	}
	return value{}
}

// word returns a short string that may outlive its record.
func word(v value, paths ...string) string {
	if field := first(v, paths...); field.Type == gjson.String || field.Type == gjson.Number {
		return transcript.Clip(field.String(), maxWord)
	}
	return ""
}

// items yields an array's elements, or any other value as the only one.
func items(v value) func(func(value) bool) {
	return func(yield func(value) bool) {
		if v.IsArray() {
			v.ForEach(func(_, item value) bool { return yield(item) })
		} else if v.Type != gjson.Null {
			yield(v)
		}
	}
}

// text flattens content: a string, one part, or an array of either.
func text(content value) string {
	var parts []string
	for part := range items(content) {
		if kind := part.Get("type").Str; part.Type == gjson.String {
			parts = append(parts, part.Str)
		} else if field := part.Get("text"); field.Type == gjson.String {
			parts = append(parts, field.Str)
		} else if strings.Contains(kind, "image") || strings.Contains(kind, "audio") {
			parts = append(parts, "["+kind+"]")
		}
	}
	return strings.Join(parts, "\n")
}

// embedded reads a value that some versions write as a string of JSON.
func embedded(v value) value {
	if v.Type == gjson.String {
		if inner, err := source.Parse(v.Str); err == nil && inner.IsObject() {
			return inner
		}
	}
	return v
}

// embeddedText reads a tool's output that may be a JSON object.
func embeddedText(said string) value {
	if !strings.HasPrefix(strings.TrimSpace(said), "{") {
		return value{}
	}
	return embedded(value{Type: gjson.String, Str: said})
}

// object makes JSON from pairs of a key and a string.
func object(pairs ...string) value {
	fields := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		fields[pairs[i]] = pairs[i+1]
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(fields) // strings always encode
	return gjson.Parse(out.String())
}

func optionalText(v value) *string {
	if v.Type != gjson.String {
		return nil
	}
	return &v.Str
}

func exitCode(v value) *int { return parseExit(v.String()) }

func parseExit(text string) *int {
	code, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(text), ".0"), 10, 33)
	if err != nil {
		return nil
	}
	return new(int(code))
}

// amount reads a count or a measure. Anything absurd counts as none, so that sums stay finite.
func amount(v value) float64 {
	if number := v.Float(); number > 0 && number < 1e12 {
		return number
	}
	return 0
}

func duration(v value, unit time.Duration) time.Duration {
	return time.Duration(min(amount(v)*float64(unit), math.MaxInt64/2))
}

// usage reads token counts under the names that OpenAI's and Anthropic's APIs give them.
func usage(v value) transcript.Usage {
	input := amount(v.Get("prompt_tokens"))
	if input == 0 {
		input = amount(v.Get("input_tokens")) + amount(v.Get("cache_creation_input_tokens")) + amount(v.Get("cache_read_input_tokens"))
	}
	return transcript.Usage{Input: int64(input), Output: int64(amount(first(v, "completion_tokens", "output_tokens")))}
}

func cost(v value) transcript.Usage { return transcript.Usage{Cost: amount(v)} }

// timestamp reads epoch seconds or ISO 8601. A time with no zone is taken as UTC.
func timestamp(v value) time.Time {
	const lastYear = 9000 // later ones do not survive RFC 3339
	var at time.Time
	if seconds := amount(v); seconds > 0 {
		at = time.UnixMicro(int64(math.Round(seconds * 1e6)))
	}
	for _, zone := range []string{"Z07:00", "Z0700", ""} {
		if at.IsZero() && v.Str != "" {
			at, _ = time.Parse("2006-01-02T15:04:05.999999999"+zone, strings.Replace(v.Str, " ", "T", 1)) // zero if it has another form
		}
	}
	if at.Year() < 1970 || at.Year() > lastYear {
		return time.Time{}
	}
	return at.UTC()
}

// epochTime reads a count of units since 1970.
func epochTime(v value, unit time.Duration) time.Time {
	if count := v.Int(); count > 0 && count < math.MaxInt64/int64(unit) {
		return time.Unix(0, count*int64(unit)).UTC()
	}
	return time.Time{}
}

func environment(v value) (pairs []string) {
	if v.IsObject() {
		v.ForEach(func(key, setting value) bool {
			pairs = append(pairs, key.Str+"="+setting.String())
			return true
		})
	}
	return pairs
}

// between returns the text after the first opener and before the last closer.
func between(text, opener, closer string) (string, bool) {
	_, rest, opened := strings.Cut(text, opener)
	end := strings.LastIndex(rest, closer)
	if !opened || end < 0 {
		return "", false
	}
	return rest[:end], true
}

func containsAny(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(text, prefix) {
			return true
		}
	}
	return false
}

// opensWith looks for phrases near the start of text, where a tool's own words are.
func opensWith(text string, phrases ...string) bool {
	const opening = 1000
	return containsAny(text[:min(len(text), opening)], phrases...)
}
