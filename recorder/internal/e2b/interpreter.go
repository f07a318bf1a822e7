package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stepwind/stepwind/recorder/api"
	"github.com/stepwind/stepwind/recorder/internal/step"
	"github.com/stepwind/stepwind/sessions"
	"github.com/stepwind/stepwind/vmm/guest"
)

const maxContexts = 256

// languages maps E2B's names to the guest's. Each has a context of its own name, which is the session's interpreter.
var languages = map[string]string{"python": guest.Python, "javascript": guest.Node, "typescript": guest.Node, "bash": guest.Shell}

func findLanguage(name string) (string, error) {
	if name = strings.ToLower(strings.TrimSpace(cmp.Or(name, "python"))); name == "js" {
		name = "javascript"
	} else if name == "ts" {
		name = "typescript"
	}
	if languages[name] == "" {
		return "", unsupported(fmt.Sprintf("the language %.40q, only python, javascript, typescript and bash", name))
	}
	return name, nil
}

func (c call) contexts() (all []sessions.CodeContext) {
	for _, language := range []string{"python", "javascript", "typescript", "bash"} {
		all = append(all, sessions.CodeContext{ID: language, Language: language, Dir: c.session.Config.WorkDir})
	}
	return append(all, c.session.Sandbox.Defaults.Contexts...)
}

func (c call) findContext(id string) (sessions.CodeContext, guest.Cell, error) {
	for _, found := range c.contexts() {
		if found.ID == id && id == found.Language {
			return found, guest.Cell{Dialect: found.Language}, nil
		} else if found.ID == id {
			return found, guest.Cell{Context: id, Dir: found.Dir, Dialect: found.Language}, nil
		}
	}
	return sessions.CodeContext{}, guest.Cell{}, notFound("context %.100q not found", id)
}

func (v *server) routeInterpreter() {
	mux := v.interpreter
	handle(mux, "GET /health", func(w http.ResponseWriter, _ *http.Request) error { return reply(w, http.StatusOK, "OK") })
	handleJSON(mux, "POST /execute", execute)
	handleJSON(mux, "POST /contexts", createContext)
	handle(mux, "GET /contexts", func(w http.ResponseWriter, r *http.Request) error {
		return reply(w, http.StatusOK, callOf(r.Context()).contexts())
	})
	handle(mux, "POST /contexts/{id}/restart", func(w http.ResponseWriter, r *http.Request) error {
		return noContent(w, callOf(r.Context()).endContext(r.Context(), "restart", r.PathValue("id")))
	})
	handle(mux, "DELETE /contexts/{id}", func(w http.ResponseWriter, r *http.Request) error {
		c, id := callOf(r.Context()), r.PathValue("id")
		err := c.endContext(r.Context(), "remove", id)
		if err == nil {
			_, err = c.update(func(s *sessions.Sandbox) {
				s.Defaults.Contexts = slices.DeleteFunc(s.Defaults.Contexts, func(old sessions.CodeContext) bool { return old.ID == id })
			})
		}
		return noContent(w, err)
	})
}

func createContext(w http.ResponseWriter, r *http.Request, body struct{ Language, Cwd string }) error {
	c := callOf(r.Context())
	language, err := findLanguage(body.Language)
	switch {
	case err != nil:
		return err
	case language == "bash":
		return unsupported("more than one context for bash")
	case len(c.contexts()) >= maxContexts || len(body.Cwd) > guest.MaxTextLength:
		return invalid("a sandbox has up to %d contexts, each in a directory of up to %d bytes", maxContexts, guest.MaxTextLength)
	}
	made := sessions.CodeContext{ID: newUUID(), Language: language, Dir: body.Cwd}
	if !path.IsAbs(made.Dir) {
		made.Dir = path.Join(c.session.Config.WorkDir, made.Dir)
	}
	if found, err := c.askGuest(r.Context(), guest.OpPathStat, guest.PathRequest{Path: made.Dir}); err != nil || !found.Entry.IsDir {
		return invalid("the sandbox has no directory %q", made.Dir)
	}
	if _, err := c.update(func(s *sessions.Sandbox) { s.Defaults.Contexts = append(s.Defaults.Contexts, made) }); err != nil {
		return err
	}
	return reply(w, http.StatusOK, made)
}

func (c call) endContext(ctx context.Context, verb, id string) error {
	found, cell, err := c.findContext(id)
	if err != nil {
		return err
	}
	return c.change(ctx, fmt.Sprintf("%s context %s", verb, id), 0, func(ctx context.Context, a *step.Attempt) error {
		a.Kind = sessions.KindTool
		return a.Machine.Guest().EndContext(ctx, languages[found.Language], cell.Context)
	})
}

func execute(w http.ResponseWriter, r *http.Request, body struct {
	Code, Language string
	ContextID      string            `json:"context_id"`
	EnvVars        map[string]string `json:"env_vars"`
}) error {
	c := callOf(r.Context())
	language, err := findLanguage(body.Language)
	if err != nil {
		return err
	} else if body.Language != "" && body.ContextID != "" {
		return invalid("give a context or a language, not both")
	}
	found, cell, err := c.findContext(cmp.Or(body.ContextID, language))
	if err == nil {
		cell.Env, err = pairs(body.EnvVars)
	}
	if err = cmp.Or(err, api.Exec{Code: body.Code}.Check()); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusOK)
	out := lineWriter{w: w}
	out.send(nil)
	var outcome step.CellOutcome
	made, err := c.perform(r.Context(), step.Cell(languages[found.Language], body.Code, cell, out.print, &outcome))
	if r.Context().Err() != nil {
		panic(http.ErrAbortHandler) // by which a client knows to ask whether the sandbox was killed
	}
	for stream, rest := range out.held {
		out.sendText(guest.Stream(stream), rest)
	}
	out.send(object{"type": "number_of_executions", "execution_count": outcome.Count})
	for _, result := range outcome.Results {
		out.send(resultJSON(result))
	}
	failed := outcome.Error
	if err != nil {
		failed = &step.CellError{Name: "StepwindError", Value: err.Error()}
	} else if failed == nil && made.Failed() {
		failed = &step.CellError{Name: "ExecutionError", Value: strings.Join(made.Notices, "; ")}
		if made.ExitCode != nil {
			failed.Value = strings.TrimSuffix(fmt.Sprintf("exit code %d; %s", *made.ExitCode, failed.Value), "; ")
		}
	}
	if failed != nil {
		out.send(object{"type": "error", "name": failed.Name, "value": failed.Value, "traceback": failed.Traceback})
	}
	return nil
}

// lineWriter streams lines of JSON.
type lineWriter struct {
	w http.ResponseWriter
	// held has the start of a character whose rest has yet to come, by stream.
	held [guest.Stderr + 1][]byte
}

// send drops its errors, as a client that has gone ends the request's context.
func (l *lineWriter) send(line object) {
	if line != nil {
		_ = json.NewEncoder(l.w).Encode(line)
	}
	_ = http.NewResponseController(l.w).Flush()
}

func (l *lineWriter) print(piece guest.Output) {
	if piece.Stream == guest.Background {
		return
	} else if piece.Cut > 0 {
		piece.Data = sessions.CutMarker(piece.Cut)
	}
	data := append(l.held[piece.Stream], piece.Data...)
	end := len(data)
	for start := end - 1; start >= max(end-utf8.UTFMax, 0); start-- {
		if utf8.RuneStart(data[start]) {
			if !utf8.FullRune(data[start:]) {
				end = start
			}
			break
		}
	}
	l.held[piece.Stream] = slices.Clone(data[end:])
	l.sendText(piece.Stream, data[:end])
}

func (l *lineWriter) sendText(stream guest.Stream, text []byte) {
	if len(text) > 0 {
		l.send(object{"type": []string{"stdout", "stderr"}[stream], "text": string(text), "timestamp": time.Now().UnixNano()})
	}
}

// formatKeys names the formats that E2B's results have fields for.
var formatKeys = map[string]string{
	"text/plain": "text", "text/html": "html", "text/markdown": "markdown", "text/latex": "latex", "image/svg+xml": "svg", "image/jpeg": "jpeg",
	"application/pdf": "pdf", "application/javascript": "javascript", "application/json": "json", "e2b/data": "data", "e2b/chart": "chart",
}

func resultJSON(result sessions.Result) object {
	line, extra := object{"type": "result", "is_main_result": result.Last}, object{}
	if result.Text != "" || len(result.Formats) == 0 {
		line["text"] = result.Text
	}
	// As in E2B, a string comes without its quotes.
	if text, last := result.Text, len(result.Text)-1; last > 0 && text[0] == text[last] && (text[0] == '\'' || text[0] == '"') {
		line["text"] = text[1:last]
	}
	if result.PNG != nil {
		line["png"] = result.PNG
	}
	if len(result.JSON) > 0 && (result.JSON[0] == '{' || result.JSON[0] == '[') {
		line["json"] = result.JSON
	}
	for kind, form := range result.Formats {
		switch key := formatKeys[kind]; {
		case key == "":
			extra[kind] = form
		case (key == "json" || key == "data" || key == "chart") && json.Valid([]byte(form)):
			line[key] = json.RawMessage(form)
		default:
			line[key] = form
		}
	}
	line["extra"] = extra
	return line
}
