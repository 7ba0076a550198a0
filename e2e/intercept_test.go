//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
)

var onlyIn = []string{"--allow-request", "GET api.test/in"}

// companionOf returns the cordon-proxy below a process.
func (w *world) companionOf(pid int) int {
	w.t.Helper()
	for _, below := range descendantsOf(pid) {
		if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", below)); string(name) == "cordon-proxy\n" {
			return below
		}
	}
	w.t.Fatalf("process %d has no cordon-proxy", pid)
	return 0
}

func TestInterceptedConnectionsOnEachRoute(t *testing.T) {
	asEach(t, func(plain *world) {
		w := newInterceptWorld(plain)
		w.onEachRoute(func() {
			// The second of two plain requests must not ride on the first one's connection to the proxy.
			w.inside(`curl -sS --http1.1 https://http1.test/in; curl -sS https://api.test/in http://api.test/in http://other.test/out
				curl -sS -x "$ALL_PROXY" https://api.test/in
				`+webGet+`http://api.test/out || `+webGet+`https://api.test/out`, append([]string{"--allow-host", "other.test", "--allow-request", "GET http1.test/in"}, onlyIn...)...).
				fails().prints("GET http1.test /in HTTP/1.1\nGET api.test /in HTTP/2.0\nGET api.test /in HTTP/1.1\n" +
				"GET other.test /out HTTP/1.1\nGET api.test /in HTTP/2.0\n").
				says("cordon: refused to send GET api.test/out").says("cordon: fix: --allow-request 'GET api.test/out'")
			if seen := w.received(); len(seen) != 5 {
				w.t.Fatalf("the server saw %v", seen)
			}
		})
	})
}

// A host with request rules is not reached by its address, with its name in the TLS hello or in Host.
func TestInterceptedNameIsNotReachedByItsAddress(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		script := fmt.Sprintf(`for name in other.test api.test; do
			curl -sS --connect-to ::%[1]s: https://$name/out; curl -fsS -H "Host: $name" http://%[1]s/out; done`, publicIPv4)
		w.onEachRoute(func() {
			w.inside(script, append([]string{"--net", "open"}, onlyIn...)...).fails().says("refused to connect to api.test:443")
			if seen := w.received(); len(seen) != 2 || seen[0].Host != "other.test" || seen[1].Host != "other.test" {
				w.t.Fatalf("the server saw %v", seen)
			}
		})
	})
}

func TestInterceptedConnectionsGoThroughTheCompanyProxy(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		var asked []string
		w.serveCompanyProxy(&asked)
		w.env = append(w.env, "ALL_PROXY=http://me:hunter%2F2@"+companyAddress)
		w.onEachRoute(func() {
			w.inside(webGet+"https://intranet.test/in http://intranet.test/in http://intranet.test/out", "--allow-request", "GET intranet.test/in").
				fails().prints("GET intranet.test /in HTTP/2.0\nproxied http://intranet.test/in\n").says("refused to send GET intranet.test/out")
			w.expect(&w.queries, "", false)
			w.expect(&asked, "intranet.test:443", true)
		})
	})
}

func TestInterceptedServerIsVerifiedAndGuarded(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		w.inside(webGet+"-k https://untrusted.test/ || "+webGet+"https://lan.test/",
			"--allow-request", "GET untrusted.test/", "--allow-request", "GET lan.test/").fails().
			says("the server's certificate is not trusted").says("fix: add the server's CA").says("a private address")

		// Neither a file that the command could write counts, nor a link there, nor one that an earlier command could.
		plain, ca := w.env, w.read(companyCAFile)
		w.write("ca.pem", ca)
		w.write("~/earlier/ca.pem", ca)
		w.must(os.Symlink(companyCAFile, w.path("link.pem")))
		w.inside("true", "--write", w.path("~/earlier")).succeeds()
		w.env = slices.Concat(plain, []string{"SSL_CERT_FILE=" + w.path("ca.pem"), "SSL_CERT_DIR=" + w.path("~/earlier"), "CURL_CA_BUNDLE=link.pem"})
		w.inside(webGet+"-k https://api.test/in", onlyIn...).fails().says("cordon does not trust " + w.path("ca.pem"))
		if seen := w.received(); len(seen) > 0 {
			w.t.Fatalf("the server saw %v", seen)
		}

		w.write("~/company/ca.pem", ca)
		w.mkdir("~/certs")
		w.must(os.Symlink(w.path("~/company/ca.pem"), w.path("~/certs/0123abcd.0")))
		for _, variable := range []string{"NODE_EXTRA_CA_CERTS=" + w.path("~/company/ca.pem"), "SSL_CERT_DIR=" + w.path("~/certs")} {
			w.env = slices.Concat(plain, []string{"SSL_CERT_FILE=", variable})
			w.inside(webGet+"https://api.test/in", onlyIn...).succeeds()
		}
	})
}

func TestCompanionIsConfinedAndItsDeathClosesItsHosts(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		p, resume := w.startWaiting(webGet+"https://api.test/in; read _; "+webGet+"https://other.test/out && "+webGet+"https://api.test/in",
			append(allowHosts("other.test"), onlyIn...)...)
		p.await("GET api.test /in")
		pid := w.companionOf(p.Process.Pid)
		proc := fmt.Sprint("/proc/", pid)
		status, limits := w.read(proc+"/status"), strings.Join(strings.Fields(w.read(proc+"/limits")), " ")
		if !strings.Contains(status, "NoNewPrivs:\t1") || !strings.Contains(status, "Seccomp:\t2") ||
			!strings.Contains(limits, "core file size 0 0") || w.read(proc+"/environ") != "" {
			w.t.Fatalf("the companion has %s%s", status, limits)
		}
		w.exec("cat", "/proc/self/maps", proc+"/maps").fails().shows("[stack]").says("Permission denied")

		w.must(syscall.Kill(pid, syscall.SIGKILL))
		resume()
		p.wait().fails().shows("GET other.test /out").says("cordon-proxy was ended by SIGKILL").says("fix: run the command again")
		if seen := w.received(); len(seen) != 2 {
			w.t.Fatalf("the server saw %v", seen)
		}
	})
}

func TestCompanionEndsWithTheSupervisor(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		for _, killed := range []bool{false, true} {
			p, resume := w.startWaiting("echo up; read _", onlyIn...)
			p.await("up")
			all := descendantsOf(p.Process.Pid)
			// Stopped, it cannot end by seeing its socket close.
			w.must(syscall.Kill(w.companionOf(p.Process.Pid), syscall.SIGSTOP))
			if killed {
				w.must(p.Process.Kill())
			} else {
				resume()
			}
			p.wait()
			w.awaitEndOf(all)
		}
	})
}

func TestCompanionOutlastsTheTerminalsKeys(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		w.write("job", `trap 'echo caught' INT; echo ready; until read -r line; do :; done; `+webGet+`https://api.test/in`)
		c := w.atPrompt()
		c.enter("cordon --allow-request 'GET api.test/in' -- sh job </dev/tty | (trap '' INT; cat)").expect("ready")
		c.press(ctrlC).expect("caught")
		c.press(ctrlZ).expect("Stopped", outerPrompt)
		c.enter("fg").expect("job")
		c.enter("more").expect("GET api.test /in HTTP/2.0")
		c.status(0)
	})
}

func TestWithoutTheCompanionOnlyRedirectRulesRun(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		w.mkdir(w.dir + "/alone")
		alone := w.dir + "/alone/cordon"
		w.must(os.Link(bin+"/cordon", alone))
		w.setName("storage.googleapis.com", publicIPv4)
		w.setName("proxy.golang.org", publicIPv4)
		const download = webGet + "https://proxy.golang.org/a https://storage.googleapis.com/proxy-golang-org-prod/a"
		w.inside(download, "-p", "ci").succeeds().shows("GET storage.googleapis.com")
		w.exec(alone, "-p", "ci", "-c", download).fails().prints("GET proxy.golang.org /a HTTP/2.0\n").
			says("needs cordon-proxy").says("/cmd/cordon-proxy@")
		ruled := slices.Concat([]string{alone}, onlyIn, []string{"-c", "echo ran"})
		w.exec(ruled...).refuses("needs cordon-proxy").prints("")
		w.exec(alone, "doctor").shows("needs cordon-proxy")

		w.writeProgram(alone+"-proxy", "#!/bin/sh\nexec "+bin+"/cordon-proxy http 0\n")
		w.exec(ruled...).refuses("from another release").prints("")
	})
}

func TestSessionReplacesADeadCompanion(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		s := w.namedSession("keys")
		s.run(webGet+"https://api.test/in https://api.test/out", onlyIn...).fails().shows("GET api.test /in").
			says("refused to send GET api.test/out")
		job := s.detach("echo up; exec sleep 999")
		w.cordon("session", "allow", s.name, "--allow-request", "GET api.test/out").succeeds()
		s.run(webGet + "https://api.test/out").succeeds()

		w.must(syscall.Kill(w.companionOf(s.info().Pid), syscall.SIGKILL))
		s.run(webGet + "https://api.test/in").fails().says("once its jobs have ended")
		w.cordon("job", "stop", job).succeeds()
		s.run(webGet + "https://api.test/in").succeeds()

		all := descendantsOf(s.info().Pid)
		w.cordon("session", "stop", s.name).succeeds()
		w.awaitEndOf(all)
	})
}

func TestOCIEngineInterceptsToo(t *testing.T) {
	intercepting(t, func(w *interceptWorld) {
		w.inside(webGet+"https://api.test/in https://api.test/out", append([]string{"--engine", "runc"}, onlyIn...)...).
			fails().prints("GET api.test /in HTTP/2.0\n").says("refused to send GET api.test/out")
	})
}
