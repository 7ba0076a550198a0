package settings

import (
	"slices"
	"strings"
	"testing"
)

func TestMirrorVariablesHoldNoCredentials(t *testing.T) {
	got := MirrorVariables([]string{
		"GOPROXY=https://me:pw@f.test|https://g.test,direct", "UV_INDEX=x=https://me:pw@h.test/simple?key=pw",
		"PIP_INDEX_URL=https://me:12/pw@c.test/", "GONOSUMDB=lib.test", "DOCS=https://no.test",
	})
	want := []string{"GOPROXY=https://f.test|https://g.test,direct", "UV_INDEX=x=https://h.test/simple", "GONOSUMDB=lib.test"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestMirrorsInVariablesAndSystemLists(t *testing.T) {
	got := slices.Concat(
		VariableMirrors("GOPROXY", "https://me:p,w@a.test|http://b.test,direct"),
		VariableMirrors("npm_config_registry", "https://c.test"),
		VariableMirrors("DOCS", "https://no.test"),
		SystemMirrors("sources.list", []byte("deb [arch=amd64 signed-by=/k] http://d.test stable main\n# deb http://no.test/ x\n")),
		SystemMirrors("x.sources", []byte("Types: deb\nURIs: https://e.test\n https://f.test\nX-Doc: https://no.test\n")),
		SystemMirrors("repositories", []byte("@edge https://g.test\n/media/cdrom\n")))
	const want = "https://me:p,w@a.test http://b.test https://c.test http://d.test https://e.test https://f.test https://g.test"
	if strings.Join(got, " ") != want {
		t.Errorf("got %q", got)
	}
}
