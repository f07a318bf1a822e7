package client

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/registries"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/jsonview"
)

// BranchFrom is Branch for one that is given secrets or presets from this machine. Only local's Secrets and Allow count.
func (c *Client) BranchFrom(ctx context.Context, ref string, local Local, request api.Branch, listener api.Listener) (_ jsonview.Session, err error) {
	if request.Changes, err = local.addGrants(ctx, request.Changes, listener); err != nil {
		return jsonview.Session{}, err
	}
	return c.Branch(ctx, ref, request, listener)
}

// addGrants adds the secrets and presets that l names to those that a request has.
func (l Local) addGrants(ctx context.Context, grants api.Changes, listener api.Listener) (_ api.Changes, err error) {
	if grants.Secrets, err = ReadSecrets(l.Secrets, grants.Secrets); err != nil {
		return grants, err
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(l.Allow))) {
		preset, err := registries.Find(ctx, name)
		if err != nil {
			return grants, sessions.Errorf(sessions.ErrInvalid, "--allow: %w", err)
		}
		for _, notice := range preset.Notices {
			listener.Say(notice)
		}
		preset.Env = slices.DeleteFunc(preset.Env, func(pair string) bool {
			variable, _, _ := strings.Cut(pair, "=")
			return grants.Secrets[variable] != ""
		})
		maps.Copy(preset.Files, grants.SetupFiles)
		grants.AllowHosts, grants.Env, grants.SetupFiles = slices.Concat(grants.AllowHosts, preset.Hosts), slices.Concat(preset.Env, grants.Env), preset.Files
	}
	return grants, nil
}
