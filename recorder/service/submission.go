package service

import (
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// submittedPatch stands in for the patch of an imported run, which has no files to compare.
func submittedPatch(c call, in api.Patch, reader sessions.Reader, at sessions.Position) (api.Patched, error) {
	if len(in.Paths)+len(in.Ignore) > 0 {
		return api.Patched{}, sessions.Errorf(sessions.ErrInvalid, "%s has only the diff that it submitted, which is given whole: narrow it with git apply --include", at.Session.Name)
	}
	diff, err := sessions.Submission(reader, at.Step.Record)
	if err != nil {
		return api.Patched{}, err
	}
	if !strings.HasSuffix(diff, "\n") { // some agents trim it, and git then calls it corrupt
		diff += "\n"
	}
	files := max(strings.Count("\n"+diff, "\ndiff --git "), strings.Count(diff, "\n+++ "))
	reply := api.Patched{From: at.Session.Ref(0), To: at.String(), Files: files, Omitted: []string{}, LeftOut: []byte("{}")}
	if c.listener.Notice != nil {
		c.listener.Notice("this is the diff that " + at.Session.Name + " submitted, as its transcript has it")
	}
	if in.Stream && c.listener.Output != nil {
		_, err = outputWriter(c.listener.Output).Write([]byte(diff))
	} else {
		reply.Patch, reply.PatchBase64 = jsonview.Text(diff)
	}
	masked, ok := reader.(interface{ HasMasked() bool })
	reply.Masked = ok && masked.HasMasked()
	return reply, err
}
