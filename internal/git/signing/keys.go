package signing

import (
	"slices"
	"strings"
)

// ListsPublicKeys reports whether a file is a list of allowed or of revoked SSH keys, and so holds no secret.
func ListsPublicKeys(text string) bool {
	if strings.HasPrefix(text, "SSHKRL\n\x00") {
		return true
	}
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		// The base64 of every public key starts with the length of its type's name.
		hasKey := slices.ContainsFunc(words[min(1, len(words)):], func(word string) bool { return strings.HasPrefix(word, "AAAA") })
		if len(words) > 0 && words[0][0] != '#' && !hasKey {
			return false
		}
	}
	return true
}
