package recorder

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

// Read reads a file as a session's next step, whose stdout is the contents.
func (r *Recorder) Read(ctx context.Context, session string, request api.Read, listener api.Listener) (sessions.Step, error) {
	return r.perform(ctx, session, readCall(request), listener)
}

// Write creates or replaces a file, as a session's next step.
func (r *Recorder) Write(ctx context.Context, session string, request api.Write, listener api.Listener) (sessions.Step, error) {
	return r.perform(ctx, session, writeCall(request), listener)
}

// Edit replaces text in a file, as a session's next step.
func (r *Recorder) Edit(ctx context.Context, session string, request api.Edit, listener api.Listener) (sessions.Step, error) {
	return r.perform(ctx, session, editCall(request), listener)
}

// List lists a directory, as a session's next step.
func (r *Recorder) List(ctx context.Context, session string, request api.List, listener api.Listener) (sessions.Step, error) {
	return r.perform(ctx, session, listCall(request), listener)
}

func readCall(request api.Read) call {
	c := fileCall(sessions.KindRead, "read", request.Path, func(ctx context.Context, a *attempt, f file) error {
		data, more, err := f.read(ctx, max(request.Line-1, 0), request.Lines)
		a.printFetched(data, more)
		return err
	})
	if first := max(request.Line, 1); request.Lines > 0 {
		c.draft.Command += fmt.Sprintf(" (%d lines from line %d)", request.Lines, first)
	} else if first > 1 {
		c.draft.Command += fmt.Sprintf(" (from line %d)", first)
	}
	if request.Line < 0 || request.Lines < 0 {
		c.invalid = sessions.Errorf(sessions.ErrInvalid, "line and lines must not be negative")
	}
	c.text, c.edited = request.Path, func(text string) call {
		request.Path = text
		return readCall(request)
	}
	return c.from(request.Harness)
}

func listCall(request api.List) call {
	c := fileCall(sessions.KindRead, "list", cmp.Or(request.Path, "."), func(ctx context.Context, a *attempt, f file) error {
		data, more, err := f.list(ctx)
		a.printFetched(data, more)
		return err
	})
	c.text, c.edited = cmp.Or(request.Path, "."), func(text string) call {
		request.Path = text
		return listCall(request)
	}
	return c.from(request.Harness)
}

func (a *attempt) printFetched(data []byte, more bool) {
	if len(data) > 0 {
		a.print(sessions.Stdout, data)
	}
	if more {
		a.Notices = append(a.Notices, fmt.Sprintf("only the first %d MiB are shown", api.MaxRead>>20))
	}
}

func writeCall(request api.Write) call {
	data := request.ContentBase64
	if data == nil {
		data = []byte(request.Content)
	}
	c := fileCall(sessions.KindWrite, "write", request.Path, func(ctx context.Context, _ *attempt, f file) error {
		return f.write(ctx, data)
	})
	if strings.HasSuffix(request.Path, "/") {
		c.invalid = sessions.Errorf(sessions.ErrInvalid, "%.100q names a directory: give the path of a file to write", request.Path)
	} else if len(data) > api.MaxWrite {
		c.invalid = sessions.Errorf(sessions.ErrInvalid, "the contents are over the limit of %d MiB: upload the file and put it instead", api.MaxWrite>>20)
	}
	c.text, c.edited = string(data), func(text string) call {
		request.Content, request.ContentBase64 = text, nil
		return writeCall(request)
	}
	return c.from(request.Harness)
}

func editCall(request api.Edit) call {
	c := fileCall(sessions.KindEdit, "edit", request.Path, func(ctx context.Context, _ *attempt, f file) error {
		return f.edit(ctx, func(data []byte) ([]byte, error) {
			switch n := bytes.Count(data, []byte(request.Old)); {
			case len(data)+n*(len(request.New)-len(request.Old)) > api.MaxWrite:
				return nil, tooLargeToEdit(f)
			case n == 0:
				return nil, refusef("%s does not contain the text to replace; it must match exactly, white space included", f)
			case n > 1 && !request.All:
				return nil, refusef("the text to replace occurs %d times in %s: give more of what surrounds it, or replace all", n, f)
			}
			return bytes.ReplaceAll(data, []byte(request.Old), []byte(request.New)), nil
		})
	})
	if request.Old == "" {
		c.invalid = sessions.Errorf(sessions.ErrInvalid, "the text to replace is empty: write the file instead")
	}
	c.old, c.options = request.Old, fmt.Sprint(request.All)
	c.text, c.edited = request.New, func(text string) call {
		request.New = text
		return editCall(request)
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
func fileCall(kind sessions.Kind, verb, name string, do func(ctx context.Context, a *attempt, f file) error) call {
	c := call{path: name, draft: sessions.Record{Kind: kind, Command: verb + " " + name}}
	if name == "" || strings.Contains(name, "\x00") || len(name) > guest.MaxTextLength {
		c.invalid = sessions.Errorf(sessions.ErrInvalid, "%.100q is not a path to %s", name, verb)
	}
	c.act = func(_ context.Context, a *attempt) error {
		// It is not cancelled, as the guest would go on writing during the capture.
		ctx, cancel := context.WithTimeoutCause(context.Background(), silenceLimit, errSilent)
		defer cancel()
		return a.endFileStep(do(ctx, a, a.file(name)))
	}
	return c
}

// endFileStep makes a refusal by the guest's file system the step's result.
func (a *attempt) endFileStep(err error) error {
	a.ExitCode, a.Duration = new(0), time.Since(a.Started)
	if refusal, ok := errors.AsType[*guest.FileError](err); ok {
		a.ExitCode = new(1)
		a.print(sessions.Stderr, []byte(refusal.Message+"\n"))
		return nil
	}
	return err
}
