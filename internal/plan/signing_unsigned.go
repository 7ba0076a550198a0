package plan

import (
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/git/signing"
	"github.com/cordon/cordon/profiles"
)

// Unsigned is for a user whose git signs, in a sandbox where it cannot.
type Unsigned struct {
	// Traces are the files that git changes when it makes a commit or a tag. Note is due if one of them changes.
	Traces []string
	Note   error
}

// noteUnsigned follows addSettings. It reads no file.
func (p *planner) noteUnsigned() error {
	if p.profile.Git == profiles.GitReadOnly || p.canSign() || len(p.checkouts()) == 0 {
		return nil
	}
	repo := p.checkouts()[0].repo
	if repo == nil {
		repo = git.Future(p.checkouts()[0].path)
	}
	if !repo.Signs(p.signingLeftOut) {
		return nil
	}
	note := fault.New("your git settings ask for signatures, and git in the sandbox has no key to make them", signing.Feature)
	if p.StageName != "" { // the traces would be in the stage
		p.Warnings = append(p.Warnings, note)
		return nil
	}
	p.Unsigned = Unsigned{[]string{repo.Dir + "/COMMIT_EDITMSG", repo.Dir + "/TAG_EDITMSG", repo.Dir + "/logs/HEAD"}, note}
	return nil
}
