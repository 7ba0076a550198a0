package plan

import "github.com/cordon/cordon/internal/store/caches"

// kind is what a rule does. At one path and in one layer, later kinds win.
type kind uint8

const (
	// kindEmpty shows a read-only folder with nothing of the host's.
	kindEmpty kind = iota
	// kindPrivate shows an empty, writable folder.
	kindPrivate
	// kindImage makes an image the root.
	kindImage
	// kindHome shows the home as unlisted paths are shown, wherever it lies.
	kindHome
	// kindPrivateHome puts the project's private home there instead. It is read-only, but for its dot-folders.
	kindPrivateHome
	// kindLasting is a writable folder of the private home, or a private folder that is writable as a whole.
	kindLasting
	// kindReveal shows what cordon itself left out, and overrides no rule of the user's.
	kindReveal
	kindCache
	kindCredential
	// kindCopy shows a file's contents without its secrets.
	kindCopy
	// kindState shows a folder of cordon's state that is the command's: its home, or the shared folder.
	kindState
	kindExpose
	kindSocket
	kindDevice
	kindWrite
	kindMount
	kindRead
	// kindProtect takes writing away, and never shows anything.
	kindProtect
	kindHide

	// The rest are marks, which decide nothing.

	// kindPin is a link that leads to a protected path.
	kindPin
	// kindAnchor is a link that leads to a hidden path.
	kindAnchor
	// kindHostSocket is a socket to mask where Landlock cannot refuse it.
	kindHostSocket
)

// rule is one decision about a path and all below it.
type rule struct {
	kind kind
	// layer is 0 for cordon's own rules.
	layer int
	// key, text and origin describe it to the user.
	key, text, origin string
	// fromFlag marks a rule from the command line, and git one that the git mode made.
	fromFlag, git bool
	// source is the host path behind a grant, a mount or a cache.
	source string
	// writable belongs to a mount.
	writable bool
	// uncovers lifts a credential rule.
	uncovers bool
	// repository marks the rules on a .git, which may come to exist, and on the git directories behind it.
	repository bool
	// ofProject marks an entry of the project's that shows in a folder of an agent's.
	ofProject bool
	// private is set on the rule that mounts a private folder. takesNewFolders says that the broker makes any dot-folder there.
	private         *caches.Private
	takesNewFolders bool
}

const builtIn = "built in"

func (r *rule) String() string { return r.key + " " + r.text + " (" + r.origin + ")" }
