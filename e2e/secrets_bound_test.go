//go:build e2e

package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const (
	boundKey = "ghp_FakeBoundKey0123456789FakeBoundKey01"
	// sendKey is followed by a URL.
	sendKey = `curl -sS -H "Authorization: Bearer $KEY" `
)

var standInShape = regexp.MustCompile(`ghp_[0-9A-Za-z]{36}`)

// standIn returns the first stand-in for boundKey that a run has printed.
func (o outcome) standIn() string {
	o.t.Helper()
	found := standInShape.FindString(o.lacks(boundKey).stdout)
	o.check(found != "", "a stand-in")
	return found
}

// gotCredentials requires that the server has seen just these since the last look, each as "HOST CREDENTIALS".
func (w *interceptWorld) gotCredentials(want ...string) {
	w.t.Helper()
	var got []string
	for _, r := range w.received() {
		scheme, credentials, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if decoded, err := base64.StdEncoding.DecodeString(credentials); scheme == "Basic" && err == nil {
			credentials = string(decoded)
		}
		got = append(got, r.Host+" "+credentials)
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("the server got %q, want %q", got, want)
	}
}

// A bound secret goes to no other host by a Host header, a redirect or a reused connection, and never in the clear.
func TestBoundSecretReachesItsHostsAlone(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		w.env = append(w.env, "KEY="+boundKey)
		w.web.Handle("/away", http.RedirectHandler("https://other.test/", http.StatusFound))
		w.web.HandleFunc("/echo", func(out http.ResponseWriter, r *http.Request) {
			out.Header().Set("Echo", r.Header.Get("Authorization"))
			_, _ = fmt.Fprintln(out, r.Header.Get("Authorization"))
		})
		flags := []string{"--secret", "KEY@api.test,*.wild.test:8443", "--allow-host", "other.test", "--allow-host", "api.test:8443"}
		w.inside(strings.Join([]string{
			"set -e", sendKey + "https://api.test/", sendKey + "--http1.1 https://api.test/", sendKey + "https://a.wild.test:8443/",
			`curl -sS -u "me:$KEY" https://api.test/`,
		}, "\n"), flags...).succeeds()
		w.gotCredentials("api.test "+boundKey, "api.test "+boundKey, "a.wild.test:8443 "+boundKey, "api.test me:"+boundKey)

		standIn := w.inside(strings.Join([]string{
			`set -e; echo "$KEY"`, sendKey + "https://other.test/", sendKey + "https://api.test:8443/", sendKey + "http://api.test/",
			sendKey + "--location-trusted https://api.test/away",
		}, "\n"), flags...).succeeds().standIn()
		w.gotCredentials("other.test "+standIn, "api.test:8443 "+standIn, "api.test "+standIn, "api.test "+boundKey, "other.test "+standIn)

		// The second request names another host on the connection that the first has opened.
		for _, version := range []string{"--http1.1", "--http2"} {
			const options = ` -sS -o /dev/null -w '%{http_code} %{num_connects}\n' -H "Authorization: Bearer $KEY" `
			request := func(host string) string { return version + options + "-H 'Host: " + host + "' https://api.test/" }
			o := w.inside("curl "+request("api.test")+" --next "+request("api.test")+" --next "+request("other.test"), flags...)
			o.check(regexp.MustCompile(`^200 1\n200 0\n4\d\d 0\n$`).MatchString(o.stdout), "two answers and a refusal, on one connection")
			w.gotCredentials("api.test "+boundKey, "api.test "+boundKey)
		}

		// Files are not scrubbed, so this one shows what the command was sent.
		const echo = `echo "$KEY"; ` + sendKey + "-i -o echoed https://api.test/echo"
		standIn = w.inside(echo, flags...).succeeds().standIn()
		if echoed := w.read("echoed"); strings.Contains(echoed, boundKey) || strings.Count(echoed, "Bearer "+standIn) != 2 {
			t.Fatalf("the command got %q", echoed)
		}
		w.gotCredentials("api.test " + boundKey)
		w.inside(echo, "--env", "KEY", "--allow-host", "api.test").succeeds()
		if echoed := w.read("echoed"); strings.Count(echoed, boundKey) != 2 {
			t.Fatalf("with no binding, the command got %q", echoed)
		}
		w.inside("cat echoed", flags...).succeeds().shows("Bearer " + scrubbed).lacks(boundKey)
	})
}

// descendants returns the processes below pid.
func descendants(pid int) (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) // the pattern is good
	for _, list := range lists {
		children, _ := os.ReadFile(list) // a thread may have gone
		for field := range strings.FieldsSeq(string(children)) {
			child, _ := strconv.Atoi(field)
			pids = append(append(pids, child), descendants(child)...)
		}
	}
	return pids
}

// searchProcess returns where a process holds value: in its arguments, variables, memory or open files.
func (w *world) searchProcess(pid int, value string) (places []string) {
	proc := fmt.Sprintf("/proc/%d/", pid)
	files, _ := filepath.Glob(proc + "fd/*") // the pattern is good
	for _, file := range append(files, proc+"environ", proc+"cmdline") {
		if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
			continue
		}
		if data, _ := os.ReadFile(file); bytes.Contains(data, []byte(value)) { // not every descriptor can be read
			places = append(places, file)
		}
	}
	memory, err := os.Open(proc + "mem")
	w.must(err)
	defer func() { _ = memory.Close() }()
	maps, err := os.ReadFile(proc + "maps")
	w.must(err)
	chunk := make([]byte, 1<<20)
	for line := range strings.Lines(string(maps)) {
		var from, to int64
		var mode string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &from, &to, &mode); err != nil || !strings.HasPrefix(mode, "rw") {
			continue
		}
		for ; from < to; from += int64(len(chunk) - len(value)) {
			n, _ := memory.ReadAt(chunk[:min(int64(len(chunk)), to-from)], from) // a stack may have been freed
			if bytes.Contains(chunk[:n], []byte(value)) {
				return append(places, proc+"mem")
			}
		}
	}
	return places
}

// searchSandbox searches every process that a supervisor has started in other namespaces. It returns their names too.
func (w *world) searchSandbox(supervisor int, value string) (places, names []string) {
	own, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", supervisor))
	w.must(err)
	for _, pid := range descendants(supervisor) {
		if namespace, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", pid)); err == nil && namespace != own && statFields(pid)[0] != "Z" {
			name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // it only describes
			places, names = append(places, w.searchProcess(pid, value)...), append(names, strings.Split(string(name), "\x00")[0])
		}
	}
	return places, names
}

// A bound secret is in no variable, argument, open file or memory of the sandbox's processes.
func TestBoundSecretIsInNoProcessOfTheSandbox(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		w.setSecret(boundKey, "KEY").succeeds()
		w.setSecret(boundKey, "TWIN").succeeds()
		w.env = append(w.env, "KEY="+boundKey, "GH_TOKEN="+boundKey, "REMOTE=https://me:"+boundKey+"@api.test/")
		w.write("all.json", `{"env": {"keep": ["*", "KEY", "GH_TOKEN", "REMOTE"]}}`)
		w.namedSession("")
		for _, c := range []struct {
			flags []string
			// processes is the least that the sandbox has: init and the shell, and a subreaper, or a shim and a guest.
			processes int
		}{{nil, 2}, {[]string{"--session"}, 3}, {[]string{"--engine", "runc"}, 4}} {
			for _, secret := range []string{"KEY@api.test", "KEY"} {
				flags := append([]string{"-p", "all.json", "--secret", secret, "--secret", "TWIN", "--env", "SET=" + boundKey}, c.flags...)
				name, inSession := fmt.Sprint("s", len(secret)), slices.Contains(flags, "--session")
				if inSession {
					flags = append(flags, name)
				}
				p, resume := w.startWaiting(`echo "$KEY $GH_TOKEN $REMOTE $TWIN $SET ready"; read -r _`, flags...)
				w.eventually(func() bool { return strings.Contains(p.stdout.String(), "ready") || p.stderr.String() != "" }, p.stdout.String)
				if stderr := p.stderr.String(); stderr != "" {
					t.Fatalf("%q: %s", flags, stderr)
				}
				supervisor := p.Process.Pid
				if inSession {
					supervisor = testSession{w.world, name}.info().Pid
				}
				places, names := w.searchSandbox(supervisor, boundKey)
				resume()
				o := p.wait().succeeds()
				switch {
				case len(names) < c.processes:
					t.Fatalf("%q: searched only %q", flags, names)
				case secret == "KEY":
					found := strings.Join(places, " ")
					o.check(strings.Contains(found, "/environ") && strings.Contains(found, "/mem"), "the search to find a plain secret")
				case len(places) > 0:
					t.Fatalf("%q: of %q, the value is in %q", flags, names, places)
				default:
					o.prints(strings.ReplaceAll("@ @ https://me:@", "@", o.standIn()) + "@api.test/ " + strings.Repeat(o.standIn()+" ", 2) + "ready\n")
				}
			}
		}
		w.keepsNoCopy(boundKey)
	})
}

func TestBoundSecretRefusesWhatWouldBringItInside(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		bound := func(script string, flags ...string) outcome {
			return w.inside(script, append(flags, "--secret", "KEY@api.test")...).lacks(boundKey)
		}
		bound("true").refuses("not stored, and its variable is not set").says("cordon secret set KEY --host api.test")
		w.env = append(w.env, "KEY="+boundKey)
		w.inside("true", "--secret", "KEY").refuses("there is no secret KEY")
		bound("echo " + boundKey).refuses("an argument holds the value of the secret KEY")
		bound("true", "--env", "AUTH="+base64.StdEncoding.EncodeToString([]byte("me:"+boundKey))).refuses("the variable AUTH")
		w.write("deny.json", `{"commands": {"deny": ["echo"]}}`)
		w.inside("echo "+boundKey, "-p", "deny.json", "--log", "../log", "--secret", "KEY@api.test").fails()
		w.host("cat ../log").shows(scrubbed).lacks(boundKey)
		bound("true", "--yolo").refuses("no sandbox has no proxy")
		bound("true", netHostFlags()...).refuses("the host's own network").says("--net open")
		bound("true", "--env", "AUTH=other").succeeds()
		w.env = append(w.env, "API_KEY="+boundKey)
		w.inside(`test "$API_KEY"`).fails().says("--env API_KEY; or").says("--secret API_KEY@HOST")
		w.env = append(w.env, "KEY=first line\nsecond line")
		bound("true").refuses("cannot go in an HTTP header").lacks("second line")
	})
}

func TestStoredSecretIsBoundForGood(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		w.setSecret("first line\nsecond line", "KEY", "--host", "api.test").refuses("cannot go in an HTTP header")
		w.setSecret(boundKey, "KEY", "--host", "*.test").refuses("too wide")
		w.setSecret("an earlier value", "KEY", "--host", "api.test", "--host", "second.test").succeeds()
		w.setSecret(boundKey, "KEY").succeeds()
		w.cordon("secret", "list").succeeds().shows("only to api.test, second.test")
		w.cordon("__complete", "--secret", "K").succeeds().shows("KEY\t")
		w.cordon("profile", "show", "--secret", "KEY").succeeds().shows(`"second.test"`)

		const both = `echo "$KEY"; ` + sendKey + "https://api.test/; " + sendKey + "https://second.test/"
		w.inside(both, "--secret", "KEY").succeeds().standIn()
		w.gotCredentials("api.test "+boundKey, "second.test "+boundKey)
		standIn := w.inside(both, "--secret", "KEY@api.test", "--allow-host", "second.test").succeeds().standIn()
		w.gotCredentials("api.test "+boundKey, "second.test "+standIn)
		w.write("other.json", `{"secrets": [{"name": "KEY", "hosts": ["other.test"], "from": "store"}]}`)
		for _, flags := range [][]string{{"--secret", "KEY@other.test"}, {"-p", "other.json"}, {"--secret", "KEY@api.test:8443"}} {
			w.inside("true", flags...).refuses("is bound to api.test, second.test, and cannot go to")
		}
		w.inside("true", "--secret", "KEY", "--yolo").refuses("has no proxy")

		w.setSecret(boundKey, "KEY", "--no-host").succeeds()
		w.requireSecret("KEY", boundKey)
		w.inside("true", "-p", "other.json").succeeds()
	})
}

func TestBoundSecretInASession(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		w.setSecret(boundKey, "KEY", "--host", "api.test").succeeds()
		const use = `echo "$KEY"; ` + sendKey + "https://api.test/"
		// A staged session builds its sandbox again for each command.
		s := w.namedSession("keyed")
		standIn := s.run(`echo "$KEY" | tee /tmp/key`, "--secret", "KEY", "--undoable").succeeds().standIn()
		s.run(`KEY=$(cat /tmp/key); ` + use).succeeds().shows(standIn)
		w.awaitLog(s.detach(use+"; echo up"), standIn+"\nGET api.test")
		w.gotCredentials("api.test "+boundKey, "api.test "+boundKey)
		s.run("true", "--secret", "KEY@other.test").refuses("cannot go to other.test")

		plain := w.namedSession("plain")
		plain.run(`echo "<$KEY>"`).succeeds().prints("<>\n")
		plain.run(use, "--secret", "KEY").refuses("+ secrets: KEY@api.test").says("session allow")
		w.cordon("session", "allow", "plain", "--secret", "KEY@other.test").refuses("cannot go to other.test")
		w.cordon("session", "allow", "plain", "--secret", "KEY@api.test").succeeds()
		plain.run(use, "--secret", "KEY").succeeds().standIn()
		w.gotCredentials("api.test " + boundKey)
		w.keepsNoCopy(boundKey)
	})
}

func TestSecretFromACommand(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		w.write("~/vault/key", boundKey+"\n")
		w.write("~/vault/get-key", "#!/bin/sh\ntouch ~/vault/ran\ncat ~/vault/key\n")
		w.write("get-key", "#!/bin/sh\ntouch ~/vault/planted\n")
		w.host("chmod +x get-key ~/vault/get-key; cp get-key cat")
		w.prependPath(".", w.ws, w.path("~/vault"))
		w.write(".cordon.json", `{"secrets": [{"name": "KEY", "hosts": ["api.test"], "from": {"command": ["get-key"]}}]}`)
		w.inside("true").refuses(`KEY from the command ["get-key"]`).says("cordon profile trust")
		if w.exists("~/vault/ran") {
			t.Fatal("the command ran before the project was trusted")
		}
		w.cordon("profile", "trust").exits(0)
		w.inside(`echo "$KEY"; ` + sendKey + "https://api.test/").succeeds().standIn()
		w.gotCredentials("api.test " + boundKey)
		w.inside("true", "--write", "~/vault").refuses("a sandbox can change")
		if !w.exists("~/vault/ran") || w.exists("~/vault/planted") {
			t.Fatal("the workspace's program ran in place of the user's")
		}
	})
}

func TestMCPBindsASecretFromItsPage(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	a := w.agent(mcpAsking)
	var page string
	a.browse = func(address string) {
		page = w.exec("curl", "-sf", address).stdout
		w.exec("curl", "-sf", "-d", url.Values{"value": {boundKey}}.Encode(), address)
	}
	a.call("request_secret", toolArgs{"name": "KEY", "host": "*.test"}).exits(1).shows("too wide")
	a.answering("open").call("request_secret", toolArgs{"name": "KEY", "host": "api.test"}).exits(0).shows("stand-in")
	if !strings.Contains(page, "They can reach api.test") {
		t.Fatalf("the page is %q", page)
	}
	a.call("request_secret", toolArgs{"name": "KEY", "host": "other.test"}).exits(0).shows("requests to api.test.")
	a.call("run", toolArgs{"command": `echo "$KEY"`, "secrets": []string{"KEY"}}).exits(0).standIn()
	w.cordon("secret", "list").shows("only to api.test\n")
}

func TestMCPLendsABoundSecret(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		w.setSecret(boundKey, "KEY", "--host", "api.test").succeeds()
		use := toolArgs{"command": `echo "$KEY"; ` + sendKey + "https://api.test/", "secrets": []string{"KEY"}}
		a := w.agent(mcpAsking)
		a.call("run", toolArgs{"command": "true", "secrets": []string{"KEY@other.test"}}).exits(1).shows("letters, digits")
		a.answering("once").call("start_job", use).exits(1).shows("for the session")
		standIn := a.answering("once").call("run", use).exits(0).standIn()
		a.wasAsked("KEY (for api.test)")
		w.gotCredentials("api.test " + boundKey)
		a.run(`echo "<$KEY>"; KEY=` + standIn + "; " + sendKey + "https://api.test/").exits(1).shows("<>")
		w.gotCredentials()
		a.answering("session").call("run", use).exits(0)
		a.call("run", use).exits(0).shows(standIn)
		w.gotCredentials("api.test "+boundKey, "api.test "+boundKey)
	})
}
