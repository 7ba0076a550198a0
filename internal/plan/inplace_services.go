package plan

import (
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/sandbox/landlock"
	"github.com/cordon/cordon/internal/sandbox/protocol"
)

// With no mounts, the run's CA and the services' sockets and files are used where they lie: in folders of the run's own.

const (
	// serviceScratch stands for protocol.ServiceDir.
	serviceScratch = "dev"
	// maxSocketPath is what fits in a struct sockaddr_un.
	maxSocketPath = 107
)

func (p *Plan) servicePath(name string) string {
	return guard.ScratchPath(p.givenHost.StatePath, p.givenHost.RunID, serviceScratch) + "/" + name
}

// ServedSocket returns the socket on the host, if a path is one by which the command may connect to a service.
// The broker makes the connection, so the path need not exist.
func (p *Plan) ServedSocket(unsafePath string) (socket string, isServed bool) {
	for _, s := range p.Services {
		if unsafePath == s.Path || unsafePath == protocol.ServiceDir+"/"+s.Mode {
			return s.Path, true
		}
	}
	return "", false
}

// socketInPlace returns the path to tell the command. One that exists is better, since scripts test for it.
func (p *planner) socketInPlace(mode string) string {
	if socket := p.servicePath(mode); len(socket) <= maxSocketPath {
		return socket
	}
	return protocol.ServiceDir + "/" + mode
}

// checkSSHCanName refuses a folder whose path ssh would expand.
func (p *planner) checkSSHCanName() error {
	if !p.Engine.InPlace() || !strings.ContainsAny(p.StatePath, "%$\"\\*?[\n") {
		return nil
	}
	return fault.New("ssh's settings cannot name the files that "+sshFlag+" keeps in "+fault.Printable(p.StatePath),
		`set XDG_STATE_HOME to a path with none of % $ " \ * ? [`)
}

// addRunFolders comes after finishForEngine, which starts the landlock engine's folders and rules afresh.
func (p *planner) addRunFolders() error {
	if !p.Engine.InPlace() {
		return nil
	}
	if len(p.Trust) > 0 {
		p.addReadOnlyFolder(trustScratch)
	}
	for _, file := range p.Trust {
		if file.Hashed {
			p.Scratch = append(p.Scratch, trustScratch+"/"+hashedFolder)
		}
	}
	if len(p.Services) > 0 {
		p.addReadOnlyFolder(serviceScratch)
	}
	if p.profile.GitSign {
		p.Scratch = append(p.Scratch, signerScratch)
	}
	for _, program := range p.Links {
		p.ruleset.Rules = append(p.ruleset.Rules, landlock.Rule{Path: program, Rights: landlock.Read})
	}
	return nil
}

func (p *planner) addReadOnlyFolder(name string) {
	p.Scratch = append(p.Scratch, name)
	p.ruleset.Rules = append(p.ruleset.Rules, landlock.Rule{Path: guard.ScratchPath(p.StatePath, p.RunID, name), Rights: landlock.Read})
}
