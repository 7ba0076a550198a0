package git

import "strings"

// inertSettings are those that a new repository keeps. It is an allow list of
// keys and of values, since git keeps gaining both that name a program or a file.
// A star stands for a subsection.
var inertSettings = []struct {
	keys string
	// kind admits values, and so do the words in others.
	kind   func(value string) bool
	others string
}{
	{keys: `core.filemode core.bare core.ignorecase core.symlinks core.precomposeunicode core.sparsecheckout
		core.sparsecheckoutcone core.quotepath core.splitindex extensions.worktreeconfig extensions.relativeworktrees
		index.sparse commit.gpgsign tag.gpgsign push.autosetupremote fetch.prune remote.*.mirror remote.*.prune
		remote.*.promisor submodule.*.active`, kind: isBool},
	{keys: "index.version gc.auto lfs.repositoryformatversion", kind: isNumber},
	{keys: "user.name user.email author.name author.email committer.name committer.email branch.*.description", kind: isText},
	{keys: "submodule.active", kind: isArgument},
	// VS Code and gh keep these, and git moves them with a branch or a remote.
	{keys: "branch.*.vscode-merge-base branch.*.gh-merge-base branch.*.github-pr-owner-number remote.*.gh-resolved", kind: isArgument},
	{keys: "submodule.*.update", others: "checkout rebase merge none"},
	{keys: "init.defaultbranch branch.*.merge submodule.*.branch", kind: isRefName},
	{keys: "remote.*.fetch remote.*.push", kind: isRefspec},
	{keys: "remote.*.partialclonefilter", kind: isFilter},
	// Git takes the name of a remote that is not defined for a URL.
	{keys: "remote.*.url remote.*.pushurl submodule.*.url branch.*.remote branch.*.pushremote extensions.partialclone", kind: isURL},
	{keys: "core.logallrefupdates", kind: isBool, others: "always"},
	{keys: "core.autocrlf", kind: isBool, others: "input"},
	{keys: "core.safecrlf", kind: isBool, others: "warn"},
	{keys: "pull.ff", kind: isBool, others: "only"},
	{keys: "pull.rebase branch.*.rebase", kind: isBool, others: "merges m interactive i"},
	{keys: "color.ui", kind: isBool, others: "auto always never"},
	{keys: "core.repositoryformatversion", others: "0 1"},
	{keys: "core.eol", others: "lf crlf native"},
	// A mode such as 0666 would let every user write in the git directory.
	{keys: "core.sharedrepository", others: "false umask 0 true group 1 all world everybody 2 0600 0640 0644 0660 0664"},
	{keys: "extensions.objectformat", others: "sha1 sha256"},
	// files://DIR would put the refs and their logs where cordon has not looked for links.
	{keys: "extensions.refstorage", others: "files reftable"},
	{keys: "push.default", others: "nothing current upstream tracking simple matching"},
	{keys: "remote.*.tagopt", others: "--tags --no-tags"},
}

func (s setting) inert() bool {
	key := s.section + "." + s.key
	if s.subsection != "" {
		key = s.section + ".*." + s.key
		// A remote with no URL is fetched from its name, and a submodule's name is a path in .git/modules.
		if !isURL(s.subsection) || s.section == "submodule" && strings.Contains("/"+s.subsection+"/", "/../") {
			return false
		}
	}
	for _, known := range inertSettings {
		if oneOf(known.keys, key) {
			return oneOf(known.others, s.value) || known.kind != nil && known.kind(s.value)
		}
	}
	return false
}
