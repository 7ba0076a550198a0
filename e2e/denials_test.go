//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/fault"
)

// denied requires that a script meets exactly one denial, and returns it.
func (w *world) denied(kind, target, script string, flags ...string) (reportedDenial, outcome) {
	w.t.Helper()
	r, o := w.reported(script, flags...)
	o.check(len(r.Denials) == 1, "one denial")
	d := r.Denials[0]
	o.check(d.Kind == kind && d.Target == target && d.Count > 0 && d.Rule != "", "a denial of "+kind+" "+target)
	return d, o
}

// deniedUntilPasted also pastes the fix into a shell line, where it must let the script through.
func (w *world) deniedUntilPasted(kind, target, script string, flags ...string) string {
	w.t.Helper()
	d, o := w.denied(kind, target, script, flags...)
	o.check(d.Fix != "", "a fix")
	line := "cordon run --json"
	for _, flag := range flags {
		line += " " + fault.ShellWord(flag)
	}
	w.host(d.First)
	o = w.exec("bash", "-c", line+" "+d.Fix+" -c "+fault.ShellWord(script)).succeeds()
	o.check(len(o.decodeResult(o.stdout).Denials) == 0, "no denial")
	return d.Fix
}

func TestWriteDenialsAndTheirFixes(t *testing.T) {
	asEach(t, func(w *world) {
		w.host("mkdir ../lib ../lib/d ../data .vscode; cd ../lib; touch a b c e f ../ws/.envrc ../data/x; ln -s ../lib/f ../ws/link")
		w.write("~/showing.json", `{"extends": "workspace-write", "filesystem": {"read": ["~/lib"]}}`)
		for _, test := range []struct{ script, target, grant string }{
			{"echo >>../lib/a", "~/lib/a", "~/lib/a"},
			{"echo >link", "~/lib/f", "~/lib/f"},
			{"chmod 600 ~/lib/a", "~/lib/a", "~/lib/a"},
			{"cd ../lib/d; echo >../new", "~/lib/new", "~/lib"},
			{"mkdir -p ../lib/x/y", "~/lib/x", "~/lib"},
			{"ln -s a ../lib/l", "~/lib/l", "~/lib"},
			{"rm -f ../lib/b", "~/lib/b", "~/lib"},
			{"rmdir ../lib/d", "~/lib/d", "~/lib"},
			{"probe own-socket ../lib/s", "~/lib/s", "~/lib"},
			{"echo >.envrc", ".envrc", ".envrc"},
			{"rm -f .envrc", ".envrc", ".envrc"},
			{"echo >.vscode/tasks.json", ".vscode/tasks.json", ".vscode"},
			{"echo >.mcp.json", ".mcp.json", ".mcp.json"},
		} {
			fix := w.deniedUntilPasted("write", w.path(test.target), test.script, "-p", "../showing.json")
			if fix != "--write "+w.path(test.grant) {
				w.t.Errorf("%s: the fix is %s", test.script, fix)
			}
		}
		w.deniedUntilPasted("write", w.path("~/lib/.envrc"), "echo >../lib/.envrc")
		w.deniedUntilPasted("write", w.path("~/.bash_aliases"), "echo >~/.bash_aliases")
		w.deniedUntilPasted("write", w.path("~/lib/a"), "echo >>~/lib/a")
		w.deniedUntilPasted("write", w.path("~/lib/c"), "rm ~/lib/c && touch ~/lib/c")
		w.deniedUntilPasted("write", w.path("new"), "echo >new", "-p", "read-only")
		w.deniedUntilPasted("write", "/mnt/x", "echo >/mnt/x", "--mount", "../data:/mnt")

		r, o := w.reported("probe rename-only ../lib/c ../lib/e; for i in 1 2 3; do true >../lib/a; done", "-p", "../showing.json")
		o.check(len(r.Denials) == 3 && r.Denials[1].Target == w.path("~/lib/e") && r.Denials[2].Count == 3,
			"both names of the rename, and a count")
	})
}

func TestDenialsThatNoFlagLifts(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("a", "")
		for _, test := range [][]string{
			{"write", w.path("a"), "echo >a", "--protect", "a"},
			{"read", w.path("a"), "cat a", "--hide", "a", "--explain"},
			{"write", "/new", "echo >/new"},
			{"syscall", "chroot", "chroot / true || false"},
		} {
			d, o := w.denied(test[0], test[1], test[2], test[3:]...)
			o.fails().check(d.Fix == "", "no fix")
		}
		if w.uid != 0 {
			d, o := w.denied("write", "/etc/group", "true >>/etc/group")
			o.check(d.Fix == "" && strings.Contains(d.Rule, "own permissions"), "no fix")
		}
	})
}

func TestGitDenialsAndTheirFixes(t *testing.T) {
	asEach(t, func(w *world) {
		r, o := w.reported("git init -q && touch a && git add a && git commit -qm a")
		o.exits(0).check(len(r.Denials) == 0, "a new repository allowed")
		w.host("mkdir -p .git/hooks; echo b >a")
		for _, test := range []struct{ script, target, fix string }{
			{"git commit -qam b", ".git/index.lock", "--git commit"},
			{"git config user.name c", ".git/config.lock", "--git commit"},
			{"echo >.git/hooks/x", ".git/hooks/x", "--git write"},
		} {
			if fix := w.deniedUntilPasted("write", w.path(test.target), test.script); fix != test.fix {
				w.t.Errorf("%s: the fix is %s", test.script, fix)
			}
		}
		w.deniedUntilPasted("write", w.path(".git/config"), "git config a.b d", "--git", "commit")
	})
}

func TestReadDenialsAndTheirFixes(t *testing.T) {
	asEach(t, func(w *world) {
		temp, err := os.MkdirTemp("/tmp", "cordon-e2e-")
		w.must(err, os.Chown(temp, w.uid, w.uid))
		w.t.Cleanup(func() { w.must(os.RemoveAll(temp)) })
		w.write(temp+"/a", "a")
		w.write("~/notes/a", "a")
		w.write("~/hiding.json", `{"extends": "workspace-write", "filesystem": {"hide": ["~/notes"]}}`)
		w.writeProgram("~/tools/run", "#!/bin/sh\n")
		w.deniedUntilPasted("read", temp+"/a", "cat "+temp+"/a", "--explain")
		w.deniedUntilPasted("write", temp+"/b", "echo >"+temp+"/b")
		w.deniedUntilPasted("read", w.path("~/notes/a"), "cat ../notes/a", "--explain", "-p", "../hiding.json")
		w.deniedUntilPasted("read", w.path("~/notes/a"), "cat ../notes/a", "--explain", "-p", "contained")
		w.deniedUntilPasted("read", w.path("~/tools/run"), "~/tools/run", "--explain", "-p", "contained")

		w.write("reader", "cat "+temp+"/a")
		r, o := w.reported("sh reader")
		o.fails().check(len(r.Denials) == 0, "reads unwatched without --explain")
		w.inside("cat "+temp+"/a "+temp+"/a", "--explain").fails().
			says("cordon: denied read " + temp +
				"/a (2 times): private /tmp (built in)\ncordon: fix: --read " + temp + "/a\n")
	})
}

func TestCredentialsAreNamedWithoutAFix(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/.ssh/id", fakeCredential)
		w.hostSocket("~/.gnupg/agent")
		for _, test := range [][3]string{
			{"read", "~/.ssh/id", "cat ~/.ssh/id"},
			{"read", "~/.ssh/id", "ln -s ~/.ssh/id /tmp/key; cat /tmp/key"},
			{"write", "~/.ssh/authorized_keys", "echo >>~/.ssh/authorized_keys"},
			{"socket", "~/.gnupg/agent", "probe reach-socket ~/.gnupg/agent"},
		} {
			d, o := w.denied(test[0], w.path(test[1]), test[2], "--explain")
			o.fails().lacks("expose").lacks("cordon: fix").lacks(fakeCredential).
				check(d.Fix == "" && strings.HasPrefix(d.Rule, "hidden credential "), "a credential")
		}
	})
}

func TestSocketDenialsAndTheirFixes(t *testing.T) {
	asEach(t, func(w *world) {
		for _, name := range []string{"~/daemon/s", "s", fmt.Sprint("/run/report-", w.uid, "/s")} {
			socket := w.hostSocket(name)
			w.deniedUntilPasted("socket", socket, "probe own-socket own-$$-$(date +%N) && probe reach-socket "+socket)
		}
		w.must(os.RemoveAll(fmt.Sprint("/run/report-", w.uid)))
	})
}

func TestSyscallAndLimitDenialsAndTheirFixes(t *testing.T) {
	asEach(t, func(w *world) {
		w.deniedUntilPasted("syscall", "unshare(CLONE_NEWUSER)", "unshare -U true")
		w.deniedUntilPasted("limit", "timeout", "sleep 0.5", "--timeout", "50ms")
		r, o := w.reported("sleep 999", "--timeout", "50ms")
		o.exits(124).check(r.TimedOut && r.KilledBy == "timeout" && r.Error == "", "a timeout, and no failure of cordon's")
	})
}

func TestNetworkDenialsAndTheirFixes(t *testing.T) {
	online(t, func(w *netWorld) {
		w.deniedUntilPasted("resolve", "other.test", webGet+"http://other.test", "--allow-host", "api.test")
		w.deniedUntilPasted("connect", "api.test:8080", webGet+"http://api.test:8080", "--allow-host", "api.test")
		w.deniedUntilPasted("connect", "["+lanIPv6+"]:80", webGet+"http://["+lanIPv6+"]", "--net", "open")

		// With the network off there is no proxy to ask.
		w.deniedUntilPasted("resolve", "*", webGet+"http://api.test")
		w.deniedUntilPasted("connect", publicIPv4+":80", webGet+"http://"+publicIPv4)
		w.deniedUntilPasted("connect", "["+publicIPv6+"]:80", webGet+"http://["+publicIPv6+"]")
		d, o := w.denied("resolve", "api.test", `python3 -c 'from socket import *
socket(AF_INET, SOCK_DGRAM).sendto(b"\0\1\1\0\0\1\0\0\0\0\0\0\3api\4test\0\0\1\0\1", ("`+nameServer+`", 53))'`)
		o.check(d.Fix == "--allow-host api.test", "the name")

		w.serveTCP("127.0.0.1:5432", func(conn *net.TCPConn) { _, _ = conn.Write([]byte("hello")) })
		w.deniedUntilPasted("connect", "127.0.0.1:5432", "probe tcp-talk 127.0.0.1:5432")
		r, o := w.reported(`python3 -c 'from socket import *
for port in 5432, 5433: socket().connect_ex(("127.0.0.1", port))
socket(AF_INET, SOCK_DGRAM).connect_ex(("` + publicIPv4 + `", 80))
own = create_server(("127.0.0.1", 5432))
create_connection(("127.0.0.1", 5432))'`)
		o.succeeds().check(len(r.Denials) == 0,
			"no denial for a server of its own, one that is nowhere, or a search for its address")
	})
}

func TestHarmlessProbingIsNotReported(t *testing.T) {
	asEach(t, func(w *world) {
		w.write("~/lib/module.py", "")
		w.write("go.mod", "module m\ngo 1.24\n")
		w.host("git init -q; git add .; git commit -qm a; touch go.mod")
		const script = `set -e
			git status -s; git -C . diff; git log -1 >/dev/null; id >/dev/stdout; locale; ls -l / /run /tmp ~; date; logger test || true
			PYTHONPATH=~/lib python3 -c 'import module, threading, tempfile; threading.Thread().start(); tempfile.TemporaryFile()'
			node -e 'require("fs").promises.readFile("go.mod")'; go list -m; bash -c 'cat <<<x; cat <(echo)'
			mkdir -p ~/lib /usr/bin /tmp/a/b; echo >/tmp/a/b/c; rm -rf /tmp/a ~/lib/none; probe own-socket /tmp/s
			cat ~/none ~/.aws/credentials /tmp/none /run/none || touch ~/none/x || probe reach-socket /run/none || true`
		goRoot := strings.TrimSpace(w.host("XDG_CONFIG_HOME=/nonexistent go env GOROOT").stdout)
		for _, profile := range []string{"workspace-write", "read-only", "contained"} {
			r, o := w.reported(script, "--explain", "-p", profile, "--read", "~/lib", "--read", bin, "--read", goRoot)
			o.succeeds().check(len(r.Denials) == 0 && r.Enforced.Observed, "no denial")
		}
	})
}

func TestDenialsAreBoundedAndStayText(t *testing.T) {
	asEach(t, func(w *world) {
		const name, shown = "e\x1b[2J\ncordon: ok\xff'\u202e", `e\x1b[2J\ncordon: ok\xff'\u202e`
		w.mkdir("~/" + name)
		script := "exec 2>&-; echo >~/" + fault.ShellWord(name) + "/a"
		w.deniedUntilPasted("write", w.home+"/"+shown+"/a", script)
		o := w.inside(script, "--explain").says(shown)
		o.check(strings.Count(o.stderr, "\n") == 2 && utf8.ValidString(o.stderr) &&
			!strings.ContainsAny(o.stderr, "\x1b\u202e"), "two plain lines")

		r, o := w.reported("for i in $(seq 1000); do true >../$i; done 2>&-; unshare -U true")
		o.check(len(r.Denials) == 102 && r.Denials[100].Target == "*" && r.Denials[100].Count == 900 &&
			r.Denials[101].Kind == "syscall", "100 writes, the rest, and the call")
	})
}
