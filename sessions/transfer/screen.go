package transfer

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/sessions/inspect"
	"github.com/stepwind/stepwind/sessions/object"
	"github.com/stepwind/stepwind/sessions/store"
)

// maxNamed bounds the findings that a refusal names. The search ends with them.
const maxNamed = 10

// SecretsError refuses an export. It says where the credentials are, and never what they are.
type SecretsError struct {
	// Found has a line for each, such as "fix@3: private key in /root/id, line 1".
	Found []string
}

func (e *SecretsError) Error() string {
	found := strings.Join(e.Found[:min(len(e.Found), maxNamed)], "; ")
	if len(e.Found) > maxNamed {
		found += "; and more"
	}
	return "nothing was shared, since credentials would go with it (" + found + "): branch from before them, or pass --allow-secrets"
}

// screen scans all that an export would send. It does not go by flags alone, which older steps lack.
type screen struct {
	store *store.Store
	view  *store.View
	found []string
	// read holds the objects that have been scanned as part of a step.
	read map[object.ID]bool
}

func (s *screen) Get(id object.ID) ([]byte, error) {
	s.read[id] = true
	return s.store.Get(id)
}

func (s *screen) add(where string, findings []sessions.Finding) {
	for _, finding := range findings {
		s.found = append(s.found, fmt.Sprintf("%s: %.300s", where, finding))
	}
}

// screenExport returns a *SecretsError if there are credentials among the steps or the data objects of an export.
func screenExport(ctx context.Context, from *store.Store, view *store.View, export *Export) error {
	s := &screen{store: from, view: view, read: map[object.ID]bool{}}
	done := map[string]bool{}
	for _, session := range export.Sessions {
		if err := s.session(ctx, session, done); err != nil {
			return err
		}
	}
	// What is left is in no trace: an image's file that a step only touched, say.
	rest := inspect.New(ctx, from, nil)
	for i := 0; len(s.found) == 0 && i < len(export.Data); i++ {
		if id := export.Data[i]; !s.read[id] {
			data, err := from.Get(id)
			if err != nil || ctx.Err() != nil {
				return cmp.Or(err, ctx.Err())
			}
			s.add(export.Sessions[0].Name, rest.Text("a file or a call that no step shows", data))
		}
	}
	if len(s.found) > 0 {
		return &SecretsError{s.found}
	}
	return nil
}

func (s *screen) session(ctx context.Context, session sessions.Session, done map[string]bool) error {
	secrets, _ := s.store.Secrets(session.Config.SecretsKey) // if they are gone, the flags still tell of them
	inspector := inspect.New(ctx, s, secrets)
	s.add(session.Name, inspector.Text("its task", []byte(session.Task)))
	s.add(session.Name, inspector.Text("its ending", []byte(session.Ending.Detail)))
	s.add(session.Name, inspector.Text("its failing tests", []byte(strings.Join(session.FailingTests(), "\n"))))
	for key, value := range session.Labels {
		s.add(session.Name, inspector.Text("its labels", []byte(key+"="+value)))
	}
	for _, pair := range session.Config.Env {
		name, _, _ := strings.Cut(pair, "=")
		s.add(session.Name, inspector.Text("--env "+name, []byte(pair)))
	}
	for step, err := range sessions.Walk(ctx, s.view, session.Head, 0, session.Steps) {
		if err != nil || len(s.found) > maxNamed {
			return err
		}
		if done[step.ID] {
			continue
		}
		done[step.ID] = true
		findings, err := inspector.Screen(step)
		if err != nil {
			return fmt.Errorf("%s: %w", session.Ref(step.Number), err)
		}
		if len(findings) == 0 {
			findings = step.Findings
		}
		s.add(session.Ref(step.Number), findings)
	}
	return nil
}
