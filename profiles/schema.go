package profiles

import "encoding/json"

// schema is the part of JSON Schema that the profile format needs.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        string             `json:"type,omitempty"`
	Const       int                `json:"const,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	MinLength   int                `json:"minLength,omitempty"`
	Minimum     float64            `json:"minimum,omitempty"`
	Maximum     float64            `json:"maximum,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Names       *schema            `json:"propertyNames,omitempty"`
	// Others is either false or a schema.
	Others json.RawMessage `json:"additionalProperties,omitempty"`
}

// Schema returns the JSON Schema of the profile format. Loading checks more
// than it can say, such as the syntax of globs.
func Schema() []byte {
	root := sectionSchema("")
	root.Dialect, root.Title = "https://json-schema.org/draft/2020-12/schema", "cordon profile"
	text, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		panic("profiles: the schema is not JSON: " + err.Error())
	}
	return append(text, '\n')
}

func sectionSchema(section string) *schema {
	s := &schema{Type: "object", Properties: map[string]*schema{}, Others: json.RawMessage("false")}
	for _, k := range keysOf(section) {
		s.Properties[k.name] = keySchema(k)
		s.Properties[k.name].Description = k.about
	}
	return s
}

func keySchema(k *key) *schema {
	switch k.shape {
	case shapeSection:
		return sectionSchema(k.String())
	case shapeVersion:
		return &schema{Const: 1}
	case shapeBool:
		return &schema{Type: "boolean"}
	case shapeInteger:
		return &schema{Type: "integer", Minimum: k.least, Maximum: k.most}
	case shapeNumber:
		return &schema{Type: "number", Minimum: k.least, Maximum: k.most}
	case shapeSize:
		return &schema{AnyOf: []*schema{stringSchema(k), {Type: "integer", Minimum: k.least}}}
	case shapeSecrets:
		secret := sectionSchema(secretSection)
		secret.Required = []string{"name"}
		return &schema{Type: "array", Items: secret}
	case shapeRecords:
		return recordsSchema(k)
	case shapeObject:
		return &schema{Type: "object"}
	case shapeSource:
		command := sectionSchema(sourceSection)
		command.Required = []string{"command"}
		return &schema{AnyOf: []*schema{stringSchema(k), command}}
	case shapeStrings:
		return &schema{Type: "array", Items: stringSchema(k)}
	case shapePorts:
		return &schema{Type: "array", Items: &schema{Type: "integer", Minimum: 1, Maximum: 65535}}
	case shapePublished:
		return &schema{Type: "array", Items: &schema{AnyOf: []*schema{{Type: "integer", Minimum: 1, Maximum: 65535}, stringSchema(k)}}}
	case shapeMounts:
		mount := sectionSchema(mountSection)
		mount.Required = []string{"source", "target"}
		return &schema{Type: "array", Items: mount}
	case shapeVariables:
		return &schema{Type: "object", Names: stringSchema(k), Others: json.RawMessage(`{"type":"string"}`)}
	}
	return stringSchema(k)
}

func stringSchema(k *key) *schema {
	s := &schema{Type: "string", Enum: k.values, Pattern: k.pattern}
	if k.orFile {
		return &schema{AnyOf: []*schema{s, {Type: "string", Pattern: `/|\.json$`}}}
	}
	if k.values != nil && k.pattern != "" {
		return &schema{AnyOf: []*schema{{Type: "string", Enum: k.values}, {Type: "string", Pattern: k.pattern}}}
	}
	if k.check != nil && k.check("") != nil {
		s.MinLength = 1
	}
	return s
}
