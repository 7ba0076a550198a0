package plan_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/mounts"
)

// toolchainCase is a home, and what can be read of it. Each field is a list with spaces between, and ~ is the home.
type toolchainCase struct {
	name string
	// shown and unseen are files, which are made. A link is PATH>TARGET.
	shown, unseen, links string
	path, env, flags     string
	command              string
}

var toolchainCases = []toolchainCase{
	{
		name: "conda", path: "~/conda/condabin",
		shown: "~/conda/condabin/conda ~/conda/conda-meta/history ~/conda/ssl/cacert.pem ~/conda/envs/a/bin/python",
	},
	{
		name: "a JDK by its variable", env: "JAVA_HOME=~/apps/jdk",
		shown: "~/apps/jdk/bin/java ~/apps/jdk/lib/jvm.cfg ~/apps/jdk/conf/net.properties", unseen: "~/apps/notes",
	},
	{
		name: "npm's prefix", path: "~/.npm-global/bin", links: "~/.npm-global/bin/a>../lib/node_modules/a/cli.js",
		shown: "~/.npm-global/lib/node_modules/a/cli.js ~/.npm-global/bin/a", unseen: "~/.npm-global/state",
	},
	{
		name: "pipx, with an interpreter of its own", path: "~/.local/bin",
		links: "~/.local/bin/a>~/.local/share/pipx/venvs/a/bin/a ~/.local/share/pipx/venvs/a/bin/python>~/py/bin/python3",
		shown: "~/.local/share/pipx/venvs/a/bin/a ~/.local/share/pipx/venvs/a/pyvenv.cfg ~/py/bin/python3 ~/py/lib/os.py " +
			"~/.local/bin/a ~/.local/lib/python3.13/site-packages/b.py",
		unseen: "~/.local/share/pipx/logs/a ~/.local/share/other/login ~/.local/state/x ~/py/notes",
	},
	{
		name: "a uv tool, whose folder stays writable", path: "~/.local/bin",
		links:  "~/.local/bin/a>../share/uv/tools/a/bin/a",
		shown:  "~/.local/share/uv/tools/a/bin/a ~/.local/share/uv/tools/a/lib/a.py ~/.local/share/uv/python/cpython-3.13/bin/python",
		unseen: "~/.local/share/uv/tools/.lock ~/.local/share/uv/python/.lock",
	},
	{
		name: "links to a bundle, a lone program and a chain", path: "~/bin",
		links:  "~/bin/a>~/apps/a/current/a ~/apps/a/current>2 ~/bin/b>~/Downloads/b ~/bin/c>~/apps/c/c",
		shown:  "~/apps/a/2/a ~/apps/a/2/libz.so.1 ~/Downloads/b ~/apps/c/c ~/apps/c/lib/std ~/bin/a",
		unseen: "~/apps/a/1/a ~/Downloads/libz.so ~/Downloads/lib/x ~/apps/c/login ~/lib/code2 ~/share/x",
	},
	{
		name: "a link in /usr/local/bin", path: "/usr/local/bin:/usr/bin",
		links: "/usr/local/bin/a>~/a/bin/a /usr/bin/b>~/b/bin/b", shown: "~/a/bin/a", unseen: "~/b/bin/b",
	},
	{
		name: "shims lead to their manager", path: "~/.local/share/mise/shims", links: "~/.local/share/mise/shims/node>~/opt/mise",
		shown: "~/opt/mise ~/.local/share/mise/installs/node/24/bin/node ~/.tool-versions", unseen: "~/.local/share/mise/downloads/x",
	},
	{
		name: "a variable moves a manager", env: "PYENV_ROOT=/srv/pyenv NVM_DIR=~ RBENV_ROOT=~/.config",
		shown: "/srv/pyenv/versions/3/bin/python", unseen: "/srv/data ~/.config/x ~/x",
	},
	{
		name: "programs beside a tool's state", path: "~/.cargo/bin:~/.dotnet:~/go/bin:~/.bun/bin:~/.local/share/pnpm:~/.fly/bin",
		shown:  "~/.cargo/bin/cargo ~/.dotnet/dotnet ~/.dotnet/sdk/a ~/go/bin/a ~/.bun/bin/bun ~/.local/share/pnpm/pnpm ~/.fly/bin/fly",
		unseen: "~/.cargo/other ~/.dotnet/corefx/key ~/go/src/a/.env ~/.bun/x ~/.local/share/pnpm/other/x ~/.fly/state.yml",
	},
	{name: "an unknown tool's own folder", path: "~/.tool", shown: "~/.tool/tool", unseen: "~/.tool/logins/a"},
	{
		name: "other projects", path: "~/a/bin:~/b/node_modules/.bin:~/c/.venv/bin:~/d:~/src",
		shown:  "~/a/bin/x ~/b/node_modules/.bin/x ~/b/node_modules/x/x.js ~/c/.venv/bin/x ~/c/.venv/pyvenv.cfg ~/d/x",
		unseen: "~/a/.env ~/a/conda-meta/x ~/b/.env ~/b/lib/x ~/c/.env ~/d/.env ~/d/src/x ~/src/e/.env",
	},
	{
		name: "broad folders", path: "~:~/Downloads:~/.local:~/.config:/:/home:/var:/home/you/bin:/srv/bin",
		shown:  "~/Downloads/x /home/you/bin/x /srv/bin/x",
		unseen: "~/Documents/x ~/Downloads/a/x ~/.local/share/x ~/.config/a/x /var/a/x /home/you/lib/x /srv/share/x",
	},
	{
		name: "links in the project", path: "$T/project/.venv/bin:$T/project/bin:node_modules/.bin:.:",
		env: "VIRTUAL_ENV=$T/project/.venv JAVA_HOME=$T/project/jdk", command: "./run",
		links: "$T/project/.venv/bin/python>~/a/bin/python $T/project/bin>~/b/bin $T/project/node_modules/.bin>~/c/bin " +
			"$T/project/jdk>~/d $T/project/run>~/e/bin/x",
		shown: "$T/project/.venv/pyvenv.cfg", unseen: "~/a/bin/python ~/b/bin/x ~/c/bin/x ~/d/bin/x ~/e/bin/x",
	},
	{
		name: "links by way of a writable root or the state", path: "~/bin:~/w/bin:$T/state/bin", flags: "write=~/w",
		links:  "~/bin/a>~/w/a ~/w/a>~/a/bin/a ~/w/bin/b>~/b/bin/b $T/state/bin>~/c/bin",
		unseen: "~/a/bin/a ~/b/bin/b ~/c/bin/c",
	},
	{
		name: "links in another repository", path: "~/r/bin:~/r/tools:~/r/.venv/bin:~/bin",
		links: "~/r/bin/a>~/a/bin/a ~/r/tools>~/b/bin ~/r/lib>~/c ~/r/.venv/bin/python>~/d/bin/python ~/r/share>private " +
			"~/bin/e>~/r/e ~/r/e>~/e/bin/e ~/r/bin/f>../scripts/f",
		shown:  "~/r/.venv/pyvenv.cfg ~/r/scripts/f ~/r/bin/f",
		unseen: "~/r/.git/HEAD ~/r/private/x ~/r/conda-meta/x ~/r/scripts/g ~/a/bin/a ~/b/bin/b ~/c/x ~/d/bin/python ~/e/bin/e",
	},
	{
		name:  "interpreters of environments that are not active",
		shown: "~/.pyenv/versions/3/bin/python ~/miniforge3/conda-meta/history ~/miniforge3/envs/a/bin/python",
	},
	{name: "the command", command: "../other/bin/x", shown: "$T/other/bin/x", unseen: "$T/other/.env"},
	{name: "the user's rules win", path: "~/a/bin:~/.ssh/bin", flags: "hide=~/a hide=~/.nvm", unseen: "~/a/bin/x ~/.nvm/x ~/.ssh/bin/x"},
}

func (f *fixture) inHome(text string) string {
	return strings.ReplaceAll(f.expand(text), "~", fixtureHome)
}

func (f *fixture) planToolchains(t testing.TB, c toolchainCase, adjust ...func(*plan.Host)) *plan.Plan {
	t.Helper()
	profile, host := f.load(t, "", c.flags)
	host.Env = append([]string{"PATH=" + f.inHome(c.path)}, strings.Fields(f.inHome("HOME=~ "+c.env))...)
	host.Command = c.command
	for _, change := range adjust {
		change(&host)
	}
	p, err := plan.Make(profile, host)
	must(t, err)
	return p
}

func (f *fixture) createToolchains(t testing.TB, c toolchainCase) {
	t.Helper()
	for link := range strings.FieldsSeq(f.inHome(c.links)) {
		name, target, _ := strings.Cut(link, ">")
		f.create(t, name, "-> "+target)
	}
	for name := range strings.FieldsSeq(f.inHome(c.shown + " " + c.unseen)) {
		if _, err := os.Lstat(f.real(name)); err != nil {
			f.create(t, name, "")
		}
	}
}

func TestWhatToolchainsShow(t *testing.T) {
	for _, c := range toolchainCases {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			f.createToolchains(t, c)
			for _, engine := range []string{"", "engine=runsc", inLandlock} {
				c := c
				c.flags += " " + engine
				p := f.planToolchains(t, c)
				for want, files := range map[bool]string{true: c.shown, false: c.unseen} {
					for file := range strings.FieldsSeq(f.inHome(files)) {
						if v := p.Decide(file, plan.Read); v.Allowed != want {
							t.Errorf("%s: reading %s is allowed: %t, by %s", engine, file, v.Allowed, v.Rule)
						}
					}
				}
			}
		})
	}
}

func TestAToolchainsRuleSaysWhy(t *testing.T) {
	f, c := newFixture(t), toolchainCases[0]
	f.createToolchains(t, c)
	const want = "toolchain ~/conda (prefix of the PATH entry ~/conda/condabin)"
	if got := f.planToolchains(t, c).Decide(fixtureHome+"/conda/ssl", plan.Read).Rule; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCondasListOfEnvironmentsIsShown(t *testing.T) {
	f := newFixture(t)
	c := toolchainCase{shown: "~/.conda/envs/a/conda-meta/x ~/r/.git/HEAD ~/r/env/conda-meta/x ~/plain/bin/x"}
	f.createToolchains(t, c)
	f.create(t, fixtureHome+"/.conda/environments.txt", f.inHome("~/.conda/envs/a\r\n~/r/env\n~/plain\n~/gone\n\nrelative"))
	want := []plan.Toolchain{{Path: fixtureHome + "/.conda/envs/a", Why: "listed in ~/.conda/environments.txt"}}
	if got := f.planToolchains(t, c).Toolchains(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestLinksAreNotFollowedWhereASandboxOnceWrote(t *testing.T) {
	f := newFixture(t)
	c := toolchainCase{path: "~/w/bin", links: "~/w/bin/a>~/a/bin/a", shown: "~/a/bin/a ~/gone/x"}
	f.createToolchains(t, c)
	isShown := func() bool { return f.planToolchains(t, c).Decide(fixtureHome+"/a/bin/a", plan.Read).Allowed }
	store, err := state.Open(f.top + "/state")
	must(t, err)
	defer store.Close()
	run := func(flags string) {
		f.planToolchains(t, toolchainCase{flags: flags}, func(h *plan.Host) { h.State = &store })
	}
	run("write=~ write=~/gone")
	if !isShown() {
		t.Error("the link is not followed, although no run has had its folder as a root")
	}
	must(t, os.RemoveAll(f.real(fixtureHome+"/gone")))
	run("write=~/w")
	if isShown() {
		t.Error("the link is followed")
	}
	if records, _ := os.ReadDir(store.Path + "/writable-v1"); len(records) != 2 {
		t.Errorf("want the records of the project and ~/w, got %v", records)
	}
}

const (
	pemCertificate = "-----BEGIN CERTIFICATE-----\nY2VydA==\n-----END CERTIFICATE-----\n"
	pemKey         = "-----BEGIN EC PRIVATE KEY-----\na2V5\n-----END EC PRIVATE KEY-----\n"
)

func TestCertificatesComeWithoutKeys(t *testing.T) {
	const file = fixtureHome + "/certs/ca.pem"
	der := "\x30\x82\x00\x0a\x30\x82\x00\x06\xa0\x03\x02\x01\x02\x00"
	for content, want := range map[string]string{
		"# a comment\n" + pemCertificate: "the file",
		der:                              "the file",
		pemKey + pemCertificate:          pemCertificate,
		"\uFEFF" + strings.ReplaceAll(pemCertificate+pemKey+pemCertificate, "\n", "\r\n"): pemCertificate + pemCertificate,
		pemCertificate + "Private-Key: (256 bit)\npriv:\n 00:11\n":                        pemCertificate,
		pemCertificate + strings.TrimSuffix(pemKey, "KEY-----\n"):                         pemCertificate,
		pemKey:      "a warning",
		der + "key": "a warning",
		"\x30\x82\x00\x0a\x02\x01\x03\x30\x82\x00\x03abc": "a warning",
	} {
		f := newFixture(t)
		f.create(t, file, content)
		for _, env := range []string{"SSL_CERT_FILE=" + file, "SSL_CERT_DIR=/etc:~/certs"} {
			p := f.planToolchains(t, toolchainCase{env: env})
			spec, err := p.Spec(plan.Launch{})
			must(t, err)
			got := "a warning"
			if p.Decide(file, plan.Read).Allowed {
				got = "the file"
			} else if len(p.Warnings) == 0 && strings.HasSuffix(env, file) {
				got = "nothing"
			}
			for _, op := range spec.Mounts {
				if op.Kind == mounts.File && strings.Contains(op.Data, "BEGIN") {
					got = op.Data
				}
			}
			if got != want {
				t.Errorf("%s with %q: got %q, want %q", env, content, got, want)
			}
			inPlace := f.planToolchains(t, toolchainCase{env: env, flags: inLandlock})
			if inPlace.Decide(file, plan.Read).Allowed != (want == "the file") {
				t.Errorf("%s with %q: wrong under the landlock engine", env, content)
			}
		}
	}
}

func TestANewLinkOnPathChangesTheHost(t *testing.T) {
	f := newFixture(t)
	c := toolchainCase{path: "~/bin", links: "~/bin/a>~/a/bin/a", shown: "~/a/bin/a ~/b/bin/b"}
	f.createToolchains(t, c)
	var p *plan.Plan
	// The files must be older than a tick of their clock.
	for start := time.Now(); p == nil || !p.HostUnchanged(); {
		if time.Since(start) > time.Minute {
			t.Fatal("the host never counts as unchanged")
		}
		p = f.planToolchains(t, c)
	}
	must(t, os.Remove(f.real(fixtureHome+"/bin/a")))
	f.createToolchains(t, toolchainCase{links: "~/bin/a>~/b/bin/b"})
	if p.HostUnchanged() {
		t.Error("the plan has not noticed")
	}
}

func TestSecretsInToolchainsAreTakenOut(t *testing.T) {
	f := newFixture(t)
	const secret = "hunter2hunter2"
	const server = "<settings><servers><server><password>hunter2hunter2</password></server></servers></settings>"
	files := map[string]string{
		"~/.nvm/versions/node/v1/etc/npmrc":                    "fund=false\n//a.test/:_authToken=" + secret + "\n",
		"~/miniforge3/conda-meta/state":                        `{"env_vars": {"A": "` + secret + `"}}`,
		"~/miniforge3/envs/a/etc/conda/activate.d/env_vars.sh": "export A=" + secret,
		"~/miniforge3/envs/a/.condarc":                         "channels:\n  - https://me:" + secret + "@a.test/x\n",
		"~/.pyenv/versions/3/pip.conf":                         "[global]\nindex-url = https://me:" + secret + "@a.test/\n",
		"~/.local/share/pipx/venvs/a/pipx_metadata.json":       `{"pip_args": ["https://me:` + secret + `@a.test/"]}`,
		"~/.sdkman/candidates/maven/3/conf/settings.xml":       server,
		"~/.rbenv/vars":                             "A=" + secret,
		"~/miniforge3/conda-meta/history":           "# cmd: conda install -c https://me:" + secret + "@a.test/x b\n",
		"~/miniforge3/etc/conda/activate.d/mine.sh": "export API_KEY=" + secret,
		"~/miniforge3/bin/postactivate":             "export DB_PASSWORD=" + secret,
	}
	for name, text := range files {
		f.create(t, f.inHome(name), text)
	}
	stock := f.inHome("~/.sdkman/candidates/maven/4/conf/settings.xml")
	f.create(t, stock, "<settings><!-- <server><password>repopwd</password></server> --></settings>")
	f.createToolchains(t, toolchainCase{unseen: "~/.opam/log/a.env"})
	p, inPlace := f.planToolchains(t, toolchainCase{}), f.planToolchains(t, toolchainCase{flags: inLandlock})
	spec, err := p.Spec(plan.Launch{})
	must(t, err)
	for name := range files {
		name = f.inHome(name)
		i := slices.IndexFunc(spec.Mounts, func(op mounts.Op) bool { return op.Target == name })
		if i < 1 || spec.Mounts[i-1].Target != spec.Mounts[i].Source || strings.Contains(spec.Mounts[i-1].Data, secret) {
			t.Errorf("%s is not replaced by a copy without the secret", name)
		}
		info, _ := fsat.Host.Stat(f.real(name))
		if rule := inPlace.DecideRead(name, info); rule.Allowed && (rule.Content == nil || strings.Contains(*rule.Content, secret)) {
			t.Errorf("the secret in %s can be read under the landlock engine", name)
		}
	}
	if !inPlace.Decide(stock, plan.Read).Allowed {
		t.Error("Maven cannot read the settings that it came with")
	}
	if log := fixtureHome + "/.opam/log/a.env"; p.Decide(log, plan.Read).Allowed || inPlace.Decide(log, plan.Read).Allowed {
		t.Error("opam's logs can be read")
	}
}
