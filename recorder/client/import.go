package client

import (
	"context"
	"io"
	"os"
	"slices"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/bundle"
	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

// Import is importer.Import for a recorder on another host. Bundles are sent as
// they are. Transcripts are read into a scratch store here, and sent as a bundle.
func (c *Client) Import(ctx context.Context, paths []string, options importer.Options, bundles bundle.Archive) (importer.Report, error) {
	sender := &bundleSender{Archive: bundles, client: c}
	options.Archives = []importer.Archive{sender}
	err := withScratch(func(scratch *store.Store) error {
		read, err := importer.Import(ctx, scratch, paths, options)
		sender.report.Warnings, sender.report.Files = append(sender.report.Warnings, read.Warnings...), read.Files
		if err != nil || len(read.Sessions) == 0 {
			return err
		}
		return sender.sendSessions(ctx, scratch, read.Sessions)
	})
	return sender.report, err
}

func withScratch(use func(*store.Store) error) error {
	dir, err := os.MkdirTemp("", "stepwind-scratch-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	scratch, err := store.Open(dir)
	if err != nil {
		return err
	}
	defer scratch.Close()
	return use(scratch)
}

// bundleSender is an importer.Archive that passes bundles on, and keeps its own report.
type bundleSender struct {
	bundle.Archive
	client *Client
	report importer.Report
}

func (b *bundleSender) Import(ctx context.Context, _ *store.Store, file io.Reader, options importer.Options) (importer.Report, error) {
	return importer.Report{}, b.send(ctx, api.Import{Name: options.Name, Labels: options.Labels, Trust: b.Trust}, func(w io.Writer) error {
		_, err := io.Copy(w, file)
		return err
	})
}

func (b *bundleSender) sendSessions(ctx context.Context, from *store.Store, chosen []importer.Imported) error {
	var ids []string
	for _, session := range chosen {
		ids = append(ids, session.ID)
	}
	// Nothing is held back, since it goes to the store that the user is importing into.
	export, err := transfer.Prepare(ctx, from, ids, transfer.ExportOptions{AllowSecrets: true})
	if err != nil {
		return err
	}
	defer export.Release()
	return b.send(ctx, api.Import{}, func(w io.Writer) error {
		_, err := bundle.Write(ctx, w, from, export)
		return err
	})
}

func (b *bundleSender) send(ctx context.Context, request api.Import, write func(io.Writer) error) error {
	upload, err := b.client.uploadFrom(ctx, write)
	if err != nil {
		return err
	}
	defer b.client.DeleteUpload(upload)
	request.Upload = upload.ID
	imported, err := api.ImportRoute.Call(ctx, b.client, "", request, api.Listener{})
	if err != nil {
		return err
	}
	b.report.Warnings = append(b.report.Warnings, imported.Warnings...)
	all, err := b.client.NewReader().Sessions()
	if err != nil {
		return err
	}
	for _, one := range imported.Sessions {
		at := slices.IndexFunc(all, func(s sessions.Session) bool { return s.ID == one.ID })
		if at < 0 {
			return sessions.Errorf(sessions.ErrNotFound, "%s was imported, and has been deleted already", one.Name)
		}
		b.report.Sessions = append(b.report.Sessions, importer.Imported{Session: all[at], Existed: one.Existed, Added: one.StepsAdded})
	}
	return nil
}
