package profiles

// classifyCacheLimit gives the user's bound to every profile, since all of them fill the same disk.
func classifyCacheLimit(b *baseline, s setting) effect {
	if b.own {
		return restricts
	}
	return widensUnless(size(s.text) == b.CacheLimit)
}
