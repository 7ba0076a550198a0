//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"
)

// These print the name of the server that has let the user in.
const (
	firstLogin  = `ssh git@git.test 'echo $SERVER'`
	secondLogin = `ssh -p 2222 -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null git@second.test 'echo $SERVER'`
)

func TestSSHLogsInAndPushes(t *testing.T) {
	t.Parallel()
	for name, uid := range map[string]int{"user": userID, "root": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newSSHWorld(t, uid)
			w.host("git init -q && git commit -q --allow-empty -m pushed && git remote add origin git@git.test:r.git")
			w.onEachRoute(func() {
				w.inside(`git push -q origin +main && git clone -q git@git.test:r.git /tmp/r && git -C /tmp/r log --format=%s`,
					"--ssh", "git@git.test:r.git").succeeds().prints("pushed\n").lacks("cordon:").lacks("Warning")
			})
			// This ssh reads no file in /etc/ssh.
			w.inside(sshPrefix+"/bin/"+firstLogin, "--ssh", "git.test").succeeds().prints("first\n")

			const search = `cat ~/.ssh/id_ed25519; grep -rs -e PRIVATE -e private.test -e second.test ~/.ssh /etc/ssh /dev/cordon/*_*`
			w.inside(search, "--ssh", "git.test").fails().prints("")
			w.inside(search+"; true", "--expose", w.path("~/.ssh")).shows("PRIVATE KEY").shows("private.test")
		})
	}
}

// A lent agent signs only logins to the named host.
func TestSSHLendsTheAgentForNothingElse(t *testing.T) {
	t.Parallel()
	w := newSSHWorld(t, userID)
	first := []string{"--ssh", "git@git.test"}
	wholeAgent := []string{"--socket", w.dir + "/agent"}

	w.inside(secondLogin, append(first, "--allow-host", "second.test:2222")...).fails().
		says("Permission denied").says("is not a known key of a host that --ssh names")
	w.inside(secondLogin, append(first, "--ssh", "ssh://second.test:2222", "--log", w.dir+"/log")...).succeeds().prints("second\n")
	w.logged(w.dir+"/log", "ssh log in to git@second.test:2222 allowed")

	result, o := w.reported(firstLogin, "--ssh", "deploy@git.test")
	o.fails().check(slices.Contains(result.Denials, reportedDenial{
		Kind: "ssh", Target: "log in to git@git.test", Rule: "--ssh deploy@git.test names another user", Fix: "--ssh git@git.test", Count: 1,
	}), "a denial that names the other user")

	const sign = `ssh-add -L >/tmp/key.pub && echo text | ssh-keygen -Y sign -n git -f /tmp/key.pub`
	w.inside(sign, first...).fails().says("refused to sign a file or a commit").lacks("SSH SIGNATURE")
	w.inside(sign, wholeAgent...).succeeds().shows("SSH SIGNATURE")

	const forward = `ssh -A git@git.test 'ssh-add -L'`
	w.inside(forward, first...).fails().says("refused to forward the SSH agent")
	w.host(forward).shows("ssh-ed25519")

	// The host's agent is out of reach by its own path, and the filter's has no name on the host.
	w.inside("SSH_AUTH_SOCK="+w.dir+"/agent ssh-add -L", first...).fails()
	running, resume := w.startWaiting("ssh-add -L; read _", first...)
	running.await("ssh-ed25519")
	w.inside("SSH_AUTH_SOCK=/dev/cordon/agent ssh-add -L").fails()
	w.exec("test", "-e", "/dev/cordon").fails()
	resume()
	running.wait().succeeds()

	w.inside("ssh-add -D", first...).fails().says("refused to remove keys from the SSH agent")
	w.host("ssh-add -L").shows("ssh-ed25519")
	w.inside("ssh-add -D", wholeAgent...).succeeds()
	w.inside("true", first...).refuses("the SSH agent has no key").says("fix: add yours with ssh-add")
}

func TestSSHFollowsTheUsersConfigAndKeys(t *testing.T) {
	t.Parallel()
	w := newSSHWorld(t, userID)
	w.write("~/.ssh/config", "Include hosts/*\n")
	w.write("~/.ssh/hosts/work", `Host work
		HostName second.test
		Port 2222
		User git
		HostKeyAlias private.test
		IdentityAgent `+w.dir+`/agent
		IdentitiesOnly yes
		IdentityFile ~/.ssh/id_ed25519
	Host far
		HostName git.test
		ProxyJump work
	`)
	w.write("page", "text\n")
	// The agent asks before it uses this key, and knows by itself that it is for one host.
	w.write(w.dir+"/confirm", "#!/bin/sh\necho asked >>"+w.dir+"/questions\n")
	w.host("chmod +x " + w.dir + "/confirm")
	asking := w.start(w.command("SSH_ASKPASS="+w.dir+"/confirm", "SSH_ASKPASS_REQUIRE=force", "ssh-agent", "-D", "-a", w.dir+"/asking"))
	asking.await("SSH_AUTH_SOCK")
	w.env = append(w.env, "SSH_AUTH_SOCK="+w.dir+"/asking")
	w.host(`ssh-add -q -c -h git.test ~/.ssh/id_ed25519
		ssh-keygen -q -t ed25519 -N '' -C unlent -f ~/.ssh/other && SSH_AUTH_SOCK=` + w.dir + `/agent ssh-add -q ~/.ssh/other`)

	w.refusedUntilFixed(`ssh-add -L; scp page work:a && `+sshPrefix+`/bin/rsync work:a /tmp/b && cat /tmp/b`,
		"refused to resolve work", "--net", "allow").shows("text\n").shows("ssh-ed25519").lacks("unlent")
	w.inside("true", "--ssh", "far").exits(0).says("does not follow ProxyJump").says("ssh -J JUMP")
	w.host(`env -u USER -u LOGNAME cordon --home h --ssh git.test -- ssh -G git.test`).shows("\nuser me\n")

	w.inside(firstLogin+" && "+secondLogin, "--ssh", "git.test", "--ssh", "second.test:2222").fails().prints("first\n")
	w.host("cat " + w.dir + "/questions").prints("asked\n")
}

func TestSSHSaysWhatIsMissing(t *testing.T) {
	t.Parallel()
	w := newSSHWorld(t, userID)
	w.inside(firstLogin, "--allow-host", "git.test").fails().explains("refused to connect to git.test:22", "--ssh git.test")
	w.inside("git clone git@git.test:r.git", "-p", "ci").fails().explains("refused to resolve git.test", "--ssh git.test")
	w.inside("curl git.test", "-p", "ci").fails().explains("refused to resolve git.test", "--allow-host git.test")
	w.inside(firstLogin, "--net", "open").fails().explains("none of your keys is lent", "--ssh git.test")
	w.inside("ssh -p 5432 git.test", "--allow-host", "git.test").fails().says("fix: --allow-host git.test:5432")

	w.host("git init -q && git remote add origin git@git.test:r.git && git remote add other ssh://git@second.test:2222/r.git")
	w.inside("git ls-remote origin").fails().says("the network, which is off").says("fix: --ssh git.test for that server")
	w.inside("ssh -p 2222 nowhere.test").fails().says("fix: --allow-host HOST")
	w.inside("git ls-remote https://git.test/r.git").fails().says("fix: --allow-host HOST")
	w.inside("git ls-remote origin", "-p", "ci").fails().explains("refused to resolve git.test", "--ssh git.test")
	w.inside("git ls-remote other", "-p", "ci").fails().explains("refused to resolve second.test", "--ssh second.test:2222")
	w.inside("git ls-remote https://git.test/r.git", "-p", "ci").fails().explains("git.test", "--allow-host git.test")

	w.inside("true", "--ssh", "new.test:23").refuses("no known_hosts file has a key for [new.test]:23").says("ssh -p 23 new.test")
	w.inside("true", "--ssh", "git.test", "--yolo").refuses("the host engine has no mounts")
	w.inside("true", "--ssh", "git.test", "--net", "host").refuses("cannot allow an SSH host")
	w.inside("ssh-add -L", "--ssh", "git.test", "--deny-host", "git.test").fails().says("no key is lent for git.test")

	// A command could add any server's key to this file.
	w.host("mv ~/.ssh/known_hosts ~/hosts && cp ~/hosts hosts")
	w.write("~/.ssh/config", "UserKnownHostsFile "+w.ws+"/hosts\n")
	w.inside("true", "--ssh", "git.test").refuses("hosts is not read, since a sandbox can write it")
	w.write("~/.ssh/config", "UserKnownHostsFile ~/hosts\n")
	w.inside("true", "--ssh", "git.test", "--write", "/").refuses("hosts is not read").lacks("/etc/ssh")

	w.write(".cordon.json", `{"network": {"ssh": ["git.test"]}}`)
	w.inside("true").refuses("cordon profile trust")
	w.cordon("profile", "trust").succeeds()
	w.inside(firstLogin).succeeds().prints("first\n")

	w.must(w.agent.Process.Signal(syscall.SIGTERM))
	w.agent.wait()
	w.inside("true").succeeds().lacks("cordon:")
	w.inside(firstLogin).fails().says("no SSH agent answers at").says("ssh-add")
	w.inside("true", "--ssh", "git.test").refuses("no SSH agent answers at")
}

func TestToolSSHInEachKindOfSandbox(t *testing.T) {
	t.Parallel()
	w := newSSHWorld(t, userID)
	logsIn := func(flags ...string) {
		t.Helper()
		w.inside(firstLogin, append(flags, "--ssh", "git.test")...).succeeds().prints("first\n")
	}
	logsIn("--engine", "runc")
	logsIn("--engine", "runsc")
	logsIn("--home", "h")
	w.write("reads.json", `{"extends": "workspace-write", "filesystem": {"unlisted": "read"}}`)
	w.inside(sshPrefix+"/bin/"+firstLogin, "-p", "./reads.json", "--ssh", "git.test").succeeds().prints("first\n")
	// The route falls back to the loopback, for a user who is not in /etc/passwd.
	w.withOneNetworkNamespace("run", "--ssh", "git.test", "-c", `echo $HTTPS_PROXY; `+firstLogin).succeeds().shows("127.0.0.1").shows("first")

	// The image borrows the host's ssh and libraries.
	w.importRoot("small", tarFile("etc/passwd", "root:x:0:0::/root:/bin/sh\n"), tarFile("etc/ssh/ssh_config", "Include ssh_config.d/*.conf\n"))
	flags := []string{"--image", "small", "--mount", "/usr/bin/ssh:/usr/bin/ssh"}
	for dir := range strings.FieldsSeq(w.host("ls -d /lib /lib64 2>/dev/null; true").stdout) {
		flags = append(flags, "--mount", dir+":"+dir)
	}
	logsIn(flags...)

	session := w.namedSession("s")
	session.run("ssh-add -L").fails()
	w.cordon("session", "allow", "s", "--ssh", "git.test").succeeds()
	session.run("ssh-add -D").fails().says("refused to remove keys")
	session.run(firstLogin + "; false").prints("first\n").lacks("refused")
}
