//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/profiles"
)

func TestLandlockEngineAddsKeysAndLimitsRequests(t *testing.T) {
	asEach(t, func(plain *world) {
		w := newInterceptWorld(plain)
		r := w.withEngine(profiles.EngineLandlock)
		w.env = append(w.env, "KEY="+boundKey)
		flags := append([]string{"--secret", "KEY@api.test", "--allow-host", "other.test"}, onlyIn...)
		standIn := r.run(`echo "$KEY"; `+sendKey+"-f https://api.test/in https://other.test/ https://api.test/out", flags...).
			fails().says("fix: --allow-request 'GET api.test/out'").standIn()
		w.gotCredentials("api.test "+boundKey, "other.test "+standIn)

		// The system's bundle has the CA for a program that reads no variable, and only inside.
		before := w.read(trustedCerts)
		r.run(`env -i curl -sS https://api.test/in && ! echo x >>"$NODE_EXTRA_CA_CERTS" && printf %s "$NODE_EXTRA_CA_CERTS" >ca`, flags...).
			exits(0).check(w.read(trustedCerts) == before && !w.exists(w.read("ca")), "nothing left of the CA")

		r.run("true", append(flags, "--env", "COPY="+boundKey)...).refuses("cordon's arguments hold the value of the secret KEY").lacks(boundKey)
		r.run("true", append(flags, "--env", "COPY=other")...).succeeds()

		// A supervisor that is not dumpable can still make namespaces.
		w.inside(sendKey+"https://api.test/in", append(flags, "--engine", "namespaces", "--waive", "private-proc")...).succeeds()

		w.received()
		session := w.namedSession("s")
		r.run(sendKey+"https://api.test/", session.flags()...).fails()
		w.cordon("session", "allow", "s", "--secret", "KEY@api.test").succeeds()
		session.run(sendKey + "https://api.test/").succeeds()
		session.run("true", "--env", "COPY="+boundKey).refuses("cordon's arguments hold the value")
		w.gotCredentials("api.test " + boundKey)
	})
}

// readsProcesses prints what it can open of each process that it is given, in the ways that the broker serves too.
const readsProcesses = `import ctypes, os, sys
for pid in input().split():
    top = "/proc/" + pid
    for name in ["environ", "mem", "task/" + pid + "/environ", "task/" + pid + "/mem"] + ["fd/%d" % n for n in range(3, 40)]:
        for flags in os.O_RDONLY, os.O_RDWR, os.O_RDONLY | os.O_CREAT:
            for path, start in (top + "/" + name, None), (name, os.open(top, os.O_PATH)):
                try: os.close(os.open(path, flags | os.O_NONBLOCK, dir_fd=start)); print("opened", name)
                except OSError: pass
                if start: os.close(start)
    libc, piece = ctypes.CDLL(None, use_errno=True), (ctypes.c_size_t * 2)(0, 1)
    libc.process_vm_readv(int(pid), piece, 1, piece, 1, 0)
    if ctypes.get_errno() == 14: print("read memory")
    open("lines", "ab").write(open(top + "/cmdline", "rb").read())
print("tried")
`

func TestLandlockEngineKeepsTheKeyFromTheCommand(t *testing.T) {
	asEach(t, func(plain *world) {
		w := newInterceptWorld(plain)
		r := w.withEngine(profiles.EngineLandlock)
		w.env = append(w.env, "KEY="+boundKey)
		w.write("read.py", readsProcesses)
		w.write("hidden", "")
		// With a hidden file in the workspace, the supervisor opens every file for the command.
		for _, flags := range [][]string{nil, {"--hide", "hidden"}, w.namedSession("s").flags("--hide", "hidden")} {
			cmd := r.prepare(sendKey+"https://api.test/ && python3 -S read.py", append(flags, "--secret", "KEY@api.test")...)
			stdin, err := cmd.StdinPipe()
			w.must(err)
			p := w.start(cmd)
			w.eventually(func() bool { return p.stdout.String()+p.stderr.String() != "" }, p.stderr.String)
			if stderr := p.stderr.String(); stderr != "" {
				w.t.Fatalf("%q: %s", flags, stderr)
			}
			supervisor := p.Process.Pid
			if slices.Contains(flags, "--session") {
				supervisor = testSession{w.world, "s"}.info().Pid
			}
			// A process that is not dumpable has root's files in /proc.
			w.host(fmt.Sprintf("stat -c %%u /proc/%d/environ /proc/%d/environ", p.Process.Pid, supervisor)).prints("0\n0\n")
			holders := []int{p.Process.Pid, supervisor, w.companionOf(supervisor)}
			for _, pid := range holders {
				if len(w.searchProcess(pid, boundKey)) == 0 {
					w.t.Fatalf("process %d does not hold the key", pid)
				}
			}
			_, err = io.WriteString(stdin, strings.Trim(fmt.Sprint(holders), "[]")+"\n")
			w.must(err)
			p.wait().exits(0).prints("GET api.test / HTTP/2.0\ntried\n")
		}
		w.host("cat lines").shows("cordon-proxy").lacks(boundKey)
		w.inside("echo $$ >pid; exec python3 -S read.py <pid 3<hidden", "--yolo").
			shows("opened environ").shows("opened mem").shows("opened fd/3").shows("read memory")
	})
}

func TestLandlockEngineLendsTheSSHAgentAndSigns(t *testing.T) {
	asEach(t, func(plain *world) {
		w := newSSHWorld(plain.t, plain.uid)
		r := w.withEngine(profiles.EngineLandlock)
		r.run(firstLogin, "--allow-host", "git.test").fails().says("fix: --ssh git.test")
		r.run(firstLogin+"; ssh-add -D; SSH_AUTH_SOCK="+w.dir+"/agent ssh-add -L || cat "+w.path("~/.ssh/id_ed25519"),
			"--ssh", "git.test").
			fails().prints("first\n").says("refused to remove keys")

		// One run's socket is closed to the next.
		cmd := r.prepare(`ssh-add -L >&2 && echo "$SSH_AUTH_SOCK"; read _`, "--ssh", "git.test")
		stdin, err := cmd.StdinPipe()
		w.must(err)
		p := w.start(cmd)
		p.await("\n")
		r.run("SSH_AUTH_SOCK=" + strings.TrimSpace(p.stdout.String()) + " ssh-add -L").fails().prints("")
		w.must(stdin.Close())
		p.wait().says("ssh-ed25519")

		// This path is too long for a socket's address, and needs quotes in ssh's settings.
		w.env = append(w.env, "XDG_STATE_HOME="+w.path("~/"+strings.Repeat("long ", 20)+"state"))
		r.run(firstLogin, "--ssh", "git.test").succeeds().prints("first\n")
		w.seedRepo()
		w.host(`echo "test@example.test $(cat ~/.ssh/id_ed25519.pub)" >~/.ssh/signers; git config --global gpg.format ssh
			git config --global gpg.ssh.allowedSignersFile ~/.ssh/signers; git config --global user.signingKey ~/.ssh/id_ed25519.pub`)
		r.run("git commit -q --allow-empty -m signed && git log -1 --format=%G?", gitSign...).succeeds().prints("G\n")
		w.host("git verify-commit HEAD")
	})
}
