package profiles

// sharedText says nothing while the folder is shared, which keeps the key out of Show and Policy.
func sharedText(p *Profile) string {
	if p.NoShared {
		return "false"
	}
	return ""
}

func classifyShared(b *baseline, s setting) effect {
	if s.text == "false" {
		return restricts
	}
	return widensUnless(!b.NoShared)
}
