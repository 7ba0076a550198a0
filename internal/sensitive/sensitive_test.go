package sensitive

import (
	"os"
	"strings"
	"testing"
)

func variablesIn(t testing.TB, name string) (variables []string) {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, "#") {
			variables = append(variables, strings.TrimSuffix(line, "\n"))
		}
	}
	if len(variables) < 100 {
		t.Fatalf("%s has %d variables", name, len(variables))
	}
	return variables
}

// The two tables are model-labelled. They imitate the variables of CI systems, tools and applications, and every
// value is a fake. The rules were written with them in view, so they measure no error rate.
func TestRealisticVariables(t *testing.T) {
	for table, want := range map[string]bool{"secret.txt": true, "harmless.txt": false} {
		for _, variable := range variablesIn(t, table) {
			name, value, _ := strings.Cut(variable, "=")
			if reason := Reason(name, value); (reason != "") != want {
				t.Errorf("%s in %s: %q", variable, table, reason)
			}
		}
	}
}

func TestName(t *testing.T) {
	for name, want := range map[string]bool{
		"_authToken": true, "password": true, "pwd": true, "http.extraHeader": true, "npmAuthIdent": true,
		"registry": false, "user.name": false, "ignore-scripts": false, "": false,
	} {
		if Name(name) != want {
			t.Errorf("%q: want %t", name, want)
		}
	}
}

func TestStripURLs(t *testing.T) {
	for text, want := range map[string]string{
		"https://me:pw@a.test/r.git":                   "https://a.test/r.git",
		"https://me@corp.test:p@ss@a.test:8443/@scope": "https://a.test:8443/@scope",
		"https://me:p/w@a.test/r":                      "https://a.test/r",
		"https://me:p@w:x/y@a.test/r":                  "https://a.test/r",
		"https://ghp_x@a.test":                         "https://a.test",
		"https://a.test/?a=1&token=x&b=2#top":          "https://a.test/?a=1&b=2#top",
		"url = 'https://a.test/?token=x' # mine":       "url = 'https://a.test/' # mine",
		"https://u:p@a.test,https://u:p@b.test|direct": "https://a.test,https://b.test|direct",
		"ssh://APKAFAKEFAKEFAKEFAKE@a.test/r":          "",
		"https://me@a.test/r?":                         "",
		"https://a.test:${PORT}/@scope":                "",
		"https://a.test?mail=me@b.test":                "",
		"git@a.test:r.git":                             "",
	} {
		if want == "" {
			want = text
		}
		if got := StripURLs(text); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestManualListsTheWords(t *testing.T) {
	page, err := os.ReadFile("../../docs/variables.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, list := range [][]string{
		endings, lookalikes, wholeWords, weakWords, secretNames, keyKinds, switchWords, urlWords, pathWords, settingWords,
		plainValues, prefixes, commonPrefixes, markers,
	} {
		if cell := "| `" + strings.Join(list, "`, `") + "` |"; !strings.Contains(string(page), cell) {
			t.Errorf("docs/variables.md lacks this cell:\n%s", cell)
		}
	}
}

func FuzzReason(f *testing.F) {
	f.Add("AUTH_URL", `https://u:p@a.test/?key=1 --token x {"a":"b"}`)
	f.Fuzz(func(t *testing.T, name, value string) {
		stripped := StripURLs(value)
		if len(stripped) > len(value) || stripped != value && Reason(name, value) == "" {
			t.Errorf("%q became %q", value, stripped)
		}
		Reason(name, value)
	})
}

func BenchmarkAHundredVariables(b *testing.B) {
	variables := variablesIn(b, "harmless.txt")[:100]
	for b.Loop() {
		for _, variable := range variables {
			name, value, _ := strings.Cut(variable, "=")
			Reason(name, value)
		}
	}
}
