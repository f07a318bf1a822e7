// Package openapi describes the HTTP API from its routes, their Go types and those types' comments.
package openapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/stepwind/stepwind/recorder/api"
)

var (
	pathVariable = regexp.MustCompile(`\{(\w+)\}`)
	none         = reflect.TypeFor[api.None]()
	rawBytes     = reflect.TypeFor[api.Bytes]()
	binary       = object{"application/octet-stream": object{}}
)

// Document returns the OpenAPI file.
func Document(routes []api.Operation, source Source) ([]byte, error) {
	s := schemas{source, object{}}
	paths := map[string]object{}
	for _, route := range routes {
		declared, ok := source.Routes[route.Method+" "+route.Path]
		if !ok {
			return nil, fmt.Errorf("%s %s is served, but package api does not declare it", route.Method, route.Path)
		}
		if paths[route.Path] == nil {
			paths[route.Path] = object{}
		}
		paths[route.Path][strings.ToLower(route.Method)] = s.operation(route, declared)
	}
	data, err := json.MarshalIndent(object{
		"openapi": "3.1.0",
		"info": object{"title": "Stepwind", "version": "1", "description": "The recorder's HTTP API. With `Accept: " + api.StreamType +
			"`, a reply is lines of api.Message, the last of which has the result or the error. The Unix socket needs no token."},
		"servers":  []object{{"url": "http://127.0.0.1:7337"}},
		"security": []object{{"token": []string{}}},
		"paths":    paths,
		"components": object{
			"schemas":         s.named,
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}},
			"responses":       object{"Error": object{"description": "A failure: the message has only an error.", "content": s.content("application/json", api.Message{})}},
		},
	}, "", "  ")
	return append(data, '\n'), err
}

func (s schemas) content(mediaType string, example any) object {
	return object{mediaType: object{"schema": s.of(reflect.TypeOf(example))}}
}

func (s schemas) operation(route api.Operation, declared Declaration) object {
	replies := s.content(api.StreamType, api.Message{})
	switch {
	case route.Path == api.MetricsRoute.Path:
		replies = object{"text/plain": object{}}
	case route.Reply == rawBytes:
		replies = binary
	case route.Request == rawBytes:
		replies = object{"application/json": object{"schema": s.of(route.Reply)}}
	case route.Path != api.EventsRoute.Path && route.Path != api.AttachRoute.Path:
		replies["application/json"] = object{"schema": s.of(route.Reply)}
	}
	operation := described(object{
		"operationId": strings.ToLower(declared.Name[:1]) + declared.Name[1:],
		"parameters":  s.parameters(route),
		"responses":   object{"200": object{"description": "Success.", "content": replies}, "default": object{"$ref": "#/components/responses/Error"}},
	}, declared.Comment)
	if slices.Contains(api.LookingPatterns(), route.Method+" "+route.Path) {
		operation["x-read-only"] = true
	}
	if route.Path == api.ForwardRoute.Path {
		responses := operation["responses"].(object)
		responses["101"] = object{"description": "With `Upgrade: " + api.ForwardProtocol + "`: yamux, with a stream for each connection to the port."}
		delete(responses, "200")
	}
	switch {
	case route.Request == rawBytes:
		operation["requestBody"] = object{"required": true, "content": binary}
	case route.Request != none && route.Method != http.MethodGet:
		operation["requestBody"] = object{"content": object{"application/json": object{"schema": s.of(route.Request)}}}
	}
	return operation
}

func (s schemas) parameters(route api.Operation) []object {
	parameters := []object{}
	add := func(in string, p property) {
		parameters = append(parameters, object{"name": p.name, "in": in, "required": p.required, "schema": p.schema})
	}
	text := object{"type": "string"}
	for _, variable := range pathVariable.FindAllStringSubmatch(route.Path, -1) {
		add("path", property{variable[1], text, true})
	}
	if route.Method == http.MethodGet {
		for _, p := range s.properties(route.Request) {
			add("query", p)
		}
	}
	if _, isStep := route.Request.FieldByName("IdempotencyKey"); isStep {
		add("header", property{api.IdempotencyHeader, text, false})
		add("header", property{api.RequestHeader, text, false})
	}
	return parameters
}
