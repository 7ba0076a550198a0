package settings

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// testSandbox has the variables PASSED and HOST_PASSED, lacks HOST, and can use nothing in /unseen, nor any proxy.
func testSandbox() Sandbox {
	return Sandbox{
		Variable: func(name string) (string, bool) {
			return map[string]string{"HOST": "a.test", "HOST_PASSED": "b.test"}[name], strings.HasSuffix(name, "PASSED")
		},
		Path: func(_ Use, path string) string {
			if strings.HasPrefix(path, "/unseen") {
				return ""
			}
			return path
		},
		Reaches: func(string) bool { return false },
		Dir:     "/dotfiles",
	}
}

func toolNamed(name string) *Tool {
	return Tools[slices.IndexFunc(Tools, func(t *Tool) bool { return t.Name == name })]
}

// In a sample each secret has hunter2 in it, and each that only its look gives away is token.
const token = "ghp_hunter2Zq8Lm4Xv7Rt1Kp9Wd3Hs6Bn0Yc5Fj"

var samples = []struct{ tool, file, want, mirrors string }{
	{"git", `# old: hunter2
[user]
	name = "Zoë  Z" ; hunter2
	signingkey = ABCD
[commit]
	gpgsign = true
	template = /unseen/template
[url "https://me:hunter2@git.test/"]
	insteadOf = git@git.test:
[url "https://` + token + `@hub.test/"]
	insteadOf = https://hub.test/
[http "https://git.test/"]
	extraHeader = PRIVATE-TOKEN: hunter2
	sslCAInfo = ~/ca.pem
[http]
	proxy = me:hunter2@proxy.test:3128
[credential]
	helper =
	helper = "!f() { echo password=hunter2; }; f"
	helper = "!f() { P=hunter2; echo password=$P; }; f"
	helper = vault-helper --token hunter2
	helper = !gh auth git-credential
	helper = "!f() { echo username=me; echo \"password=$GH_TOKEN\"; }; f"
[github]
	token = hunter2
[sendemail]
	smtpPass = hunter2
[alias]
	pass = log --format='%h %s' \
--graph
	ci = !curl -H 'Authorization: Bearer hunter2' https://ci.test
[includeIf "gitdir:./work/"]
	path = work
[branch "fix-token"]
	merge = refs/heads/fix-token
`, `[user]
	name = "Zoë  Z"
	signingkey = ABCD
[url "https://git.test/"]
	insteadof = git@git.test:
[url "https://hub.test/"]
	insteadof = https://hub.test/
[http "https://git.test/"]
	sslcainfo = ~/ca.pem
[credential]
	helper = ` + `
	helper = "!gh auth git-credential"
	helper = "!f() { echo username=me; echo \"password=$GH_TOKEN\"; }; f"
[alias]
	pass = "log --format='%h %s' --graph"
[includeif "gitdir:/dotfiles/work/"]
	path = work
[branch "fix-token"]
	merge = refs/heads/fix-token
`, ""},
	{"npm", `; //old.test/:_authToken=hunter2
ignore-scripts = true # hunter2
registry=https://me:hunter2@${HOST}/npm/
@auth0:registry = "https://${HOST_PASSED}/"
@odd:registry=https://me:12/hunter2@c.test/
@lost:registry=https://c.test/${TOKEN}/
//a.test/:_authToken=hunter2
//a.test/:_password="hunter2=="
//b.test/:_authToken=${PASSED}
//c.test/:_authToken=${TOKEN}
_auth=hunter2
always-auth=true
` + token + `
cache=/unseen/cache
https-proxy=http://me:hunter2@proxy.test
message=v%s \; done
omit[]=dev
save-exact
`, `ignore-scripts=true
registry=https://a.test/npm/
@auth0:registry="https://${HOST_PASSED}/"
//b.test/:_authToken=${PASSED}
message=v%s \; done
omit[]=dev
save-exact=true
`, "https://a.test/npm/ https://b.test/"},
	{"Yarn 1", `# hunter2
registry "https://me:hunter2@a.test/" # hunter2
"@corp:registry" "https://b.test/"
"//b.test/:_authToken" hunter2
--install.ignore-scripts true
`, `registry "https://a.test/"
"@corp:registry" "https://b.test/"
--install.ignore-scripts true
`, "https://a.test/ https://b.test/"},
	{"Yarn", `# hunter2
enableScripts: false # hunter2
npmAuthToken: &t hunter2
npmScopes:
  auth:
    npmRegistryServer: "https://a.test"
    npmAlwaysAuth: true
    npmAuthToken: *t
  other: {npmAuthIdent: "me:hunter2"}
npmRegistries:
  //b.test:
    npmAuthToken: "${PASSED:-hunter2}"
  //c.test:
    npmAuthToken: ${PASSED}
`, `enableScripts: false
npmScopes:
  auth:
    npmRegistryServer: "https://a.test"
npmRegistries:
  //c.test:
    npmAuthToken: ${PASSED}
`, "https://a.test"},
	{"Bun", `[install]
registry = { url = "https://a.test", token = "hunter2" }
[install.scopes]
a = "https://me:hunter2@b.test/"
b = { username = "me", password = "hunter2", url = "https://c.test/" }
`, `[install]
registry = { url = "https://a.test" }
[install.scopes]
a = "https://b.test/"
b = { url = "https://c.test/" }
`, "https://a.test https://b.test/ https://c.test/"},
	{"pip", `[global]
; hunter2
index_url: https://me:hunter2@a.test/simple?sig=hunter2
extra-index-url =
  http://hunter2@b.test:8080/x
  # hunter2
  https://c.test/
proxy = me:hunter2@proxy.test:3128
[install]
  only-binary = :all:
`, `[global]
index_url = https://a.test/simple
extra-index-url = ` + `
	http://b.test:8080/x
	https://c.test/
[install]
only-binary = :all:
`, "http://b.test:8080/x https://a.test/simple https://c.test/"},
	{"uv", `exclude-newer = 2024-01-02T00:00:00Z # hunter2
publish-url = "https://no.test"
[[index]]
name = 'corp'
url = "https://me:hunter2@a.test/simple"
authenticate = "always"
[pip]
extra-index-url = [
  # hunter2
  "https://hunter2@b.test",
]
`, `exclude-newer = 2024-01-02T00:00:00Z
publish-url = "https://no.test"
[[index]]
name = "corp"
url = "https://a.test/simple"
[pip]
extra-index-url = ["https://b.test"]
`, "https://a.test/simple https://b.test"},
	{"poetry", "[virtualenvs]\nin-project = true\n[pypi-token]\npypi = \"hunter2\"\n", "[virtualenvs]\nin-project = true\n", ""},
	{"conda", `channels:
  - https://a.test/t/xy-hunter2-0000-0000/corp
  - conda-forge
anaconda_token: hunter2
`, "channels:\n  - https://a.test/corp\n  - conda-forge\n", "https://a.test/corp"},
	{
		"Go", "# hunter2\nGOPROXY=https://me:hunter2@a.test|https://b.test,direct\nGOPRIVATE=*.test\nGOAUTH=login --password hunter2\nGOCACHE=/unseen\n",
		"GOPROXY=https://a.test|https://b.test,direct\nGOPRIVATE=*.test\n", "https://a.test https://b.test",
	},
	{"cargo", `[source.crates-io]
replace-with = "corp"
[source.corp]
registry = "sparse+https://me:hunter2@a.test/"
[registries]
auth = { index = "https://b.test", token = "hunter2" }
c.credential-provider = ["cargo:token-from-stdout", "echo", "hunter2"]
[registry]
global-credential-providers = ["cargo:token"]
token = """
hunter2"""
[env]
DB_PASSWORD = { value = "hunter2", force = true }
PLAIN = "a\tb"
OTHER = "` + token + `"
[env.API_TOKEN]
force = true
value = "hunter2"
[target.'cfg(unix)']
runner = ["run", "--password", "hunter2"]
rustflags = ["-C", "target-cpu=native"]
`, `[source.crates-io]
replace-with = "corp"
[source.corp]
registry = "sparse+https://a.test/"
[registries]
auth = { index = "https://b.test" }
[registry]
global-credential-providers = ["cargo:token"]
[env]
PLAIN = "a\u0009b"
[target."cfg(unix)"]
rustflags = ["-C", "target-cpu=native"]
`, "https://a.test/ https://b.test"},
	{"Maven", `<?xml version="1.0" encoding="UTF-8"?>
<settings xmlns="http://m.test/1" xmlns:xsi="http://x.test" xsi:schemaLocation="a b">
  <!-- <password>hunter2</password> -->
  <servers>
    <server><id>a</id><username>hunter2</username><password><![CDATA[hunter2]]></password></server>
    <server><id>b</id><password>${env.PASSED}</password><configuration><httpHeaders>
      <property><name>Job</name><value>hunter2</value></property>
    </httpHeaders></configuration></server>
  </servers>
  <proxies><proxy><host>proxy.test</host><port>1</port><password>hunter2</password></proxy></proxies>
  <mirrors><mirror><mirrorOf>*</mirrorOf><url>https://me:hunter2@a.test/m2</url></mirror></mirrors>
  <profiles><profile><properties><gpg.passphrase>hunter2</gpg.passphrase><by>A &amp; B</by></properties></profile></profiles>
</settings>
`, `<settings xmlns="http://m.test/1" xmlns:xsi="http://x.test" xsi:schemaLocation="a b">
  <servers>
    <server>
      <id>a</id>
    </server>
    <server>
      <id>b</id>
      <password>${env.PASSED}</password>
    </server>
  </servers>
  <mirrors>
    <mirror>
      <mirrorOf>*</mirrorOf>
      <url>https://a.test/m2</url>
    </mirror>
  </mirrors>
  <profiles>
    <profile>
      <properties>
        <by>A &amp; B</by>
      </properties>
    </profile>
  </profiles>
</settings>
`, "https://a.test/m2"},
	{"Gradle", `! hunter2
org.gradle.jvmargs = -Xmx2g \
   -Dfile.encoding=UTF-8
systemProp.https.proxyPassword hunter2
nexusPw: hunter2
signingKey=a\
  hunter2
repoUrl=https\://me\:hunter2@a.test/
fast=true
`, "org.gradle.jvmargs=-Xmx2g -Dfile.encoding=UTF-8\nrepoUrl=https://a.test/\nfast=true\n", ""},
	{"NuGet", `<configuration>
  <packageSources><clear/><add key="corp" value="https://a.test/index.json" protocolVersion="3"/></packageSources>
  <packageSourceCredentials><corp><add key="ClearTextPassword" value="hunter2"/></corp></packageSourceCredentials>
  <apikeys><add key="https://a.test" value="hunter2"/></apikeys>
</configuration>
`, `<configuration>
  <packageSources>
    <clear/>
    <add key="corp" value="https://a.test/index.json" protocolVersion="3"/>
  </packageSources>
</configuration>
`, "https://a.test/index.json"},
	{"Bundler", `---
BUNDLE_GEMS__CORP__TEST: "hunter2"
BUNDLE_NEXUS: "me:hunter2"
BUNDLE_WITHOUT: "development:test"
BUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/: "https://me:hunter2@a.test"
`, "BUNDLE_WITHOUT: \"development:test\"\nBUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/: \"https://a.test\"\n", "https://a.test"},
	{"mise", `[tools]
node = "24"
git-secret = "latest"
[env]
GITHUB_TOKEN = "hunter2"
DATABASE_URL = "postgres://me:hunter2@db.test/x"
MARKED = { value = "hunter2", redact = true }
_.file = "/unseen/.env"
EDITOR = "vi"
`, "[tools]\nnode = \"24\"\ngit-secret = \"latest\"\n[env]\nDATABASE_URL = \"postgres://db.test/x\"\nEDITOR = \"vi\"\n", ""},
}

func savedForms(t *testing.T, text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	forms := map[string]string{"clean": text, "BOM": "\ufeff" + text, "CRLF": crlf, "no final newline": strings.TrimSuffix(text, "\n")}
	for name, order := range map[string]unicode.Endianness{"UTF-16LE": unicode.LittleEndian, "UTF-16BE": unicode.BigEndian} {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.Replace(crlf, `encoding="UTF-8"`, `encoding="UTF-16"`, 1))
		if err != nil {
			t.Fatal(err)
		}
		forms[name] = encoded
	}
	return forms
}

func TestCopiesKeepSettingsAndLoseSecrets(t *testing.T) {
	for _, s := range samples {
		for form, text := range savedForms(t, s.file) {
			got, err := toolNamed(s.tool).Clean([]byte(text), testSandbox())
			slices.Sort(got.Mirrors)
			if err != nil || got.Text != s.want || !got.HadSecret || strings.Join(got.Mirrors, " ") != s.mirrors {
				t.Errorf("%s, %s: error %v, secret %v, mirrors %q\n%s", s.tool, form, err, got.HadSecret, got.Mirrors, got.Text)
				break
			}
		}
	}
}

// Otherwise a file with no secret would not be read in place.
func TestACopyIsItsOwnCopy(t *testing.T) {
	for _, s := range samples {
		got, err := toolNamed(s.tool).Clean([]byte(s.want), testSandbox())
		if err != nil || got.Text != s.want || got.HadSecret || got.Adapted {
			t.Errorf("%s: %v, %+v", s.tool, err, got)
		}
	}
}

func TestSecretsInCommentsAreNoticed(t *testing.T) {
	for _, c := range []struct{ tool, file string }{
		{"git", "[a]\n# token = %s\n"},
		{"git", "[a]\nb = c ; password = %s\n"},
		{"npm", ";//a.test/:_authToken=%s\n"},
		{"Yarn", "# npmAuthToken: %s\n"},
		{"Yarn 1", "# _authToken \"%s\"\n"},
		{"pip", "# index-url = https://me:%s@a.test\n"},
		{"cargo", "a = 1 # token = \"%s\"\n"},
		{"cargo", "a = [\n# x\n# token = \"%s\"\n]\n"},
		{"Go", "#GOPROXY=https://me:%s@a.test\n"},
		{"Maven", "<settings><!-- <server><password>%s</password></server> --></settings>"},
	} {
		got, err := toolNamed(c.tool).Clean([]byte(strings.Replace(c.file, "%s", "hunter2", 1)), testSandbox())
		if err != nil || !got.HadSecret || strings.Contains(got.Text, "hunter2") {
			t.Errorf("%q: %v, %+v", c.file, err, got)
		}
	}
	const prose = "# Ask for a password only once.\n# See https://git.test/docs#auth\n[user]\n# name = Someone\n"
	if got, _ := Git.Clean([]byte(prose), testSandbox()); got.HadSecret {
		t.Error("prose was taken for a secret")
	}
}

func TestWhatCannotBeParsedIsLeftOut(t *testing.T) {
	bomb := "a: &a [x, x, x, x, x, x, x, x, x]\n"
	for name := 'b'; name < 'j'; name++ {
		bomb += string(name) + ": &" + string(name) + " [" + strings.Repeat("*"+string(name-1)+", ", 9) + "x]\n"
	}
	for _, c := range []struct{ tool, file, why string }{
		{"git", "[a]\nb = c\n[hunter2\n", "line 3"},
		{"npm", "a\x00=\x00hunter2", "not text"},
		{"npm", strings.Repeat("a=hunter2\n", MaxSize/8), "larger than 1 MiB"},
		{"Yarn 1", "a \"hunter2\n", "line 1"},
		{"Yarn", "a: b\n  hunter2: [\n", "line 2"},
		{"Yarn", "a: *hunter2\n", "not YAML"},
		{"Yarn", "hunter2", "not a mapping"},
		{"Yarn", "a: &a [*a]", "nested"},
		{"conda", bomb, "50,000"},
		{"pip", "index-url = hunter2\n", "line 1"},
		{"pip", "[global]\nhttps://me:hunter2@a.test\n", "line 2"},
		{"cargo", "a = 1\ntoken = hunter2\n", "line 2"},
		{"cargo", "a = " + strings.Repeat("[", 99) + strings.Repeat("]", 99), "nested"},
		{"Maven", "<settings>\n<a>hunter2</b></settings>", "line 2"},
		{"Maven", "<settings><a>hunter2", "line 1"},
		{"Maven", strings.Repeat("<a>", 99), "nested"},
	} {
		tool := toolNamed(c.tool)
		got, err := tool.Clean([]byte(c.file), testSandbox())
		if err == nil || !strings.Contains(err.Error(), c.why) || strings.Contains(err.Error(), "hunter2") ||
			got.Text != tool.empty || !got.HadSecret {
			t.Errorf("%s, %.40q: %v, %+v", c.tool, c.file, err, got)
		}
	}
}

func TestMavenInLatin1(t *testing.T) {
	got, err := toolNamed("Maven").Clean([]byte("<?xml version='1.0' encoding='ISO-8859-1'?><a>Zo\xeb&oslash;</a>"), testSandbox())
	if err != nil || got.Text != "<a>Zoëø</a>\n" {
		t.Errorf("%v, %q", err, got.Text)
	}
}

func TestPipsFilesJoinWithNoRepeats(t *testing.T) {
	got := toolNamed("pip").Join([]string{"[global]\nindex-url = https://a.test\nretries = 2\n", "[global]\nindex_url = https://b.test\n"})
	if want := "[global]\nretries = 2\nindex_url = https://b.test\n"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestHarmless(t *testing.T) {
	for text, want := range map[string]bool{
		"*.key\n.env\nsecrets/\n": true,
		"-----BEGIN CERTIFICATE-----\nAKIAAAAAAAAAAAAAAAAA\n-----END CERTIFICATE-----\n": true,
		"-----BEGIN EC PRIVATE KEY-----\nx\n":                                            false,
		"#!/bin/sh\nscan --token \"$TOKEN\"\n":                                           true,
		"#!/bin/sh\nexport API_TOKEN=\"hunter2\"\n":                                      false,
		"\x7fELF\x00": false,
		"#!/bin/sh\nkey=$(git branch)\ngit diff | grep -q 'BEGIN PRIVATE KEY-----'\n": true,
		"K='-----BEGIN PRIVATE KEY-----\nZmFrZSBrZXk0ZmFrZSBrZXk0'\n":                 false,
	} {
		if Harmless([]byte(text)) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}

func TestARegistryIsLostOnlyWithAWord(t *testing.T) {
	for login, want := range map[string]bool{"me:pw": false, "me:p/w": true} {
		got, err := toolNamed("pip").Clean([]byte("[global]\nindex-url = https://"+login+"@a.test/simple\n"), testSandbox())
		if err != nil || got.LostMirror != want || strings.Contains(got.Text, "a.test") == want {
			t.Errorf("%s: %+v, %v", login, got, err)
		}
	}
}

func TestBundlersLoginForAHostThatBeginsLikeASetting(t *testing.T) {
	got, err := toolNamed("Bundler").Clean([]byte("BUNDLE_GEM__FURY__IO: hunter2\nBUNDLE_GEM__TEST: rspec\n"), testSandbox())
	if err != nil || strings.Contains(got.Text, "hunter2") || !strings.Contains(got.Text, "rspec") {
		t.Errorf("%+v, %v", got, err)
	}
}

func FuzzClean(f *testing.F) {
	for i, s := range samples {
		f.Add(uint8(i), s.file)
	}
	f.Fuzz(func(t *testing.T, i uint8, text string) {
		got, err := toolNamed(samples[int(i)%len(samples)].tool).Clean([]byte(text), testSandbox())
		if err != nil && !got.HadSecret {
			t.Error("a file that cannot be parsed would be read in place")
		}
		shown := Repository{}.Redact([]byte(text))
		_, _ = Repository{}.Restore([]byte(text), shown, shown) // it must not panic
	})
}

func BenchmarkClean(b *testing.B) {
	for _, s := range samples {
		b.Run(s.tool, func(b *testing.B) {
			tool, sandbox := toolNamed(s.tool), testSandbox()
			for b.Loop() {
				_, _ = tool.Clean([]byte(s.file), sandbox) // the tests check it
			}
		})
	}
}
