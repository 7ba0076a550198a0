package ahead

// These stand in for package strings, which would be initialised too late.

func hasPrefix(word, start string) bool { return len(word) >= len(start) && word[:len(start)] == start }

func contains(word, part string) bool {
	for i := range len(word) {
		if hasPrefix(word[i:], part) {
			return true
		}
	}
	return false
}

// flagName returns a word without its leading dashes.
func flagName(word string) string {
	for hasPrefix(word, "-") {
		word = word[1:]
	}
	return word
}
