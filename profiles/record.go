package profiles

import (
	"github.com/tailscale/hujson"

	"github.com/cordon/cordon/internal/fault"
)

// A record is one object in a list of shapeRecords. Its keys are the rows whose section is the list's dotted name.
// The first of them is required and names the record, and a string stands for a record that has only that.

// record leaves one setting, whose text is the first field and whose fields are all of them.
func (p *parser) record(k *key, v *hujson.Value) error {
	first, start := keysOf(k.String())[0], len(p.settings)
	record := setting{key: k, origin: p.origin(v)}
	example := `{"` + first.name + `": …}`
	var err error
	if object, ok := v.Value.(*hujson.Object); ok {
		err = p.section(k.String(), object)
	} else if v.Value.Kind() == '"' {
		err = p.string(first, v)
	} else {
		err = p.wrongType(k, v, "a string or an object", example)
	}
	if err != nil {
		return err
	}
	record.fields = append(record.fields, p.settings[start:]...)
	record.text = record.field(first.name)
	if record.text == "" {
		return withOrigin(record.origin, k, fault.New("an entry needs "+quote(first.name), "write "+example))
	}
	p.settings = append(p.settings[:start], record)
	return nil
}

// object keeps any JSON object as its text.
func (p *parser) object(k *key, v *hujson.Value) error {
	if v.Value.Kind() != '{' {
		return p.wrongType(k, v, "an object", quote(k.name)+": {...}")
	}
	plain := v.Clone()
	plain.Minimize()
	p.settings = append(p.settings, setting{key: k, text: plain.String(), origin: p.origin(v)})
	return nil
}

// field returns a record's scalar, or the first entry of its list, or "".
func (s setting) field(name string) string {
	if texts := s.fieldList(name); len(texts) > 0 {
		return texts[0]
	}
	return ""
}

func (s setting) fieldList(name string) (texts []string) {
	for _, field := range s.fields {
		if field.key.name == name {
			texts = append(texts, field.text)
		}
	}
	return texts
}

func showRecord(s setting) string {
	var members []string
	for _, k := range keysOf(s.key.String()) {
		var items []string
		for _, field := range s.fields {
			if field.key == k {
				items = append(items, showEntry(field))
			}
		}
		if value := showItems(k, items); value != "" {
			members = append(members, jsonString(k.name)+":"+value)
		}
	}
	return enclose("{", members, "}")
}

func recordsSchema(k *key) *schema {
	record, first := sectionSchema(k.String()), keysOf(k.String())[0]
	record.Required = []string{first.name}
	return &schema{Type: "array", Items: &schema{AnyOf: []*schema{stringSchema(first), record}}}
}
