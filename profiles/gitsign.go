package profiles

// gitSignText says nothing while signing is off, which keeps the key out of Show and Policy.
func gitSignText(p *Profile) string {
	if p.GitSign {
		return "true"
	}
	return ""
}

func classifyGitSign(b *baseline, s setting) effect {
	if s.text == "false" {
		return restricts
	}
	return widensUnless(b.GitSign)
}

// selectGitMode makes a layer that asks for signatures, and names no git mode, mean at least commit.
func (ld *loader) selectGitMode(l *layer) {
	_, signs := l.find("filesystem", "gitSign")
	_, named := l.find("filesystem", "git")
	if signs && !named && ld.profile.GitSign && ld.profile.Git == GitReadOnly {
		ld.profile.Git = GitCommit
	}
}
