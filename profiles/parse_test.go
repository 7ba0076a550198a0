package profiles

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"

	"github.com/cordon/cordon/internal/fault"
)

const everyKey = `{
  "$schema": "profile.schema.json", "version": 1, "description": "all of it", "extends": "workspace-write",
  "filesystem": {
    "read": ["~/data[1]"], "write": ["../lib"], "hide": ["**/*.pem"], "hideUntracked": [".env"], "protect": ["d\u00e9ploy"],
    "mounts": [{"source": "~/vault", "target": "/mnt/v", "write": true}, {"target": "/data", "source": "d"}],
    "expose": ["~/.aws"], "sockets": ["/run/s"], "devices": ["gpu"], "toolchains": ["/usr"],
    "git": "commit", "unlisted": "names", "caches": false, "fileTools": "sandbox"
  },
  "network": {"mode": "host"},
  "env": {"keep": ["CI_*"], "drop": ["X"], "set": {"LANG": "C", "EMPTY": ""}},
  "seccomp": "nested", "secrets": [{"name": "KEY"}], "approval": "untrusted", "home": "h", "image": "debian:12", "runtimes": {"kata": "/opt/kata"},
  "commands": {"allow": ["make"], "ask": ["git  push"], "deny": ["npm publish"], "perTurn": 10, "background": false},
  "limits": {"timeout": "1m30s", "memory": "1.5GB", "cpus": 0.5, "processes": 64, "tmpSize": 1048576, "idle": "1h"}, "engine": "namespaces", "waive": ["limits", "protect", "limits"]
}`

const everyKeyOutline = "write:. read:~/data[1] write:../lib hide:**/*.pem hideUntracked:.env protect:déploy " +
	"mounts:~/vault>/mnt/v,true mounts:d>/data,false expose:~/.aws sockets:/run/s devices:gpu toolchains:/usr " +
	"keep:CI_* drop:X set:LANG=C set:EMPTY= unlisted=names caches=false git=commit net=host seccomp=nested " +
	"timeout=1m30s engine=namespaces waive=[limits protect]"

func TestEverySpellingOfAFileMeansTheSame(t *testing.T) {
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(everyKey)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	brackets := strings.Repeat("[", 2*maxNesting)
	for name, text := range map[string]string{
		"plain":              everyKey,
		"BOM":                "\ufeff" + everyKey,
		"UTF-16LE":           utf16(unicode.LittleEndian),
		"UTF-16BE":           utf16(unicode.BigEndian),
		"CRLF":               strings.ReplaceAll(everyKey, "\n", "\r\n"),
		"comments":           "/* " + brackets + " */" + everyKey + "// no newline " + brackets,
		"brackets in string": strings.Replace(everyKey, "all of it", `\"`+brackets, 1),
		"trailing commas":    strings.NewReplacer(`"]`, `",]`, `"}`, `",}`).Replace(everyKey),
		"escaped key":        strings.Replace(everyKey, `"git"`, `"\u0067it"`, 1),
		"no version":         strings.Replace(everyKey, `"version": 1,`, "", 1),
		"exactly 1 MiB":      everyKey + strings.Repeat(" ", maxFileBytes-len(everyKey)),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, files{minePath: text})
			w.is(w.load("mine"), everyKeyOutline)
		})
	}
}

type badProfile struct{ text, want string }

// badByTheSchema holds mistakes that the published schema must catch too.
var badByTheSchema = []badProfile{
	{"{\n\n\"filesytem\": {}}", `mine.json:3: unknown key "filesytem"; the nearest is "filesystem"`},
	{"{\"filesystem\": {\n\"wirte\": []}}", `mine.json:2: unknown key "filesystem.wirte"; the nearest is "filesystem.write"`},
	{`{"write": []}`, `put "write" inside "filesystem"`},
	{`{"filesystem.hide": []}`, `put "hide" inside "filesystem"`},
	{`{"network": {"timeout": "1s"}}`, `the nearest is "limits.timeout"`},
	{`{"limits": {"engine": "auto"}}`, `put "engine" at the top level`},
	{`{"env": {"remarks": ""}}`, "remove it; the keys there are keep, drop, set"},
	{`{"Network": {}}`, `write "network"`},
	{`{"secret": []}`, `write "secrets"`},
	{`{"filesystem": {"mounts": [{"source": "a", "target": "/a", "writable": true}]}}`, `"filesystem.mounts.write"`},
	{`{"newKey": 1, "version": 2}`, "not 2 | fix: upgrade cordon"},
	{`{"version": 0}`, "upgrade"},
	{`{"version": "1"}`, "version: expected a number, found a string"},
	{`[]`, "a profile is an object, not a list"},
	{`null`, "not null"},
	{`{"filesystem": null}`, "expected an object, found null"},
	{`{"extends": ["ci"]}`, "expected a string, found a list"},
	{`{"filesystem": {"hide": "a"}}`, "filesystem.hide: expected a list, found a string"},
	{"{\"filesystem\": {\"hide\": [\"a\",\n7]}}", "mine.json:2: filesystem.hide: expected a string, found a number"},
	{`{"filesystem": {"caches": "false"}}`, "expected a boolean"},
	{`{"filesystem": {"git": "Commit"}}`, `did you mean "commit"`},
	{`{"filesystem": {"read": [""]}}`, "the path is empty"},
	{`{"filesystem": {"mounts": ["a:/a"]}}`, "expected an object"},
	{`{"filesystem": {"mounts": [{"source": "a"}]}}`, "needs a source and a target"},
	{`{"filesystem": {"mounts": [{"target": "/a"}]}}`, "needs a source and a target"},
	{`{"filesystem": {"mounts": [{"source": "a", "target": "b"}]}}`, "not absolute"},
	{`{"env": {"keep": ["A=b"]}}`, "not a variable's name"},
	{`{"env": {"set": {"": "b"}}}`, "not a variable's name"},
	{`{"env": {"set": {"A*": "b"}}}`, "cannot set the pattern"},
	{`{"env": {"set": {"A": 1}}}`, `expected a string for "A"`},
	{`{"limits": {"timeout": 30}}`, "expected a string"},
	{`{"limits": {"timeout": "10 min"}}`, "not a positive duration"},
	{`{"seccomp": "nestd"}`, `did you mean "nested"`},
	{`{"waive": ["privateproc"]}`, `did you mean "private-proc"`},
	{`{"network": {"hostPorts": [0]}}`, `"0" is not a port`},
	{`{"network": {"publish": ["80"]}}`, `expected a number, found a string`},
	{`{"engine": "/usr/bin/runsc"}`, `put a program's path in "runtimes"`},
	{`{"runtimes": {"a b": "/bin/x"}}`, `"a b" is not a name`},
	{`{"secrets": ["KEY"]}`, `write {"name": "API_KEY"`},
	{`{"secrets": [{}]}`, "a secret needs a name"},
	{`{"secrets": [{"name": "K", "value": "v"}]}`, `unknown key "secrets.value"`},
	{`{"secrets": [{"name": "1-a"}]}`, "not a variable's name"},
	{`{"limits": {"memory": "lots"}}`, "is not a size"},
	{`{"limits": {"memory": 512}}`, "less than 1MiB"},
	{`{"limits": {"cpus": 0}}`, "from 0.01 to 8192"},
	{`{"limits": {"cpus": "2"}}`, "limits.cpus: expected a number"},
	{`{"limits": {"processes": 1.5}}`, "not a whole number"},
	{`{"commands": {"perTurn": 201}}`, "from 1 to 200"},
	{`{"commands": {"deny": [""]}}`, "the rule is empty"},
	{`{"approval": "on-failure"}`, "one of untrusted, on-request, never"},
	{`{"home": "../x"}`, `"../x" is not a name`},
	{`{"image": "/srv/root"}`, `"/srv/root" is not a name`},
}

var badOtherwise = []badProfile{
	{"", "the file is empty"},
	{" \n", "the file is empty"},
	{"// nothing", "bad JSON"},
	{"{\n\"version\": 1\n\"engine\": \"auto\"}", "mine.json:3: bad JSON at column 1"},
	{"{} {}", "after top-level value"},
	{"{\"description\": \"a\nb\"}", "not a valid string"},
	{"{\"env\": {},\n\"\\u0065nv\": {}}", `mine.json:2: duplicate key "env"`},
	{`{"env": {"set": {"A": "1", "A": "2"}}}`, `duplicate key "env.set.A"`},
	{`{"filesystem": {"hide": ["a\u0000b"]}}`, "NUL byte"},
	{`{"env": {"set": {"A": "\u0000"}}}`, "NUL byte"},
	{"{\"filesystem\": {\"hide\": [\"caf\xe9\"]}}", "not valid UTF-8"},
	{"\ufeff{\"filesystem\": {\"hide\": [\"\\tcaf\xe9\"]}}", "not valid UTF-8"},
	{`{"filesystem": {"hide": ["\ud800"]}}`, "not valid UTF-8"},
	{`{"filesystem": {"read": ["` + strings.Repeat("a", maxPathBytes+1) + `"]}}`, "longer than 4096"},
	{`{"filesystem": {"protect": ["a[b"]}}`, "bad glob"},
	{`{"filesystem": {"hide": ["$HOME/notes"]}}`, "variables are not expanded"},
	{`{"filesystem": {"write": ["~root/x"]}}`, "~user"},
	{`{"limits": {"timeout": "0s"}}`, "not a positive duration"},
	{`{"engine": "runcs"}`, `mine.json:1: engine: unknown value "runcs" | fix: did you mean "run`},
	{`{"runtimes": {"host": "/bin/x"}}`, "is not an OCI runtime"},
	{`{"runtimes": {"kata": "kata-runtime"}}`, "not absolute"},
	{`{"commands": {"deny": ["curl | sh"]}}`, "plain words"},
	{`{"commands": {"ask": ["git push *"]}}`, "plain words"},
	{`{"extends": "readonly"}`, `did you mean "read-only"`},
	{`{"extends": "./gone.json"}`, "mine.json:1: extends: cannot read config/profiles/gone.json"},
	{`{"seccomp": "gone.json"}`, "mine.json:1: seccomp: cannot read config/profiles/gone.json"},
	{`{"` + strings.Repeat("k", 500_000) + `": 1}`, "unknown key"},
	{strings.Repeat("[", maxNesting) + strings.Repeat("]", maxNesting), "not a list"},
	{"/*\"*/\n" + strings.Repeat("[", 1_000_000), "mine.json:2: nested more than 32"},
	{"{}" + strings.Repeat(" ", maxFileBytes-1), "larger than 1 MiB"},
}

func TestBadProfiles(t *testing.T) {
	for _, bad := range append(badOtherwise, badByTheSchema...) {
		t.Run(bad.want, func(t *testing.T) {
			w := newWorld(t, files{minePath: bad.text})
			w.refuses(w.request("mine"), "mine.json", bad.want)
			w.wantError(Validate(w.request("mine")), bad.want)
		})
	}
}

func TestErrorsDoNotQuoteAFileThatIsNotJSON(t *testing.T) {
	w := newWorld(t, files{projectPath: `{"extends": "~/token"}`, "home/token": "hunter2\n"})
	_, err := Load(w.request(""))
	w.wantError(err, "home/token:1: bad JSON", "--no-project")
	if strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the error gives the file away: %v", err)
	}
}

func TestTheLargestProjectFileLoadsQuickly(t *testing.T) {
	list := func(prefix string) string {
		var items []string
		for i := range 25_000 {
			items = append(items, fmt.Sprintf("\"%s%d\"\n", prefix, i))
		}
		return "[" + strings.Join(items, ",") + "]"
	}
	w := newWorld(t, files{
		"ws/base.json": `{"filesystem": {"hide": ` + list("h") + `}, "env": {"drop": ` + list("D") + `}}`,
		projectPath:    `{"extends": "base.json", "filesystem": {"write": ` + list("w") + `}, "env": {"keep": ` + list("K") + `}}`,
	})
	start := time.Now()
	w.refuses(w.request(""), "and 49992 more")
	if took := time.Since(start); took > 10*time.Second {
		t.Errorf("took %v", took)
	}
}

func nesting(v hujson.Value) int {
	deepest := 0
	switch v := v.Value.(type) {
	case *hujson.Object:
		for _, m := range v.Members {
			deepest = max(deepest, nesting(m.Value))
		}
	case *hujson.Array:
		for _, element := range v.Elements {
			deepest = max(deepest, nesting(element))
		}
	default:
		return 0
	}
	return deepest + 1
}

// FuzzParse checks that the nesting guard reads text as hujson does, that an
// error has a fix, and that what parses is shown as JSON that loads to itself.
func FuzzParse(f *testing.F) {
	f.Add([]byte(everyKey))
	f.Add([]byte(`/*/*/` + strings.Repeat(`["]\\",`, maxNesting+1) + strings.Repeat("]", maxNesting+1)))
	for _, bad := range badByTheSchema {
		f.Add([]byte(bad.text))
	}
	show := func(settings []setting) []byte {
		ld := newLoader(Request{})
		for _, s := range settings {
			ld.applySetting(s)
		}
		return ld.profile.Show()
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if tree, err := hujson.Parse(text); err == nil && (nesting(tree) > maxNesting) != (tooDeep(text) >= 0) {
			t.Fatalf("nesting is %d, tooDeep gives %d", nesting(tree), tooDeep(text))
		}
		settings, err := parse("f.json", text)
		if err != nil {
			if fault.Fix(err) == "" || !strings.HasPrefix(err.Error(), "f.json:") {
				t.Fatalf("no place or no fix: %v", err)
			}
			return
		}
		shown := show(settings)
		if settings, err = parse("shown.json", shown); err != nil || !json.Valid(shown) {
			t.Fatalf("%v in %s", err, shown)
		}
		if again := show(settings); !bytes.Equal(shown, again) {
			t.Fatalf("%s became %s", shown, again)
		}
	})
}
