package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/service"
	"github.com/cordon/cordon/internal/ssh/login"
	"github.com/cordon/cordon/profiles"
)

const (
	sshFlag = "--ssh"
	// maxSSHFile bounds what is read of a config or a known_hosts.
	maxSSHFile = 64 << 20
)

// refuseSSHOnSharedNetwork comes before the steps, which do not run for the host engine.
func (p *planner) refuseSSHOnSharedNetwork() error {
	if len(p.profile.SSH) == 0 || p.givenProfile.Network == profiles.NetworkNone {
		return nil
	}
	if err := p.checkCanServe(sshFlag); err != nil {
		return err
	}
	first := p.profile.SSH[0]
	return fault.New(fmt.Sprintf("ssh %s (%s) needs cordon's proxy, which the host's own network does not have", first.Text, first.Origin),
		"use --net open, or leave "+sshFlag+" out")
}

// addSSHLogins allows the hosts of --ssh, lends them the agent, and sets ssh up for them. It follows addNetwork.
func (p *planner) addSSHLogins() error {
	if len(p.profile.SSH) == 0 || p.Network.Mode == profiles.NetworkNone {
		return nil
	}
	files := &sshFiles{Plan: p.Plan, host: p.files, hostile: p.exposedFolders()}
	account := files.account()
	var logins []login.Login
	var grants login.Grants
	for _, r := range p.profile.SSH {
		l, err := p.resolveLogin(account, r)
		if err != nil {
			return files.explain(fmt.Errorf("ssh %s (%s): %w", r.Text, r.Origin, err))
		}
		if verdict := p.Network.Policy.CheckHost(l.Host, l.Port); !verdict.Allowed && verdict.Rule != nil {
			p.Warnings = append(p.Warnings, fault.New(fmt.Sprintf("no key is lent for %s: %s", r.Text, verdict), "remove one of the two rules"))
			continue
		}
		grant, err := p.grantLogin(l, r.Origin)
		if err != nil {
			return err
		}
		logins, grants = append(logins, l), append(grants, grant)
	}
	for _, file := range files.skipped {
		p.Warnings = append(p.Warnings, fault.New(sshFlag+" does not read "+file+", which a sandbox can write", keepSSHFile))
	}
	if len(logins) == 0 {
		return nil
	}
	p.warnOfGitsOwnKey()
	socket, err := p.serve(service.Spec{Mode: "agent", Feature: sshFlag, Kind: "ssh", Config: &grants})
	if err != nil {
		return err
	}
	p.Plan.Env = setenv(p.Plan.Env, "SSH_AUTH_SOCK", socket)
	return p.setUpSSHClient(logins, socket, account.User)
}

// warnOfGitsOwnKey is for a key that git gives ssh by its file. That is out of sight, so ssh goes on to the other keys.
func (p *planner) warnOfGitsOwnKey() {
	command := getenv(p.Plan.Env, "GIT_SSH_COMMAND")
	if all := p.checkouts(); command == "" && len(all) > 0 && all[0].repo != nil {
		command = all[0].repo.SSHCommand()
	}
	if strings.Contains(command, " -i") {
		p.Warnings = append(p.Warnings, fault.New(
			sshFlag+" does not follow the -i in git's ssh command, so git may log in with another of your keys",
			"give the key a Host alias with IdentityFile and IdentitiesOnly in ~/.ssh/config, and use that in the remote's URL"))
	}
}

func (p *planner) resolveLogin(account login.Account, r profiles.HostRule) (login.Login, error) {
	target, err := login.ParseTarget(r.Text)
	if err != nil {
		return login.Login{}, err
	}
	l, err := login.Resolve(account, target)
	if len(l.NotCarried) == 0 {
		return l, err
	}
	lost := "cordon does not follow " + strings.Join(l.NotCarried, " or ") + " in ssh's config"
	if err != nil {
		return l, fmt.Errorf("%w; %s", err, lost)
	}
	fix := "if the login needs that, set it up for ssh in the sandbox, or run ssh outside"
	if slices.Contains(l.NotCarried, "ProxyJump") {
		fix = "if the login needs the jump host, add --ssh JUMP, and run ssh -J JUMP"
	}
	p.Warnings = append(p.Warnings, fault.New("ssh "+r.Text+": "+lost, fix))
	return l, nil
}

// grantLogin allows the login's host, and returns what the filter is to be told of it.
// A server on localhost becomes a host port, since the sandbox has its own loopback.
func (p *planner) grantLogin(l login.Login, origin profiles.Origin) (login.Grant, error) {
	grant, n := l.Grant(), &p.Network
	// A host in a file must not stop the commands that never log in.
	grant.Origin, grant.Required = origin.String(), origin.IsFlag()
	if grant.Agent != "" {
		found := p.resolve(grant.Agent)
		if !path.IsAbs(grant.Agent) {
			found = p.resolve(p.Host.Dir + "/" + grant.Agent)
		}
		if err := p.refusePlantedLink(found, "the SSH agent's socket"); err != nil {
			return grant, err
		}
		grant.Agent = found.path
	}
	if !l.Host.IsLoopback() {
		rule, err := policy.ParseRule(l.Host.WithPort(l.Port))
		rule.Origin = "ssh " + grant.Target + ", " + grant.Origin
		n.Policy.Allow = append(n.Policy.Allow, rule)
		return grant, err
	}
	if !slices.Contains(n.Policy.HostPorts, l.Port) {
		n.Policy.HostPorts = append(slices.Clip(n.Policy.HostPorts), l.Port)
		n.Config.HostPorts = n.Policy.HostPorts
	}
	return grant, n.Config.Validate()
}

// SSHFix returns the value of --ssh that would give the command a login to a host that it has tried, or "".
// orAlias is for a name that was not resolved, which ssh may have been meant to replace. Its port may be 0, for unknown.
func (p *Plan) SSHFix(unsafeHost string, port uint16, orAlias bool) string {
	target, err := login.ParseTarget(login.Target{Name: unsafeHost, Port: port}.String())
	if err != nil || !hasProxy(p.givenProfile, p.givenHost) {
		return ""
	}
	account := (&sshFiles{Plan: p, host: hostFiles{}, hostile: p.exposed}).account()
	for _, r := range p.givenProfile.SSH {
		given, _ := login.ParseTarget(r.Text) // the profile has checked it
		if l, _ := login.Resolve(account, given); l.HostName == target.Name && l.Port == port {
			return ""
		}
	}
	// The name by itself is what people type, if that leads to the same port.
	for _, candidate := range []login.Target{{Name: target.Name}, target} {
		l, err := login.Resolve(account, candidate)
		switch isAlias := l.HostName != target.Name; {
		case err != nil || l.Agent == "":
		case orAlias && isAlias, !isAlias && l.Port == port && (port == login.DefaultPort || !l.KnownByName):
			return candidate.String()
		}
	}
	return ""
}

const keepSSHFile = "move it out of the project and of the writable folders"

// sshFiles reads the user's files for package login, but for those by which a sandbox could choose whom keys are lent to.
type sshFiles struct {
	*Plan
	host hostFiles
	// hostile are the folders that a sandbox may have written, and skipped the files that were left out for that.
	hostile, skipped []string
}

func (f *sshFiles) account() login.Account {
	h := f.givenHost
	// ssh takes the name and the home from the account. The variables stand in for one that a directory service keeps.
	home, own := h.Home, accountOf(h.UID)
	if !f.host.resolve(home + "/.ssh").file.IsDir() {
		home = cmp.Or(own.home, home)
	}
	return login.Account{
		Home: home, User: cmp.Or(own.name, getenv(h.Env, "USER"), getenv(h.Env, "LOGNAME")), UID: strconv.Itoa(h.UID),
		Getenv: func(name string) string { return getenv(h.Env, name) },
		Read:   f.read,
		Glob: func(pattern string) []string {
			f.host.resolve(path.Dir(pattern)) // so that a session notices a new file there
			return local.Glob(pattern)
		},
	}
}

func (f *sshFiles) read(spelled string) string {
	found := f.host.resolve(spelled)
	if found.broken || !found.file.IsRegular() {
		return ""
	}
	if slices.ContainsFunc(append(found.links, found.path), f.isWritable) {
		if !slices.Contains(f.skipped, spelled) {
			f.skipped = append(f.skipped, spelled)
		}
		return ""
	}
	data, _ := local.ReadFile(found.path, maxSSHFile) // ssh passes over what it cannot read too
	return string(data)
}

// isWritable spares ~/.ssh in a workspace that is the home, where it stays hidden.
func (f *sshFiles) isWritable(hostPath string) bool {
	return f.tree.credentialAt(hostPath) == nil && !f.onlyRootChanges(hostPath) &&
		slices.ContainsFunc(f.hostile, func(root string) bool { return fsat.Within(hostPath, root) })
}

// onlyRootChanges spares /etc/ssh for an ordinary user who has granted all of /.
func (f *sshFiles) onlyRootChanges(hostPath string) bool {
	file := f.host.at(hostPath)
	return f.uid != 0 && file.UID == 0 && (file.IsLink() || file.Perm()&0o022 == 0) &&
		(hostPath == "/" || f.onlyRootChanges(path.Dir(hostPath)))
}

// explain adds the likelier cause to an error of package login.
func (f *sshFiles) explain(err error) error {
	if len(f.skipped) == 0 {
		return err
	}
	return fault.WithFix(fmt.Errorf("%w; %s is not read, since a sandbox can write it", err, f.skipped[0]), keepSSHFile)
}
