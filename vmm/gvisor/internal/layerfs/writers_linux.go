package layerfs

import (
	"cmp"

	"gvisor.dev/gvisor/pkg/context"

	"github.com/stepwind/stepwind/vmm/gvisor/internal/tasklog"
	"github.com/stepwind/stepwind/vmm/proctree"
)

// writtenBy notes who changes the file's contents.
func (i *inode) writtenBy(ctx context.Context) { i.writer.Store(tasklog.Writer(ctx)) }

// alteredBy notes who changes its attributes, which counts only if nobody has written it.
func (i *inode) alteredBy(ctx context.Context) { i.writer.CompareAndSwap(nil, tasklog.Writer(ctx)) }

// actFor has the journal put the names that come and go from now on down to the caller. It needs fs.mu.
func (j *journal) actFor(ctx context.Context) { j.actor = tasklog.Writer(ctx) }

// writer returns who wrote what is at the path, or else who put it there or took it away.
func (c *change) writer() *proctree.Writer {
	if c.after == nil {
		return c.namer
	}
	return cmp.Or(c.after.inode.writer.Load(), c.namer)
}
