package sensitive

import (
	"os"
	"slices"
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

func TestInScript(t *testing.T) {
	for text, want := range map[string]bool{
		`export API_TOKEN="hunter2"`:                      true,
		"Server=db;Password=$tr0ngXk29!;":                 true,
		"run --password=*Xk29fjq0Lm":                      true,
		"DB_PASSWORD='Summer(2024)'":                      true,
		"get https://me:p{w0rd@a.test":                    true,
		`{"Authorization": "Token abc"}`:                  true,
		"run --api-key=qzjxkvbwpfmhtrd":                   true,
		"DB_PW=swordfish":                                 true,
		"notify --password abc":                           true,
		"CLIENT_SECRET=words ./run":                       true,
		"curl -H 'Authorization: token abc' https://a":    true,
		"curl -H 'PRIVATE-TOKEN: f3a9c1d7e5b2' https://a": true,
		"curl -s -u me:abc https://a":                     true,
		"curl https://hooks.slack.com/services/A/B/c":     true,

		`git diff --cached | grep -e "-----BEGIN PRIVATE KEY-----"`: false,
		"grep -qE 'API_KEY=|SECRET=' && exit 2":                     false,
		"grep -q 'password=' file":                                  false,
		"key=$(git branch --show-current); TOKEN=`gh auth token`":   false,
		"my $token = $last_token; token = read_token(); key=name":   false,
		"guard --secrets block --key /etc/guard/key":                false,
		`curl -u "me:$token" -H "Authorization: Bearer $token" x`:   false,
		"Bash(* --password *)":                                      false,
		"Bash(PGPASSWORD=* psql:*)":                                 false,
		"Bash(curl * -H Authorization:*)":                           false,
		"Bash(redis-cli -a:*)":                                      false,
		`curl -u "$API_TOKEN:x-oauth-basic" x`:                      false,
		"def f(key: Base64String): # exit code: 0x80070005":         false,
		"secret=*": false,
	} {
		if InScript(text) != want {
			t.Errorf("%s: want %t", text, want)
		}
	}
}

func TestRedactTakesKeysAndNotMentionsOfThem(t *testing.T) {
	const begin, end = "-----BEGIN RSA PRIVATE KEY-----", "-----END RSA PRIVATE KEY-----"
	data := strings.Repeat("ZmFrZSBrZXk0", 5)
	for _, key := range []string{
		begin + "\n" + data + "\n" + data + "\nZm==\n" + end,
		begin + "\r\nProc-Type: 4,ENCRYPTED\r\nDEK-Info: AES-128-CBC,00\r\n\r\n" + data + "\r\n" + end,
		begin + `\n` + data + `\nZm==\n` + end,
		begin + "\\n\"\n  b\"" + data + "\\n\"\n  b\"Zm==\\n\"\n  b\"" + end,
		begin + "\" >>/a/b/key\necho \"" + data + "\" >>/a/b/key\necho \"" + end,
		begin + " " + data + " Zm== " + end,
		begin + "\n# " + data + "\n# " + data,
	} {
		const before, after = "a\n", "\n- Never push to main.\n"
		if got := Redact(before + key + after); got != before+Removed+after {
			t.Errorf("%q became %q", key, got)
		}
	}
	for _, text := range []string{
		"- Never commit `" + begin + "`.\n- Never push to main.\n- Run the tests.\n",
		"BAD = [\n  \"" + begin + "\",\n  \"rm -rf\",\n]\n",
		begin + `[\s\S]*` + end,
		begin + "\n...\n" + end + "\n",
	} {
		if got := Redact(text); got != text {
			t.Errorf("%q became %q", text, got)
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
		plainValues, prefixes, commonPrefixes, slices.Concat(markers, sureMarkers), passwordOptions,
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
		InScript(value)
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
