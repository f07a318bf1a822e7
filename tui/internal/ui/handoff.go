package ui

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"

	tea "charm.land/bubbletea/v2"

	"github.com/stepwind/stepwind/diffview/termtext"
	"github.com/stepwind/stepwind/tui/internal/keys"
)

// maxClipboard is as much as common terminals take through OSC 52.
const maxClipboard = 74_000

// Export is something recorded that can leave the TUI.
type Export struct {
	// What names it in messages, and Name suggests a file name.
	What, Name string
	// Write gives its bytes as they were recorded. It runs in the background.
	Write func(io.Writer) error
	// Edited, if set, takes over a copy that the user changed in an editor.
	Edited func(Draft)
}

// Draft is what the user saved in an editor. Its file stays until it is discarded.
type Draft struct{ File, Text string }

// Discard deletes the draft's file.
func (d Draft) Discard() { _ = os.RemoveAll(filepath.Dir(d.File)) } // at worst a temporary file is left

// TextExport returns an Export of some text.
func TextExport(what, name, text string) Export {
	return Export{What: what, Name: name, Write: func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	}}
}

// Exports returns the keys that copy, page and edit something.
func (d *Desk) Exports(e Export) []Action {
	return []Action{
		On(keys.Copy, func() { d.Copy(e) }),
		On(keys.Pager, func() { d.Page(e) }),
		On(keys.Editor, func() { d.Edit(e) }),
	}
}

var errTooLong = errors.New("too long")

type clipboard struct{ text bytes.Buffer }

func (c *clipboard) Write(data []byte) (int, error) {
	if c.text.Len()+len(data) > maxClipboard {
		return 0, errTooLong
	}
	return c.text.Write(data)
}

// Copy sends something to the terminal's clipboard.
func (d *Desk) Copy(e Export) {
	Start(d.Loop, new(Task), "Copying", func(context.Context) (string, error) {
		var c clipboard
		err := e.Write(&c)
		return c.text.String(), err
	}, func(text string, err error) {
		switch {
		case errors.Is(err, errTooLong):
			d.Refuse(fmt.Sprintf("Over %s is too much for a terminal's clipboard: %s opens it in the editor", termtext.Bytes(maxClipboard), keys.Editor))
		case err != nil:
			d.Fail(err)
		default:
			d.Loop.Command(tea.SetClipboard(text))
			d.Say(fmt.Sprintf("Copied %s (%s)", e.What, termtext.Bytes(int64(len(text)))))
		}
	})
}

// Page shows something in the user's pager. A pager may pass escape sequences
// on to the terminal, so it gets safe text.
func (d *Desk) Page(e Export) {
	raw, pager := e.Write, d.Getenv("PAGER")
	colour := d.Theme.Colour && pager == "" // only less -R is known to show it
	e.Write = func(w io.Writer) error {
		safe := termtext.NewWriter(w, colour)
		return errors.Join(raw(safe), safe.Close())
	}
	d.handOff(cmp.Or(pager, installed("less", " -R"), "more"), e, func(file string, _ [sha256.Size]byte, err error) {
		if (Draft{File: file}).Discard(); err != nil {
			d.Fail(err)
		}
	})
}

// Edit opens a copy of something in the user's editor. What is saved there is never thrown away unasked,
// even if the editor then fails.
func (d *Desk) Edit(e Export) {
	d.handOff(cmp.Or(d.Getenv("VISUAL"), d.Getenv("EDITOR"), "vi"), e, func(file string, before [sha256.Size]byte, failure error) {
		Start(d.Loop, new(Task), "", func(context.Context) (*Draft, error) {
			saved, err := os.ReadFile(file)
			if err != nil || sha256.Sum256(saved) == before {
				Draft{File: file}.Discard()
				return nil, cmp.Or(failure, err)
			}
			return &Draft{file, string(saved)}, nil
		}, OrFail(d.Loop, func(draft *Draft) {
			switch {
			case draft == nil:
			case failure != nil:
				d.Fail(fmt.Errorf("%w\n\nYour edit is kept in %s", failure, file))
			case e.Edited != nil:
				e.Edited(*draft)
			default:
				d.Say("That was a copy, kept as " + file)
			}
		}))
	})
}

func installed(program, arguments string) string {
	if _, err := exec.LookPath(program); err != nil {
		return ""
	}
	return program + arguments
}

// handOff gives the terminal to a program, which gets a temporary file. Then done gets the file, its hash from before, and the program's failure.
func (d *Desk) handOff(program string, e Export, done func(file string, before [sha256.Size]byte, err error)) {
	hash := sha256.New()
	Start(d.Loop, new(Task), "Writing a copy", func(ctx context.Context) (string, error) {
		return writeCopy(ctx, e, hash)
	}, OrFail(d.Loop, func(file string) {
		// The setting may have arguments, so a shell splits it. The file's name is only ever $1.
		command := exec.Command("sh", "-c", program+` "$1"`, "sh", file)
		d.Loop.Command(tea.ExecProcess(command, func(err error) tea.Msg {
			return Callback(func() {
				if err != nil {
					err = fmt.Errorf("run %s: %w", program, err)
				}
				done(file, [sha256.Size]byte(hash.Sum(nil)), err)
			})
		}))
	}))
}

var unusual = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

func writeCopy(ctx context.Context, e Export, hash io.Writer) (name string, err error) {
	dir, err := os.MkdirTemp("", "stepwind-")
	if err != nil {
		return "", err
	}
	// The prefix keeps a recorded file from passing for an editor's own settings.
	base := unusual.ReplaceAllString(path.Base(e.Name), "_")
	file, err := os.Create(filepath.Join(dir, "copy-"+base[max(len(base)-100, 0):]))
	if err == nil {
		err = errors.Join(e.Write(cancellable{ctx, io.MultiWriter(file, hash)}), file.Close())
	}
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return file.Name(), nil
}

type cancellable struct {
	ctx context.Context
	w   io.Writer
}

func (c cancellable) Write(data []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.w.Write(data)
}
