package main

import (
	"context"

	"github.com/stepwind/stepwind/recorder/client"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/bundle"
	"github.com/stepwind/stepwind/sessions/importer"
	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

// recordings are a store's exact contents, here or on a server, and the ways
// in and out of it that take this machine's files or credentials.
type recordings interface {
	sessions.Reader
	sessions.Searcher
	Prepare(ctx context.Context, names []string, options transfer.ExportOptions) (*transfer.Export, error)
	Push(ctx context.Context, to *remote.Remote, names []string, options remote.PushOptions) (remote.Pushed, error)
	Import(ctx context.Context, paths []string, options importer.Options, bundles bundle.Archive) (importer.Report, error)
}

func (a *app) recordings() (recordings, error) {
	if !a.remote() {
		s, err := a.store()
		return localRecordings{s}, err
	}
	c, err := a.client()
	if err == nil && a.openReader == nil {
		a.openReader = c.NewReader()
	}
	return serverRecordings{a.openReader, c}, err
}

type localRecordings struct{ *store.Store }

func (l localRecordings) Prepare(ctx context.Context, names []string, options transfer.ExportOptions) (*transfer.Export, error) {
	return transfer.Prepare(ctx, l.Store, names, options)
}

func (l localRecordings) Push(ctx context.Context, to *remote.Remote, names []string, options remote.PushOptions) (remote.Pushed, error) {
	return to.Push(ctx, l.Store, names, options)
}

func (l localRecordings) Import(ctx context.Context, paths []string, options importer.Options, bundles bundle.Archive) (importer.Report, error) {
	options.Archives = []importer.Archive{bundles}
	return importer.Import(ctx, l.Store, paths, options)
}

type serverRecordings struct {
	*client.Reader
	client *client.Client
}

func (s serverRecordings) Push(ctx context.Context, to *remote.Remote, names []string, options remote.PushOptions) (remote.Pushed, error) {
	return s.client.Push(ctx, to, names, options)
}

func (s serverRecordings) Import(ctx context.Context, paths []string, options importer.Options, bundles bundle.Archive) (importer.Report, error) {
	return s.client.Import(ctx, paths, options, bundles)
}
