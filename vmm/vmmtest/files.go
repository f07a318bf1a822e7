package vmmtest

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/vmm/layer"
)

// File is an entry with its contents.
type File struct {
	layer.Entry
	Data string
}

// Change is what a capture said about one path.
type Change struct{ Before, After File }

// files is a layer: the sum of all captures so far.
type files map[string]File

func (f files) source(sink layer.Sink) error {
	depthFirst := func(a, b string) int { return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/")) }
	for _, path := range slices.SortedFunc(maps.Keys(f), depthFirst) {
		file := f[path]
		file.From, file.Base, file.Kept = "", "", 0
		var content layer.Content
		if file.Kind == layer.File {
			content = &textContent{text: file.Data}
		}
		if err := sink(file.Entry, content); err != nil {
			return err
		}
	}
	return nil
}

type textContent struct {
	text   string
	offset int
}

func (c *textContent) Next() (int64, []byte, error) {
	start := c.offset
	if c.offset = min(start+64<<10, len(c.text)); c.offset == start {
		return 0, nil, io.EOF
	}
	return int64(start), []byte(c.text[start:c.offset]), nil
}

type capture struct {
	before, files files
	changed       map[string]Change
	linked        map[uint64]string
	sent          int64
}

func newCapture(before files) *capture {
	c := &capture{before: before, files: files{}, changed: map[string]Change{}, linked: map[uint64]string{}}
	maps.Copy(c.files, before)
	return c
}

func (c *capture) add(entry layer.Entry, content layer.Content) error {
	file := File{Entry: entry, Data: c.linked[entry.Link]}
	if content != nil {
		data := make([]byte, entry.Size)
		copy(data, c.before[entry.Base].Data[:entry.Kept])
		for {
			offset, piece, err := content.Next()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			}
			c.sent += int64(copy(data[offset:], piece))
		}
		if file.Data = string(data); entry.Link != 0 {
			c.linked[entry.Link] = file.Data
		}
	}
	change, again := c.changed[entry.Path]
	previous, known := c.files[entry.Path]
	switch {
	case entry.Original && known && previous.Kind != layer.Deleted:
		return fmt.Errorf("the image's version of %s came after a change to it", entry.Path)
	case entry.Original:
		change.Before = file
	case again:
		change.After, c.files[entry.Path] = file, file
	default:
		change, c.files[entry.Path] = Change{previous, file}, file
	}
	c.changed[entry.Path] = change
	return nil
}
