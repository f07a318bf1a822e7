// Package query carries a GET route's request in a URL. A request is a flat
// struct of strings, numbers, booleans and string lists, named as in its JSON.
// A number whose zero must be sent is a pointer.
package query

import (
	"encoding/json"
	"fmt"
	"net/url"
	"reflect"
	"strings"
)

func fields(request reflect.Value) map[string]reflect.Value {
	byName := map[string]reflect.Value{}
	for field, value := range request.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		byName[name] = value
	}
	return byName
}

// Encode returns the query for a request.
func Encode(request any) string {
	values := url.Values{}
	for name, field := range fields(reflect.ValueOf(request)) {
		if list, ok := field.Interface().([]string); ok {
			values[name] = list
		} else if !field.IsZero() {
			values.Set(name, fmt.Sprint(reflect.Indirect(field)))
		}
	}
	return values.Encode()
}

// Decode fills in the request that a pointer points at.
func Decode(query string, request any) error {
	values, err := url.ParseQuery(query)
	if err != nil {
		return err
	}
	byName := fields(reflect.ValueOf(request).Elem())
	for name, given := range values {
		switch field := byName[name]; field.Kind() {
		case reflect.Invalid:
			return fmt.Errorf("unknown parameter %q", name)
		case reflect.String:
			field.SetString(given[0])
		case reflect.Slice:
			field.Set(reflect.ValueOf(given))
		default:
			if json.Unmarshal([]byte(given[0]), field.Addr().Interface()) != nil {
				return fmt.Errorf("%s=%s is not a valid %s", name, given[0], field.Kind())
			}
		}
	}
	return nil
}
