//go:build e2e

package e2e

import (
	"encoding/base64"
	"strings"
	"testing"
)

const trustToken = "real-0123456789abcdefghijklmnop"

// trustWorld binds the secret TOKEN to api.test, so that only that host is intercepted. The command gets no
// SSL_CERT_FILE, and the system does not trust the company: a test names its CA as the users of a tool do.
type trustWorld struct {
	*interceptWorld
	flags []string
}

// newTrustWorld has those pieces of scripts/install-tools in the home, if any are named.
func newTrustWorld(t *testing.T, pieces ...string) *trustWorld {
	t.Helper()
	t.Parallel()
	if len(pieces) == 0 {
		return trustIn(newWorld(t, userID))
	}
	return trustIn(newToolWorld(t, pieces...).world)
}

func trustIn(plain *world) *trustWorld {
	w := &trustWorld{interceptWorld: newInterceptWorld(plain)}
	w.env = append(w.env, "TOKEN="+trustToken)
	w.flags = []string{"--secret", "TOKEN@api.test", "--allow-host", "other.test", "--env", "SSL_CERT_FILE="}
	return w
}

// reaches runs a script for each host, with its name in $HOST. The script must send $TOKEN, print no warning and
// succeed, and only api.test may get the real value.
func (w *trustWorld) reaches(hosts, script string, flags ...string) {
	w.t.Helper()
	o := w.inside("set -e; for HOST in "+hosts+"; do "+script+"\ndone", append(flags, w.flags...)...).succeeds()
	o.check(o.stderr == "", "nothing on stderr")
	gotValue := map[string]bool{}
	for _, r := range w.received() {
		sent := r.Header.Get("Authorization")
		if plain, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(sent, "Basic ")); err == nil {
			sent = string(plain)
		}
		gotValue[r.Host] = gotValue[r.Host] || strings.Contains(sent, trustToken)
	}
	for host := range strings.FieldsSeq(hosts) {
		got, wasReached := gotValue[host]
		o.check(wasReached && got == (host == "api.test"), "a request to "+host+", with the real value only for api.test")
	}
}

// trustsBoth is for a client that must reach api.test with no set-up, and both hosts once setUp has named the
// company's CA to it.
func (w *trustWorld) trustsBoth(script string, setUp func()) {
	w.t.Helper()
	w.reaches("api.test", script)
	setUp()
	w.reaches("api.test other.test", script)
}

// setting returns a setUp that writes a file, with the path of the company's CA for {ca}.
func (w *trustWorld) setting(file, text string) func() {
	return func() { w.write(file, strings.ReplaceAll(text, "{ca}", companyCAFile)) }
}

// variable returns a setUp that names the company's CA in a variable.
func (w *trustWorld) variable(name string) func() {
	return func() { w.flags = append(w.flags, "--env", name+"="+companyCAFile) }
}
