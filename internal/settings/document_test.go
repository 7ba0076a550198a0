package settings

import (
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

const fakeToken = "ghp_0123456789abcdefghijABCDEFGHIJ012345"

func document(t *testing.T, name, text string) Document {
	t.Helper()
	d, err := ParseDocument(name, []byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return d
}

func wantJSON(t *testing.T, got Document, want string) {
	t.Helper()
	if !document(t, "x.json", string(got.Text())).Equal(document(t, "x.json", want)) {
		t.Errorf("got %s, want %s", got.Text(), want)
	}
}

func TestDocumentsLoseTheirSecretsAndNothingElse(t *testing.T) {
	const removed = "[secret removed by cordon]"
	for text, want := range map[string]string{
		`{"env": {"API_KEY": "abc", "DEBUG": "1", "OTHER": "` + fakeToken + `"}}`: `{"env": {"DEBUG": "1"}}`,
		`{"headers": {"Authorization": "Bearer abc", "X-Api-Key": "abc"}}`:        `{"headers": {}}`,
		`{"url": "https://me:pw@host.test/v1", "` + fakeToken + `": 1}`:           `{"url": "https://host.test/v1"}`,
		`{"args": ["--token", "abc", "--port", "80", "PASSWORD=abc"]}`:            `{"args": ["--token", "` + removed + `", "--port", "80", "` + removed + `"]}`,
		`{"command": "notify ` + fakeToken + ` now"}`:                             `{"command": "notify ` + removed + ` now"}`,
		`{"command": "notify --password abc ${DIR}"}`:                             `{"command": "` + removed + `"}`,
		`{"password": "a${b}c"}`:                                                  `{}`,
		"\ufeff{ // token: abc\r\n\"a\": 1, \"token\": \"x\", \"token\": \"y\",}": `{"a": 1}`,
		`{"mcp": {"a": {"url": "https://a.test/0f1e2d3c4b5a69788796a5b4/v2"}}}`:   `{"mcp": {"a": {"url": "https://a.test/` + removed + `/v2"}}}`,

		`{"deny": ["Bash(* --password *)"], "command": "grep -qE 'API_KEY=|SECRET=' && exit 2"}`:             "",
		`{"args": ["--no-auth", "/srv/data"], "url": "https://a.test/0f1e2d3c4b5a69788796a5b4"}`:             "",
		`{"mcp": {"a": {"url": "https://a.test/react-i18next-browser-detector"}}}`:                           "",
		`{"apiKey": "{env:KEY}", "token": "${TOKEN}", "Authorization": "Bearer ${TOKEN}"}`:                   "",
		`{"url": "https://host.test/?token={env:TOKEN}", "command": "curl -H 'Authorization: Bearer $T' x"}`: "",
		`{"env_key": "MY_API_KEY", "bearer_token_env_var": "GH_TOKEN", "max_tokens": 100}`:                   "",
		`{"read": {"*.key": "deny"}, "key": "ctrl+a", "selectedAuthType": "gemini-api-key"}`:                 "",
		`{"deny": ["Read(./secrets/**)", "Bash(curl:*)"], "text": "\"\\\u0000\n日本"}`:                         "",
	} {
		if want == "" {
			want = text
		}
		wantJSON(t, document(t, "x.jsonc", text).WithoutSecrets(), want)
	}
}

func TestMarkedNamesWhatLostAPart(t *testing.T) {
	d := document(t, "x.json", `{"hooks": [{"command": "a --password b"}], "token": "c", "other": "d"}`).WithoutSecrets()
	if got := strings.Join(d.Marked(), " "); got != "hooks.command" {
		t.Errorf("got %q", got)
	}
}

func TestChooseAndSet(t *testing.T) {
	d, projects := document(t, "x.json", `{"a": 1, "p": {"/my.app": {"x": 1, "y": 2}, "/other": {"x": 1}}, "z": 2}`), []string{"/my.app"}
	wantJSON(t, d.Choose([]string{"z", "p.$PROJECT", "a.b"}, []string{"p.*.y"}, projects), `{"p": {"/my.app": {"x": 1}}, "z": 2}`)
	wantJSON(t, d.Choose([]string{"*", "p.$PROJECT"}, []string{"p"}, []string{"/new"}), `{"a": 1, "z": 2}`)
	set, err := d.Set(`{"a": {"b": true, "c": null}, "p": {"$PROJECT": {"x": null}, "/other": null}}`, projects)
	if err != nil {
		t.Fatal(err)
	}
	wantJSON(t, set, `{"a": {"b": true}, "p": {"/my.app": {"y": 2}}, "z": 2}`)
}

func TestMergeKeepsTheChangesOfBoth(t *testing.T) {
	for _, c := range []struct{ base, next, own, want string }{
		{`{"a": 1, "b": 1}`, `{"a": 2, "b": 1}`, `{"a": 1, "b": 3, "c": 3}`, `{"a": 2, "b": 3, "c": 3}`},
		{`{"a": 1}`, `{"a": 2}`, `{"a": 3}`, `{"a": 2}`},
		{`{"a": 1, "b": 1}`, `{"a": 1, "b": 2}`, `{"b": 1}`, `{"b": 2}`},
		{`{"o": {"a": 1}, "gone": {"a": 1}}`, `{}`, `{"o": {"a": 1, "b": 1}, "gone": {"a": 1}}`, `{"o": {"b": 1}}`},
		{`{"l": [1, 2]}`, `{"l": [2, 3]}`, `{"l": [1, 2, 4, 3]}`, `{"l": [2, 3, 4]}`},
		{`{"l": [1, 2]}`, `{"l": [3]}`, `{"l": [4]}`, `{"l": [3]}`},
		{`{"a": 1, "b": 1}`, `{"b": 1, "a": 1}`, `{"a": 1, "b": 1}`, `{"b": 1, "a": 1}`},
	} {
		wantJSON(t, document(t, "x.json", c.own).Merge(document(t, "x.json", c.base), document(t, "x.json", c.next)), c.want)
	}
}

func TestTOMLMeansTheSameAfterwards(t *testing.T) {
	const text = "when = 2026-01-02\r\na.b = 0x10 # note\r\n[projects.\"/my app\"]\nlist = [1, [2], {x = 'y'}]\ntext = '''\none\n\"two\"'''\n" +
		"[[skills.config]]\npath = 'a'\n[skills.config.more]\nx = 1\n[[skills.config]]\npath = 'b'\n[empty]\n"
	type meaning struct {
		When     toml.LocalDate
		A        struct{ B int }
		Projects map[string]struct{ Text string }
		Skills   struct{ Config [2]struct{ Path string } }
	}
	written := document(t, "x.toml", text).Text()
	var got meaning
	if err := toml.Unmarshal(written, &got); err != nil {
		t.Fatal(err)
	}
	if got.When.Day != 2 || got.A.B != 16 || got.Projects["/my app"].Text != "one\n\"two\"" || got.Skills.Config[1].Path != "b" ||
		!document(t, "x.toml", string(written)).Equal(document(t, "x.toml", text)) {
		t.Errorf("got %+v from:\n%s", got, written)
	}
}

func TestBadDocumentsAreRefusedUnquoted(t *testing.T) {
	for text, name := range map[string]string{
		`{"a": hunter2}`: "x.json", `["hunter2"]`: "x.json", strings.Repeat(`{"a":`, 99) + "1" + strings.Repeat("}", 99): "x.json",
		strings.Repeat("[", 2<<20): "x.json", "a = hunter2": "x.toml", "a = 1\na = 2": "x.toml", "a = 1\n[a]": "x.toml",
		"[" + strings.Repeat("a.", 99) + "a]": "x.toml",
	} {
		if _, err := ParseDocument(name, []byte(text)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.30s: %v", text, err)
		}
	}
}

func TestCleanFileKeepsProgramsWorking(t *testing.T) {
	const removed = "[secret removed by cordon]"
	for text, want := range map[string]string{
		"Use " + fakeToken + ".\r\n":                                                                     "Use " + removed + "\r\n",
		`api_key = "f3a9c1d7e5b2408899aa"` + "\npassword: hunter22\n":                                    `api_key = "` + removed + "\"\npassword: " + removed + "\n",
		"a\n-----BEGIN RSA PRIVATE KEY-----\nZmFrZSBrZXk0ZmFrZSBrZXk0\n-----END RSA PRIVATE KEY-----\nb": "a\n" + removed + "\nb",
		"git clone https://me:pw@host.test/x\n":                                                          "git clone https://host.test/x\n",

		"token = os.environ['TOKEN']\nkey = sha256sum(data)\ncurl -H \"Authorization: Bearer $TOKEN\"\n": "",
		"Fetch https://host.test/search?key=name&page=2 first\n":                                         "",
		`get(f"https://{user}:{password}@host.test/?token={token}")`:                                     "",
		"\x00" + fakeToken: "",
	} {
		if want == "" {
			want = text
		}
		if got := string(CleanFile("x.md", []byte(text))); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := string(CleanFile("skill/.env", []byte("PORT=80\nexport TOKEN=abc\n"))); got != "PORT=80\n" {
		t.Errorf("got %q", got)
	}
}
