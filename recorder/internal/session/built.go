package session

import (
	"cmp"
	"errors"
	"slices"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/sessions"
)

// useBuiltImage turns a request for a built image into one for the image under it, and returns the built files.
func (m *Manager) useBuiltImage(request *api.NewSession) (files sessions.ResumePoint, err error) {
	built, err := m.Catalog.Image(request.Image)
	if built == nil {
		return files, err
	}
	var at sessions.Position
	if err = m.Reach(*built); err == nil {
		at, err = sessions.Resolve(m.Store, built.Step)
	}
	if errors.Is(err, sessions.ErrNotFound) {
		return files, api.ReasonNoImage.Mark(sessions.Errorf(sessions.ErrNotFound, "the session that built the image %s was deleted: build it again, or run `stepwind image rm %[1]s`", built.Name))
	}
	request.Image, request.ImageName, request.Env = at.Session.Config.ImageID, built.Name, slices.Concat(built.Env, request.Env)
	request.User, request.WorkDir = cmp.Or(request.User, built.User), cmp.Or(request.WorkDir, built.Dir)
	return sessions.ResumePoint{Tree: at.Step.Tree}, err
}
