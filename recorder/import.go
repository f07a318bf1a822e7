package recorder

import (
	"context"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions/bundle"
	"github.com/stepwind/stepwind/sessions/importer"
)

// Import adds the sessions of an uploaded bundle. It takes no transcripts, which can name other files on this host.
func (r *Recorder) Import(ctx context.Context, request api.Import) (importer.Report, error) {
	ctx, done, err := r.begin(ctx)
	if err != nil {
		return importer.Report{}, err
	}
	defer done()
	file, err := r.uploads.open(request.Upload)
	if err != nil {
		return importer.Report{}, err
	}
	defer file.Close()
	defer r.sessionsChanged("")
	return bundle.Archive{Trust: request.Trust}.Import(ctx, r.store, file, importer.Options{Name: request.Name, Labels: request.Labels})
}
