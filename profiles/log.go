package profiles

import (
	"path/filepath"

	"github.com/cordon/cordon/internal/tilde"
)

func setLog(p *Profile, s setting) { p.Log = p.logPath(s) }

// logPath leaves a ".." after a link for the kernel to resolve.
func (p *Profile) logPath(s setting) string {
	rule := s.pathRule()
	rule.Kind = Write
	path := tilde.Expand(p.absolute(rule), p.home)
	if !filepath.IsAbs(path) && p.workspace != "" {
		return p.workspace + "/" + path
	}
	return path
}

// classifyLog lets the user's own log hold under every profile. A project's needs trust, as cordon writes to it on the host.
func classifyLog(b *baseline, s setting) effect {
	if b.own && b.Log == "" {
		return restricts
	}
	return widensUnless(b.logPath(s) == b.Log)
}
