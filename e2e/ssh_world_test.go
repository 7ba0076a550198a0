//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// sshPrefix is where scripts/install-ssh puts conda-forge's OpenSSH and rsync.
const sshPrefix = "/usr/local/share/cordon-dev/ssh/prefix"

// sshWorld has two real sshd in the internet. Both let the account git in with the key in the user's agent, and
// the user knows both of their keys:
//
//	git.test:22        hashed in known_hosts
//	second.test:2222
type sshWorld struct {
	*netWorld
	// servers is the folder of the servers' files, and the home of their account.
	servers string
	agent   *process
}

func newSSHWorld(t *testing.T, uid int) *sshWorld {
	t.Helper()
	if _, err := os.Stat(sshPrefix + "/bin/sshd"); err != nil {
		t.Fatalf("%v: run scripts/install-ssh", err)
	}
	w := &sshWorld{netWorld: &netWorld{
		world: newWorld(t, uid), zone: map[string][]string{"git.test": {publicIPv4}, "second.test": {secondIPv4}},
	}}
	runtime.LockOSThread()
	w.setUpLinks()
	w.replaceEtc()
	w.outside(func() { w.serveDNS(nameServer) })

	w.servers = w.dir + "/servers"
	w.replace("/etc/passwd", fmt.Sprintf("me:x:%d:%[1]d::%s:/bin/sh\ngit:x:%d:%[3]d::%s:/bin/sh\n", uid, w.home, otherID, w.servers))
	// As Debian's does, it includes a file of root's.
	w.must(os.RemoveAll("/etc/ssh"), os.MkdirAll("/etc/ssh/ssh_config.d", 0o755))
	w.replace("/etc/ssh/ssh_config", "Include /etc/ssh/ssh_config.d/*.conf\nHost *\n  HashKnownHosts yes\n")
	w.replace("/etc/ssh/ssh_config.d/batch.conf", "BatchMode yes\nKexAlgorithms curve25519-sha256\n")
	w.env = append(w.env, "USER=me", "SSH_AUTH_SOCK="+w.dir+"/agent")
	w.agent = w.start(w.command("ssh-agent", "-D", "-a", w.dir+"/agent"))
	w.agent.await("SSH_AUTH_SOCK")
	w.host(`mkdir -m 700 ~/.ssh ` + w.servers + ` && cd ` + w.servers + `
		for key in ~/.ssh/id_ed25519 first second; do ssh-keygen -q -t ed25519 -N '' -f $key; done
		ssh-add -q ~/.ssh/id_ed25519; cp ~/.ssh/id_ed25519.pub authorized_keys; git init -q --bare r.git
		echo "git.test $(cat first.pub)" >~/.ssh/known_hosts; ssh-keygen -q -H >/dev/null 2>&1
		echo "[second.test]:2222,private.test $(cat second.pub)" >>~/.ssh/known_hosts`)
	w.must(exec.Command("chown", "-R", fmt.Sprint(otherID), w.servers).Run())
	w.outside(func() {
		w.serveSSH(w.listen(publicIPv4+":22"), "first")
		w.serveSSH(w.listen(secondIPv4+":2222"), "second")
	})
	return w
}

// serveSSH starts an sshd for each connection, as inetd would. It runs as its one account.
func (w *sshWorld) serveSSH(listener net.Listener, hostKey string) {
	config := w.dir + "/sshd-" + hostKey
	w.write(config, strings.Join([]string{
		"HostKey " + w.servers + "/" + hostKey, "AuthorizedKeysFile authorized_keys", "StrictModes no", "PasswordAuthentication no",
		"KbdInteractiveAuthentication no", "Subsystem sftp internal-sftp", "LoginGraceTime 0",
		"SetEnv SERVER=" + hostKey + " PATH=/usr/bin:/bin:" + sshPrefix + "/bin\n",
	}, "\n"))
	// Only this thread has the world's /etc, so the program that accepts is started from it.
	file, err := listener.(*net.TCPListener).File()
	w.must(err)
	defer func() { w.must(file.Close()) }()
	cmd := w.command("probe", "inetd", sshPrefix+"/bin/sshd", "-i", "-e", "-f", config)
	cmd.Dir, cmd.Env, cmd.ExtraFiles = "/", []string{"PATH=" + bin}, []*os.File{file}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: otherID, Gid: otherID}
	server := w.start(cmd)
	w.t.Cleanup(func() {
		if w.t.Failed() {
			w.t.Logf("sshd at %s:\n%s", listener.Addr(), server.stderr.String())
		}
	})
}
