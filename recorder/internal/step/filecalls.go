package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/machine"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/textedit"
	"github.com/stepwind/stepwind/vmm/guest"
)

// Read is the call whose stdout is a file's contents.
func Read(request api.Read) Call {
	c := fileCall(sessions.KindRead, "read", request.Path, func(ctx context.Context, a *Attempt, f file) error {
		data, more, err := f.read(ctx, max(request.Line-1, 0), request.Lines)
		a.printFetched(data, more)
		return err
	})
	if first := max(request.Line, 1); request.Lines > 0 {
		c.Command += fmt.Sprintf(" (%d lines from line %d)", request.Lines, first)
	} else if first > 1 {
		c.Command += fmt.Sprintf(" (from line %d)", first)
	}
	if request.Line < 0 || request.Lines < 0 {
		c.Invalid = invalid("line and lines must not be negative")
	}
	c.Text, c.Edited = request.Path, func(text string) Call {
		request.Path = text
		return Read(request)
	}
	return c.from(request.Harness)
}

// List is the call whose stdout has a line for each entry of a directory.
func List(request api.List) Call {
	c := fileCall(sessions.KindRead, "list", cmp.Or(request.Path, "."), func(ctx context.Context, a *Attempt, f file) error {
		data, more, err := f.list(ctx)
		a.printFetched(data, more)
		return err
	})
	c.Text, c.Edited = cmp.Or(request.Path, "."), func(text string) Call {
		request.Path = text
		return List(request)
	}
	return c.from(request.Harness)
}

func (a *Attempt) printFetched(data []byte, more bool) {
	a.Print(sessions.Stdout, data)
	if more {
		a.Notices = append(a.Notices, fmt.Sprintf("only the first %d MiB are shown", api.MaxRead>>20))
	}
}

// Write is the call that creates or replaces a file.
func Write(request api.Write) Call {
	data := request.ContentBase64
	if data == nil {
		data = []byte(request.Content)
	}
	c := fileCall(sessions.KindWrite, "write", request.Path, func(ctx context.Context, _ *Attempt, f file) error {
		return f.write(ctx, data)
	})
	if strings.HasSuffix(request.Path, "/") {
		c.Invalid = invalid("%.100q names a directory: give the path of a file to write", request.Path)
	} else if len(data) > api.MaxWrite {
		c.Invalid = invalid("the contents are over the limit of %d MiB: upload the file and put it instead", api.MaxWrite>>20)
	}
	c.Text, c.Edited = string(data), func(text string) Call {
		request.Content, request.ContentBase64 = text, nil
		return Write(request)
	}
	c.arguments = map[string]string{"path": request.Path, "content": c.Text}
	return c.from(request.Harness)
}

// Edit is the call that replaces text in a file.
func Edit(request api.Edit) Call {
	c := fileCall(sessions.KindEdit, "edit", request.Path, func(ctx context.Context, _ *Attempt, f file) error {
		return f.edit(ctx, func(data []byte) ([]byte, error) {
			edited, err := textedit.Edit{Old: request.Old, New: request.New, All: request.All}.Apply(fmt.Sprint(f), string(data), api.MaxWrite)
			if errors.Is(err, textedit.ErrTooLarge) {
				return nil, tooLargeToEdit(f)
			} else if err != nil {
				return nil, refusef("%v", err)
			}
			return []byte(edited), nil
		})
	})
	if request.Old == "" {
		c.Invalid = invalid("the text to replace is empty: write the file instead")
	}
	c.Old, c.options = request.Old, fmt.Sprint(request.All)
	c.arguments = map[string]string{"path": request.Path, "old": request.Old, "new": request.New}
	c.Text, c.Edited = request.New, func(text string) Call {
		request.New = text
		return Edit(request)
	}
	return c.from(request.Harness)
}

func tooLargeToEdit(f file) error {
	return refusef("%s is, or would be, over the limit of %d MiB for an edit", f, api.MaxWrite>>20)
}

func refusef(format string, args ...any) error {
	return &guest.FileError{Message: fmt.Sprintf(format, args...)}
}

// fileCall is a step that does one thing to one path.
func fileCall(kind sessions.Kind, verb, name string, do func(ctx context.Context, a *Attempt, f file) error) Call {
	var c Call
	c.Path, c.Kind, c.Command = name, kind, verb+" "+name
	if name == "" || strings.Contains(name, "\x00") || len(name) > guest.MaxTextLength {
		c.Invalid = invalid("%.100q is not a path to %s", name, verb)
	}
	c.Run = func(_ context.Context, a *Attempt) error {
		ctx, cancel := machine.FileContext(0)
		defer cancel()
		return a.EndFileStep(do(ctx, a, a.file(name)))
	}
	return c
}

// EndFileStep makes a refusal by the guest's file system the step's result.
func (a *Attempt) EndFileStep(err error) error {
	a.ExitCode, a.Duration = new(0), time.Since(a.Started)
	if refusal, ok := errors.AsType[*guest.FileError](err); ok {
		a.fail(1, refusal.Message)
		return nil
	}
	return err
}
