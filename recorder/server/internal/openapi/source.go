package openapi

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"
)

// Source is what the Go source says that reflection cannot.
type Source struct {
	// comments are by "package.Type" and "package.Type.Field".
	comments map[string]string
	// Routes are the declared routes, by "METHOD /path".
	Routes map[string]Declaration
}

// Declaration is a route's variable.
type Declaration struct{ Name, Comment string }

// ReadSource parses the packages in some directories.
func ReadSource(dirs ...string) (Source, error) {
	source := Source{map[string]string{}, map[string]Declaration{}}
	for _, dir := range dirs {
		paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
		if err != nil {
			return source, err
		}
		for _, path := range paths {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
			if err != nil {
				return source, err
			}
			for _, declaration := range file.Decls {
				if group, ok := declaration.(*ast.GenDecl); ok {
					source.add(file.Name.Name, group)
				}
			}
		}
	}
	return source, nil
}

func (s Source) add(pkg string, group *ast.GenDecl) {
	comment := func(own *ast.CommentGroup) string {
		if own == nil && len(group.Specs) == 1 {
			own = group.Doc
		}
		return prose(own)
	}
	for _, spec := range group.Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			name := pkg + "." + spec.Name.Name
			s.comments[name] = comment(spec.Doc)
			if structure, ok := spec.Type.(*ast.StructType); ok {
				for _, field := range structure.Fields.List {
					for _, fieldName := range field.Names {
						s.comments[name+"."+fieldName.Name] = prose(field.Doc)
					}
				}
			}
		case *ast.ValueSpec:
			if name, isRoute := strings.CutSuffix(spec.Names[0].Name, "Route"); isRoute && group.Tok == token.VAR {
				s.Routes[routeKey(spec.Values[0])] = Declaration{name, withoutSubject(comment(spec.Doc), name+"Route ")}
			}
		}
	}
}

// routeKey reads Route[A, B]{http.MethodGet, "/path"}.
func routeKey(value ast.Expr) string {
	var method, path string
	ast.Inspect(value, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.Ident:
			if name, ok := strings.CutPrefix(node.Name, "Method"); ok {
				method = strings.ToUpper(name)
			}
		case *ast.BasicLit:
			path, _ = strconv.Unquote(node.Value) // anything else then matches no route
		}
		return true
	})
	return method + " " + path
}

func prose(comment *ast.CommentGroup) string {
	return strings.Join(strings.Fields(comment.Text()), " ")
}

func withoutSubject(sentence, subject string) string {
	if rest, ok := strings.CutPrefix(sentence, subject); ok {
		return string(unicode.ToUpper(rune(rest[0]))) + rest[1:]
	}
	return sentence
}
