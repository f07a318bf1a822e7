package layerfs

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/safemem"
	"gvisor.dev/gvisor/pkg/sentry/hostfd"

	"github.com/stepwind/stepwind/vmm/gvisor/internal/control"
	"github.com/stepwind/stepwind/vmm/internal/wire"
)

// A file that is in use but has no name is in no capture. Its data goes into a
// part of the snapshot, straight from the disk, and so takes none of the sandbox's memory.

// sendUnlinked says whether the part differs from the last one sent. If so, or if forced, its bytes follow.
func (fs *filesystem) sendUnlinked(force bool, stream *wire.Stream) error {
	fs.inodesMu.Lock()
	files, changed := slices.Collect(maps.Keys(fs.unlinked)), fs.unlinkedChanged || force
	fs.unlinkedChanged = false
	fs.inodesMu.Unlock()
	if err := stream.Send(changed); err != nil || !changed {
		return err
	}
	slices.SortFunc(files, func(a, b *inode) int { return cmp.Compare(a.number, b.number) })
	part := &unlinkedPart{stream: stream, buffer: make([]byte, blockSize)}
	for _, i := range files {
		if err := part.add(i); err != nil {
			return err
		}
	}
	return stream.End()
}

type unlinkedPart struct {
	stream *wire.Stream
	buffer []byte
	size   uint64
}

func (p *unlinkedPart) add(i *inode) error {
	f := i.acquire()
	defer f.release()
	i.savedRuns = nil
	for content := (&runs{file: f, buffer: p.buffer}); ; {
		start, data, err := content.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		offset, length := uint64(start), uint64(len(data))
		if n := len(i.savedRuns); n > 0 && i.savedRuns[n-3]+i.savedRuns[n-1] == offset && i.savedRuns[n-2]+i.savedRuns[n-1] == p.size {
			i.savedRuns[n-1] += length
		} else {
			i.savedRuns = append(i.savedRuns, offset, p.size, length)
		}
		// Whole pages keep those that follow aligned, so that the store recognises them.
		padded := p.buffer[:pagesIn(length)*hostarch.PageSize]
		clear(padded[length:])
		if err := p.stream.QueueBytes(padded); err != nil {
			return err
		}
		p.size += uint64(len(padded))
	}
}

// restoreUnlinked gives the files their data again.
func restoreUnlinked(files []*inode) error {
	if len(files) == 0 {
		return nil
	}
	_, part, err := host.stored.call(control.Request{Kind: control.AskUnlinked})
	if err != nil {
		return err
	}
	defer unix.Close(part)
	buffer := safemem.BlockSeqOf(safemem.BlockFromSafeSlice(make([]byte, 4*blockSize)))
	for _, i := range files {
		f := i.acquire()
		for run := range slices.Chunk(i.savedRuns, 3) {
			err = errors.Join(err, f.restoreRun(part, run[0], run[1], run[2], buffer))
		}
		f.release()
		i.recharge()
	}
	return err
}

func (f *openFile) restoreRun(part int, offset, partOffset, length uint64, buffer safemem.BlockSeq) error {
	if err := f.addPages(roundOut(offset, offset+length, hostarch.PageSize)); err != nil {
		return err
	}
	_, place, _ := f.inode.extentAt(offset)
	for done := uint64(0); done < length; {
		n, err := hostfd.Preadv2(int32(part), buffer.TakeFirst64(length-done), int64(partOffset+done), 0)
		if err == nil {
			n, err = hostfd.Pwritev2(int32(host.scratch.FD()), buffer.TakeFirst64(n), place+int64(done), 0)
		}
		if err != nil {
			return err
		}
		done += n
	}
	return nil
}
