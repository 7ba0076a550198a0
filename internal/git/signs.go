package git

import "strings"

// Signs reports whether git signs commits or tags in the repository. byDefault is what the user's own settings say.
func (r *Repo) Signs(byDefault bool) bool {
	commits := lookup(r.config, "commit", "gpgsign")
	return IsTrue(commits) || commits == "" && byDefault || IsTrue(lookup(r.config, "tag", "gpgsign"))
}

// IsTrue reports whether git takes the value of a switch for on.
func IsTrue(value string) bool {
	return value != "" && !oneOf("false no off 0", strings.ToLower(value))
}
