package sessions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"image/png"
	"slices"
	"unicode/utf8"

	"github.com/stepwind/stepwind/sessions/blob"
	"github.com/stepwind/stepwind/sessions/internal/codec"
	"github.com/stepwind/stepwind/sessions/object"
)

// ResultType says what a Result holds.
type ResultType string

// The types of result.
const (
	ResultValue ResultType = "value"
	ResultTable ResultType = "table"
	ResultImage ResultType = "image"
)

// Bounds on a step's results.
const (
	MaxResults = 32
	// MaxResultText bounds a result's text, and likewise its JSON, in bytes.
	MaxResultText   = 1 << 20
	MaxTableRows    = 100
	MaxTableColumns = 64
	// MaxImageSide is in pixels.
	MaxImageSide = 4096

	maxResultDepth = 64
	maxResultBytes = 16 << 20
)

// Result is something that a step gave besides its output: a figure, or the
// value of its last expression. It comes from the guest, and is not trusted.
type Result struct {
	Type ResultType `cbor:"Type"`
	// Text is how the interpreter prints it. That of a value or a table is in the step's stdout too.
	Text string `cbor:"Text,omitzero"`
	// JSON is a value that is plain data.
	JSON  json.RawMessage `cbor:"JSON,omitzero"`
	Table *Table          `cbor:"Table,omitzero"`
	PNG   []byte          `cbor:"PNG,omitzero"`
	// Formats has the other forms of a notebook's result by media type, such as text/html. Binary ones are in base64.
	Formats map[string]string `cbor:"Formats,omitzero"`
	// Last marks the value of a notebook cell's last expression, among those that the cell displayed.
	Last bool `cbor:"Last,omitzero"`
}

// Table is the first rows and columns of a data frame, as text.
type Table struct {
	Columns []string `json:"columns"`
	// IndexColumns counts the leading columns that label the rows.
	IndexColumns int        `json:"index_columns"`
	Rows         [][]string `json:"rows"`
	// TotalRows and TotalColumns are the size of the whole frame, without its index.
	TotalRows    int `json:"total_rows"`
	TotalColumns int `json:"total_columns"`
}

// ImageSize returns the size of an image in pixels, and zeros for anything else.
func (r Result) ImageSize() (width, height int) {
	config, _ := png.DecodeConfig(bytes.NewReader(r.PNG)) // zero if it is no PNG
	return config.Width, config.Height
}

// Check says why the result cannot be kept, if it cannot.
func (r Result) Check() error {
	width, height := r.ImageSize()
	switch {
	case !slices.Contains([]ResultType{ResultValue, ResultTable, ResultImage}, r.Type):
		return fmt.Errorf("its type %.20q is unknown", r.Type)
	case (r.Table != nil) != (r.Type == ResultTable) || (r.PNG != nil) != (r.Type == ResultImage):
		return errors.New("its contents do not match its type")
	case max(len(r.Text), len(r.JSON)) > MaxResultText:
		return fmt.Errorf("its text is over the limit of %d MiB", MaxResultText>>20)
	case r.JSON != nil && !isJSON(r.JSON, maxResultDepth):
		return fmt.Errorf("its value is not JSON nested at most %d deep", maxResultDepth)
	case r.PNG != nil && (width == 0 || max(width, height) > MaxImageSide):
		return fmt.Errorf("it is not a PNG of at most %d pixels a side", MaxImageSide)
	case r.Table != nil:
		return r.Table.check()
	}
	return nil
}

func (t Table) check() error {
	width := len(t.Columns)
	switch {
	case len(t.Rows) > MaxTableRows || width > MaxTableColumns:
		return fmt.Errorf("its table is over the limit of %d rows and %d columns", MaxTableRows, MaxTableColumns)
	case t.IndexColumns < 0 || t.IndexColumns > width || t.TotalRows < len(t.Rows) || t.TotalColumns < width-t.IndexColumns,
		slices.ContainsFunc(t.Rows, func(row []string) bool { return len(row) != width }):
		return errors.New("its table's sizes do not add up")
	}
	return nil
}

// isJSON reports whether data is one JSON value that nests no deeper than limit.
func isJSON(data []byte, limit int) bool {
	depth, quoted := 0, false
	for i := 0; i < len(data) && depth <= limit; i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '[' || c == '{'):
			depth++
		case !quoted && (c == ']' || c == '}'):
			depth--
		}
	}
	return depth == 0 && utf8.Valid(data) && json.Valid(data)
}

// StoreResults writes results for Record.Results.
func StoreResults(objects object.Putter, results []Result) (blob.Blob, error) {
	if len(results) == 0 {
		return blob.Blob{}, nil
	}
	data, err := codec.Encode(results)
	if err != nil {
		return blob.Blob{}, err
	}
	return blob.Store(objects, data)
}

// LoadResults returns the step's figures and last value, in the order that it gave them.
func (r Record) LoadResults(objects object.Getter) (results []Result, err error) {
	if r.Results.Size == 0 {
		return nil, nil
	}
	data, err := blob.Read(objects, r.Results, maxResultBytes)
	if err == nil {
		err = codec.Decode(data, &results)
	}
	if err != nil {
		return nil, err
	}
	// The step may have come from another store.
	for i, result := range results {
		if err = result.Check(); i == MaxResults {
			err = fmt.Errorf("a step has at most %d", MaxResults)
		}
		if err != nil {
			return nil, fmt.Errorf("result %d of step %d is %w: %w", i+1, r.Number, object.ErrDamaged, err)
		}
	}
	return results, nil
}
