package importer

import (
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Stage is a part of an import.
type Stage string

// The stages, in order. The first counts files, and the others runs.
const (
	Reading  Stage = "reading"
	Storing  Stage = "storing"
	Indexing Stage = "indexing"
)

// Progress says how far an import has come.
type Progress struct {
	Stage       Stage
	Done, Total int
}

// maxWorkers bounds memory, since each worker may hold several copies of a large record.
const maxWorkers = 4

func (j *job) progress(stage Stage, done, total int) {
	if j.options.Progress != nil {
		j.options.Progress(Progress{stage, done, total})
	}
}

// inParallel calls work for each number below total, until one fails.
func (j *job) inParallel(stage Stage, total int, work func(int) error) error {
	group, ctx := errgroup.WithContext(j.ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxWorkers))
	var mu sync.Mutex
	done := 0
	for i := 0; i < total && ctx.Err() == nil; i++ {
		group.Go(func() error {
			err := work(i)
			mu.Lock()
			defer mu.Unlock()
			done++
			j.progress(stage, done, total)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return j.ctx.Err()
}
