package profiles

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tailscale/hujson"
)

func readDoc(t *testing.T, name string) []byte {
	t.Helper()
	text, err := os.ReadFile("../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestThePublishedSchemaIsCurrent(t *testing.T) {
	if !bytes.Equal(readDoc(t, "profile.schema.json"), Schema()) {
		t.Error("run: go run ./cmd/cordon profile schema > docs/profile.schema.json")
	}
}

func TestTheSchemaAgreesWithTheParser(t *testing.T) {
	w := newWorld(t, files{minePath: everyKey})
	var published jsonschema.Schema
	w.must(json.Unmarshal(Schema(), &published))
	resolved, err := published.Resolve(nil)
	w.must(err)
	validate := func(text []byte) error {
		plain, err := hujson.Standardize(bytes.Clone(text))
		w.must(err)
		var instance any
		w.must(json.Unmarshal(plain, &instance))
		return resolved.Validate(instance)
	}

	good := [][]byte{[]byte(everyKey), w.load("mine").Show(), []byte(`{"seccomp": "f.json", "limits": {"timeout": "90"}}`)}
	for _, b := range builtins() {
		good = append(good, b.text)
	}
	for _, text := range good {
		if err := validate(text); err != nil {
			t.Errorf("%v in %s", err, text)
		}
	}
	for _, bad := range badByTheSchema {
		if validate([]byte(bad.text)) == nil {
			t.Errorf("the schema accepts %s", bad.text)
		}
	}
}

func TestTheManualNamesEverything(t *testing.T) {
	manual := string(readDoc(t, "profiles.md")) + string(readDoc(t, "agents.md"))
	var names []string
	for _, k := range keys {
		switch {
		case strings.HasPrefix(k.section, "agent.logins"):
			continue // logins.md has them
		case k.section == mountSection, k.section == secretSection, k.section == sourceSection:
			names = append(names, k.name)
		case k.shape != shapeSection:
			names = append(names, k.String())
		}
		names = append(names, k.values...)
		if k.flag != "" && !strings.Contains(manual, "`--"+k.flag) {
			t.Errorf("profiles.md lacks --%s", k.flag)
		}
	}
	for _, b := range builtins() {
		names = append(names, b.name)
	}
	for _, name := range names {
		if !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("profiles.md lacks `%s`", name)
		}
	}
}

func TestTheManualsExamplesParse(t *testing.T) {
	blocks := strings.Split(string(readDoc(t, "profiles.md")), "```jsonc\n")[1:]
	if len(blocks) == 0 {
		t.Fatal("profiles.md has no example")
	}
	for _, block := range blocks {
		example, _, _ := strings.Cut(block, "```")
		if _, err := parse("example", []byte(example)); err != nil {
			t.Errorf("%v in %s", err, example)
		}
	}
}
