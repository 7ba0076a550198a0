package profiles

import (
	"slices"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/ssh/login"
)

func checkSSH(text string) error {
	_, err := login.ParseTarget(text)
	return err
}

func canonicalSSH(text string) string {
	if target, err := login.ParseTarget(text); err == nil {
		return target.String()
	}
	return text
}

func (p *Profile) sshIndex(s setting) int {
	return slices.IndexFunc(p.SSH, func(r HostRule) bool { return r.Text == canonicalSSH(s.text) })
}

// addSSH gives a repeated host its last origin, since a flag is held to more than a file is.
func addSSH(p *Profile, s setting) {
	if i := p.sshIndex(s); i >= 0 {
		p.SSH[i].Origin = s.origin
	} else {
		p.SSH = append(p.SSH, HostRule{canonicalSSH(s.text), s.origin})
	}
}

func classifySSH(b *baseline, s setting) effect { return widensUnless(b.sshIndex(s) >= 0) }

func sshEntries(p *Profile, k *key) (entries []setting) {
	if p.Network == NetworkNone {
		return nil // a restriction has turned the network off
	}
	for _, r := range p.SSH {
		entries = append(entries, setting{key: k, text: r.Text})
	}
	return entries
}

// selectModeForSSH makes a layer that lends keys, and names no mode, turn the network on.
// One that chooses a mode with no proxy ends what the earlier layers lent.
func (ld *loader) selectModeForSSH(l *layer) error {
	p := ld.profile
	ssh, listed := l.find("network", "ssh")
	mode, named := l.find("network", "mode")
	switch {
	case p.Network == NetworkAllow || p.Network == NetworkOpen:
	case listed && named:
		return withOrigin(ssh.origin, ssh.key,
			fault.New("the network mode "+quote(mode.text)+" cannot allow an SSH host", "use the mode allow or open, or leave one of the two out"))
	case named:
		p.SSH = nil
	case listed && p.Network == NetworkNone:
		p.Network = NetworkAllow
	}
	return nil
}
