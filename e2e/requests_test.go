//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// wantReceived requires that the server has seen just these requests since the last call, as "METHOD HOST TARGET".
func (w *interceptWorld) wantReceived(want ...string) {
	w.t.Helper()
	var got []string
	for _, r := range w.received() {
		got = append(got, r.Method+" "+r.Host+" "+r.Target)
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("the server received %q, want %q", got, want)
	}
}

func TestRequestRulesLimitAHost(t *testing.T) {
	asEach(t, func(plain *world) {
		w := newInterceptWorld(plain)
		const script = `c() { curl -sS --path-as-is -o /dev/null -w '%{http_code} ' "$@"; }
			c https://api.test/v1/a?q=1; c -I http://api.test/v1/a
			c -d x https://api.test/v1/a; c -d x http://api.test/v1/a; c https://api.test/admin
			c https://api.test/v1/../admin; c --http1.1 https://api.test/v1/..%2fadmin; c 'https://api.test/v1/..;/admin'
			c -H 'X-HTTP-Method-Override: DELETE' https://api.test/v1/a; c -H 'X-Original-URL: /admin' https://api.test/v1/a`
		w.onEachRoute(func() {
			w.inside(script, "--allow-host", "api.test", "--allow-request", "get https://api.test/v1/*").
				prints("200 200 " + strings.Repeat("403 ", 8))
			w.wantReceived("GET api.test /v1/a?q=1", "HEAD api.test /v1/a")
		})
		w.inside(script, "--allow-request", "* api.test/*").prints(strings.Repeat("200 ", 10))
	})
}

func TestRequestRefusalsGiveAFixThatWorks(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		const post = "curl -sS --fail-with-body -d x https://api.test/v1/it%27s?token=1"
		flags := []string{"--net", "open", "--allow-request", "GET api.test/v1/*"}
		w.inside(post, flags...).fails().shows("api.test is limited to GET api.test/v1/*").
			shows("--allow-request 'POST api.test/v1/it%27s'").lacks("token")
		w.refusedUntilFixed(post, "refused to send POST api.test/v1/it", flags...).shows("POST api.test /v1/it")
		w.cordon(slices.Concat([]string{"learn"}, flags, []string{"-c", post})...).shows(`"POST api.test/v1/it%27s"`)

		// An open network has no way round by the address, or by another port.
		w.received()
		for _, script := range []string{
			webGet + "--resolve api.test:443:" + publicIPv4 + " https://api.test/admin",
			webGet + "-H 'Host: api.test' http://other.test/admin", webGet + "https://api.test:8443/admin",
		} {
			w.inside(script, flags...).fails()
			w.wantReceived()
			w.inside(script, "--net", "open").succeeds()
			w.received()
		}
	})
}

func TestRequestRulesInASessionAndOverMCP(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		const post = webGet + "-d x https://api.test/v1/a"
		s := w.namedSession("s")
		s.run(post, "--allow-host", "other.test").fails()
		w.cordon("session", "allow", "s", "--allow-request", "GET api.test/*").succeeds()
		job := s.detach("echo up; exec sleep infinity")
		s.run(post).fails().says("refused to send POST api.test/v1/a")
		// The running sandbox's CA covers this host, and no other.
		w.cordon("session", "allow", "s", "--allow-request", "POST api.test/v1/*").succeeds()
		s.run(post).shows("POST api.test /v1/a")
		w.cordon("session", "allow", "s", "--allow-request", "GET second.test/*").refuses("job " + job)

		a := w.agent(mcpAsking, "--allow-request", "GET api.test/*")
		a.requestSuggestedAccess(a.run(post), "once").succeeds()
		a.wasAsked("send POST api.test/v1/a")
		a.run(post).shows("POST api.test /v1/a")
		a.run(post).shows("The sandbox refused: request POST api.test/v1/a")
	})
}

func TestGitHubReadClonesAndDoesNotPush(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		const commit = "git -c user.name=n -c user.email=e@a.test commit -q --allow-empty -m "
		forge := w.path("~/forge")
		w.host("git init -q -b main ~/seed; cd ~/seed; " + commit + "first; git clone -q --bare . " + forge + "/o/r.git")
		git, err := exec.LookPath("git")
		w.must(err)
		w.setName("github.com", publicIPv4)
		w.web.Handle("github.com/", &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{
			"GIT_PROJECT_ROOT=" + forge, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=anyone",
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=safe.directory", "GIT_CONFIG_VALUE_0=*",
		}})
		const clone = `for v in 0 2; do
			git -c protocol.version=$v clone -q https://github.com/o/r.git /tmp/$v && git -C /tmp/$v log --format=%s || exit
			done; cd /tmp/2; `
		const push = clone + "git fetch -q && " + commit + "second && git push -q"
		w.refusedUntilFixed(clone, "fix: --allow-host @github:read", "-p", "ci").prints("first\nfirst\n")

		w.received()
		flags := []string{"--allow-host", "@github", "--allow-host", "@github:read"}
		w.inside(push, flags...).fails().says("remote: ").says("it starts a push")
		w.inside(webGet+"-d 0000 https://github.com/o/r.git/git-receive-pack", flags...).fails().says("403")
		if seen := fmt.Sprint(w.received()); strings.Contains(seen, "receive-pack") {
			w.t.Fatalf("a push reached the server: %s", seen)
		}
		w.refusedUntilFixed(push, "POST github.com/o/r.git/git-receive-pack", flags...)
		w.host("git -C " + forge + "/o/r.git log --format=%s").prints("second\nfirst\n")
	})
}

func TestToolGoFollowsItsProxysRedirectUnderCI(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		const storage = "storage.googleapis.com"
		w.setName("proxy.golang.org", publicIPv4)
		w.setName(storage, publicIPv4)
		for name, bucket := range map[string]string{"large": "proxy-golang-org-prod", "stray": "anybodys"} {
			module := "example.test/" + name
			release := "proxy.golang.org/" + module + "/@v/v1.0.0"
			w.serveText(release+".info", "application/json", `{"Version": "v1.0.0"}`)
			w.serveText(release+".mod", "text/plain", "module "+module+"\n")
			w.web.Handle(release+".zip", http.RedirectHandler("https://"+storage+"/"+bucket+"/a.zip?Signature=a%2Fb", http.StatusFound))
			w.serveZip(storage+"/"+bucket+"/a.zip", module+"@v1.0.0/go.mod", "module "+module+"\n")
		}
		const download = "GOPROXY=https://proxy.golang.org GOSUMDB=off GOFLAGS=-modcacherw go mod download -json example.test/"
		w.inside(download+"large@v1.0.0", "-p", "ci").succeeds().shows(`"Zip"`)
		w.refusedUntilFixed(download+"stray@v1.0.0", "GET "+storage+"/anybodys/a.zip", "-p", "ci").shows(`"Zip"`)

		const upload = webGet + "-X PUT -d x https://" + storage + "/proxy-golang-org-prod/b"
		w.received()
		w.inside(upload, "-p", "ci").fails().says("403")
		w.wantReceived()
		w.inside(upload, "-p", "ci", "--allow-host", storage).succeeds()
	})
}

func TestToolNpmInstallsAScopedPackageUnderARule(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		w.setName("registry.npmjs.org", publicIPv4)
		archives := &packageRegistry{w: w.world}
		w.web.HandleFunc("registry.npmjs.org/", func(out http.ResponseWriter, r *http.Request) {
			name, _, isArchive := strings.Cut(r.URL.Path[1:], "/-/")
			release := fmt.Sprintf(`"name": %q, "version": "1.0.0"`, name)
			if isArchive {
				_, _ = io.WriteString(out, archives.gzip(archives.tar(fileSet{"package/package.json": "{" + release + "}"})))
				return
			}
			_, _ = fmt.Fprintf(out, `{"name": %q, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
				{%s, "dist": {"tarball": "https://registry.npmjs.org/%[1]s/-/a-1.0.0.tgz"}}}}`, name, release)
		})
		w.write("package.json", "{}")
		const install = "npm install --no-audit --no-fund --no-update-notifier "
		rule := []string{"--allow-request", "GET @npm/@mine/*"}
		w.inside(install+"@mine/a && ls node_modules/@mine", rule...).succeeds().shows("\na\n")
		w.wantReceived("GET registry.npmjs.org /@mine%2fa", "GET registry.npmjs.org /@mine/a/-/a-1.0.0.tgz")
		w.inside(install+"@theirs/a", rule...).fails().says("--allow-request 'GET registry.npmjs.org/@theirs%2Fa'")
		w.wantReceived()
	})
}
