//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	loginFile  = "~/.fake/auth.json"
	fakeLogins = `"logins": [{
	  "name": "fake", "path": "~/.fake/auth.json", "command": "fake-agent login",
	  "access": "oauth.access", "refresh": "oauth.refresh", "expires": "oauth.expires", "keep": ["oauth.plan"],
	  "requests": ["GET,POST api.test/v1/*"], "url": "https://second.test/token", "clientId": "fake-client",
	  "locks": ["$DIR/refresh.lock/"],
	}]`
	// loginShell is what the fake agent does with its login. Every real token has "real" in it.
	loginShell = `token() { jq -r .oauth.$1 ~/.fake/auth.json; }
		call() { curl -sS -H "Authorization: Bearer $(token access)" "$@"; }
		use() { call https://api.test/v1/model; }
		renew() { curl -sS https://second.test/token -d grant_type=refresh_token -d refresh_token=$(token refresh) "$@"; echo; }
		`
)

// loginWorld has the fake agent, and a server at which each refresh token is good once and only the newest access token works.
type loginWorld struct {
	*interceptWorld
	lock sync.Mutex
	// generation numbers the tokens that are valid. refreshes has the form of each request for new ones.
	generation int
	refreshes  []string
	// hold, if set, is called when the tokens have been rotated, before the answer.
	hold func()
}

// Each is longer than the one before.
func loginToken(kind string, generation int) string {
	return fmt.Sprintf("sk-ant-oat01-real-%s-%d-Zq81Lm0RtY7uVb3N%s", kind, generation, strings.Repeat("x", generation))
}

func newLoginWorld(plain *world) *loginWorld {
	w := &loginWorld{interceptWorld: newInterceptWorld(plain)}
	w.installFakeAgent(fakeLogins)
	w.web.HandleFunc("POST second.test/token", w.serveToken)
	w.web.HandleFunc("api.test/v1/", func(out http.ResponseWriter, r *http.Request) {
		w.lock.Lock()
		defer w.lock.Unlock()
		switch {
		case r.Header.Get("Authorization") != "Bearer "+loginToken("access", w.generation) || r.URL.Path == "/v1/refuse":
			http.Error(out, "unauthorized", http.StatusUnauthorized)
		case r.URL.Path == "/v1/echo":
			_, _ = fmt.Fprintln(out, "echo", loginToken("access", 0), r.Header.Get("Authorization"))
		default:
			_, _ = fmt.Fprintln(out, "served", w.generation)
		}
	})
	return w
}

func withLogin(t *testing.T) *loginWorld {
	t.Parallel()
	return newLoginWorld(newWorld(t, userID))
}

func (w *loginWorld) serveToken(out http.ResponseWriter, r *http.Request) {
	_ = r.ParseForm()
	w.lock.Lock()
	w.refreshes = append(w.refreshes, r.PostForm.Encode())
	valid, hold := r.PostForm.Get("refresh_token") == loginToken("refresh", w.generation), w.hold
	if valid {
		w.generation++
	}
	generation := w.generation
	w.lock.Unlock()
	if !valid {
		http.Error(out, `{"error": "invalid_grant"}`, http.StatusBadRequest)
		return
	}
	if hold != nil {
		hold()
	}
	_, _ = fmt.Fprintf(out, `{"access_token": %q, "refresh_token": %q, "expires_in": 3600}`,
		loginToken("access", generation), loginToken("refresh", generation))
}

func loginText(generation int, expires int64) string {
	return fmt.Sprintf("{\n  \"oauth\": {\"access\": %q, \"refresh\": %q, \"expires\": %d, \"plan\": \"max\"},\n"+
		"  \"mcp\": {\"token\": \"real-other\", \"big\": 12345678901234567890}\n}\n",
		loginToken("access", generation), loginToken("refresh", generation), expires)
}

// logIn makes those tokens the valid ones, and saves them as the user's agent would.
func (w *loginWorld) logIn(generation int, left time.Duration) {
	w.t.Helper()
	w.lock.Lock()
	w.generation = generation
	w.lock.Unlock()
	w.write(loginFile, loginText(generation, time.Now().Add(left).UnixMilli()))
}

// saved requires that the host's file has those tokens and a later expiry, and is otherwise as it was.
func (w *loginWorld) saved(generation int) {
	w.t.Helper()
	var file struct{ OAuth struct{ Expires int64 } }
	text := w.read(loginFile)
	w.must(json.Unmarshal([]byte(text), &file))
	if text != loginText(generation, file.OAuth.Expires) || file.OAuth.Expires < time.Now().UnixMilli() {
		w.t.Fatalf("after %d refreshes the host has %s", generation, text)
	}
	w.host("ls -A ~/.fake").prints("auth.json\n")
}

// refreshed requires that the server has had cordon's request for each of those tokens since the last call, and no other.
func (w *loginWorld) refreshed(generations ...int) {
	w.t.Helper()
	w.lock.Lock()
	defer w.lock.Unlock()
	var want []string
	for _, generation := range generations {
		want = append(want, "client_id=fake-client&grant_type=refresh_token&refresh_token="+loginToken("refresh", generation))
	}
	if !slices.Equal(w.refreshes, want) {
		w.t.Fatalf("the token server got %q, not %q", w.refreshes, want)
	}
	w.refreshes = nil
}

func (w *loginWorld) agent(script string, flags ...string) outcome {
	w.t.Helper()
	return w.fakeAgent(loginShell+script, flags...).lacks("real")
}

func TestLoginIsLentAndRefreshedOutside(t *testing.T) {
	asEachAndInDocker(t, func(plain *world) {
		w := newLoginWorld(plain)
		w.logIn(0, time.Hour)
		w.must(os.Chmod(w.path(loginFile), 0o640))
		w.agent(`use; renew | jq -r .token_type; jq -c '[keys, .oauth.plan, .oauth.access[:13]]' ~/.fake/auth.json; env >&2`).
			succeeds().prints("served 0\nBearer\n[[\"oauth\"],\"max\",\"sk-ant-oat01-\"]\n")
		w.refreshed()
		if got := w.listedAgent("fake").Credential; got.Kind != "login" || got.Name != w.path(loginFile) {
			t.Errorf("cordon agent list says %+v", got)
		}

		// An agent that knows nothing of expiry, and then one that asks, and tries to steer the request.
		w.logIn(0, -time.Minute)
		w.agent("use").succeeds().prints("served 1\n")
		w.saved(1)
		w.logIn(1, time.Minute)
		w.agent(`answer=$(renew -d scope=admin -d audience=other -d client_id=other -d client_secret=x)
			echo "$answer" | jq '{oauth: {access: .access_token}}' >~/.fake/auth.json; echo "$answer"; use`, "--log", w.path("~/log")).
			succeeds().shows(`"expires_in":3`).shows("served 2")
		w.refreshed(0, 1)
		w.saved(2)
		w.host("stat -c '%a %u' " + loginFile + "; grep -c login:fake ~/log; grep -rl real- ~/log ~/.local/state || true").
			prints("640 " + strconv.Itoa(w.uid) + "\n3\n")
	})
}

func TestLoginServesOnlyItsRequests(t *testing.T) {
	w := withLogin(t)
	w.logIn(0, time.Hour)
	w.agent("curl -sS -d data https://api.test/upload; curl -sS https://second.test/other").
		shows("refused POST api.test/upload").shows("refused GET second.test/other")
	w.agent(`call -d name=mine https://api.test/create_api_key; call -d token=$(token refresh) https://second.test/revoke
		call https://api.test/v1/../create_api_key --path-as-is; call https://other.test/v1/model; call http://api.test/v1/model
		curl -sS -H "X-Note: $(token access)" -d "$(token refresh)" https://api.test/v1/model
		curl -sS https://second.test/token -d grant_type=authorization_code -d code=c -d client_id=fake-client; false`,
		"--allow-host", "other.test", "--allow-request", "* api.test/*", "--allow-request", "* second.test/*").
		shows("refused POST api.test/create_api_key: the login fake is not lent").shows("refused POST second.test/revoke").
		says(`"requests": ["POST api.test/create_api_key"]`).says("fix: log in outside the sandbox: fake-agent login")
	seen := w.received()
	if len(seen) != 3 || strings.Contains(fmt.Sprint(seen), "real") {
		t.Fatalf("the servers got %v", seen)
	}

	// As the control, a profile may add a request, and another client may use the endpoint.
	w.installFakeAgent(strings.TrimSuffix(fakeLogins, "]") + `, {"name": "fake", "requests": ["POST api.test/create_api_key"]}]`)
	w.agent(`call -d name=mine https://api.test/create_api_key; curl -sS https://second.test/token -d client_id=other`).
		shows("POST api.test /create_api_key").shows("invalid_grant")
	if got := w.received()[0].Header.Get("Authorization"); got != "Bearer "+loginToken("access", 0) {
		t.Errorf("the added request had %q", got)
	}

	// A 401 is a cause to refresh, but only a few times. Nor does the agent's own file change the host's.
	w.refreshes = nil
	w.agent(`for i in 1 2 3 4 5; do call https://api.test/v1/refuse; renew; done; call https://api.test/v1/echo
		echo '{"oauth": {"access": "mine", "refresh": "mine"}}' >~/.fake/auth.json`).succeeds().shows("echo sk-ant-oat01-")
	w.refreshed(0, 1, 2)
	w.saved(3)

	w.host("mkdir ~/ws/moved && cp ~/.fake/auth.json ~/ws/moved && cp -r ~/.fake ~/moved").succeeds()
	w.env = append(w.env, "FAKE_HOME="+w.path("~/moved"))
	w.write("~/moved/auth.json", loginText(3, 0))
	w.agent("cat ~/moved/auth.json; use; cat ~/moved/auth.json", "--read", w.path("~/moved")).shows("served 4")
	w.env = append(w.env, "FAKE_HOME="+w.path("moved"))
	w.agent("use").refuses("the sandbox could replace the login")
}

func TestLoginIsSharedByTwoAgentsAndTheHost(t *testing.T) {
	w := withLogin(t)
	w.logIn(0, -time.Minute)
	w.host("mkdir ~/other").succeeds()
	// The user's own agent is in the middle of a refresh, which takes it to the next tokens.
	w.mkdir("~/.fake/refresh.lock")
	start := func(flags ...string) (p *process, proceed func()) {
		script := loginShell + "echo waiting; while read -r _; do use; done"
		cmd := w.command(append([]string{"cordon"}, fakeAgentArgs(script, flags...)...)...)
		stdin, err := cmd.StdinPipe()
		w.must(err)
		t.Cleanup(func() { _ = stdin.Close() })
		p = w.start(cmd)
		p.await("waiting")
		return p, func() { _, _ = io.WriteString(stdin, "\n") }
	}
	first, proceedFirst := start()
	second, proceedSecond := start()
	third, proceedThird := start("-w", w.path("~/other"))
	all := func(between func(), want string) {
		t.Helper()
		proceedFirst()
		proceedSecond()
		proceedThird()
		between()
		for _, p := range []*process{first, second, third} {
			p.await(want)
		}
	}
	all(func() {
		w.eventually(func() bool { return w.refreshers() == 3 }, func() string { return "not all three wait for the lock" })
		w.logIn(1, time.Hour)
		w.must(os.Remove(w.path("~/.fake/refresh.lock")))
	}, "waiting\nserved 1\n")
	w.refreshed()

	w.logIn(1, -time.Minute)
	all(func() {}, "served 1\nserved 2\n")
	w.refreshed(1)
	w.saved(2)

	w.must(os.Remove(w.path(loginFile)))
	all(func() {}, "served 2\ncordon: GET api.test/v1/model failed: there is no login in")
	w.logIn(7, time.Hour)
	all(func() {}, "served 7\n")
}

// refreshers counts the processes that are refreshing this world's login.
func (w *loginWorld) refreshers() int {
	count := 0
	processes, err := os.ReadDir("/proc")
	w.must(err)
	for _, p := range processes {
		line, _ := os.ReadFile("/proc/" + p.Name() + "/cmdline")
		if !strings.HasPrefix(string(line), "cordon-proxy\x00refresh") {
			continue
		}
		fds, _ := os.ReadDir("/proc/" + p.Name() + "/fd")
		if slices.ContainsFunc(fds, func(fd os.DirEntry) bool {
			target, _ := os.Readlink("/proc/" + p.Name() + "/fd/" + fd.Name())
			return target == w.path("~/.fake")
		}) {
			count++
		}
	}
	return count
}

func TestLoginIsSavedWhenTheRunEndsInARefresh(t *testing.T) {
	w := withLogin(t)
	for generation, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		w.logIn(generation, -time.Minute)
		rotated, answer := make(chan struct{}), make(chan struct{})
		w.lock.Lock()
		w.hold = func() {
			close(rotated)
			<-answer
		}
		w.lock.Unlock()
		script := loginShell + "trap 'echo ended; exit 3' TERM; renew & wait"
		p := w.start(w.command(append([]string{"cordon"}, fakeAgentArgs(script)...)...))
		select {
		case <-rotated:
		case <-time.After(waitTimeout):
			t.Fatalf("no refresh came: %s", &p.stderr)
		}
		w.must(p.Process.Signal(signal))
		if signal == syscall.SIGKILL {
			p.wait()
			close(answer)
			w.eventually(func() bool { return w.refreshers() == 0 }, func() string { return "the refresh does not end" })
		} else {
			p.await("ended")
			close(answer)
			p.wait().exits(3)
		}
		w.saved(generation + 1)
	}
	w.agent("use").succeeds().prints("served 2\n")
}

func TestLoginThatIsOfNoUseGetsOneMessage(t *testing.T) {
	w := withLogin(t)
	const fix = "fix: log in outside the sandbox: fake-agent login"
	w.agent("use").refuses("fake has no login in " + w.path(loginFile)).says(fix)
	w.write(loginFile, loginText(0, 0)[:60])
	w.agent("use").refuses("it is not a JSON object").says(fix)

	w.logIn(0, -time.Minute)
	w.generation = 5 // the user has ended that login on the web
	ran := w.agent("use; renew; call https://api.test/v1/other; false").shows("answered 400 (invalid_grant)").says(fix)
	ran.check(strings.Count(ran.stderr, "\n") == 2, "one cause and one fix")
	w.refreshed(0)

	// The refresh is made as the sandbox's own connections are.
	w.logIn(0, -time.Minute)
	w.agent("use", "--deny-host", "second.test").says("cannot refresh the login").says("may not reach second.test:443")
	w.setName("second.test", lanIPv4)
	w.agent("use").says("may not reach second.test:443")
	w.installFakeAgent(strings.Replace(fakeLogins, "second.test", "untrusted.test", 1))
	w.agent("use").says("certificate is not trusted")
	w.installFakeAgent(fakeLogins)
	w.must(os.Chmod(w.path("~/.fake"), 0o500))
	w.agent("use").says("new tokens could not be saved")
	w.must(os.Chmod(w.path("~/.fake"), 0o700))
	w.refreshed()
	var asked []string
	w.serveCompanyProxy(&asked)
	w.env = append(w.env, "HTTPS_PROXY=http://me:hunter%2F2@"+companyAddress)
	w.agent("use").succeeds().prints("served 1\n")
	w.expect(&asked, "second.test", true)
}

func TestLoginBehindALinkOrAMountPoint(t *testing.T) {
	w := withLogin(t)
	w.logIn(0, -time.Minute)
	w.host("mkdir ~/dotfiles && mv ~/.fake/auth.json ~/dotfiles && ln -s ../dotfiles/auth.json ~/.fake").succeeds()
	w.agent("use").succeeds().prints("served 1\n")
	w.saved(1)
	w.host("test -L " + loginFile + " && ls -A ~/dotfiles").prints("auth.json\n")

	w.logIn(1, -time.Minute)
	file := w.path("~/dotfiles/auth.json")
	w.must(unix.Mount(file, file, "", unix.MS_BIND, ""))
	defer func() { w.must(unix.Unmount(file, unix.MNT_DETACH)) }()
	w.agent("use").succeeds().prints("served 2\n")
	w.saved(2)
}

func TestLoginInASessionAndInAVariable(t *testing.T) {
	w := withLogin(t)
	w.installFakeAgent(strings.TrimSuffix(fakeLogins, "]") + `, {
	  "name": "console", "fallback": true, "path": "~/.fake/state.json", "from": "~/.fake.json", "access": "key",
	  "variable": "KEY", "env": ["MODE=console"], "requests": ["GET api.test/v1/*"],
	}]`)
	w.write("~/.fake.json", `{"key": "`+loginToken("access", 0)+`"}`)
	const script = `echo "mode $MODE"; curl -sS -H "Authorization: Bearer $KEY" https://api.test/v1/model; env >&2`
	w.agent(script).succeeds().prints("mode console\nserved 0\n")

	w.logIn(0, -time.Minute)
	t.Cleanup(func() { w.cordon("session", "stop", "s") })
	w.agent(script+"; use", "--session", "s").succeeds().prints("mode \nunauthorized\nserved 1\n")
	w.agent("use", "--session", "s").succeeds().prints("served 1\n")
	w.agent("use", "--session", "s", "--no-key").refuses("lent login: fake")
}

func TestLoginGivesWayToAKey(t *testing.T) {
	w := withLogin(t)
	w.installFakeAgent(fakeLogins + `, "keys": [{"name": "KEY", "hosts": ["api.test"]}]`)
	w.logIn(0, time.Hour)
	_, finish := w.startFakeAgent(loginShell+"true", "use")
	w.env = append(w.env, "KEY="+boundKey)
	w.agent("use").prints("unauthorized\n")
	finish().succeeds().shows("served 0")
	w.agent("ls ~/.fake | grep auth; curl -sS https://second.test/token -d client_id=fake-client", "--allow-host", "second.test").
		lacks("auth.json").shows("a login that is made inside would leave its tokens in the sandbox")
}
