package client

import (
	"context"

	"github.com/stepwind/stepwind/sessions/remote"
	"github.com/stepwind/stepwind/sessions/store"
	"github.com/stepwind/stepwind/sessions/transfer"
)

// Push is remote.Push for a recorder on another host. The sessions pass through
// a scratch store here, so the remote and its credentials are this machine's.
func (c *Client) Push(ctx context.Context, to *remote.Remote, names []string, options remote.PushOptions) (pushed remote.Pushed, err error) {
	reader := c.NewReader()
	export, err := reader.Prepare(ctx, names, options.ExportOptions)
	if err != nil {
		return pushed, err
	}
	defer export.Release()
	err = withScratch(func(scratch *store.Store) error {
		copies, err := transfer.Import(ctx, scratch, transfer.Source{Catalog: export.Catalog, Data: reader}, transfer.ImportOptions{})
		if err != nil {
			return err
		}
		var ids []string
		for _, session := range copies {
			ids = append(ids, session.ID)
		}
		options.AllowSecrets = true // the server has screened them, and knows their secrets
		pushed, err = to.Push(ctx, scratch, ids, options)
		return err
	})
	return pushed, err
}
