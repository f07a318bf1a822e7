// Package codectest checks the types that are stored with package codec.
package codectest

import (
	"reflect"
	"strings"
	"time"
)

// UnnamedFields lists the fields, in the values' types and all that those hold, whose tags give no key.
// Such a field is stored under its Go name, so renaming it would silently lose what was stored.
func UnnamedFields(values ...any) (fields []string) {
	seen := map[reflect.Type]bool{reflect.TypeFor[time.Time](): true}
	var visit func(reflect.Type)
	visit = func(t reflect.Type) {
		if seen[t] {
			return
		}
		seen[t] = true
		switch t.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
			visit(t.Elem())
		case reflect.Struct:
			marker, _ := t.FieldByName("_")
			byPosition := strings.Contains(marker.Tag.Get("cbor"), "toarray")
			for field := range t.Fields() {
				name := key(field)
				if name == "-" || !field.IsExported() && !field.Anonymous {
					continue
				}
				if name == "" && !byPosition && !field.Anonymous {
					fields = append(fields, t.String()+"."+field.Name)
				}
				visit(field.Type)
			}
		}
	}
	for _, value := range values {
		visit(reflect.TypeOf(value))
	}
	return fields
}

// key follows the encoder, which reads the json tag only where there is no cbor tag.
func key(field reflect.StructField) string {
	tag := field.Tag.Get("cbor")
	if tag == "" {
		tag = field.Tag.Get("json")
	}
	name, _, _ := strings.Cut(tag, ",")
	return name
}
