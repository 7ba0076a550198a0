//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/cordon/cordon/profiles"
)

// installScript writes a program.
func (w *world) installScript(name, script string) {
	w.t.Helper()
	w.writeProgram(name, "#!/bin/sh\n"+script+"\n")
}

// prependPath puts folders at the front of the world's PATH.
func (w *world) prependPath(dirs ...string) {
	for i, variable := range w.env {
		if rest, ok := strings.CutPrefix(variable, "PATH="); ok {
			for _, dir := range dirs {
				rest = w.path(dir) + ":" + rest
			}
			w.env[i] = "PATH=" + rest
		}
	}
}

const (
	runFakeToolchains = "fake-conda && fake-global && fake-linked && fake-shim && fake-loose"
	fakeToolchainsSay = "conda\nglobal\nlinked\nshim\nloose\n"
	// findStraySecrets reads by name, since the landlock engine lets no folder around them be listed.
	findStraySecrets = "cat ~/other/.env ~/src/deploy/.env ~/src/deploy/token ~/Downloads/statement ~/.bashrc " +
		"~/.config/stripe/config.toml ~/.local/share/tool/login ~/.npm-global/login ~/../beside 2>/dev/null | grep -c stray"
	straySecrets   = "9\n"
	fakePrivateKey = "-----BEGIN PRIVATE KEY-----\nZmFrZQ==\n-----END PRIVATE KEY-----\n"
)

// installFakeToolchains lays programs out as their installers do, with secrets around them.
// Each prints a file that lies elsewhere in its installation.
func (w *world) installFakeToolchains() {
	w.t.Helper()
	for program, data := range map[string]string{
		"~/miniforge3/bin/fake-conda":                        "~/miniforge3/conda-meta/conda",
		"~/.npm-global/lib/node_modules/a/cli":               "~/.npm-global/lib/node_modules/b/global",
		"~/apps/linked/bin/fake-linked":                      "~/apps/linked/share/linked",
		"~/.local/share/mise/installs/shim/1.0/bin/the-tool": "~/.local/share/mise/installs/shim/1.0/shim",
	} {
		w.write(data, data[strings.LastIndexByte(data, '/')+1:]+"\n")
		w.installScript(program, "cat "+data)
	}
	w.installScript("~/apps/mise", "exec ~/.local/share/mise/installs/shim/$(cut -d' ' -f2 ~/.tool-versions)/bin/the-tool")
	w.write("~/.tool-versions", "shim 1.0\n")
	w.installScript("~/src/deploy/fake-loose", "echo loose")
	w.host(`mkdir -p ~/.npm-global/bin ~/.local/bin ~/.local/share/mise/shims ~/other/bin
		ln -s ../lib/node_modules/a/cli ~/.npm-global/bin/fake-global
		ln -s ~/apps/linked/bin/fake-linked ~/.local/bin/
		ln -s ~/apps/mise ~/.local/share/mise/shims/fake-shim`)
	for _, word := range strings.Fields(findStraySecrets) {
		if word[0] == '~' {
			w.write(word, "stray\n")
		}
	}
	w.prependPath("~/miniforge3/bin", "~/.npm-global/bin", "~/.local/bin", "~/.local/share/mise/shims", "~/other/bin",
		"~/src/deploy", "~/Downloads")
}

func TestToolchainsWorkInEveryProfile(t *testing.T) {
	asEach(t, func(w *world) {
		w.installFakeToolchains()
		w.host(findStraySecrets).prints(straySecrets)
		for _, profile := range []string{"default", "read-only", "contained", "ci"} {
			w.inside(runFakeToolchains+" && ! touch ~/miniforge3/bin/new 2>/dev/null && ! "+findStraySecrets, "-p", profile).
				succeeds().prints(fakeToolchainsSay + "0\n")
		}
		w.inside("echo x >~/.npm-global/state && echo y >~/.local/share/mise/state && cat ~/.npm-global/state").succeeds().prints("x\n")
		w.cordon("check", "read", w.path("~/miniforge3/conda-meta")).succeeds().
			shows("rule: toolchain ~/miniforge3 (prefix of the PATH entry ~/miniforge3/bin)\n")
	})
}

// showsOnlyToolchains is part of the conformance suite.
func (r *engineWorld) showsOnlyToolchains() {
	r.installFakeToolchains()
	found := "0\n"
	if r.engine == profiles.EngineHost { // the control
		found = straySecrets
	}
	r.run(runFakeToolchains + "; " + findStraySecrets + "; " + r.inRealHome(findStraySecrets)).prints(fakeToolchainsSay + found + found)
	const certificate = "-----BEGIN CERTIFICATE-----\nZmFrZQ==\n-----END CERTIFICATE-----\n"
	r.write("~/certs/corp.pem", certificate+fakePrivateKey)
	r.write("~/miniforge3/conda-meta/state", `{"env_vars": {"A": "PRIVATE"}}`)
	r.env = append(r.env, "SSL_CERT_FILE="+r.path("~/certs/corp.pem"))
	o := r.run(r.inRealHome(`fake-conda; cat "$SSL_CERT_FILE" ~/certs/corp.pem ~/miniforge3/conda-meta/state`)).shows("conda\n" + certificate)
	o.check(strings.Contains(o.stdout, "PRIVATE") == (r.engine == profiles.EngineHost), "the secrets only where there is no wall")
	if builtInEngine(r.engine).Confined {
		r.run("mkdir -p ~/.cache/tool && echo kept >~/.cache/tool/state && ! touch ~/notes.txt").succeeds()
		r.run("cat ~/.cache/tool/state").succeeds().prints("kept\n")
	}
}

func TestToolchainsWorkInsideCaches(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	for _, prefix := range []string{"~/.cache/pypoetry/virtualenvs/a", "~/.conda/envs/a", "~/go/pkg/mod/go@v1", "~/.npm/_npx/a"} {
		w.write(prefix+"/lib/word", "word\n")
		w.installScript(prefix+"/bin/cached", "cat "+prefix+"/lib/word")
		w.prependPath(prefix + "/bin")
	}
	w.write("~/go/pkg/mod/module", "warm\n")
	const script = `IFS=:; for dir in $PATH; do if test -e $dir/cached; then $dir/cached; fi; done`
	for _, profile := range []string{"default", "read-only"} {
		w.inside(script, "-p", profile).succeeds().prints(strings.Repeat("word\n", 4))
	}
	w.inside("cat ~/go/pkg/mod/module && mkdir ~/.conda/envs/b ~/.cache/pypoetry/virtualenvs/b").succeeds().prints("warm\n")
}

// No link that a sandbox could have written decides what is shown. Nor does an include or a git pointer: see
// TestSettingsThatASandboxWroteShowNothing and TestPlantedGitPointersShowNothing.
func TestLinksThatASandboxMadeShowNothing(t *testing.T) {
	asEach(t, func(w *world) {
		w.installScript("~/private/bin/tool", "echo private")
		w.host("mkdir -p ~/other/bin ~/mine/bin .venv/bin; touch .venv/pyvenv.cfg")
		w.prependPath("~/other/bin", "~/other/tools", "~/mine/bin", ".venv/bin")
		w.inside("ln -s ~/private/bin/tool .venv/bin/python").succeeds()
		w.inside("ln -s ~/private/bin/tool bin/; ln -s ~/private/bin tools; ln -s ~/private lib", "-w", w.path("~/other")).exits(0)
		// A link that leaves its project is quarantined when a run ends. One run may still be going, though.
		w.host(`ln -sfn ~/private/bin/tool .venv/bin/python
			cd ~/other; ln -sfn ~/private/bin/tool bin/tool; ln -sfn ~/private/bin tools; ln -sfn ~/private lib`)
		w.inside("~/private/bin/tool").fails().lacks("private\n")
		w.host("ln -s ~/private/bin/tool ~/mine/bin/")
		w.inside("~/private/bin/tool").succeeds().prints("private\n")
	})
}

func TestToolDoctorListsToolchains(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.installFakeToolchains()
	w.host("mkdir ~/other/.git; ln -s ~/.config/stripe ~/other/lib")
	w.cordon("doctor").exits(0).
		shows(w.path("~/miniforge3") + ": prefix of the PATH entry ~/miniforge3/bin\n").
		shows(w.path("~/.config/stripe") + " is left out: a sandbox could have made the link ~/other/lib\n")
}

func TestTheCommandAndCordonItselfCanBeRun(t *testing.T) {
	asEach(t, func(w *world) {
		w.installScript("~/other/run", "cat ~/other/.env || echo ran")
		w.write("~/other/.env", "stray\n")
		w.cordon("run", "--", "../other/run").exits(0).prints("ran\n")
		w.inside("../other/run").fails()
		w.host(`mkdir ~/build; cp "$(command -v cordon)" ~/build/`)
		w.exec(w.path("~/build/cordon"), "run", "-c", "~/build/cordon --version").succeeds()
		w.inside("~/build/cordon --version").fails()
	})
}

func TestASessionShowsALaterCallersToolchains(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	s := w.namedSession("s")
	w.installScript("~/apps/late/bin/late", "echo late")
	id := s.detach("echo up; sleep 999")
	w.prependPath("~/apps/late/bin")
	s.run("late || echo busy").exits(0).prints("busy\n")
	w.cordon("job", "stop", id).succeeds()
	s.run("late").succeeds().prints("late\n")
}

func TestACompanysCertificatesWorkWithoutItsKey(t *testing.T) {
	online(t, func(w *netWorld) {
		w.write("~/certs/corp.pem", w.read(trustedCerts)+fakePrivateKey)
		w.write("~/certs/plain.pem", w.read(trustedCerts))
		w.write("~/certs/server.key", fakePrivateKey)
		w.replace(trustedCerts, "")
		const script = webGet + "https://api.test && ! grep -r 'PRIVATE KEY' ~/certs"
		w.inside(script, "-p", "ci", "--allow-host", "api.test").fails().prints("")
		for _, bundle := range []string{"~/certs/corp.pem", "~/certs/plain.pem"} {
			w.env = append(w.env, "SSL_CERT_FILE="+w.path(bundle))
			for _, profile := range []string{"ci", "contained"} {
				w.inside(script, "-p", profile, "--allow-host", "api.test").succeeds().prints(publicIPv4 + ":443\n")
			}
		}
	})
}
