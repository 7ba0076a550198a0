package plan

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/ssh/login"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/netns"
)

const systemSSHConfig = "/etc/ssh/ssh_config"

// setUpSSHClient gives ssh in the sandbox the logins' settings, ahead of the system's.
func (p *planner) setUpSSHClient(logins []login.Login, socket, user string) (err error) {
	if err := p.checkSSHCanName(); err != nil {
		return err
	}
	client := login.Client{Agent: socket, Supply: p.supplyForService}
	if p.isSealed() {
		client.User = user
	}
	if client.Route, err = p.supplySSHRoute(); err != nil {
		return err
	}
	config := p.supplyForService("ssh_config", client.Config(logins))
	include := "Include " + login.Quote(config) + "\n"
	if p.profile.Image != "" {
		p.includeInImage(include)
		return nil
	}
	if found := p.resolve(systemSSHConfig); found.file.IsRegular() && !p.isHidden(found.path) {
		text, _ := local.ReadFile(found.path, maxSSHFile) // nor could ssh read it
		p.supplySystemFile(systemSSHConfig, include+string(text))
	}
	if !p.isSealed() {
		p.supplyOwnAccount(user)
		// An ssh from conda or Homebrew reads no file in /etc. Like any other, it finds the home by passwd.
		home := cmp.Or(AccountHome(p.UID), p.Home)
		p.supplyInDotSSH(home, "config", config)
		p.supplyInDotSSH(home, "known_hosts", p.supplyForService("known_hosts", login.KnownHosts(logins)))
	}
	return nil
}

// supplyOwnAccount is for a user whom only a directory service knows. That is out of reach, and ssh will not start
// without an account.
func (p *planner) supplyOwnAccount(user string) {
	if AccountHome(p.UID) != "" || strings.ContainsAny(user+p.Home, ":\n") {
		return
	}
	passwd, _ := local.ReadSystemFile("/etc/passwd") // then the user's is the only line
	own := fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", cmp.Or(user, p.sealedUser()), p.UID, p.GID, p.Home)
	p.supplySystemFile("/etc/passwd", own+string(passwd))
}

// supplySSHRoute returns a file that says how ssh gets out. ssh knows no proxy variable, so on the loopback route
// cordon-proxy is its ProxyCommand.
func (p *planner) supplySSHRoute() (string, error) {
	const name, direct = "ssh_route", "ProxyCommand none\n"
	if p.Network.Config.Route == netns.RouteVeth {
		return p.supplyForService(name, direct), nil
	}
	program, err := p.showCompanion(login.ConnectName, sshFlag)
	if err != nil {
		return "", err
	}
	proxied := fmt.Sprintf("ProxyCommand %s %s %%h %%p\n", program, p.Network.Config.ProxyAddr())
	if p.Network.Config.Route == netns.RouteLoopback {
		return p.supplyForService(name, proxied), nil
	}
	file := p.scratchCopy(name, direct)
	p.Network.OnLoopback = map[string]string{file: proxied}
	return p.placeForService(name, kindRead, mounts.Op{Kind: mounts.Bind, Source: file}), nil
}

// includeInImage prefers a file of its own: a package manager stops to ask if the config that it installs is there already.
func (p *planner) includeInImage(include string) {
	text, err := local.ReadFile(p.Sealed.Image.Root(p.StatePath)+systemSSHConfig, maxSSHFile)
	if err == nil && !strings.Contains(string(text), "ssh_config.d/*.conf") {
		p.supplyInImage(systemSSHConfig, include+string(text))
	} else {
		p.supplyInImage(systemSSHConfig+".d/00-cordon.conf", include)
	}
}

// supplyInDotSSH shows a file of the sandbox's in a hidden ~/.ssh. A rule of the user's for that path wins.
func (p *planner) supplyInDotSSH(home, name, source string) {
	dir := p.resolve(home + "/.ssh")
	target := join(dir.path, name)
	if v, n := p.tree.at(target); !dir.file.IsDir() || v.credential == nil || v.granted == accessHidden ||
		v.granted == accessWrite || v.isLasting() || n != nil && n.link != "" {
		return
	}
	if p.Engine.InPlace() {
		p.serveCopy(target, source)
		return
	}
	p.showLinks(dir)
	n := p.tree.root.ensure(target)
	n.fixed = []mounts.Op{{Kind: mounts.Bind, Flags: mounts.FromInside, Source: source, Target: target}}
	n.add(&rule{kind: kindCopy, layer: n.lastLayer(), key: "ssh", text: "settings", origin: builtIn, source: source})
	p.letRead(target)
}
