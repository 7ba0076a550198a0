//go:build e2e

package e2e

import (
	"archive/tar"
	"slices"
	"strings"
	"testing"
)

var gitSign = []string{"--git-sign"}

const (
	// asSSHKeygen and asGPG call the sandbox's signing program as git does.
	asSSHKeygen = `"$(git config gpg.ssh.program)" -Y sign `
	asGPG       = `"$(git config gpg.program)" `
)

// withAgentKey makes git sign with a key that only an ssh-agent can use, as ~/.ssh/id has a passphrase.
// The agent also holds ~/.ssh/other.
func (w *world) withAgentKey() {
	w.t.Helper()
	socket := w.dir + "/agent"
	w.start(w.command("ssh-agent", "-D", "-a", socket)).await("Agent pid")
	w.env = append(w.env, "SSH_AUTH_SOCK="+socket)
	w.seedRepo()
	w.host(`mkdir -m 700 ~/.ssh; cd ~/.ssh
		for key in id other; do ssh-keygen -q -t ed25519 -N '' -f $key; ssh-add -q $key; done
		ssh-keygen -q -p -a 1 -N hunter2 -f id
		echo "test@example.test $(cat id.pub)" >allowed_signers
		printf '[gpg]\nformat = ssh\n[gpg "ssh"]\nallowedSignersFile = ~/.ssh/allowed_signers\n' >>~/.gitconfig
		git config --global user.signingKey '~/.ssh/id.pub'`)
}

// commitsSigned requires a new commit from the sandbox that the host verifies.
func (w *world) commitsSigned(flags ...string) {
	w.t.Helper()
	w.inside("git commit -q --allow-empty -m signed && git rev-parse HEAD", slices.Concat(gitSign, flags)...).
		succeeds().prints(w.host("git verify-commit HEAD; git rev-parse HEAD").stdout)
}

const signedHistory = `set -e; git switch -qc topic; echo b >b; git add b; git commit -qm b
	git switch -q main; git commit -qS --allow-empty -m c; git rebase -q main topic
	git tag -s v1 -m one; git switch -q main; git merge -q --no-ff --no-edit v1
	git verify-tag v1; git verify-commit HEAD; git log -3 --format='%G?'`

func TestGitSignWithSSH(t *testing.T) {
	withEachGit(t, func(w *world) {
		w.withAgentKey()
		w.inside(signedHistory, gitSign...).succeeds().prints("G\nG\nG\n")
		w.host("git verify-tag v1; git log -3 --format='%G?'").prints("G\nG\nG\n")
		w.repoIsSound()
	})
}

func TestGitSignLendsNoSSHKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.withAgentKey()
	w.host("git cat-file commit HEAD >commit; echo 'I owe you' >text")
	const key = " -f ~/.ssh/id.pub "
	w.inside(asSSHKeygen+"-n git"+key+"commit && rm commit.sig", gitSign...).succeeds()
	for args, why := range map[string]string{
		"-n git" + key + "text":             "not a git commit or tag",
		"-n file" + key + "commit":          "only git's namespace",
		"-n git -f ~/.ssh/other.pub commit": "another key",
	} {
		w.inside(asSSHKeygen+args+" 2>/dev/null", gitSign...).fails().says("cordon: refused to sign").says(why)
		w.host("test ! -e text.sig -a ! -e commit.sig; ssh-keygen -Y sign " + args + "; rm *.sig")
	}
	// A login needs the agent, or a private key.
	reach := `SSH_AUTH_SOCK=` + w.dir + `/agent ssh-add -l; SSH_AUTH_SOCK=/dev/cordon/sign ssh-add -l; ssh-add -l; cat ~/.ssh/other`
	w.exec("sh", "-c", reach).shows("ED25519").shows("PRIVATE KEY")
	w.inside(reach, gitSign...).fails().lacks("ED25519").lacks("PRIVATE KEY")

	// A key elsewhere is hidden, also in a folder that is in sight.
	w.host("mkdir ~/keys; cp ~/.ssh/other* ~/keys; git config user.signingKey ~/keys/other")
	w.inside("cat ~/keys/other", "--read", "~/keys").shows("PRIVATE KEY")
	w.inside("git commit -q --allow-empty -m x && echo signed; cat ~/keys/other", "--git-sign", "--read", "~/keys").
		fails().prints("signed\n")

	// Nothing asks for the passphrase.
	w.host("git config --unset user.signingKey; ssh-add -q -D")
	w.inside("git commit --allow-empty -m x", gitSign...).fails().says("could not sign a commit: ssh-keygen failed").says("ssh-add it outside").
		lacks("stopped working")
}

func TestGitSignFindsTheUsersSigner(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.seedRepo()
	w.inside("echo ran", "--git-sign", "--yolo").refuses("--git-sign needs a socket").prints("")
	w.inside("echo ran", gitSign...).refuses("gpg has no key for Test <test@example.test>").prints("")
	w.host("rm -rf .git a")
	w.withAgentKey()

	w.host(`git config --global user.signingKey "key::$(cat ~/.ssh/id.pub)"`)
	w.commitsSigned()
	w.host("git config --global --unset user.signingKey")
	w.inside("echo ran", gitSign...).refuses("no signing key").prints("")
	w.write("~/work.gitconfig", "[gpg \"ssh\"]\ndefaultKeyCommand = sh -c 'ssh-add -L | head -1'\nprogram = ~/tools/signer\n")
	w.host("git config --global includeIf.gitdir:~/ws/.path work.gitconfig")
	w.inside("echo ran", gitSign...).refuses("signer is not installed").prints("")
	w.write("~/tools/signer", "#!/bin/sh\nenv >~/signer.env\nexec ssh-keygen \"$@\"\n")
	w.host("chmod +x ~/tools/signer; sed -i 's|~|'$HOME'|' ~/work.gitconfig")

	// What the command can write has no say.
	w.write("bin/ssh-keygen", "#!/bin/sh\ntouch ~/planted\n")
	w.host("chmod +x bin/ssh-keygen; cp bin/ssh-keygen bin/git")
	w.exec("env", "PATH="+w.ws+"/bin:"+bin+":/usr/bin", "GPG_TTY=/dev/tty", "PYTHONPATH=.", "cordon", "--git-sign", "--",
		"/usr/bin/git", "commit", "--allow-empty", "-m", "x").exits(0)
	w.host("cat ~/signer.env; test ! -e ~/planted; git verify-commit HEAD").shows("SSH_AUTH_SOCK").lacks("GPG_TTY").lacks("PYTHONPATH")
	w.inside("git config user.signingKey ~/.ssh/other.pub", gitSign...).fails()
	w.host("git config user.signingKey ~/.ssh/id.pub")
	w.inside("echo ran", "--git-sign", "--git", "write").refuses("user.signingkey is set in").prints("")
	w.write("shared.gitconfig", "[user]\nsigningKey = ~/.ssh/other.pub\n")
	w.host("git config include.path ../shared.gitconfig")
	w.inside("echo ran", gitSign...).refuses("shared.gitconfig").prints("")
	w.host("git config --unset include.path; git config gpg.ssh.program ~/tools/signer")
	w.inside("echo ran", gitSign...).refuses("names a program").prints("")
	w.host("git config --unset gpg.ssh.program")
	// The command could make a link of ws/bin, and so choose where the dots lead.
	w.host("sed -i 's|/tools/|/ws/bin/../../tools/|' ~/work.gitconfig")
	w.inside("echo ran", gitSign...).refuses("can write or once could").prints("")
	w.host("sed -i 's|/ws/bin/../../|/|' ~/work.gitconfig")
	w.commitsSigned()
	w.inside("true", "--write", "~/tools").succeeds()
	w.inside("echo ran", gitSign...).refuses("can write or once could").prints("")
}

func TestGitSignInEachKindOfSandbox(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.withAgentKey()
	w.commitsSigned("--undoable")
	w.commitsSigned("--writes", "watched")
	w.commitsSigned("--engine", "runc")
	session := w.namedSession("signs")
	w.commitsSigned(session.flags()...)
	w.commitsSigned(session.flags()...)

	var git []tarEntry
	for file := range strings.FieldsSeq("/usr/bin/git " + w.host("ldd /usr/bin/git | grep -o '/[^ ]*'").stdout) {
		git = append(git, tarEntry{tar.TypeReg, file[1:], w.read(file), 0o755})
	}
	w.importRoot("with-git", git...)
	w.host("git config user.name Test; git config user.email test@example.test")
	w.commitsSigned("--image", "with-git")
}

func TestAUserWhoSignsIsToldOfTheFlag(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.withAgentKey()
	const commit, fix = "git commit -q --allow-empty -m x", "cordon: fix: --git-sign\n"
	w.committing(commit).succeeds()
	w.host("git config --global commit.gpgSign true")
	w.committing("git status").succeeds()
	w.committing(commit).exits(0).says("has no key").says(fix)
	w.host("git config --global --unset commit.gpgSign; git config commit.gpgSign true")
	w.committing(commit + "y").fails().says(fix)
	w.cordon("allow", "--git-sign").exits(0).shows(": --git-sign\n")
	w.inside(commit).succeeds()
	w.host("git verify-commit HEAD")
}

func TestGitSignWithGnuPG(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.seedRepo()
	w.write("~/.gnupg/gpg-agent.conf", "s2k-count 65536\npinentry-program /usr/bin/pinentry-curses\n")
	w.host("chmod 700 ~/.gnupg")
	// This agent serves until its child ends, which the end of its input sees to.
	agent := w.command("gpg-agent", "--daemon", "sh", "-c", "echo ready; cat")
	input, err := agent.StdinPipe()
	w.must(err)
	w.start(agent).await("ready")
	t.Cleanup(func() {
		w.host("gpgconf --kill gpg-agent")
		_ = input.Close()
	})
	w.host(`gpg -q --batch --passphrase '' --quick-generate-key 'Test <test@example.test>' future-default default never
		gpg -q --batch --passphrase hunter2 --quick-generate-key locked@example.test ed25519 sign never
		echo secret-text | gpg -e -r test@example.test >message.gpg
		git cat-file commit HEAD >commit; { cat commit; sha256sum a; } >sums`)

	w.inside(signedHistory, gitSign...).succeeds().prints("G\nG\nG\n")
	w.host("git verify-tag v1; git log -3 --format='%G?'").prints("G\nG\nG\n")

	const sign = "--status-fd=2 -bsau 'Test <test@example.test>' <"
	w.inside(asGPG+sign+"commit", gitSign...).succeeds().shows("BEGIN PGP SIGNATURE")
	for args, result := range map[string]string{
		sign + "a":              "BEGIN PGP SIGNATURE",
		sign + "sums":           "BEGIN PGP SIGNATURE",
		"--decrypt message.gpg": "secret-text",
		"-a --export-secret-keys test@example.test": "BEGIN PGP PRIVATE KEY",
	} {
		w.host("gpg " + args).shows(result)
		w.inside("gpg --no-autostart "+args+"; "+asGPG+args, gitSign...).fails().says("cordon: ").lacks(result)
	}
	const read = "cat ~/.gnupg/private-keys-v1.d/*"
	w.host(read).shows("private-key")
	w.inside(read, gitSign...).fails().prints("")
	w.inside("git init -q --bare /tmp/r; git -C /tmp/r config receive.certNonceSeed x; git push /tmp/r topic && git push --signed /tmp/r main",
		gitSign...).fails().says("[new branch]").says("push certificate")

	w.host("git config user.signingKey locked@example.test")
	w.inside("git verify-commit HEAD", gitSign...).fails().says("your keyring stays outside")
	// The pinentry must not come to the terminal, where the command could get the passphrase.
	c := w.onConsole("sh", "-c", "GPG_TTY=$(tty) cordon --git-sign -- git commit --allow-empty -m x; echo status $?")
	c.expect("could not sign a commit: gpg failed", "graphical pinentry", "status 128")
}
