package plan

import (
	"strings"

	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/netns"
)

// supplyResolver makes every lookup inside go to the gateway. Without these
// files programs ask on loopback, which leads there too.
func (p *planner) supplyResolver() {
	p.supplySystemFile("/etc/resolv.conf", netns.ResolvConf)
	p.supplySystemFile("/etc/hosts", netns.Hosts(local.Hostname()))
}

// maxHosts bounds what is read of /etc/hosts, where a block list can run to megabytes.
const maxHosts = 64 << 10

// supplyOwnName is for a sandbox with no network. It keeps the host's /etc/hosts,
// which costs no mount, unless that would keep a server from binding to the host's name.
func (p *planner) supplyOwnName() {
	found := p.resolve("/etc/hosts")
	if v, _ := p.tree.at(found.path); v.access() != accessRead {
		return
	}
	data, _, err := local.Peek(found.path, maxHosts)
	if err != nil {
		return // nor can the command read it
	}
	hosts := string(data)
	if len(data) == maxHosts {
		hosts = hosts[:strings.LastIndexByte(hosts, '\n')+1]
	}
	if edited := netns.WithOwnName(hosts, local.Hostname()); edited != hosts {
		p.supplySystemFile("/etc/hosts", edited)
	}
}

func (p *planner) supplySystemFile(path, content string) {
	if p.profile.Image != "" {
		p.supplyInImage(path, content)
		return
	}
	found := p.resolve(path)
	if !found.file.Exists() || found.file.IsDir() {
		return
	}
	p.showLinks(found)
	n := p.tree.root.ensure(found.path)
	n.content = &content
	if p.BrokersSockets() {
		p.serveCopy(path, p.scratchCopy("etc", content))
	}
	n.add(&rule{kind: kindReveal, key: "read", text: path, origin: builtIn, source: found.path})
	if !p.isHidden(found.path) {
		p.letRead(found.path)
	}
}

// letRead is for a file that cordon supplies, which may lie in no readable folder.
func (p *planner) letRead(path string) {
	if p.landlocksFiles() {
		p.ruleset.Rules = append(p.ruleset.Rules, landlock.Rule{Path: path, Rights: landlock.Read})
	}
}

// copyResolver gives an image on the host's network the host's way to find names.
func (p *planner) copyResolver() {
	for _, name := range []string{"/etc/resolv.conf", "/etc/hosts"} {
		if content, err := local.ReadSystemFile(name); err == nil {
			p.supplyInImage(name, string(content))
		}
	}
}
