package plan_test

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/profiles"
)

const (
	systemBundle = "/etc/ssl/certs/ca-certificates.crt"
	imageRoot    = "$T/state/images/roots/" + imageID
	// ruled makes the CA required. onlyRedirects has it only for a group's downloads.
	ruled, onlyRedirects = "allow-host=@github:read", "allow-host=@go"
)

// pemOf is a file whose one certificate decodes, and has name, of four letters, for its text.
func pemOf(name string) string {
	return "-----BEGIN CERTIFICATE-----\n" + name + "\n-----END CERTIFICATE-----\n"
}

// trustCase is a run, and what its command finds. A key of want is a path or a $VARIABLE. Its value names the
// certificates of the copy that also has the CA, or is "-" if there is no copy.
type trustCase struct {
	name, flags string
	files, want map[string]string
	env         []string
}

var trustCases = []trustCase{
	{name: "nothing is intercepted", flags: "allow-host=a.test", want: map[string]string{systemBundle: "-", "$DENO_CERT": "-"}},
	{name: "a rule", flags: ruled, want: map[string]string{
		systemBundle: "root", "$SSL_CERT_FILE": "root", "$REQUESTS_CA_BUNDLE": "root", "$NODE_EXTRA_CA_CERTS": "", "$DENO_CERT": "",
		"$GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": "root", "$GIT_SSL_CAINFO": "-", "$CURL_CA_BUNDLE": "-", "$SSL_CERT_DIR": "-",
	}},
	{name: "redirects replace no program's roots", flags: onlyRedirects, want: map[string]string{
		systemBundle: "root", "$NODE_EXTRA_CA_CERTS": "", "$SSL_CERT_FILE": "-", "$REQUESTS_CA_BUNDLE": "-", "$SSL_CERT_DIR": "-",
	}},
	{
		name: "redirects with no companion", flags: onlyRedirects, files: map[string]string{"/usr/bin/cordon-proxy": absent},
		want: map[string]string{systemBundle: "-", "$NODE_EXTRA_CA_CERTS": "-"},
	},
	{
		name: "Fedora", flags: ruled,
		files: map[string]string{
			systemBundle: absent, "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem": pemOf("fedo"),
			"/etc/pki/tls/certs/ca-bundle.crt": "-> ../../ca-trust/extracted/pem/tls-ca-bundle.pem",
		},
		want: map[string]string{"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem": "fedo", "$SSL_CERT_FILE": "fedo"},
	},
	{
		name: "a host with no bundle", flags: ruled, files: map[string]string{systemBundle: absent},
		want: map[string]string{"$NODE_EXTRA_CA_CERTS": "", "$REQUESTS_CA_BUNDLE": "-"},
	},
	{
		name: "the user's variables", flags: ruled,
		env: []string{
			"SSL_CERT_FILE=/home/me/corp.pem", "NODE_EXTRA_CA_CERTS=certs/ca.pem", "DENO_CERT=/gone.pem",
			"CURL_CA_BUNDLE=/home/me/with-key.pem", "PIP_CERT=$T/project/later.pem",
		},
		files: map[string]string{
			"$T/project/certs/ca.pem": pemOf("proj"),
			"/home/me/with-key.pem":   pemOf("both") + strings.ReplaceAll(pemOf("priv"), "CERTIFICATE", "PRIVATE KEY"),
		},
		want: map[string]string{
			"$SSL_CERT_FILE": "corp", "$NODE_EXTRA_CA_CERTS": "proj", "$T/project/certs/ca.pem": "-", "$DENO_CERT": "",
			"$CURL_CA_BUNDLE": "both", "$REQUESTS_CA_BUNDLE": "-", "$PIP_CERT": "-",
		},
	},
	{
		name: "redirects leave the project's file live", flags: onlyRedirects, env: []string{"SSL_CERT_FILE=$T/project/ca.pem"},
		files: map[string]string{"$T/project/ca.pem": pemOf("proj")}, want: map[string]string{"$SSL_CERT_FILE": "-"},
	},
	{
		name: "what the command cannot read is not copied", flags: ruled + " hide=~/corp.pem",
		env:   []string{"SSL_CERT_FILE=/home/me/corp.pem", "DENO_CERT=$T/project/link", "PIP_CERT=/proc/self/mountinfo"},
		files: map[string]string{"$T/project/link": "-> /home/me/.ssh/id", "/home/me/.ssh/id": pemOf("priv")},
		want:  map[string]string{"$SSL_CERT_FILE": "-", "$DENO_CERT": "-", "$PIP_CERT": "-"},
	},
	{
		name: "tools' settings", flags: ruled,
		files: map[string]string{
			"/home/me/.npmrc": "cafile=/etc/npm.pem\n", "/etc/npm.pem": pemOf("npmm"),
			"/home/me/.gitconfig":           "[http \"https://a.test\"]\n\tsslCAInfo = ~/corp.pem\n",
			"/home/me/.config/pip/pip.conf": "[global]\ncert = /etc/pip.pem\n", "/etc/pip.pem": pemOf("pipp"),
		},
		want: map[string]string{
			"/etc/npm.pem": "npmm", "/home/me/corp.pem": "corp", "/etc/pip.pem": "pipp", "$REQUESTS_CA_BUNDLE": "root pipp",
		},
	},
	{
		name: "JDKs and conda", flags: onlyRedirects,
		env: []string{
			"JAVA_HOME=/opt/jdk8", "PATH=/home/me/miniforge3/bin:/usr/bin", "MAVEN_OPTS=-Xmx1g -Djavax.net.ssl.trustStore=/etc/own",
		},
		files: map[string]string{
			"/usr/lib/jvm/17/lib/security/cacerts": "-> /etc/java", "/etc/java": pemOf("debi"), "/etc/own": pemOf("ownn"),
			"/opt/jdk8/jre/lib/security/cacerts": pemOf("jdk8"),
			"/usr/bin/java":                      "-> /opt/x/bin/java", "/opt/x/bin/java": "", "/opt/x/lib/security/jssecacerts": pemOf("jsse"),
			"/home/me/.sdkman/candidates/java/21/lib/security/cacerts": pemOf("sdkm"),
			"/home/me/.jdks/unseen/lib/security/cacerts":               pemOf("hidd"),
			"/home/me/miniforge3/conda-meta/":                          "", "/home/me/miniforge3/bin/": "",
			"/home/me/miniforge3/ssl/cacert.pem": pemOf("cond"),
		},
		want: map[string]string{
			"/etc/java": "debi", "/etc/own": "ownn", "/opt/jdk8/jre/lib/security/cacerts": "jdk8",
			"/opt/x/lib/security/jssecacerts": "jsse", "/home/me/.sdkman/candidates/java/21/lib/security/cacerts": "sdkm",
			"/home/me/.jdks/unseen/lib/security/cacerts": "-", "/home/me/miniforge3/ssl/cacert.pem": "cond",
		},
	},
	{
		name: "a bundle that the command may write", flags: ruled + " write=/etc/ssl",
		want: map[string]string{systemBundle: "-", "$SSL_CERT_FILE": "root", "$GIT_SSL_CAINFO": "root"},
	},
	{name: "a sealed home", flags: ruled + " home=h", want: map[string]string{systemBundle: "root", "$SSL_CERT_FILE": "root"}},
	{
		name: "an image", flags: ruled + " image=base",
		files: map[string]string{imageRoot + "/etc/ssl/cert.pem": "-> /etc/roots", imageRoot + "/etc/roots": pemOf("imag")},
		want:  map[string]string{"/etc/roots": "imag", systemBundle: "-", "$SSL_CERT_FILE": "imag", "$GIT_SSL_CAINFO": "imag"},
	},
	{
		name: "an image with no bundle", flags: ruled + " image=base",
		want: map[string]string{systemBundle: "root", "$REQUESTS_CA_BUNDLE": "root"},
	},
	{
		name: "redirects leave an image's bundle live", flags: onlyRedirects + " image=base",
		files: map[string]string{imageRoot + systemBundle: pemOf("imag")},
		want:  map[string]string{systemBundle: "-", "$SSL_CERT_FILE": "-"},
	},
}

// absent, for a file's contents, leaves it out.
const absent = "absent"

func (c trustCase) plan(t *testing.T) (*fixture, *plan.Plan) {
	f := newFixture(t)
	files := map[string]string{systemBundle: pemOf("root"), "/home/me/corp.pem": pemOf("corp"), "/usr/bin/cordon-proxy": ""}
	maps.Copy(files, c.files)
	for name, content := range files {
		if content == absent {
			continue
		}
		f.create(t, name, content)
	}
	profile, host := f.load(t, "", c.flags)
	host.Programs = append(host.Programs, "/usr/bin/cordon-proxy")
	for _, variable := range c.env {
		name, _, _ := strings.Cut(variable, "=")
		host.Env = slices.DeleteFunc(host.Env, func(old string) bool { return strings.HasPrefix(old, name+"=") })
		host.Env = append(host.Env, f.expand(variable))
	}
	p, err := plan.Make(profile, host)
	must(t, err)
	return f, p
}

// copyAt is the value for want of a path or a variable.
func copyAt(t *testing.T, p *plan.Plan, inside string) string {
	for _, variable := range p.Env {
		if name, value, _ := strings.Cut(variable, "="); inside == "$"+name {
			inside = value
		}
	}
	spec, err := p.Spec(plan.Launch{})
	must(t, err)
	source := ""
	for _, op := range slices.Concat(p.Sealed.Top, spec.Mounts) {
		switch {
		case op.Kind == mounts.Symlink && op.Target == inside:
			inside = op.Data
		case op.Kind == mounts.Bind && op.Target == inside:
			source = op.Source
		case op.Kind == mounts.Bind && op.Target == path.Dir(inside):
			source = op.Source + "/" + path.Base(inside)
		}
	}
	i := slices.IndexFunc(p.Trust, func(file plan.TrustFile) bool { return file.Path == source })
	if i < 0 {
		return "-"
	}
	var names []string
	for _, store := range p.Trust[i].Stores {
		data, err := store.Read()
		must(t, err)
		names = append(names, slices.DeleteFunc(strings.Fields(string(data)), func(word string) bool { return len(word) != 4 })...)
	}
	return strings.Join(names, " ")
}

func TestWhereTheRunsCAGoes(t *testing.T) {
	for _, c := range trustCases {
		t.Run(c.name, func(t *testing.T) {
			f, p := c.plan(t)
			for where, want := range c.want {
				if got := copyAt(t, p, f.expand(where)); got != want {
					t.Errorf("%s: got %q, want %q", where, got, want)
				}
			}
			again, err := p.Replan(nil)
			must(t, err)
			if !p.SameSandbox(again) {
				t.Error("a session would build its sandbox again")
			}
		})
	}
}

func TestASessionSeesANewBundle(t *testing.T) {
	f, p := trustCase{flags: ruled}.plan(t)
	f.create(t, "/etc/new", pemOf("next"))
	must(t, os.Rename(f.real("/etc/new"), f.real(systemBundle)))
	again, err := p.Replan(nil)
	must(t, err)
	if p.SameSandbox(again) {
		t.Error("the session would keep the old roots")
	}
}

func TestASessionsCallerKeepsItsOwnAuthorities(t *testing.T) {
	f, p := trustCase{
		flags: ruled, env: []string{"DENO_CERT=$T/project/ca.pem"}, files: map[string]string{"$T/project/ca.pem": pemOf("proj")},
	}.plan(t)
	rules := []profiles.EnvRule{{Kind: profiles.EnvSet, Name: "DENO_CERT", Value: f.top + "/project/ca.pem"}}
	_, env, err := p.ForCaller(p.Dir, []string{"SSL_CERT_FILE=/etc/other.pem"}, rules)
	must(t, err)
	for _, want := range []string{
		"SSL_CERT_FILE=/etc/other.pem", "NODE_EXTRA_CA_CERTS=/run/cordon/trust/ca.pem", "DENO_CERT=/run/cordon/trust/2-ca.pem",
	} {
		if !slices.Contains(env, want) {
			t.Errorf("%q lacks %s", env, want)
		}
	}
}

func TestTheRunsCANeedsItsFolder(t *testing.T) {
	_, p := trustCase{flags: onlyRedirects + " read=/run"}.plan(t)
	if got := copyAt(t, p, systemBundle); got != "root" {
		t.Errorf("the system's bundle has %q", got)
	}
	profile, host := newFixture(t).load(t, "", ruled+" read=/run")
	if _, err := plan.Make(profile, host); fault.Fix(err) != "grant less than all of /run" {
		t.Errorf("got %v", err)
	}
}
