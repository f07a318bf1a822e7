package step

import (
	"bytes"
	"context"
	"fmt"
	"path"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions/shared"
	"github.com/stepwind/stepwind/vmm/guest"
)

// file is a path as the file tools use it, whether in the sandbox or in a space. A refusal is a *guest.FileError.
type file interface {
	fmt.Stringer
	// read returns count lines after the first skip, or with zero all the rest. More is set if that was cut short.
	read(ctx context.Context, skip, count int) (data []byte, more bool, err error)
	list(ctx context.Context) (data []byte, more bool, err error)
	write(ctx context.Context, data []byte) error
	edit(ctx context.Context, replace func([]byte) ([]byte, error)) error
}

func (a *Attempt) file(name string) file {
	if i, rest := sharedAt(a.session.Config, name); i >= 0 {
		return sharedFile{a.mounts[i], rest}
	}
	if !path.IsAbs(name) {
		name = path.Join(a.session.Config.WorkDir, name)
	}
	return guestFile{a.Machine.Guest(), name}
}

type guestFile struct {
	guest *guest.Client
	path  string
}

func (f guestFile) String() string { return f.path }

func (f guestFile) read(ctx context.Context, skip, count int) ([]byte, bool, error) {
	return f.guest.Read(ctx, guest.Reading{Path: f.path, Skip: skip, Lines: count, Max: api.MaxRead})
}

func (f guestFile) list(ctx context.Context) ([]byte, bool, error) {
	return f.guest.List(ctx, guest.Reading{Path: f.path, Max: api.MaxRead})
}

func (f guestFile) write(ctx context.Context, data []byte) error {
	return f.guest.Write(ctx, f.path, data)
}

func (f guestFile) edit(ctx context.Context, replace func([]byte) ([]byte, error)) error {
	data, more, err := f.guest.Read(ctx, guest.Reading{Path: f.path, Max: api.MaxWrite})
	if more {
		return tooLargeToEdit(f)
	} else if err == nil {
		data, err = replace(data)
	}
	if err != nil {
		return err
	}
	return f.write(ctx, data)
}

// sharedFile is a path in a space. All its errors are refusals, since none means that a machine has failed.
type sharedFile struct {
	*mount
	name string
}

func (f sharedFile) String() string { return path.Join(f.Path, f.name) }

func (f sharedFile) read(ctx context.Context, skip, count int) (data []byte, more bool, err error) {
	err = f.use(func() (err error) {
		data, err = f.Read(ctx, f.name)
		return err
	})
	data = afterLines(data, skip)
	if count > 0 {
		data = data[:len(data)-len(afterLines(data, count))]
	}
	return data, false, err
}

func afterLines(data []byte, count int) []byte {
	for ; count > 0 && len(data) > 0; count-- {
		_, data, _ = bytes.Cut(data, []byte("\n"))
	}
	return data
}

func (f sharedFile) list(context.Context) (data []byte, more bool, err error) {
	err = f.use(func() (err error) {
		data, err = f.List(f.name)
		return err
	})
	return data, false, err
}

func (f sharedFile) write(ctx context.Context, data []byte) error {
	return f.change(ctx, shared.Change{Path: f.name, Content: data})
}

func (f sharedFile) edit(ctx context.Context, replace func([]byte) ([]byte, error)) error {
	return f.change(ctx, shared.Change{Path: f.name, Edit: replace})
}

func (m *mount) change(ctx context.Context, changes ...shared.Change) error {
	if m.readOnly {
		return refusef("%s is shared read-only", m.Path)
	}
	return m.use(func() error { return m.Write(ctx, m.author, changes...) })
}

func (m *mount) use(do func() error) error {
	err := m.failure
	if err == nil {
		err = do()
	}
	if err != nil {
		return &guest.FileError{Message: err.Error()}
	}
	return nil
}
